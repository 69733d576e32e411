"""The built-in MSHR models, each named as its file is."""
