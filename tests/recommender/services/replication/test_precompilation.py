"""Compiling the kernels in a subprocess, once for each node."""

import json
import shutil
import subprocess
import sys

import pytest

from recommender.core.structures.compiled import CACHE_DIRECTORY
from recommender.services.replication import precompilation
from recommender.services.replication.warmup import warm_up_published_index
from tests.support.processes import REPOSITORY_ROOT, build_node_environment

pytestmark = pytest.mark.usefixtures("fresh_runtime")

# These settings make each process print the kernels that it used.
SETTINGS_MODULE = """
import atexit, gc, json

@atexit.register
def print_kernels():
    from numba.core.registry import CPUDispatcher

    gc.unfreeze()
    kernels = [value for value in gc.get_objects() if type(value) is CPUDispatcher]
    print(json.dumps({
        result: [[kernel.__name__, str(types)] for kernel in kernels
                 for types in getattr(kernel.stats, result)]
        for result in ("cache_hits", "cache_misses")
    }))

from auction_recs.settings import *
"""


def test_web_process_compiles_no_kernel_on_a_new_node(seeded_site, train, tmp_path):
    train()
    # A full compilation takes minutes, so only one kernel is missing. The comparison of the two
    # processes shows that the web process would compile nothing if all were.
    cache_directory = tmp_path / CACHE_DIRECTORY.name
    ignore = shutil.ignore_patterns("compiled", "*_insert_sorted*", "*.tmp.*")
    shutil.copytree(CACHE_DIRECTORY, cache_directory, ignore=ignore)
    (tmp_path / "reporting_settings.py").write_text(SETTINGS_MODULE)
    environment = build_node_environment(
        DJANGO_SETTINGS_MODULE="reporting_settings",
        NUMBA_CACHE_DIR=str(tmp_path),
        PYTHONPATH=f"{tmp_path}:{REPOSITORY_ROOT}",
    )
    command = [sys.executable, "-c", "import auction_recs.wsgi"]
    output = subprocess.check_output(command, env=environment)
    compiler, web = map(json.loads, output.splitlines()[-2:])
    precompiled = compiler["cache_hits"] + compiler["cache_misses"]
    assert web["cache_misses"] == []
    assert [kernel for kernel in web["cache_hits"] if kernel not in precompiled] == []
    assert "_insert_sorted" in dict(web["cache_hits"])
    assert (cache_directory / "compiled").exists()


def test_no_subprocess_starts_after_training_on_the_node(seeded_site, train, monkeypatch, tmp_path):
    commands = []
    monkeypatch.setattr(precompilation, "COMPILED_MARKER", tmp_path / "compiled")
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command[-1]))
    precompilation.compile_kernels_in_subprocess()
    train()
    precompilation.compile_kernels_in_subprocess()
    assert commands == ["compile_kernels"]


def test_unwritable_cache_directory_is_logged_and_not_fatal(monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr(precompilation, "CACHE_DIRECTORY", tmp_path / "file" / "kernels")
    precompilation.compile_kernels_in_subprocess()
    assert str(tmp_path / "file") in caplog.text


def test_missing_index_does_not_prevent_compilation(
    seeded_site, train, store, monkeypatch, tmp_path
):
    train()
    for manifest in store.glob("v2-index-*/manifest.json"):
        manifest.unlink()
    monkeypatch.setattr(precompilation, "COMPILED_MARKER", tmp_path / "compiled")
    warm_up_published_index()
    assert (tmp_path / "compiled").exists()
