"""Files to records, and records through the engine."""
