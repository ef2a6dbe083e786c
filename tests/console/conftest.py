import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import chromium
from tests.support.server import PATIENCE, Server


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright is open, its event loop keeps others from running."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@pytest.fixture
def new_page(browser):
    """Pages that share no cookies, but for a tab `beside` another.

    A script error, dialog or policy violation fails the test.
    """
    contexts, faults = [], []

    def make(beside=None):
        if not beside:
            contexts.append(browser.new_context(viewport={"width": 1360, "height": 860}))
        page = (beside.context if beside else contexts[-1]).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        return page

    yield make
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def server(sqlite_url):
    with Server(sqlite_url) as running:
        yield running
