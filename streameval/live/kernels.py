"""Loads the kernels into a process that will run for months, with as little else as can be."""

import contextlib
import ctypes
import logging
import mmap
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streameval.core import jit
from streameval.live.sidecar import warm_up

_NOTES = {
    "uncached": "numba's cache cannot be written, so the kernels are compiled at every start; "
    "set NUMBA_CACHE_DIR to a writable folder",
    "python": "numba is missing or turned off, so the kernels run as plain Python: "
    "the same figures, for much more processor time",
}
# Where SciPy is installed, numba loads this to see whether it could offer BLAS. No kernel uses it.
_BLAS = "scipy.linalg.cython_blas"
_LLVM_MAPPING = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) r-.p .*/libllvmlite[^/\n]*\n(?:[A-Z].*\n)*?"
    r"Anonymous: +(\d+) kB\n(?:[A-Z].*\n)*?Swap: +0 kB$",
    re.MULTILINE,
)

log = logging.getLogger("streameval")


class _NotCached(BaseException):
    """Not an Exception, so that numba lets it through."""


def load_kernels() -> None:
    with _without(_BLAS):
        if note := _NOTES.get(jit.mode()):
            log.warning("%s", note)
        elif not _load_from_cache():
            # The compiler's memory is never given back, so another process fills the cache.
            log.info("compiling the kernels; later starts will find them in the cache")
            code = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as k; k.warm_up()"
            with contextlib.suppress(OSError):
                subprocess.run([sys.executable, "-c", code, *sys.path], capture_output=True)
        warm_up()
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            _release_llvm()


def _release_llvm() -> None:
    """Loading the kernels touched some 60 MB of LLVM, which has no more work to do.

    Only mappings that are read-only and still equal to their file are let go, so a page that is
    needed after all is simply read again.
    """
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    maps = Path("/proc/self/smaps").read_text(errors="replace")
    for start, end, changed in _LLVM_MAPPING.findall(maps):
        if changed == "0":
            advise(int(start, 16), int(end, 16) - int(start, 16), mmap.MADV_DONTNEED)


def _load_from_cache() -> bool:
    from numba.core import event

    class Stop(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            raise _NotCached

        def on_end(self, _: object) -> None:
            pass

    try:
        with event.install_listener("numba:compile", Stop()):
            warm_up()
    except _NotCached:
        return False
    return True


@contextlib.contextmanager
def _without(module: str) -> Iterator[None]:
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)  # importing it now fails, before its packages are loaded
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]
