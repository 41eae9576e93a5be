"""The content of the pages, and the effect of their forms."""

import threading

import pytest
import sqlalchemy as sa

from corater.schema.scale import Scale
from tests.support.browsers import PageClient, ParsedPage
from tests.support.ratings import (
    build_rated_model,
    post_ratings,
    rescore_with_model,
    simulate_scores,
    submit_to_sitting,
    submit_with_machine_scores,
)
from tests.support.servers import wait_until
from tests.support.service import ApiClient, serve_in_process
from tests.support.toy import build_toy_model

MARKUP = """a/b "'><img src=x onerror=alert(1)> {{7*7}} &amp; ?#%2F+ é"""


def list_ratings(api, essay_id):
    ratings = api.request_json("GET", f"/v1/essays/{essay_id}/reads")["reads"]
    return [(rating["rater"], rating["score"], rating["blind"]) for rating in ratings]


def test_empty_pages_explain_the_next_step(stages, tmp_path):
    with serve_in_process(tmp_path) as api:
        browser = PageClient(api)
        assert "corater models upload" in browser.get_page("/").text
        assert "corater submit" in browser.get_page("/essay").text
        assert "Nothing to read" in browser.get_page("/read/next").text
        assert "Activate a model" in browser.get("/prompt?name=p").text
    with serve_in_process(tmp_path, build_toy_model()) as api:
        page_text = PageClient(api).get_page("/prompt", name="p").text
        for phrase in ("scored no essays", "No one has read", "No essays are being drawn"):
            assert phrase in page_text


def test_the_overview_reports_a_stage_without_a_worker_and_a_redis_outage(tmp_path, redis_server):
    with serve_in_process(tmp_path, build_toy_model(), redis_url=redis_server.url) as api:
        api.submit("a", wait=0)
        browser = PageClient(api)
        wait_until(lambda: "corater worker parse --redis-url" in browser.get_page("/").text)
        assert "Backlog of 1;" in browser.get_page("/").text
        redis_server.stop()
        wait_until(lambda: "Not connected" in browser.get_page("/").text)


def test_the_essay_page_renders_for_every_status(sqlite_api, stages):
    api = sqlite_api
    api.submit_batch({"scored": "one two", "blank": "", "failed": "RAISE", "erased": "one"})
    api.wait_until_drained()
    api.request_json("DELETE", "/v1/essays/erased")
    stages.unblocked.clear()
    api.submit("queued", wait=0)
    browser = PageClient(api)
    expected_labels = {
        "scored": "Scored",
        "blank": "Unscorable",
        "failed": "Failed",
        "erased": "Erased",
        "queued": "Queued",
    }
    for essay_id, label in expected_labels.items():
        assert label in browser.get_page("/essay", id=essay_id).text.partition("Final score")[0]
    assert (
        "is erased, so there is no score to explain" in browser.get_page("/essay", id="erased").text
    )


@pytest.mark.parametrize(
    ("url", "expected_status_code"),
    [
        ("/essay?id=none", 404),
        ("/essay?id=%00", 422),
        ("/prompt", 422),
        ("/prompt?name=p&version=none", 404),
        (f"/prompt?name=p&before={10**30}", 422),
        ("/read/next?prompt=none", 404),
    ],
)
def test_an_invalid_url_returns_an_error_page(sqlite_api, url, expected_status_code):
    response = PageClient(sqlite_api).get(url)
    assert response.status_code == expected_status_code
    assert response.headers["content-type"].startswith("text/html")
    assert any(attributes.get("role") == "alert" for _, attributes in ParsedPage(response).tags)


