"""A sitting's counts, closing and exporting it, and keys that are limited to one."""

import csv
import io
import json
import random
from collections import Counter

import pytest

from corater.tables import read_rows
from corater_services.coordinator.app import PAGE_ROUTERS
from tests.support.browsers import PageClient
from tests.support.ratings import (
    build_rated_model,
    claim_next_essay,
    get_decision,
    post_rating,
    rescore_with_model,
    set_policy,
    submit_to_sitting,
)
from tests.support.service import ADMIN_KEY
from tests.support.sittings import FORCED_CLOSE


def get_sitting(api):
    return api.request_json("GET", "/v1/sittings/s")


def get_waiting_counts(api):
    """Return the non-zero counts of undecided essays, by what they wait for."""
    counts = get_sitting(api)["waiting_for"]
    return {waits_for: count for waits_for, count in counts.items() if count}


def list_outcomes(api, page_size=1000):
    outcomes, cursor = [], 0
    while cursor is not None:
        query = {"after": cursor, "limit": page_size}
        page = api.request_json("GET", "/v1/sittings/s/results", params=query)
        outcomes += page["results"]
        cursor = page["next"]
    return outcomes


def clear_revision(outcome):
    return outcome | {"revision": 0}


def test_a_sitting_lists_its_undecided_essays_and_closes_once_there_are_none(api):
    submit_to_sitting(api, {"appealed": "one two", "blank": "", "erased": "HOLD"})
    set_policy(api, policy="second-reader")
    submit_to_sitting(api, {"unrated": "HOLD a", "rated-once": "HOLD b", "disputed": "one"})
    api.request_json("DELETE", "/v1/essays/erased")
    post_rating(api, "rated-once", 3)
    post_rating(api, "disputed", 6)
    api.request_json("POST", "/v1/essays/appealed/appeal", json={"reason": "Too low."})
    assert {essay["id"]: essay["waits_for"] for essay in get_sitting(api)["oldest"]} == {
        "unrated": "reader",
        "rated-once": "second_reader",
        "disputed": "adjudicator",
        "appealed": "appeal",
    }
    for essay_id in ("appealed", "rated-once", "disputed", "unrated"):
        response = api.post("/v1/sittings/s/close")
        assert response.status_code == 409 and "1 essay waits for a" in response.json()["detail"]
        post_rating(api, essay_id, 4, "bob")
    post_rating(api, "unrated", 4)
    sitting = api.request_json("POST", "/v1/sittings/s/close")
    assert sitting["closed_at"] and not sitting["forced"]
    assert (sitting["essays"], sitting["undecided"], sitting["erased"]) == (6, 0, 1)
    assert sitting["decided_by"] == {"engine": 1, "reader": 3, "appeal": 1}
    assert sitting["codes"] == {"blank": 1}
    assert api.request_json("POST", "/v1/sittings/s/close") == sitting
    outcomes = list_outcomes(api, page_size=2)
    assert [(outcome["id"], outcome["candidate"]) for outcome in outcomes[1:4]] == [
        ("blank", "c-blank"),
        ("erased", None),
        ("unrated", "c-unrated"),
    ]
    assert "c-erased" not in json.dumps(api.read_feed())


def test_a_closed_sitting_changes_only_by_an_appeal_or_an_override(api):
    set_policy(api, audit_rate=1)
    submit_to_sitting(api, {"engine": "one two", "reader": "HOLD it", "blank": ""})
    post_rating(api, "reader", 5)
    api.request_json("POST", "/v1/sittings/s/close")
    outcomes_at_close = list_outcomes(api)

    assert api.submit("late", sitting="s").json()["code"] == "sitting_closed"
    assert api.submit("engine", "one two", sitting="s", candidate="c-engine").status_code == 200
    for essay_id, rater in (("reader", "ann"), ("reader", "bob"), ("blank", "ann")):
        response = api.post(f"/v1/essays/{essay_id}/reads", json={"rater": rater, "score": 1})
        assert response.json()["code"] == "sitting_closed"
    assert claim_next_essay(api, "ann") == "engine"
    assert post_rating(api, "engine", 6)["purpose"] == "audit"
    assert api.post("/v1/essays/engine/rescore").json()["code"] == "sitting_closed"
    assert rescore_with_model(api, build_rated_model(bonus=1)) == 0
    set_policy(api, code_scores={"blank": 0})
    assert list_outcomes(api) == outcomes_at_close

    api.request_json("POST", "/v1/essays/engine/appeal", json={"reason": "Too low."})
    post_rating(api, "engine", 4, "bob")
    post_rating(api, "engine", 3, "bob")
    override = {"score": 2, "reason": "Sent on paper."}
    api.request_json("POST", "/v1/essays/blank/override", json=override)
    assert get_decision(api, "engine") == (3, None, "appeal")
    assert get_decision(api, "blank") == (2, None, "override")


