"""A replay against measurements, or against another replay."""

from tracekit.analysis.diff.by_case import table_cases
from tracekit.analysis.diff.compare import diff
from tracekit.analysis.diff.outcome import Diff

__all__ = ["Diff", "diff", "table_cases"]
