"""Decisions from evaluations: the validation report, the operating point and the leaderboard."""
