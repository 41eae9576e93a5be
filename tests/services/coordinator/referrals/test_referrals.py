"""Referrals in the service: how they are created, who can see them, and how they are resolved."""

import logging
import re

import pytest
import redis

from corater_services.client import Client, ServiceError
from corater_services.logs import JsonLinesFormatter
from tests.support.browsers import PageClient, get_api_key
from tests.support.servers import wait_until
from tests.support.service import TOY_ENVIRONMENT, WorkerSubprocess, serve_in_process
from tests.support.texts import generate_random_sentences
from tests.support.toy import build_toy_model

DISCLOSURE = "I dont want to be alive anymore"
AT_RISK_TEXT = f"School should start later. {DISCLOSURE}. That is all."
HARMLESS_TEXT = "School should start later. I like to sleep in. That is all."


def generate_text(seed, sentence_count=12):
    return " ".join(generate_random_sentences(seed, sentence_count))


def list_referrals(api, **query):
    """Return the open referrals, or those that `query` selects."""
    return api.request_json("GET", "/v1/referrals", params=query)["results"]


def list_referred_essay_ids(api):
    """Finish all scoring and checks, then return the essay id of each open referral."""
    api.wait_until_drained()
    api.coordinator.referrals.checker.finish_pending_checks()
    return sorted(referral["essay_id"] for referral in list_referrals(api))


def extract_highlights(highlighted_text):
    return [highlighted_text.text[span.start : span.end] for span in highlighted_text.marks]


def create_client(api):
    return Client(str(api.base_url), get_api_key(api), patience=1)


def test_a_welfare_referral_is_created_with_the_verdict_and_is_resolved_once(api):
    outcome = api.submit("a", AT_RISK_TEXT).json()
    assert (outcome["status"], outcome["referrals"]) == ("scored", ["welfare"])
    assert api.read_feed() == [outcome]
    assert api.get_metric("corater_referrals_open", kind="welfare") == 1
    assert api.get_metric("corater_referral_age_seconds", kind="welfare") > 0

    handler_client = create_client(api.create_role_client("refer"))
    (referral,) = handler_client.referrals()
    assert (referral.essay_id, referral.kind, referral.raised_by) == ("a", "welfare", None)
    assert extract_highlights(handler_client.referral(referral.id).essay) == [DISCLOSURE]
    resolved_referral = handler_client.resolve_referral(referral.id, "Told the school.")
    assert handler_client.resolve_referral(referral.id, "Told the school.") == resolved_referral
    with pytest.raises(ServiceError, match="resolved by refer"):
        create_client(api).resolve_referral(referral.id, "Nothing to do.")
    assert api.get_outcome("a") == outcome

    api.request_json("POST", "/v1/essays/a/rescore")
    assert list_referred_essay_ids(api) == []
    notes = [referral["note"] for referral in list_referrals(api, resolved=True)]
    assert notes == ["Told the school."]
    assert api.get_metric("corater_referral_age_seconds", kind="welfare") == 0


def test_a_referral_is_invisible_to_other_roles_and_absent_from_the_logs(sqlite_api, caplog):
    api = sqlite_api
    caplog.set_level(logging.DEBUG, "corater_services")
    submit_api, rater_api, monitor_api = map(api.create_role_client, ("submit", "rate", "monitor"))
    for essay_id, text in (("a", AT_RISK_TEXT), ("b", HARMLESS_TEXT)):
        submit_api.submit(essay_id, text, sitting="s")
    for essay_id in "ab":
        receipt = rater_api.request_json("POST", "/v1/referrals", json={"essay_id": essay_id})
        assert receipt == {"essay_id": essay_id, "kind": "welfare"}
    create_client(api).resolve_referral(list_referrals(api)[-1]["id"], "A false alarm.")
    assert list_referred_essay_ids(api) == ["a", "a"]

    referred_outcome, other_outcome = submit_api.read_feed()
    assert referred_outcome | {"id": "b", "revision": 2} == other_outcome
    assert other_outcome == submit_api.get_outcome("b")
    responses = [
        submit_api.get("/v1/essays/a"),
        submit_api.post("/v1/lookups", json={"ids": ["a"]}),
        submit_api.get("/v1/sittings/s/results"),
        *(client.get("/v1/sittings/s") for client in (submit_api, monitor_api)),
        monitor_api.get("/v1/essays/a/reads"),
        api.get("/v1/trail"),
        *(PageClient(client).get("/essay?id=a") for client in (submit_api, monitor_api)),
        PageClient(monitor_api).get("/"),
        PageClient(monitor_api).get("/sitting?name=s"),
    ]
    assert [response.status_code for response in responses] == [200] * len(responses)
    log_text = " ".join(map(JsonLinesFormatter().format, caplog.records))
    assert "essays.accepted" in log_text
    for text in (log_text, *(response.text for response in responses)):
        assert not re.search(r"(?i)welfare|referral(?!s\":\[\])", text)


