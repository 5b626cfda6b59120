"""Compiles the kernels in a subprocess, because numba's compiler permanently retains 300 MB."""

import fcntl
import logging
import subprocess
import sys
from contextlib import suppress

from recommender.core.structures.compiled import CACHE_DIRECTORY, COMPILED_MARKER

logger = logging.getLogger(__name__)


def mark_kernels_compiled() -> None:
    # If the directory is not writable, numba uses another, and the next start-up logs a warning.
    with suppress(OSError):
        COMPILED_MARKER.touch()


def compile_kernels_in_subprocess() -> None:
    """Compile once for all of a node's processes. If that fails, each compiles on first use."""
    command = [sys.executable, "-P", "-m", "django", "compile_kernels"]
    try:
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with (CACHE_DIRECTORY / "compiling.lock").open("ab") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            if not COMPILED_MARKER.exists():
                subprocess.run(command, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        logger.warning("Precompilation failed, so this process compiles the kernels: %s", error)