def test_errors_are_html_for_browsers_and_json_for_api_clients(sqlite_api, monkeypatch):
    def get_status_and_type(client, path, accept="text/html,*/*"):
        response = client.get(path, headers={"Accept": accept})
        return response.status_code, response.headers["content-type"].partition(";")[0]

    browser = PageClient(sqlite_api)
    assert get_status_and_type(browser, "/promts") == (404, "text/html")
    assert get_status_and_type(browser, "/sign-out") == (405, "text/html")
    assert get_status_and_type(browser, "/promts", "*/*") == (404, "application/json")
    assert get_status_and_type(sqlite_api, "/v1/promts") == (404, "application/json")
    with serve_in_process(sqlite_api.coordinator.settings.state_dir) as standby_api:
        assert get_status_and_type(standby_api, "/") == (503, "text/html")
        assert get_status_and_type(standby_api, "/static/pages.css") == (200, "text/css")
        assert get_status_and_type(standby_api, "/v1/status") == (503, "application/json")
    monkeypatch.setattr(sqlite_api.coordinator.status, "get_status", None)
    assert get_status_and_type(browser, "/") == (500, "text/html")


def test_the_essay_search_strips_whitespace_unless_the_id_matches_exactly(sqlite_api):
    sqlite_api.submit_batch({"a 1": "one", "b": "one", "b ": "one two"})
    browser = PageClient(sqlite_api)
    expected_ids = {" a 1 ": "a 1", "a 1\t\r\n": "a 1", "\xa0b": "b", "b ": "b "}
    for query, expected_id in expected_ids.items():
        tags = browser.get_page("/essay", id=query).tags
        id_values = {
            attributes["value"] for _, attributes in tags if attributes.get("name") == "id"
        }
        assert id_values - {""} == {expected_id}
    assert "Lately changed" in browser.get_page("/essay", id="").text


def test_the_prompt_page_compares_a_shadow_model_and_counts_rescored_essays(sqlite_api):
    api, new_model = sqlite_api, build_toy_model(bonus=1)
    api.coordinator.models.add_model(new_model, actor="test")
    api.request_json("PUT", "/v1/prompts/p/shadow", json={"version": new_model.version})
    browser = PageClient(api)
    page_text = browser.get_page("/prompt", name="p", version=new_model.version).text
    assert "judged no essay yet" in page_text
    post_ratings(api, submit_with_machine_scores(api, [1, 2, 3, 6]), [1, 2, 3, 6])
    wait_until(lambda: api.request_json("GET", "/v1/prompts/p/shadow")["essays"] == 4)
    page_text = browser.get_page("/prompt", name="p", version=new_model.version).text
    assert "Scores that differ 3 75%" in page_text and "scored no essays" not in page_text
    assert f"{build_toy_model().version} in service 0 1.00" in page_text
    assert rescore_with_model(api, new_model) == 4
    page_text = browser.get_page("/prompt", name="p").text
    assert "Scores given 4" in page_text and "scored no essays" not in page_text


def test_an_alarm_is_shown_until_it_is_acknowledged(stages, tmp_path):
    with serve_in_process(tmp_path, build_rated_model("calm", "p"), audit_rate=1) as api:
        human_scores, machine_scores = simulate_scores(120, shift=-1)
        post_ratings(api, submit_with_machine_scores(api, machine_scores), human_scores)
        browser, quality = PageClient(api), api.request_json("GET", "/v1/prompts/p/quality")
        overview_text = browser.get_page("/").text
        assert "Bias alarm" in overview_text
        assert overview_text.index("p ▲ Alarm") < overview_text.index("calm")
        page = browser.get_page("/prompt", name="p")
        assert f"{quality['agreement']['qwk']['value']:.2f}" in page.text
        css_classes = [attributes.get("class") for _, attributes in page.tags]
        assert css_classes.count("limit") == 4
        assert css_classes.count("raised") == len(quality["alarms"])

        limited_browser = PageClient(api.create_role_client("admin", ["calm"]))
        assert "alarm" not in limited_browser.get_page("/").text
        for alarm in quality["alarms"]:
            path = f"/alarms/{alarm['id']}/acknowledge"
            assert limited_browser.submit(path).status_code == 404
            assert browser.submit(path, note="x" * 1001).status_code == 422
            assert browser.submit(path, note=MARKUP).headers["location"] == "/prompt?name=p"
        assert api.request_json("GET", "/v1/alarms")["alarms"] == []
        page_text = browser.get_page("/prompt", name="p").text
        assert "p ◆ Rechecking" in page_text and "Healthy" not in page_text
        assert "Bias alarm" not in page_text
        assert MARKUP in page_text.partition("Acknowledged alarms")[2]


