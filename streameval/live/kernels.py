"""Loads the kernels into a process that will run for months, with as little else as can be."""

import contextlib
import ctypes
import logging
import mmap
import re
import subprocess
import sys
import threading
import types
from collections.abc import Callable, Iterator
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


class KernelLoader:
    """Loads the kernels from the cache, or compiles them while they run as plain Python."""

    def __init__(self) -> None:
        self.is_done = False
        self._compiler: subprocess.Popen[bytes] | None = None
        self._stopping = False
        self._starting = threading.Lock()

    def start(self, on_done: Callable[[BaseException | None], None]) -> None:
        """`on_done` is called once, maybe from another thread, with what went wrong if anything."""
        if note := _NOTES.get(jit.mode()):
            log.warning("%s", note)
        with _without(_BLAS):
            is_loaded = jit.mode() == "python" or _load_from_cache()
        if is_loaded:
            return self._finish(on_done)
        log.info("compiling the kernels; until that is done, they run as plain Python")
        thread = threading.Thread(target=lambda: self._compile(restore, on_done), daemon=True)
        restore = _stand_in_for_kernels(thread)
        thread.start()

    def stop(self) -> None:
        with self._starting:
            self._stopping = True
        if self._compiler is not None:
            self._compiler.kill()
            self._compiler.wait()

    def _compile(
        self, restore: Callable[[], None], on_done: Callable[[BaseException | None], None]
    ) -> None:
        try:
            if jit.mode() == "compiled":
                self._fill_cache()
            if self._stopping:
                return
            with _without(_BLAS):
                warm_up()
        except Exception as error:
            return on_done(error)
        finally:
            restore()
        self._finish(on_done)

    def _fill_cache(self) -> None:
        """The compiler's memory is never given back, so another process does the work."""
        code = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as k; k.warm_up()"
        command, unheard = [sys.executable, "-c", code, *sys.path], subprocess.DEVNULL
        with self._starting, contextlib.suppress(OSError):
            if not self._stopping:
                # In a session of its own, Ctrl-C cannot end it before `stop` does.
                self._compiler = subprocess.Popen(
                    command, stdout=unheard, stderr=unheard, start_new_session=True
                )
        if self._compiler is not None:
            self._compiler.wait()

    def _finish(self, on_done: Callable[[BaseException | None], None]) -> None:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                _release_llvm()
        self.is_done = True
        on_done(None)


class _StandIn:
    """A kernel for the thread that compiles it, and plain Python for every other."""

    def __init__(self, kernel: Any, plain: Callable[..., Any], compiler: threading.Thread) -> None:
        self._numba_type_ = kernel._numba_type_  # by which numba compiles a call to it
        self._kernel, self._plain, self._compiler = kernel, plain, compiler

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        function = self._kernel if threading.current_thread() is self._compiler else self._plain
        return function(*arguments, **keywords)


def _stand_in_for_kernels(compiler: threading.Thread) -> Callable[[], None]:
    """Put a stand-in wherever a module names a kernel. Returns what undoes that."""
    from numba.extending import is_jitted

    spaces = [vars(m) for name, m in list(sys.modules.items()) if name.startswith("streameval.")]
    places = [(space, k, v) for space in spaces for k, v in space.items() if is_jitted(v)]
    # Plain kernels get copies of the globals, so one that is running never meets a compiled step.
    copies = {space["__name__"]: dict(space) for space in spaces}
    for space, name, kernel in places:
        source = kernel.py_func
        plain = types.FunctionType(
            source.__code__, copies[source.__module__], argdefs=source.__defaults__
        )
        copies[space["__name__"]][name] = plain
        space[name] = _StandIn(kernel, plain, compiler)

    def restore() -> None:
        for space, name, kernel in places:
            space[name] = kernel

    return restore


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
