"""What hardware said: profiler exports and tables."""

from tracekit.measurements.read import read_measurements
from tracekit.measurements.schema import SCHEMA, write_measurements

__all__ = ["SCHEMA", "read_measurements", "write_measurements"]
