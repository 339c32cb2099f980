"""The system's Chromium, driven by Playwright, and what tests do with a page."""

import contextlib

import pytest

from tests.servers import program

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    """No other event loop can run in this thread until the block ends."""
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        yield driver.chromium.launch(executable_path=program("chromium"), args=flags)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    expect(target).to_be_enabled()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("the keyboard cannot reach it")


def press(page, name):
    tab_to(page, button(page, name))
    page.keyboard.press("Enter")


class Held:
    """A slow link: the page's requests to `pattern` wait until `release`."""

    def __init__(self, page, pattern):
        self._routes, self._is_open = [], False
        page.route(pattern, lambda route: self._take(route))

    def _take(self, route):
        if self._is_open:
            route.continue_()
        else:
            self._routes.append(route)

    def release(self):
        self._is_open = True
        for route in self._routes:
            route.continue_()
