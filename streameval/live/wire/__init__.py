"""Sockets, and the decoding of what comes over them."""
