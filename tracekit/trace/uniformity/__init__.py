"""Finds the instructions whose lanes all compute the same value."""

from tracekit.trace.uniformity.propagate import VERDICTS, Uniformity, find_uniformity

__all__ = ["VERDICTS", "Uniformity", "find_uniformity"]
