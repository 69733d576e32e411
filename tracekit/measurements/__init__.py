"""What hardware said: profiler exports and tables."""