def test_a_forced_close_requires_a_reason_and_stops_scoring_and_rating(api, stages):
    submit_to_sitting(api, {"held": "HOLD it", "failed": "RAISE"})
    assert claim_next_essay(api, "ann") == "held"
    stages.batch_started.clear()
    stages.unblocked.clear()
    api.submit("queued", sitting="s", wait=0)
    assert stages.batch_started.wait(30)
    assert get_waiting_counts(api) == {"engine": 1, "reader": 2}
    assert api.post("/v1/sittings/s/close", json={"force": True, "reason": " "}).status_code == 422
    assert api.request_json("POST", "/v1/sittings/s/close", json=FORCED_CLOSE)["forced"]
    outcomes_at_close = list_outcomes(api)
    stages.unblocked.set()
    api.submit("other")
    assert list_outcomes(api) == outcomes_at_close
    assert {outcome["decided_by"] for outcome in outcomes_at_close} == {None}
    statuses = [outcome["status"] for outcome in outcomes_at_close]
    assert statuses == ["needs_review", "unscorable", "unscorable"]
    assert claim_next_essay(api, "ann") is None and api.get_metric("corater_reviews_waiting") == 0
    assert api.post("/v1/essays/queued/retry").status_code == 409
    audit_entries = api.request_json("GET", "/v1/trail")["entries"]
    audit_entry = next(entry for entry in audit_entries if entry["sitting"] == "s")
    assert audit_entry["detail"] == {"forced": True, "reason": "Results are due.", "undecided": 3}
    assert FORCED_CLOSE["reason"] not in api.create_role_client("submit").get("/v1/sittings/s").text

    api.request_json("POST", "/v1/essays/queued/appeal", json={"reason": "It has no score."})
    assert claim_next_essay(api, "ann") == "queued"
    assert post_rating(api, "queued", 3)["final_score"] == 3


def test_a_forced_close_during_a_rescore_restores_each_essays_last_result(sqlite_api, stages):
    api = sqlite_api
    submit_to_sitting(api, {"engine": "one two", "reader": "HOLD it", "blank": ""})
    set_policy(api, policy="second-reader")
    submit_to_sitting(api, {"both": "one two"})
    post_rating(api, "reader", 5)
    post_rating(api, "both", 3)
    expected_outcomes = list(map(clear_revision, list_outcomes(api)))
    stages.unblocked.clear()
    api.install_model(build_rated_model(bonus=2))
    assert api.request_json("POST", "/v1/prompts/p/rescore")["queued"] == 4
    assert api.request_json("POST", "/v1/sittings/s/close", json=FORCED_CLOSE)["undecided"] == 0
    stages.unblocked.set()
    assert list(map(clear_revision, list_outcomes(api))) == expected_outcomes


def test_a_rating_cannot_be_corrected_after_a_forced_close_during_a_rescore(sqlite_api, stages):
    api = sqlite_api
    submit_to_sitting(api, {"a": "HOLD it"})
    post_rating(api, "a", 5)
    stages.unblocked.clear()
    api.install_model(build_rated_model(bonus=2))
    assert api.request_json("POST", "/v1/prompts/p/rescore")["queued"] == 1
    api.request_json("POST", "/v1/sittings/s/close", json=FORCED_CLOSE)
    response = api.post("/v1/essays/a/reads", json={"rater": "ann", "score": 1})
    assert (response.status_code, response.json()["code"]) == (409, "sitting_closed")


def test_resubmitting_an_id_with_another_sitting_or_candidate_is_a_conflict(sqlite_api):
    sqlite_api.submit("a", sitting="s", candidate="c")
    for fields in ({"sitting": "t", "candidate": "c"}, {"sitting": "s"}, {}):
        assert sqlite_api.submit("a", **fields).status_code == 409
    sittings = sqlite_api.request_json("GET", "/v1/sittings")["sittings"]
    assert [sitting["name"] for sitting in sittings] == ["s"]


