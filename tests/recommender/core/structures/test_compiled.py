import shutil
from pathlib import Path
from runpy import run_path

import numba
import pytest
from numba.core.caching import FunctionCache

from recommender import core
from recommender.core.structures import compiled

CORE_DIRECTORY = Path(core.__file__).parent
MODULE_PATH = Path(compiled.__file__).relative_to(CORE_DIRECTORY)


@pytest.fixture
def core_copy(tmp_path, monkeypatch):
    """A copy of the source of `recommender.core`, which tests may modify."""
    # Running the module sets this attribute, and monkeypatch restores it.
    monkeypatch.setattr(numba.config, "CACHE_DIR", numba.config.CACHE_DIR)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(CORE_DIRECTORY, tmp_path / "core", ignore=ignore)


def load_cache_directory(core_directory):
    return run_path(str(core_directory / MODULE_PATH))["CACHE_DIRECTORY"]


def test_cache_directory_changes_with_a_source_file_in_any_core_package(core_copy):
    directories = [load_cache_directory(core_copy)]
    assert directories[0] == core_copy / "__pycache__" / compiled.CACHE_DIRECTORY.name
    paths = sorted(core_copy.rglob("__init__.py"))
    assert {"core", "structures", "index", "vectors"} <= {path.parent.name for path in paths}
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n")
        directories.append(load_cache_directory(core_copy))
    assert len(set(directories)) == len(paths) + 1


def test_cache_directory_is_under_numba_cache_dir(core_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    directory = load_cache_directory(core_copy)
    assert directory.parent == tmp_path / "kernels"
    assert Path(numba.config.CACHE_DIR) == directory


def test_cache_directory_changes_with_the_version_of_numba(core_copy, monkeypatch):
    directory = load_cache_directory(core_copy)
    monkeypatch.setattr(numba, "__version__", "0.1")
    assert load_cache_directory(core_copy) != directory


def test_cache_path_of_a_kernel_does_not_depend_on_the_installation_directory(core_copy):
    relative_path = "structures/key_map.py"
    cache_paths = set()
    for core_directory in (CORE_DIRECTORY, core_copy):
        module = run_path(str(core_directory / relative_path), run_name="key_map")
        cache_paths.add(Path(FunctionCache(module["lookup_keys"].py_func).cache_path))
    assert cache_paths == {compiled.CACHE_DIRECTORY / "key_map"}
