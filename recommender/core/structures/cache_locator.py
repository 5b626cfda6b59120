"""Tells numba where to cache a kernel."""

from pathlib import Path
from types import FunctionType

from numba.core import config
from numba.core.caching import UserProvidedCacheLocator


class ModuleCacheLocator(UserProvidedCacheLocator):
    """Names the directory by module, not by path, so that installations share their kernels."""

    def __init__(self, py_func: FunctionType, py_file: str) -> None:
        super().__init__(py_func, py_file)  # type: ignore[no-untyped-call]
        self._directory = Path(vars(config)["CACHE_DIR"], py_func.__module__)

    def get_cache_path(self) -> str:
        return str(self._directory)
