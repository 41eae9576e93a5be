"""Closing checks every essay first, says what will have no score, and is announced last."""

from corater_services.schemas.errors import UnavailableError
from tests.support.browsers import PageClient
from tests.support.ratings import post_rating, set_policy, submit_to_sitting
from tests.support.service import ADMIN_KEY
from tests.support.sittings import FORCED_CLOSE, set_form
from tests.support.texts import generate_random_sentences
from tests.support.webhook_receiver import WebhookReceiver

COPIED_TEXT = " ".join(generate_random_sentences(1, 12))


def list_audit_actions(api):
    return [entry["action"] for entry in api.request_json("GET", "/v1/trail")["entries"]]


def test_an_interrupted_forced_close_is_announced_only_once_it_has_settled(
    api, stages, monkeypatch
):
    def fail_to_settle(*_):
        raise UnavailableError("The ledger cannot be used.")

    closer = api.coordinator.sitting_closer
    stages.unblocked.clear()
    api.submit("queued", sitting="s", wait=0)
    with WebhookReceiver() as receiver:
        receiver.subscribe(api, events=["sitting.closed"])
        with monkeypatch.context() as patch:
            patch.setattr(closer, "_cancel_scoring", fail_to_settle)
            assert api.post("/v1/sittings/s/close", json=FORCED_CLOSE).status_code == 503
            sitting = api.request_json("GET", "/v1/sittings/s")
            assert (sitting["closing"], sitting["closed_at"]) == (True, None)
            assert "sitting.closed" not in list_audit_actions(api)
            assert api.submit("late", sitting="s").json()["code"] == "sitting_closed"
        closer.resume_closings()
        (event,) = receiver.wait_for_events(1)
    assert event["data"]["closed_at"] == api.request_json("GET", "/v1/sittings/s")["closed_at"]
    assert api.get_outcome("queued", wait=0)["status"] == "unscorable"
    api.request_json("POST", "/v1/sittings/s/close")
    assert list_audit_actions(api).count("sitting.closed") == 1


def test_a_copy_that_is_scored_during_the_last_checks_prevents_closing(
    sqlite_api, stages, monkeypatch
):
    api, checker = sqlite_api, sqlite_api.coordinator.referrals.checker
    api.submit("original", COPIED_TEXT, sitting="s")
    stages.unblocked.clear()
    api.submit("copy", COPIED_TEXT, sitting="s", wait=0)

    def check_and_then_score():
        checker.finish_pending_checks()
        stages.unblocked.set()
        api.wait_until_drained()

    monkeypatch.setattr(checker, "_is_throttled", lambda: True)
    monkeypatch.setattr(
        api.coordinator.sitting_closer, "_finish_referral_checks", check_and_then_score
    )
    response = api.post("/v1/sittings/s/close")
    assert response.status_code == 409 and "2 referrals are open" in response.text


def test_closing_says_that_coded_essays_have_no_score(sqlite_api, cli):
    api = sqlite_api
    set_policy(api, code_scores={"blank": 0})
    submit_to_sitting(api, {"blank": "", "astray": "STRAY"})
    post_rating(api, "astray", None, code="off_topic")
    warning = "1 coded essay has no score (off_topic 1)."
    assert f"{warning} To give one" in PageClient(api).get_page("/sitting", name="s").text
    result = cli("sittings", "close", "s", "--url", api.base_url, "--key", ADMIN_KEY)
    assert f"{warning} Only an appeal" in result.stdout


def test_no_output_of_a_sitting_reveals_a_welfare_referral(sqlite_api):
    api, browser = sqlite_api, PageClient(sqlite_api)
    submit_to_sitting(api, {"a": "School is bad. I dont want to be alive anymore."})
    set_form(api, weights={"p": 1})
    assert api.get_outcome("a")["referrals"] == ["welfare"]
    responses = [
        *(api.get(f"/v1/sittings/s{path}") for path in ("", "/results", "/candidates", "/report")),
        *(
            browser.get(f"/sitting{path}", params={"name": "s"})
            for path in ("", "/results", "/candidates", "/totals", "/report")
        ),
    ]
    assert all(response.is_success for response in responses)
    responses.append(api.post("/v1/sittings/s/close"))
    assert not any("welfare" in response.text for response in responses)


def test_a_confirmed_copy_goes_to_a_rater_with_the_shared_text_marked(api, cli):
    def run_command(*arguments):
        return cli("referrals", *arguments, "--url", api.base_url, "--key", ADMIN_KEY)

    submit_to_sitting(api, {"original": COPIED_TEXT, "copy": f"My own start. {COPIED_TEXT}"})
    api.coordinator.referrals.checker.finish_pending_checks()
    api.request_json("POST", "/v1/referrals", json={"essay_id": "original", "kind": "welfare"})
    referrals = api.request_json("GET", "/v1/referrals")["results"]
    ids = {(row["essay_id"], row["kind"]): row["id"] for row in referrals}
    assert len(run_command("list").stdout.splitlines()) == 3  # a header and the similar referrals
    assert run_command("resolve", ids["original", "welfare"], "--confirm", "--note", "x").exit_code
    for (essay_id, _), referral_id in ids.items():
        options = ["--confirm"] if essay_id == "copy" else []
        assert run_command("resolve", referral_id, "--note", "Seen.", *options).exit_code == 0
    assert api.request_json("GET", f"/v1/referrals/{ids['copy', 'similar']}")["confirmed"]
    assert [api.get_outcome(id)["final_score"] for id in ("original", "copy")] == [6, None]
    assert api.post("/v1/sittings/s/close").status_code == 409

    rater_api = api.create_role_client("rate", name="ann")
    essay = rater_api.request_json("POST", "/v1/reviews/next", json={"rater": "ann"})
    assert essay["id"] == "copy"
    assert essay["shared_text"]["marks"][0]["start"] == len("My own start. ")
    post_rating(rater_api, "copy", 1)
    assert api.request_json("POST", "/v1/sittings/s/close")["decided_by"] == {
        "engine": 1,
        "reader": 1,
    }
