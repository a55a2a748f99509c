import os

import pytest

from tests.test_dashboard.browser import NoChromium, chromium, find_chromium, sign_in
from tests.test_dashboard.client import Client, start_dashboard


@pytest.fixture
def dashboard(site):
    return start_dashboard(site)


@pytest.fixture
def client(dashboard):
    return Client(dashboard.url)


@pytest.fixture(scope="module")
def browser():
    """Per module, because Playwright holds this thread's event loop while it is open."""
    try:
        executable = find_chromium()
    except NoChromium as problem:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(problem))
    with chromium(executable) as running:
        yield running


@pytest.fixture
def stranger(browser):
    """A page that has not signed in. Its scripts must not fail."""
    with browser.new_context() as context:
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture
def page(stranger, dashboard):
    sign_in(stranger, dashboard.url)
    return stranger
