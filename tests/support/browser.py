import os
import shutil
from unittest import mock

import pytest

from tests.support.programs import required


def find_browser():
    program = shutil.which("chromium-headless-shell") or shutil.which("google-chrome")
    return program or required("chromium", "`apt-get install chromium`.")


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, no other test can start an event loop."""
    from playwright.sync_api import sync_playwright

    program = find_browser()
    # Django mistakes Playwright's event loop for async code of ours.
    with mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1"), sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu"])