def test_each_model_version_is_listed_with_its_acceptance_result(stages, tmp_path):
    accepted_model, unaccepted_model = build_toy_model(), build_toy_model(passes_acceptance=False)
    with serve_in_process(tmp_path, accepted_model, unaccepted_model) as api:
        browser = PageClient(api.create_role_client("monitor"))
        assert "Its model fails acceptance" in browser.get_page("/").text
        page_text = browser.get_page("/prompt", name="p").text
        newer_section, _, older_section = page_text.rpartition(accepted_model.version)
        assert "Active Forced" in newer_section and "Fails QWK must be at least" in newer_section
        assert "Replaced" in older_section and "Passes" in older_section
        page_text = browser.get_page("/prompt", name="p", version=accepted_model.version).text
        assert "not the active one" in page_text


@pytest.mark.parametrize("name", [MARKUP, ".."])
def test_user_input_is_escaped_in_text_and_in_links(stages, tmp_path, name):
    model = build_rated_model(name, prompts={name: MARKUP})
    with serve_in_process(tmp_path, model, audit_rate=1) as api:
        essay_text = f"HOLD </article>{MARKUP}"
        metadata = {"sitting": name, "candidate": MARKUP, "groups": {MARKUP: MARKUP}}
        for essay_id in (name, "next"):
            api.submit(essay_id, essay_text, prompt=name, **metadata)
        key = api.request_json("POST", "/v1/keys", json={"name": MARKUP, "role": "admin"})
        browser = PageClient(ApiClient(api.base_url, key["key"]))
        rating_page = browser.get_page("/read/next", prompt=name)
        assert essay_text in rating_page.text
        form = {"id": rating_page.fields["id"], "score": 3, "note": MARKUP}
        assert browser.submit("/read/score", **form).status_code == 303
        api.request_json("POST", "/v1/essays/next/reads", json={"rater": MARKUP + "2", "score": 3})

        pages_by_url, pending_urls = {}, ["/", "/read/next"]
        while pending_urls:
            if (url := pending_urls.pop()) not in pages_by_url:
                pages_by_url[url] = page = browser.get_page(url)
                pending_urls += page.links
                image_urls = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
                assert len(image_urls) == 1 and image_urls[0].startswith("/static/")
        site_text = " ".join(page.text for page in pages_by_url.values())
        assert f"Essay {name} ✓ Scored" in site_text and f"{MARKUP} : {MARKUP}" in site_text
        for url_prefix in ("/essay?id=", "/prompt?name="):
            assert "<b>" not in browser.get(f"{url_prefix}<b>").text


def test_the_rating_page_reveals_neither_the_machine_score_nor_whether_an_essay_is_held(
    stages, tmp_path
):
    with serve_in_process(tmp_path, build_toy_model(), audit_rate=1) as api:
        texts = {"first": "HOLD two three", "second": "one two three four five"}
        api.submit_batch(texts)
        api.wait_until_drained()
        redacted_pages = []
        for essay_id, text in texts.items():
            browser = PageClient(api.create_role_client("rate", name=essay_id))
            html = browser.get("/read/next").text
            assert text in html
            html = html.replace(text, "").replace(browser.token, "").replace(essay_id, "")
            redacted_pages.append(html)
        assert redacted_pages[0] == redacted_pages[1]
        browser.submit("/read/score", id="second", score=2)
        page_text = browser.get_page("/read/next").text
        assert "You gave 2 to essay second" in page_text and "5" not in page_text


