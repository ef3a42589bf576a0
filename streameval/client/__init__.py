"""For programs that feed a sidecar. Importing this loads neither numpy nor numba."""

from streameval.client.producer import Producer

__all__ = ["Producer"]
