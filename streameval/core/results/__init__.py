"""Tallies, figures, warnings and the ledger (rules 7, 8 and 10)."""
