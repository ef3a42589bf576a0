"""The scoring rules. No I/O, no wall clock, no threads."""
