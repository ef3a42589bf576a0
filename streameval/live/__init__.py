"""The sidecar: sockets in, Prometheus out."""
