"""Traces from a real GPU: an injected library records events, and the paths between them are inferred."""
