"""Sources that feed the sidecar from threads of their own."""
