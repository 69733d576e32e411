"""The cycle-level replay. `state.py` holds the data, `loop.py` drives it, and each structure has a module."""
