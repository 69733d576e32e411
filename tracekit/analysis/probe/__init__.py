"""Infers an SM's limits on outstanding loads from their latencies, after Lashgar, Salehi and Baniasadi."""

from tracekit.analysis.probe.outcome import Probe
from tracekit.analysis.probe.run import probe

__all__ = ["Probe", "probe"]
