"""Frames become intervals, and are forgotten (rules 1 and 2)."""