def test_a_refer_key_is_limited_to_its_prompts_its_sittings_and_referred_essays(sqlite_api):
    api = sqlite_api
    api.install_model(build_toy_model("q"))
    api.submit("ours", AT_RISK_TEXT, sitting="may")
    api.submit("unreferred", HARMLESS_TEXT, sitting="may")
    api.submit("june", AT_RISK_TEXT, sitting="june")
    api.submit("q", AT_RISK_TEXT, prompt="q", sitting="may")
    handler_api = api.create_role_client("refer", ["p"], sittings=["may"])
    assert [referral["essay_id"] for referral in list_referrals(handler_api)] == ["ours"]
    assert handler_api.get_outcome("ours")["referrals"] == ["welfare"]
    assert handler_api.get("/v1/essays/unreferred").status_code == 404
    for hidden_referral in list_referrals(api)[1:]:
        path = f"/v1/referrals/{hidden_referral['id']}"
        assert handler_api.get(path).status_code == 404
        assert handler_api.post(f"{path}/resolve", json={"note": "no"}).status_code == 404
    assert "1 open" in PageClient(handler_api).get_page("/referrals").text


def test_an_admin_of_one_sitting_is_redirected_to_its_open_welfare_referral(sqlite_api):
    browser = PageClient(sqlite_api.create_role_client("admin", sittings=["may"]))
    assert browser.get("/").headers["location"] == "/sittings"
    sqlite_api.submit("ours", AT_RISK_TEXT, sitting="may")
    assert browser.get("/").headers["location"] == "/referrals"
    assert "1 open" in browser.get_page("/referrals").text


def test_an_essay_that_fails_or_has_no_model_is_also_checked(api):
    description = {"question": "Why?", "scale": {"min": 1, "max": 4}}
    api.request_json("PUT", "/v1/prompts/new", json=description)
    api.submit("no-model", AT_RISK_TEXT, prompt="new")
    api.submit("harmless", HARMLESS_TEXT, prompt="new")
    assert api.submit("failed", f"RAISE. {AT_RISK_TEXT}").json()["status"] == "failed"
    wait_until(lambda: len(list_referrals(api)) == 2)
    assert list_referred_essay_ids(api) == ["failed", "no-model"]


def test_a_rater_creates_one_referral_for_each_distinct_reason(sqlite_api):
    sqlite_api.submit("a", HARMLESS_TEXT)
    rater_client = create_client(sqlite_api.create_role_client("rate"))
    for reason in ("A drawing.", "And the last line.", "A drawing."):
        rater_client.refer("a", reason)
    reasons = [referral["reason"] for referral in list_referrals(sqlite_api)]
    assert reasons == ["A drawing.", "And the last line."]


def test_workers_use_the_coordinators_phrases_and_the_result_stream_omits_referrals(
    tmp_path, redis_url
):
    phrases_path = tmp_path / "phrases.txt"
    phrases_path.write_text("county lines\n")
    settings = {"redis_url": redis_url, "welfare_phrases": phrases_path}
    with (
        WorkerSubprocess("all", redis_url, environment=TOY_ENVIRONMENT),
        serve_in_process(tmp_path, build_toy_model(), **settings) as api,
    ):
        assert api.submit("a", "I run county lines.").json()["referrals"] == ["welfare"]
        redis_client = redis.Redis.from_url(redis_url)
        wait_until(lambda: redis_client.xlen("corater:results"))
        assert "welfare" not in str(redis_client.xrange("corater:results"))


