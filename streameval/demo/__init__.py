"""A simulated pump fleet, and a real sidecar that judges its two models."""
