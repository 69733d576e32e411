"""What makes traces: importers, capture and generators."""
