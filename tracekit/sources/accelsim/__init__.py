"""Reads and writes the text traces of Accel-Sim's tracer."""
