"""Finds the programs that tests run. `.ci/install-tools` installs them."""

import os
import shutil

import pytest

from tests.support.processes import REPOSITORY_ROOT

_TOOL_DIRECTORIES = [REPOSITORY_ROOT / ".tools/usr" / name for name in ("bin", "sbin")]


def require_tool(name):
    """Return the path of `name`. Without it, fail in CI and skip elsewhere."""
    search_path = os.pathsep.join([*map(str, _TOOL_DIRECTORIES), *os.get_exec_path()])
    if path := shutil.which(name, path=search_path):
        return path
    end_test = pytest.fail if os.environ.get("CI") else pytest.skip
    return end_test(f"{name} is not installed; run .ci/install-tools")
