"""Make the README's images from the demo: `python -m docs.screenshots`, in a development setup."""

import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tests.support.browser import find_browser
from tests.support.stack import Stack

IMAGES = Path(__file__).with_name("images")


def shoot(page: Page, password: str) -> None:
    page.goto("/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/admin/")
    page.screenshot(path=IMAGES / "overview.png")
    page.goto("/admin/releases/?prefix=support-agent")
    page.get_by_role("row").filter(has_text="Override").get_by_role("link", name="Release").click()
    page.wait_for_load_state()
    page.set_viewport_size({"width": 1440, "height": 870})
    page.screenshot(path=IMAGES / "diff.png")


def main() -> None:
    chromium = find_browser()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        stack = Stack(Path(folder, "home")).start("--demo")
        try:
            page = driver.chromium.launch(executable_path=chromium).new_page(
                base_url=stack.url,
                viewport={"width": 1440, "height": 1090},
                device_scale_factor=1.5,
            )
            shoot(page, stack.password)
        finally:
            stack.stop()


if __name__ == "__main__":
    main()
