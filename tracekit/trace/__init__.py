"""The trace format: its model, file, checks and opcode classes."""