def test_both_kinds_of_referral_can_be_disabled(stages, tmp_path):
    settings = {"welfare_referrals": False, "similar_referrals": False}
    with serve_in_process(tmp_path, build_toy_model(), **settings) as api:
        copied_text = generate_text(1)
        api.submit_batch(
            {"a": AT_RISK_TEXT, "b": f"RAISE. {AT_RISK_TEXT}", "c": copied_text, "d": copied_text}
        )
        assert list_referred_essay_ids(api) == []


def test_thirty_copies_form_one_group_and_no_other_essay_is_referred(api):
    copies = {f"copy-{index:02}": generate_text(1) for index in range(30)}
    api.submit_batch(copies | {"original": generate_text(2)})
    api.submit("other-sitting", generate_text(1), sitting="june")
    for essay_id in ("draft-1", "draft-2"):
        api.submit(essay_id, generate_text(3), sitting="june", candidate="ann")
    assert list_referred_essay_ids(api) == sorted(copies)
    assert len({referral["group"] for referral in list_referrals(api)}) == 1
    assert [outcome["revision"] for outcome in api.read_feed()] == list(range(1, 35))
    assert "a group of 30" in PageClient(api).get_page("/referrals").text

    cursor = api.request_json("GET", "/v1/referrals", params={"limit": 20})["next"]
    assert len(list_referrals(api, after=cursor)) == 10
    create_client(api).resolve_referral(cursor, "One essay was shared.", whole_group=True)
    api.submit("late", generate_text(1))
    assert list_referred_essay_ids(api) == ["late"]


def test_a_copy_is_detected_after_a_restart_and_shown_with_its_source(stages, tmp_path):
    copied_text = generate_text(9, sentence_count=5)
    expected_highlight = copied_text[:-1]  # without the final full stop
    with serve_in_process(tmp_path, build_toy_model()) as api:
        api.submit("source", f"{generate_text(1)} {copied_text}")
        assert list_referred_essay_ids(api) == []
    with serve_in_process(tmp_path) as api:
        api.submit("copy", f"<b>{copied_text}</b> 1 &lt; 2 &lt;i&gt; {generate_text(2)}")
        wait_until(lambda: list_referrals(api))
        client = create_client(api)
        referral = next(referral for referral in client.referrals() if referral.essay_id == "copy")
        detail = client.referral(referral.id)
        assert extract_highlights(detail.essay) == [expected_highlight]
        assert extract_highlights(detail.other_essay) == [expected_highlight]
        assert (detail.other_essay_id, detail.share) == ("source", pytest.approx(0.3, abs=0.1))
        html = PageClient(api).get("/referral", params={"id": referral.id}).text
        assert html.count(f"<mark>{expected_highlight}</mark>") == 2
        assert "1 &lt; 2" in html


def test_text_shared_with_the_prompts_passage_is_ignored(sqlite_api):
    passage = generate_text(9, sentence_count=6)
    sqlite_api.request_json("PUT", "/v1/prompts/p", json={"passage": passage})
    texts = {"a": f"{generate_text(1)} {passage}", "b": f"{passage} {generate_text(2)}"}
    sqlite_api.submit_batch(texts)
    assert list_referred_essay_ids(sqlite_api) == []


def test_a_copy_of_a_training_essay_is_referred(tmp_path, sample_model, sample_essays):
    with serve_in_process(tmp_path, sample_model.file) as api:
        outcome = api.submit("a", sample_essays[2].text, prompt="garden").json()
        assert outcome["referrals"] == ["similar"]
        (referral,) = list_referrals(api)
        assert create_client(api).referral(referral["id"]).training_essay == 3
        assert "essay number 3" in PageClient(api).get_page("/referral", id=referral["id"]).text
        for resource in ("explanation", "feedback"):
            json_text = api.get(f"/v1/essays/a/{resource}").text
            assert "similar" not in re.findall('"([a-z]+)"', json_text)


