"""What is kept of each asset, and what follows from it (rules 3, 4 and 9)."""
