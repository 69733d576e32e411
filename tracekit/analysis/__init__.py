"""Analyses of traces, results and measurements."""
