# The --listen address of every sidecar. Prometheus notices when this file changes.
- targets: ["127.0.0.1:9464"]