@pytest.mark.parametrize("role", ["admin", "monitor"])
def test_a_key_limited_to_a_sitting_gets_no_data_of_another_sitting(sqlite_api, role):
    """Every route and page responds for another sitting's essay as for a nonexistent one."""
    api = sqlite_api
    set_policy(api, audit_rate=1)
    submit_to_sitting(api, {"own": "HOLD ours"}, "ours")
    submit_to_sitting(api, {"unseen": "HOLD secret", "unseen-rated": "secret"}, "theirs")
    api.submit("unseen-no-sitting", "HOLD secret", groups={"secret": "secret"})
    post_rating(api, "unseen-rated", 3, "secret-rater")
    api.request_json("PUT", "/v1/sittings/theirs/form", json={"weights": {"p": 1}})
    api.request_json("POST", "/v1/sittings/theirs/close", json=FORCED_CLOSE)
    limited_api = api.create_role_client(role, sittings=["ours"])
    browser, initial_feed = PageClient(limited_api), api.read_feed()
    methods_by_path = api.request_json("GET", "/openapi.json")["paths"]
    page_routes = [
        route for router in PAGE_ROUTERS for route in router.routes if "sign-" not in route.path
    ]

    def iter_responses(essay_id, sitting):
        bodies_by_action = {
            "reads": {"rater": "r", "score": 1},
            "appeal": {"reason": "r"},
            "override": {"score": 1, "reason": "r"},
            "release": {"rater": "r", "id": essay_id},
            "form": {"weights": {"p": 1}},
            "lookups": {"ids": [essay_id]},
            "essays": {"id": "new", "prompt": "p", "text": "", "sitting": sitting},
        }
        query = {"rater": "secret-rater"}
        for path, methods in methods_by_path.items():
            url = path.format(id=essay_id, sitting=sitting, prompt="p", version="1", rater="r")
            body = bodies_by_action.get(path.split("/")[-1], {})
            for method in methods:
                yield path, limited_api.request(method, url, json=body, params=query)
        for route in page_routes:
            url = route.path.format(id=1, name="icon.svg")
            name = sitting if "sitting" in url else "p"
            if "GET" in route.methods:
                yield url, browser.get(url, params={"id": essay_id, "name": name})
            else:
                form = {"name": name} if "sitting" in url else {"id": essay_id, "reason": "r"}
                if url.endswith(("score", "override")):
                    form["score"] = 1
                yield url, browser.submit(url, **form)

    response_pairs = zip(
        iter_responses("unseen", "theirs"), iter_responses("absent", "nobody"), strict=True
    )
    for (path, hidden_response), (_, absent_response) in response_pairs:
        assert hidden_response.status_code == absent_response.status_code < 500, path
        hidden_text, absent_text = hidden_response.text, absent_response.text
        if not hidden_response.is_success:
            assert (
                hidden_text.replace("unseen", "absent").replace("theirs", "nobody") == absent_text
            )
        assert not any(word in absent_text for word in ("unseen", "theirs", "secret")), path
        assert "secret" not in hidden_text, path
    assert api.read_feed() == initial_feed
    assert sum(limited_api.request_json("GET", "/v1/prompts/p")["essays"].values()) == 1
    assert limited_api.request_json("GET", "/v1/reviews")["prompts"][0]["waiting"] == 1
    assert limited_api.get("/metrics").status_code == 403


def test_keys_limited_to_a_sitting_can_submit_rate_and_close_it(api):
    submit_to_sitting(api, {"unseen": "HOLD secret"}, "theirs")
    submit_api, rater_api, admin_api = (
        api.create_role_client(role, sittings=["s"]) for role in ("submit", "rate", "admin")
    )
    assert submit_api.submit("own", "HOLD it").status_code == 403
    assert submit_api.submit("unseen", "HOLD secret", sitting="s").status_code == 409
    submit_api.submit("own", "HOLD it", sitting="s")
    assert claim_next_essay(rater_api, "ann") == "own"
    assert claim_next_essay(rater_api, "bob") is None
    post_rating(rater_api, "own", 4)
    assert {outcome["id"] for outcome in submit_api.read_feed()} == {"own"}
    assert admin_api.request_json("POST", "/v1/sittings/s/close")["essays"] == 1
    actions = [entry["action"] for entry in admin_api.request_json("GET", "/v1/trail")["entries"]]
    assert actions == ["review.claimed", "read.added", "sitting.closed"]
    assert len(admin_api.request_json("GET", "/v1/prompts/p/export")["essays"]) == 1
    assert admin_api.post("/v1/keys", json={"name": "more", "role": "admin"}).status_code == 403


