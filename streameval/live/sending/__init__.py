"""The commands that send to a sidecar."""
