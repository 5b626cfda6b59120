"""Lets one test process compile at a time, so that the others load its kernels from the cache."""

import fcntl
import threading

from numba.core import event

from recommender.core.structures.compiled import CACHE_DIRECTORY


class _FileLockListener(threading.local, event.Listener):
    """numba's own lock is reentrant, and also covers its look-up in the cache."""

    depth = 0

    def on_start(self, _event):
        self.depth += 1
        if self.depth == 1:
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            self.lock_file = (CACHE_DIRECTORY / "tests.lock").open("ab")
            fcntl.flock(self.lock_file, fcntl.LOCK_EX)

    def on_end(self, _event):
        self.depth -= 1
        if self.depth == 0:
            fcntl.flock(self.lock_file, fcntl.LOCK_UN)  # a forked child may share the descriptor
            self.lock_file.close()


event.register("numba:compiler_lock", _FileLockListener())