def test_the_cli_submits_rates_closes_and_exports_a_sitting(sqlite_api, cli, tmp_path):
    def run_command(*arguments, exit_code=0):
        result = cli(*arguments, "--url", sqlite_api.base_url, "--key", ADMIN_KEY)
        assert result.exit_code == exit_code, result.stderr
        return result.stdout + result.stderr

    essays_path, ratings_path = tmp_path / "essays.csv", tmp_path / "reads.csv"
    essays_path.write_text("id,Candidate,text\na,=1+1,one two\nb,007,HOLD it\nc,,HOLD\nd,9,\n")
    ratings_path.write_text("id,rater,score,note\nb,ann,5,Neat\nc,ann,off topic,\n")
    typo_path = tmp_path / "typo.csv"
    typo_path.write_text("id,sitting,text\na,Spring,one\nb,spring.,two\n")
    assert "row 3: the sitting is nearly 'Spring'" in run_command("submit", typo_path, exit_code=2)
    run_command("submit", essays_path, "--sitting", "a/b c")
    assert "Waiting for: reader 2." in run_command("sittings", "show", "a/b c")
    assert "2 essays wait for a reader" in run_command("sittings", "close", "a/b c", exit_code=2)
    run_command("prompts", "policy", "p", "--code-score", "blank=0", "--code-score", "off_topic=1")
    run_command("reads", "submit", ratings_path)
    assert sqlite_api.request_json("GET", "/v1/essays/b/reads")["reads"][0]["note"] == "Neat"
    run_command("essays", "override", "a", "--score", 3, "--reason", "A page was missing.")
    assert "is closed" in run_command("sittings", "close", "a/b c")
    run_command("essays", "appeal", "b", "--reason", "Asked for.")
    assert run_command("sittings", "list").splitlines()[1].split()[2:4] == ["4", "1"]

    xlsx_path, csv_path = tmp_path / "r.xlsx", tmp_path / "r.csv"
    assert "1 of them undecided" in run_command("sittings", "export", "a/b c", "--out", xlsx_path)
    columns = "candidate", "final_score", "condition_code", "decided_by"
    rows = read_rows(xlsx_path, need=("id",))
    assert [[row.other_cells[column] for column in columns] for row in rows] == [
        ["=1+1", "3", "", "override"],
        ["007", "5", "", "reader"],
        ["", "1", "off_topic", "reader"],
        ["9", "0", "blank", "engine"],
    ]
    run_command("sittings", "export", "a/b c", "--out", csv_path)
    download = PageClient(sqlite_api).get("/sitting/results", params={"name": "a/b c"})
    assert download.content == csv_path.read_bytes()
    assert len(list(csv.DictReader(io.StringIO(download.text)))) == 4


def assert_counts_match_outcomes(api):
    outcomes, sitting = list_outcomes(api), get_sitting(api)
    undecided_ids = {
        outcome["id"] for outcome in outcomes if outcome["appeal_open"] or not outcome["decided_by"]
    }
    assert {essay["id"] for essay in sitting["oldest"]} == undecided_ids
    assert sitting["undecided"] == len(undecided_ids)
    assert sitting["decided_by"] == Counter(
        outcome["decided_by"] for outcome in outcomes if outcome["id"] not in undecided_ids
    )
    for outcome in outcomes:
        assert (outcome["status"] == "scored") == (outcome["final_score"] is not None)


@pytest.mark.parametrize("seed", range(2))
def test_random_actions_keep_the_counts_consistent_and_the_rating_queue_drainable(sqlite_api, seed):
    api, rng = sqlite_api, random.Random(seed)
    texts, closing_step = ("one two", "HOLD it", "STRAY", ""), 50
    set_policy(api, audit_rate=0.3, code_scores={"copied": 0})
    for policy_index, policy in enumerate(("engine", "second-reader")):
        set_policy(api, policy=policy)
        submit_to_sitting(
            api, {f"{policy_index}-{index}": text for index, text in enumerate(texts)}
        )
    for step in range(70):
        if step == closing_step:
            api.request_json("POST", "/v1/sittings/s/close", json=FORCED_CLOSE)
        old_outcome = rng.choice(list_outcomes(api))
        values = rng.choice([{"code": "copied"}, *({"score": score} for score in (1, 2, 6))])
        rating_action = "reads", {"rater": rng.choice("abcdef"), **values}
        other_actions = [
            ("appeal", {"reason": "r"}),
            ("override", {"reason": "r", **values}),
            ("rescore", {}),
        ]
        action, body = rng.choice([rating_action] * 5 + other_actions)
        response = api.post(f"/v1/essays/{old_outcome['id']}/{action}", json=body)
        assert response.status_code in (200, 201, 409)
        new_outcome = api.get_outcome(old_outcome["id"])
        if step >= closing_step and action in ("reads", "rescore") and new_outcome != old_outcome:
            assert old_outcome["appeal_open"] or old_outcome["decided_by"] == "appeal"
        if action == "rescore" and old_outcome["decided_by"] in ("appeal", "override"):
            assert clear_revision(new_outcome) == clear_revision(old_outcome)
        assert_counts_match_outcomes(api)

    for rater in "xyz":
        while essay_id := claim_next_essay(api, rater):
            post_rating(api, essay_id, 3, rater)
    assert "appeal" not in get_waiting_counts(api)
    assert api.get_metric("corater_reviews_waiting") == 0
