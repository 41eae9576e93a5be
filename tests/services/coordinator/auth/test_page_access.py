"""Authorization in the pages: roles, sessions, cookies and CSRF protection."""

import logging
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from corater_services.coordinator.app import PAGE_ROUTERS
from corater_services.coordinator.auth import session_service
from corater_services.logs import JsonLinesFormatter
from tests.support.browsers import PageClient
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY, ApiClient, serve_in_process
from tests.support.toy import build_toy_model

ROLES = ("submit", "rate", "monitor", "refer", "admin")
PUBLIC_ROUTES = {"GET /sign-in", "POST /sign-in", "GET /static/{name}"}
# The roles besides admin that may use each page. A page that is not listed fails the test.
ROLES_BY_ROUTE = {
    "GET /": "submit rate monitor refer",
    "GET /prompt": "monitor",
    "GET /essay": "submit monitor",
    "GET /read": "rate",
    "GET /read/again": "rate",  # before any rating, since it returns 403 for a volunteered one
    "POST /read": "rate",
    "GET /read/next": "rate",
    "POST /read/score": "rate",
    "POST /read/skip": "rate",
    "POST /read/refer": "rate",
    "GET /referrals": "refer",
    "GET /referral": "refer",
    "POST /referral/resolve": "refer",
    "GET /sittings": "submit monitor",
    "GET /sitting": "submit monitor",
    "GET /sitting/results": "submit",
    "POST /sitting/close": "",
    "POST /sitting/form": "",
    "GET /sitting/candidates": "submit",
    "GET /sitting/totals": "submit",
    "GET /sitting/report": "monitor",
    "POST /essay/appeal": "submit",
    "POST /essay/override": "",
    "GET /prompt/setup": "",
    "GET /prompt/marked": "",
    "POST /prompt/describe": "",
    "POST /prompt/policy": "",
    "POST /alarms/{id}/acknowledge": "",
    "GET /raters": "monitor",
    "GET /rater": "monitor",
    "POST /rater/invalidate": "",
    "GET /prompt/validity": "",
    "POST /prompt/validity": "",
    "POST /prompt/validity/erase": "",
    "POST /sign-out": "submit rate monitor refer",
}
FORM_FIELDS = {"name": "p", "id": "held", "score": "2"}
FORM_PATHS = [route.split()[1].format(id=1) for route in ROLES_BY_ROUTE if route.startswith("POST")]


def request_route(browser, route):
    method, path = route.format(id=1).split()
    if method == "GET":
        return browser.get(path, params=FORM_FIELDS)
    return browser.submit(path, **FORM_FIELDS)


def is_sign_in_redirect(response):
    return response.status_code == 303 and response.headers["location"].startswith("/sign-in")


def test_each_page_allows_exactly_the_documented_roles(sqlite_api):
    app_routes = {
        f"{method} {route.path}"
        for router in PAGE_ROUTERS
        for route in router.routes
        for method in route.methods
    }
    assert app_routes == PUBLIC_ROUTES | set(ROLES_BY_ROUTE)
    sqlite_api.submit("held", "HOLD this")
    signed_out_browser = PageClient(sqlite_api, signed_in=False)
    signed_out_browser.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
    browsers_by_role = {role: PageClient(sqlite_api.create_role_client(role)) for role in ROLES}
    for route, roles in ROLES_BY_ROUTE.items():
        assert is_sign_in_redirect(request_route(signed_out_browser, route)), route
        allowed_roles = {"admin", *roles.split()}
        for role, browser in browsers_by_role.items():
            response = request_route(browser, route)
            assert (response.status_code == 403) == (role not in allowed_roles), (route, role)
            assert response.status_code < 500
            assert is_sign_in_redirect(response) == (route == "POST /sign-out"), (route, role)
            assert response.headers["content-security-policy"].startswith("default-src 'none'")
            assert "unsafe" not in response.headers["content-security-policy"]
            assert response.headers["cache-control"] == "no-store"


def test_a_role_without_access_to_the_overview_is_redirected_to_its_home_page(sqlite_api):
    assert PageClient(sqlite_api.create_role_client("rate")).get("/").headers["location"] == "/read"
    assert (
        PageClient(sqlite_api.create_role_client("submit")).get("/").headers["location"] == "/essay"
    )


