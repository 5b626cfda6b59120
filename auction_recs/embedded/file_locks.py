"""File locks, which the kernel releases when the owning process exits or is killed."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def acquire_file_lock(path: Path, mode: int = fcntl.LOCK_EX) -> BinaryIO:
    """Block until `path` is locked in `mode`. Closing the returned file releases the lock."""
    file = path.open("ab")
    try:
        fcntl.flock(file, mode)
    except BaseException:
        file.close()
        raise
    return file


def try_file_lock(path: Path, mode: int = fcntl.LOCK_EX) -> BinaryIO | None:
    """Like `acquire_file_lock`, but return None instead of blocking."""
    try:
        return acquire_file_lock(path, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return None


def is_lock_free(path: Path, mode: int = fcntl.LOCK_EX) -> bool:
    if lock := try_file_lock(path, mode):
        lock.close()
    return lock is not None