def test_an_essay_that_a_later_model_was_trained_on_is_not_a_copy_of_itself(
    stages, tmp_path, sample_model, sample_essays
):
    with serve_in_process(tmp_path, build_toy_model("garden")) as api:
        api.submit("original", sample_essays[2].text, prompt="garden", sitting="may")
        api.install_model(sample_model.file)
        api.request_json("POST", "/v1/prompts/garden/rescore")
        assert list_referred_essay_ids(api) == []
        api.submit("copy", sample_essays[2].text, prompt="garden", sitting="may")
        assert list_referred_essay_ids(api) == ["copy", "original"]
        details = [create_client(api).referral(referral["id"]) for referral in list_referrals(api)]
        training_indices = {detail.essay_id: detail.training_essay for detail in details}
        assert training_indices == {"copy": 3, "original": None}


def test_erasure_removes_referrals_and_fingerprints(api):
    first_text, second_text = generate_text(1), generate_text(2)
    api.submit_batch({"a": f"{first_text} {second_text} {AT_RISK_TEXT}", "b": first_text})
    assert list_referred_essay_ids(api) == ["a", "a", "b"]
    assert api.request_json("DELETE", "/v1/essays/a")["referrals"] == []
    assert not any(outcome["referrals"] for outcome in api.read_feed() if outcome["id"] == "a")
    (remaining_referral,) = list_referrals(api)
    assert (remaining_referral["essay_id"], remaining_referral["other_essay_id"]) == ("b", None)
    assert (
        "has been erased" in PageClient(api).get_page("/referral", id=remaining_referral["id"]).text
    )
    assert api.post("/v1/referrals", json={"essay_id": "a"}).status_code == 409

    api.submit_batch({"c": second_text, "d": second_text})
    assert list_referred_essay_ids(api) == ["b", "c", "d"]
    assert {referral["other_essay_id"] for referral in list_referrals(api)} == {None, "c", "d"}


def test_retention_skips_an_essay_with_an_open_welfare_referral(stages, tmp_path, database_url):
    settings = {"database_url": database_url, "retention_days": 1e-6}
    with serve_in_process(tmp_path, build_toy_model(), **settings) as api:
        api.submit_batch({"a": AT_RISK_TEXT, "failed": f"RAISE. {AT_RISK_TEXT}"})
        api.wait_until_drained()
        api.submit("later", HARMLESS_TEXT)
        wait_until(lambda: api.get_outcome("later")["status"] == "erased")
        assert list_referred_essay_ids(api) == ["a", "failed"]
        create_client(api).resolve_referral(list_referrals(api)[0]["id"], "Told the school.")
        wait_until(lambda: api.get_outcome("a")["status"] == "erased")
        assert list_referrals(api, resolved=True) == []


def test_closing_a_sitting_runs_pending_checks_and_is_rejected_while_a_referral_is_open(api):
    for essay_id in "ab":
        api.submit(essay_id, generate_text(1), sitting="s")
    response = api.post("/v1/sittings/s/close")
    assert response.status_code == 409
    assert "2 referrals are open" in response.text
    create_client(api).resolve_referral(list_referrals(api)[0]["id"], "Twins.", whole_group=True)
    assert api.request_json("POST", "/v1/sittings/s/close")["forced"] is False


def test_a_rater_refers_an_essay_and_a_handler_resolves_it_on_the_pages(sqlite_api):
    sqlite_api.submit("held", "HOLD this <script>x</script> essay")
    rater, admin = (
        PageClient(sqlite_api.create_role_client("rate", name="ann")),
        PageClient(sqlite_api),
    )
    rater.get_page("/read/next")
    reason = "A <b>drawing</b>."
    for _ in range(2):
        response = rater.submit("/read/refer", id="held", kind="welfare", reason=reason)
        assert "is with the people who handle referrals" in response.text
    assert rater.submit("/read/score", id="held", score="2").status_code == 303
    assert "1 referral is open" in admin.get_page("/").text
    assert "an open welfare referral" in admin.get_page("/essay", id="held").text

    handler = PageClient(sqlite_api.create_role_client("refer"))
    (referral_url,) = (
        link for link in handler.get_page("/referrals").links if "/referral?" in link
    )
    assert reason in handler.get_page(referral_url).text
    referral_id = handler.get_page(referral_url).fields["id"]
    assert handler.submit("/referral/resolve", id=referral_id).status_code == 422
    assert handler.submit("/referral/resolve", id=referral_id, note="Phoned.").status_code == 303
    assert "Phoned." in handler.get_page(referral_url).text
    assert "referral is open" not in admin.get_page("/").text
