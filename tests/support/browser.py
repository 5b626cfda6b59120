"""A real browser for page tests."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

BROWSER_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def launch_browser():
    """Yield Chromium from PATH, or else Playwright's. With neither, fail in CI or else skip."""
    from playwright.sync_api import sync_playwright

    # Playwright keeps an event loop open, which Django would mistake for asynchronous code.
    with mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1"), sync_playwright() as driver:
        executable = next(
            filter(None, map(shutil.which, BROWSER_EXECUTABLES)), driver.chromium.executable_path
        )
        if not Path(executable).exists():
            abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
            abort_test("No browser: install Chromium, or run `playwright install chromium`")
        with driver.chromium.launch(executable_path=executable) as browser:
            yield browser
