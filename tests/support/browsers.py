"""Clients for the web pages: Chromium, and an HTTP client that keeps cookies and submits forms."""

import re
from contextlib import contextmanager
from html.parser import HTMLParser

import httpx
lazy from playwright.sync_api import expect, sync_playwright

from tests.support.servers import find_program

_CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@contextmanager
def launch_chromium():
    path = find_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS.split())
        yield browser
        browser.close()


def type_and_submit(page, keys):
    """Type `keys` and Enter into the focused field of `page`, and wait for the next page."""
    expect(page.locator("input:focus")).to_be_visible()
    with page.expect_navigation():
        page.keyboard.type(f"{keys}\n")


def get_api_key(api):
    return api.headers["Authorization"].removeprefix("Bearer ")


class PageClient(httpx.Client):
    """An HTTP client that signs in to the pages with the key of an `ApiClient`."""

    def __init__(self, api, *, signed_in=True):
        super().__init__(base_url=api.base_url, timeout=60, trust_env=False, verify=False)
        self.token = ""
        """The session's CSRF token."""
        if signed_in:
            response = self.post("/sign-in", data={"key": get_api_key(api)}, follow_redirects=True)
            self.token = ParsedPage(response).fields["token"]

    def submit(self, path, headers=None, **fields):
        """Post a form with `fields` and the CSRF token to `path`."""
        return self.post(path, data={"token": self.token, **fields}, headers=headers)

    def get_page(self, path, **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, response.text
        return ParsedPage(response)


class ParsedPage(HTMLParser):
    """The tags, text, link targets and input values of an HTML response."""

    def __init__(self, response):
        super().__init__()
        self.tags, self._text_fragments = [], []
        self.feed(response.text)
        self.text = re.sub(r"\s+", " ", " ".join(self._text_fragments))
        self.links = [attributes["href"] for tag, attributes in self.tags if tag == "a"]
        self.fields = {
            attributes["name"]: attributes.get("value")
            for tag, attributes in self.tags
            if tag == "input" and "name" in attributes
        }

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._text_fragments.append(data)
