"""The search for an operating point: threshold, frames to confirm, and clearing."""
