import pytest
from playwright.sync_api import expect

from tests.support.browsers import get_api_key, launch_chromium, type_and_submit


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def sign_in(browser):
    """Return a function that signs in with an `ApiClient`'s key, in a new browser context.

    A JavaScript error or a violation of the Content Security Policy fails the test.
    """
    contexts, errors = [], []

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    def open_page(api, **options):
        contexts.append(browser.new_context(base_url=str(api.base_url), **options))
        page = contexts[-1].new_page()
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto("/")
        type_and_submit(page, get_api_key(api))
        if page.url.endswith("/read"):
            page.get_by_role("button", name="Start reading").click()
            page.wait_for_url("**/read/next")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