def test_the_essay_page_shows_each_role_only_what_the_api_allows_it(sqlite_api):
    sqlite_api.submit("held", "HOLD this")
    sqlite_api.request_json("POST", "/v1/essays/held/reads", json={"rater": "annabel", "score": 5})
    markers = {"outcome": "The engine gave 2", "ratings": "annabel", "history": "Read added"}
    sections_by_role = {"submit": {"outcome"}, "monitor": {"ratings"}, "admin": set(markers)}
    for role, expected_sections in sections_by_role.items():
        browser = PageClient(sqlite_api.create_role_client(role))
        page_text = browser.get_page("/essay", id="held").text
        sections = {section for section, marker in markers.items() if marker in page_text}
        assert sections == expected_sections
        is_essay_listed = "/essay?id=held" in browser.get_page("/essay").links
        assert is_essay_listed == ("outcome" in expected_sections)


def test_a_key_limited_to_a_prompt_gets_no_data_of_another_prompt(stages, tmp_path):
    with serve_in_process(tmp_path, build_toy_model("ours", "theirs")) as api:
        api.submit("hidden", "HOLD this", prompt="theirs")
        api.submit("own", prompt="ours")
        browser = PageClient(api.create_role_client("admin", ["ours"]))
        for path in ("/", "/prompt?name=ours", "/essay", "/essay?id=own", "/read", "/read/next"):
            page = browser.get_page(path)
            assert "theirs" not in page.text and "hidden" not in page.text, path
        assert "Nothing to read" in page.text
        assert browser.get("/prompt?name=theirs").status_code == 403
        assert browser.get("/read/next?prompt=theirs").status_code == 403
        assert browser.get("/essay?id=hidden").status_code == 404
        assert browser.submit("/read/score", id="hidden", score=1).status_code == 404
        assert browser.submit("/read/skip", id="hidden").status_code == 404


def test_the_prompt_forms_reject_a_key_limited_to_other_prompts_or_to_some_sittings(sqlite_api):
    for limits in ({"prompts": ["other"]}, {"sittings": ["s"]}):
        browser = PageClient(sqlite_api.create_role_client("admin", **limits))
        for route in ("GET /prompt/setup", "POST /prompt/describe", "POST /prompt/policy"):
            assert request_route(browser, route).status_code == 403, (route, limits)


def test_undecided_essays_are_listed_only_for_keys_that_may_view_outcomes(sqlite_api):
    sqlite_api.submit("held-essay", "HOLD this", sitting="s")
    for role, is_listed in (("admin", True), ("monitor", False)):
        api = sqlite_api.create_role_client(role)
        browser = PageClient(api)
        assert ("held-essay" in browser.get_page("/prompt", name="p").text) == is_listed, role
        assert ("held-essay" in browser.get_page("/sitting", name="s").text) == is_listed, role
        assert bool(api.request_json("GET", "/v1/sittings/s")["oldest"]) == is_listed, role


def test_a_session_cookie_does_not_authenticate_api_requests(sqlite_api):
    assert PageClient(sqlite_api).get("/v1/prompts").status_code == 401


def test_forms_with_a_wrong_csrf_token_or_from_another_origin_are_rejected(sqlite_api):
    sqlite_api.submit("held", "HOLD this")
    browser, other_browser = PageClient(sqlite_api), PageClient(sqlite_api)
    initial_audit_log = sqlite_api.request_json("GET", "/v1/trail")
    cross_origin_headers = (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    )
    for path in FORM_PATHS:
        for token in ("", "wrong é", other_browser.token):
            assert browser.submit(path, **FORM_FIELDS, token=token).status_code == 403, path
        for headers in cross_origin_headers:
            assert browser.submit(path, headers, **FORM_FIELDS).status_code == 403, path
    for headers in cross_origin_headers:
        assert browser.submit("/sign-in", headers, key=ADMIN_KEY).status_code == 403
        assert browser.get("/read/next", headers=headers).headers["location"] == "/read"
    assert sqlite_api.request_json("GET", "/v1/trail") == initial_audit_log
    same_origin_headers = {"Origin": str(sqlite_api.base_url).rstrip("/")}
    assert browser.submit("/read/score", same_origin_headers, id="held", score=2).status_code == 303
    assert sqlite_api.get_outcome("held")["final_score"] == 2


