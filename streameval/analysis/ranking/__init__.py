"""Leaderboards under a scoring file: results in, scores, buckets and promotions out."""
