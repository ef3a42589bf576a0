"""Decisions from evaluations: the validation report, the operating point and the leaderboard."""

# The defaults that the commands and the functions share. Here, --help need not load numpy for them.
DELAY_WEIGHT = 0.15
MAX_PICTURES = 300
HOLDOUT = 0.3