def test_sign_in_redirects_to_the_requested_page_and_never_to_another_site(sqlite_api):
    browser = PageClient(sqlite_api, signed_in=False)
    sign_in_page = browser.get_page(browser.get("/essay?id=a%2Fb").headers["location"])
    requested_url = sign_in_page.fields["then"]
    assert requested_url == "/essay?id=a%2Fb"
    unsafe_urls = ("//example.test", "https://example.test", "/\\example.test", "/read\n")
    for url in (requested_url, *unsafe_urls):
        response = browser.submit("/sign-in", key=ADMIN_KEY, then=url)
        assert response.headers["location"] == ("/" if url in unsafe_urls else requested_url)


def test_key_and_session_secrets_appear_in_no_page_log_or_file(
    sqlite_api, tmp_path, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(caplog.handler, "formatter", JsonLinesFormatter())
    browser = PageClient(sqlite_api, signed_in=False)
    rejected_response = browser.submit("/sign-in", key=f"{ADMIN_KEY}x")
    assert rejected_response.status_code == 403 and not browser.cookies
    accepted_response = browser.submit("/sign-in", key=f" {ADMIN_KEY} ")
    (session_secret,) = browser.cookies.values()
    for response in (rejected_response, accepted_response, browser.get("/")):
        assert ADMIN_KEY not in response.text + str(response.headers)
        assert session_secret not in response.text
    assert "sign_in.refused" in caplog.text
    stored_bytes = b"".join(path.read_bytes() for path in tmp_path.iterdir()) + caplog.text.encode()
    assert ADMIN_KEY.encode() not in stored_bytes and session_secret.encode() not in stored_bytes


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_session_cookie_is_http_only_and_is_secure_behind_a_tls_proxy(sqlite_api, scheme):
    headers = {"Sec-Fetch-Site": "same-origin", "Origin": f"{scheme}://scores.test"}
    response = PageClient(sqlite_api, signed_in=False).submit("/sign-in", headers, key=ADMIN_KEY)
    cookie_attributes = response.headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie_attributes)
    assert ("Secure" in cookie_attributes) == (scheme == "https")


def test_a_session_ends_on_key_revocation_sign_out_or_expiry(api, monkeypatch):
    key = api.request_json("POST", "/v1/keys", json={"name": "revoked", "role": "monitor"})
    revoked_browser = PageClient(ApiClient(api.base_url, key["key"]))
    signed_out_browser, expiring_browser = PageClient(api), PageClient(api)
    api.request_json("DELETE", f"/v1/keys/{key['id']}")
    assert is_sign_in_redirect(revoked_browser.get("/"))
    assert revoked_browser.submit("/sign-in", key=key["key"]).status_code == 403

    old_cookies = dict(signed_out_browser.cookies)
    signed_out_browser.submit("/sign-out")
    assert not signed_out_browser.cookies
    signed_out_browser.cookies = old_cookies
    assert is_sign_in_redirect(signed_out_browser.get("/"))

    assert expiring_browser.get("/").status_code == 200
    expiry_time = time.time() + 12 * 3600
    monkeypatch.setattr(session_service, "time", SimpleNamespace(time=lambda: expiry_time))
    assert is_sign_in_redirect(expiring_browser.get("/"))
    sign_in_url = expiring_browser.submit("/read/score", **FORM_FIELDS).headers["location"]
    assert "that was not done" in expiring_browser.get_page(sign_in_url).text


def test_a_raters_session_survives_a_failover(stages, tmp_path, database_url):
    with ExitStack() as leader_stack:
        leader_api = leader_stack.enter_context(
            serve_in_process(tmp_path, build_toy_model(), database_url=database_url)
        )
        leader_api.submit("held", "HOLD this")

        browser = PageClient(leader_api.create_role_client("rate", name="ann"))
        essay_id = browser.get_page("/read/next").fields["id"]
        with serve_in_process(tmp_path, database_url=database_url) as standby_api:
            leader_stack.close()
            wait_until(lambda: standby_api.get("/readyz").is_success)
            browser.base_url = standby_api.base_url
            assert browser.submit("/read/score", id=essay_id, score=5).status_code == 303
            assert standby_api.get_outcome("held")["final_score"] == 5
