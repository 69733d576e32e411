"""The built-in schedulers: the file `two_level.py` is the model `two-level`."""
