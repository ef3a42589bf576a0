#!/bin/sh
# numba reads a cache only from a folder that it can write, and the image's root is read-only.
# Where the copy fails, streameval compiles its kernels at start-up and says so.
mkdir -p "$NUMBA_CACHE_DIR" && cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec streameval "$@"
