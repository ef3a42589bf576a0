"""What a sidecar shows: metrics, the summary, verdicts and the status page."""
