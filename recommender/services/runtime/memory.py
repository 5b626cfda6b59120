"""Tunes glibc's allocator, which by default retains much of the memory that is freed."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None)
# The parameter numbers of mallopt, from malloc.h.
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_MMAP_THRESHOLD_BYTES = 1 << 20


def release_free_memory() -> None:
    """Collect garbage, and return free heap pages to the operating system."""
    gc.collect()
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


@contextmanager
def freeze_existing_objects() -> Iterator[None]:
    """Make collections in the block skip older objects, which take 0.2 s to traverse."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def limit_malloc_arenas() -> None:
    """Make threads that start later share the main arena.

    `malloc_trim` does not release the top of any other arena, which can be up to 64 MB.
    """
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def lower_mmap_threshold() -> None:
    """Allocate large blocks with mmap from now on, so that freeing one releases it at once.

    This makes such allocations slower, so a web process must not call it.
    """
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
