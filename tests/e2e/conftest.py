import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.sandbox import open_to_all, running_sandbox
from tests.survey.conftest import finished, finished_once

__all__ = ["finished", "finished_once"]

expect.set_options(timeout=30_000)


@pytest.fixture
def new_sandbox(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running_sandbox(tmp_path, **settings))


@pytest.fixture
def open_folder():
    with open_to_all() as folder:
        yield folder


@pytest.fixture
def page():
    chromium = shutil.which("chromium-headless-shell") or pytest.fail("run `make tools`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_context().new_page()
