"""numba decorators. Kernels are cached on disk, single-threaded and fork-safe."""

import os
import sys
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.codegen import get_host_cpu_features
from numba.extending import register_jitable

# Kernels hold the GIL: a request calls dozens, and would have to reacquire it after each.
_KERNEL_OPTIONS: dict[str, Any] = {"cache": True, "no_cfunc_wrapper": True}
_CORE_DIRECTORY = Path(__file__).parents[1]
_DIGEST_LENGTH = 16


def _compute_cache_directory() -> Path:
    """Return a directory named by a digest of `recommender.core`'s source and of the compiler.

    A compiled kernel embeds code and constants from other files, but numba invalidates its cache
    only when the kernel's own file changes.
    """
    source = b"".join(path.read_bytes() for path in sorted(_CORE_DIRECTORY.rglob("*.py")))
    compiler = repr((sys.version, numba.__version__, get_host_cpu_features())).encode()
    cache_root = Path(os.environ.get("NUMBA_CACHE_DIR") or _CORE_DIRECTORY / "__pycache__")
    return cache_root / sha256(source + compiler).hexdigest()[:_DIGEST_LENGTH]


CACHE_DIRECTORY = _compute_cache_directory()
COMPILED_MARKER = CACHE_DIRECTORY / "compiled"  # exists once every serving kernel is cached
vars(numba.config).update(
    CACHE_DIR=str(CACHE_DIRECTORY),
    # The last two are numba's fallbacks for a directory that is not writable.
    CACHE_LOCATOR_CLASSES="recommender.core.structures.cache_locator.ModuleCacheLocator,"
    "InTreeCacheLocator,UserWideCacheLocator",
)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, for calls from Python and from other kernels."""
    return cast("Function", numba.njit(**_KERNEL_OPTIONS, error_model="numpy")(function))


def borrowing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but without the atomic reference counting of arrays that slows short loops.

    `function` and its callees can neither allocate nor return an array.
    """
    options: dict[str, Any] = _KERNEL_OPTIONS | {"error_model": "numpy", "_nrt": False}
    return cast("Function", numba.njit(**options)(function))


def jit_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels. With no Python wrapper, it compiles faster."""
    return register_jitable(error_model="numpy")(function)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_helper`, but always inlined: for a `function` that costs less than a call."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def fastmath_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but may reorder sums to vectorize them. No value may be NaN or infinite."""
    return cast("Function", numba.njit(**_KERNEL_OPTIONS, fastmath=True)(function))
