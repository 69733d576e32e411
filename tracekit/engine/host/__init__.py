"""What runs in Python: set-up, decoding, streaming and results."""
