import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.e2e.sandbox import running_sandbox


@pytest.fixture
def new_sandbox(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running_sandbox(tmp_path, **settings))


@pytest.fixture
def open_folder():
    """A folder that every Unix user may work in, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o1777)
        yield Path(folder)


@pytest.fixture
def as_root():
    if os.getuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("acting as other users needs root")


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or pytest.fail("install Debian's chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()