def test_a_resubmitted_form_does_not_affect_the_next_essay(api):
    api.submit_batch({"a": "HOLD a", "b": "HOLD b", "c": "HOLD c"})
    api.wait_until_drained()
    browser = PageClient(api.create_role_client("rate", name="ann"))
    for path, next_essay_id in (("/read/score", "b"), ("/read/skip", "c")):
        essay_id = browser.get_page("/read/next").fields["id"]
        form = {"id": essay_id} | ({"score": 4} if path == "/read/score" else {})
        for _ in range(2):
            assert browser.submit(path, **form).status_code == 303
            assert browser.get_page("/read/next").fields["id"] == next_essay_id
    assert [list_ratings(api, essay_id) for essay_id in "abc"] == [[("ann", 4, True)], [], []]
    assert (
        PageClient(api.create_role_client("rate", name="bob")).get_page("/read/next").fields["id"]
        == "b"
    )


def test_an_invalid_score_is_rejected_and_the_essay_stays_unrated(sqlite_api):
    sqlite_api.submit("a", "HOLD a")
    browser = PageClient(sqlite_api)
    for score in ("", "four", "nan", "1e999", "3.5", "7"):
        response = browser.submit("/read/score", id="a", score=score)
        assert response.status_code == 422, score
    assert "Give one from 1 to 6" in response.text
    assert browser.get_page("/read/next").fields["id"] == "a"
    assert list_ratings(sqlite_api, "a") == []


def test_an_admins_rating_is_never_blind(stages, tmp_path):
    with serve_in_process(tmp_path, build_toy_model(), audit_rate=1) as api:
        for role, is_blind in (("rate", True), ("admin", False)):
            api.submit(role, "one two three")
            browser = PageClient(api.create_role_client(role, name=f"{role} in person"))
            for score in (5, 3):
                browser.submit("/read/score", id=role, score=score)
                assert list_ratings(api, role) == [(f"{role} in person", score, is_blind)]
        assert "Nothing to read" in browser.get_page("/read/next").text
        assert api.get_metric("corater_agreement_reads") == 1


def test_the_rating_page_uses_the_single_rater_scale_of_a_summed_scale(stages, tmp_path):
    model = build_rated_model(scale=Scale(min=2, max=12, readers_summed=2))
    with serve_in_process(tmp_path, model) as api:
        api.submit("a", "HOLD a")
        browser = PageClient(api.create_role_client("rate", name="ann"))
        assert "Score 1 to 6" in browser.get_page("/read/next").text
        browser.submit("/read/score", id="a", score=4)
        assert "Its final score is 8" in browser.get_page("/read/next").text


def test_the_query_cost_of_a_page_does_not_grow_with_the_ledger(sqlite_api):
    """The cost is the number of SQLite VM steps in the threads that serve requests."""
    steps = []

    def record_step():
        if threading.current_thread().name.startswith("AnyIO"):
            steps.append(1)

    def install_progress_handler(connection, *_):
        connection.set_progress_handler(record_step, 10)

    def measure_query_cost(path):
        browser.get_page(path)  # fills the caches
        step_counts = []
        for _ in range(3):  # a commit in the background outdates a cache
            steps.clear()
            browser.get_page(path)
            step_counts.append(len(steps))
        return min(step_counts)

    browser, costs_by_size = PageClient(sqlite_api), []
    paths = ("/", "/prompt?name=p", "/essay", "/essay?id=0-1", "/read", "/read/next")
    paths += ("/sittings", "/sitting?name=s", "/sitting/results?name=s")
    submit_to_sitting(sqlite_api, {"a": "HOLD it", "b": "one"})
    for batch_index in range(10):
        sqlite_api.submit_batch(
            {f"{batch_index}-{index}": "HOLD it" if index % 2 else "one" for index in range(400)}
        )
        if batch_index in (0, 9):
            sqlite_api.wait_until_drained()
            sa.event.listen(sa.pool.Pool, "checkout", install_progress_handler)
            try:
                costs_by_size.append({path: measure_query_cost(path) for path in paths})
            finally:
                sa.event.remove(sa.pool.Pool, "checkout", install_progress_handler)
    small_ledger_costs, large_ledger_costs = costs_by_size
    for path in paths:
        assert 0 < large_ledger_costs[path] < 1.5 * small_ledger_costs[path], costs_by_size
