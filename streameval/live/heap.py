"""Keeps glibc's allocator from holding on to a sidecar's peaks. With another, it does nothing."""

import ctypes
import sys

_M_ARENA_MAX = -8  # in malloc.h


def share_one_heap() -> None:
    """Each thread would get a heap of its own, and each would keep the peak of one scrape.

    Call it before any thread starts: heaps that are there already go on being handed out.
    """
    _call("mallopt", _M_ARENA_MAX, 1)


def return_free_pages() -> None:
    _call("malloc_trim", ctypes.c_size_t(0))


def _call(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
