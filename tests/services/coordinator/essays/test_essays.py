"""Submitting essays to an embedded coordinator, and reading their outcomes and the feed."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corater.release import RELEASE
from corater_services.coordinator.db.tables import TABLE_NAMES, metadata
from tests.support.servers import wait_until
from tests.support.service import ApiClient, serve_in_process
from tests.support.toy import build_toy_model


def test_an_essay_is_scored_and_read_back(api):
    response = api.submit("007", "one two three four", groups={"language": "Arabic"})
    assert response.status_code == 200
    assert response.json() == {
        "id": "007",
        "prompt": "p",
        "model_version": build_toy_model().version,
        "status": "scored",
        "machine_score": 4,
        "unrounded_score": 4,
        "final_score": 4,
        "advisories": [],
        "reason": None,
        "p_exact": 0.5,
        "traits": {"style": 4},
        "release": RELEASE,
        "condition_code": None,
        "revision": 1,
        "sitting": None,
        "candidate": None,
        "decided_by": "engine",
        "appeal_open": False,
        "referrals": [],
    }
    assert api.get_outcome("007") == response.json()
    assert api.read_feed() == [response.json()]


def test_the_migrated_schema_matches_the_table_definitions(api):
    with api.coordinator.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert sorted(TABLE_NAMES) == sorted(metadata.tables)


def test_a_queued_essay_returns_202_and_its_long_poll_wakes_when_it_is_scored(sqlite_api, stages):
    stages.unblocked.clear()
    response = sqlite_api.submit("a", wait=0.05)
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    threading.Timer(0.1, stages.unblocked.set).start()
    assert sqlite_api.get_outcome("a", wait=1e9)["status"] == "scored"


def test_resubmission_is_idempotent_and_different_content_is_a_conflict(api):
    outcome = api.submit("a").json()
    assert api.submit("a", priority="bulk").json() == outcome
    assert api.submit("a", "other words").status_code == 409
    assert api.submit("a", groups={"school": "x"}).status_code == 409
    assert api.read_feed() == [outcome]
    assert api.get_metric("corater_accepted_total") == 1


def test_each_essay_of_a_batch_gets_its_own_receipt(api):
    valid_essay = {"id": "a", "prompt": "p", "text": "words"}
    essays = [
        valid_essay,
        valid_essay,
        valid_essay | {"text": "other"},
        valid_essay | {"id": "b", "prompt": "q"},
        valid_essay | {"id": "c", "text": "x" * 100_001},
        valid_essay | {"id": 7},
        valid_essay | {"id": "d\0"},
        valid_essay | {"id": "e", "groups": {str(n): "x" for n in range(17)}},
        "not an object",
    ]
    response = api.request_json("POST", "/v1/batches", json={"essays": essays})
    receipts = response["results"]
    assert [(receipt["id"], receipt["code"] or receipt["status"]) for receipt in receipts] == [
        ("a", "accepted"),
        ("a", "duplicate"),
        ("a", "conflict"),
        ("b", "unknown_prompt"),
        ("c", "too_large"),
        ("7", "invalid"),
        ("d\0", "invalid"),
        ("e", "invalid"),
        (None, "invalid"),
    ]
    assert (response["accepted"], response["duplicates"], response["refused"]) == (1, 1, 7)
    lookup = api.request_json("POST", "/v1/lookups", json={"ids": ["b", "a"]})
    assert [outcome["id"] for outcome in lookup["results"]] == ["a"]
    assert lookup["missing"] == ["b"]


def test_any_printable_id_or_prompt_works_in_a_url_path(stages, tmp_path):
    names = ["a/b", "a/history", "50%25", "a%2Fb", "é ?#", "3.91E+11", "/", "a/shadow"]
    with serve_in_process(tmp_path, build_toy_model(*names)) as api:
        for name in names:
            quoted_name = quote(name, safe="")
            api.submit(name, prompt=name)
            assert api.get_outcome(quoted_name)["id"] == name
            assert api.request_json("GET", f"/v1/prompts/{quoted_name}")["name"] == name
            assert api.get_metric("corater_essays", prompt=name, status="scored") == 1
        assert api.get_outcome("a/b")["id"] == "a/b"


def test_nul_and_lone_surrogates_are_scored_in_text_and_rejected_in_ids(api, stages):
    def post_essay(**fields):
        body = json.dumps({"id": "a", "prompt": "p", "text": "x"} | fields)
        return api.post(
            "/v1/essays?wait=30", content=body, headers={"content-type": "application/json"}
        )

    assert post_essay(text="a\0b c\ud83dd \U0001f600").json()["final_score"] == 3
    assert stages.batches == [["a\0b cd \U0001f600"]]
    for invalid_name in ("\ud83d", "a\0"):
        assert post_essay(id=invalid_name).status_code == 422
        assert post_essay(groups={invalid_name: invalid_name}).status_code == 422
        assert post_essay(**{invalid_name: 1}).status_code == 422
    assert api.get("/v1/essays/a%00").status_code == 422


def test_a_live_essay_is_scored_before_the_bulk_backlog(sqlite_api, stages):
    transport = sqlite_api.coordinator.pipeline.dispatcher._transport
    stages.unblocked.clear()
    sqlite_api.submit_batch({f"bulk{n}": "bulk" for n in range(500)})
    stages.batch_started.wait(30)
    sqlite_api.submit("urgent", "urgent", wait=0)
    wait_until(
        lambda: sqlite_api.request_json("GET", "/v1/status")["stages"]["parse"]["depth"] >= 2
    )
    wait_until(lambda: transport.get_free_slots(live=True)["parse"] < 2)
    stages.unblocked.set()
    sqlite_api.wait_until_drained()
    assert stages.batches[:2] == [["bulk"] * 96, ["urgent"]]
    assert max(map(len, stages.batches[-4:])) == 96 / 4


def test_a_feed_consumer_misses_no_change_under_concurrent_writes(api):
    def submit_and_rescore(writer_index):
        with ApiClient(api.base_url) as client:
            for iteration in range(6):
                essay_id = f"{writer_index}-{iteration}"
                client.submit_batch({f"{essay_id}-{n}": "one two" for n in range(10)})
                client.submit(essay_id)
                client.request_json("POST", f"/v1/essays/{essay_id}/rescore")
                client.get_outcome(essay_id)

    # Per writer and iteration: ten batched essays change once, and the rescored essay three times.
    expected_count = 6 * 6 * (10 + 3)
    changes, cursor = [], 0
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(submit_and_rescore, writer_index) for writer_index in range(6)]
        while len(changes) < expected_count:
            page = api.request_json(
                "GET", "/v1/results", params={"after": cursor, "limit": 7, "wait": 30}
            )
            assert page["results"], [future.exception(0) for future in futures]
            changes += page["results"]
            cursor = page["next"]
    assert [change["revision"] for change in changes] == list(range(1, expected_count + 1))
    rescored_statuses = [change["status"] for change in changes if change["id"] == "3-3"]
    assert rescored_statuses == ["scored", "queued", "scored"]
    assert len({change["id"] for change in changes if change["status"] == "scored"}) == 6 * 6 * 11
    last_page = api.request_json("GET", "/v1/results?after=now")
    assert last_page == {"results": [], "next": expected_count}
    error = api.get("/v1/results", params={"after": expected_count + 1}).json()
    assert error["code"] == "cursor_ahead"


def test_counters_and_queued_essays_survive_a_restart(stages, tmp_path, database_url):
    with serve_in_process(tmp_path, build_toy_model(), database_url=database_url) as api:
        api.submit_batch({"a": "one two", "b": "HOLD it", "c": ""})
        api.wait_until_drained()
        api.coordinator.pipeline.dispatcher.drain(0)  # it dispatches nothing after this
        api.submit("late", "one two", wait=0)
        assert api.get_metric("corater_backlog") == 1
        assert api.get_metric("corater_backlog_age_seconds") > 0
        assert api.get_metric("corater_latency_seconds_count", priority="bulk") == 3
        assert api.get_metric("corater_stage_essays_total", stage="concept") == 3
    with serve_in_process(tmp_path, database_url=database_url) as api:
        assert api.get_outcome("late")["final_score"] == 2
        api.request_json("POST", "/v1/essays/b/rescore")
        api.wait_until_drained()
        expected_counts = {"scored": 2, "needs_review": 1, "unscorable": 1, "failed": 0}
        for status, expected_count in expected_counts.items():
            assert api.get_metric("corater_essays", status=status) == expected_count
            assert api.get_metric("corater_judged_total", status=status) == expected_count
        assert api.get_metric("corater_essays") == api.get_metric("corater_accepted_total") == 4
        assert api.get_metric("corater_advisories_total", advisory="off_topic") == 1
        assert api.get_metric("corater_requeued_total") == 1
        assert api.get_metric("corater_scores_total", score="2") == 4
        assert api.get_metric("corater_backlog") == 0
        assert api.get_metric("corater_backlog_age_seconds") == 0


def test_an_essay_that_makes_a_stage_raise_fails_and_can_be_retried(api, stages):
    api.submit_batch({"a": "one", "bad": "RAISE secret", "c": "one two three"})
    api.wait_until_drained()
    outcome = api.get_outcome("bad")
    assert (outcome["status"], outcome["machine_score"]) == ("failed", None)
    assert "content stage raised ZeroDivisionError" in outcome["reason"]
    assert "secret" not in outcome["reason"]
    assert outcome["release"] == RELEASE and outcome in api.read_feed()
    assert [api.get_outcome(essay_id)["final_score"] for essay_id in "ac"] == [1, 3]
    assert api.post("/v1/essays/a/retry").status_code == 409
    stages.failure_marker = None
    assert api.request_json("POST", "/v1/prompts/p/retry") == {"queued": 1}
    assert api.get_outcome("bad")["final_score"] == 2


def test_a_stage_that_raises_for_every_essay_delays_them_and_fails_none(stages, tmp_path):
    stages.failure_marker = ""  # a substring of every text
    with serve_in_process(tmp_path, build_toy_model(), lease_seconds=0.1) as api:
        api.submit_batch({"a": "one", "b": "one two"})
        wait_until(lambda: api.get_metric("corater_retries_total", cause="model_unusable") >= 8)
        stages.failure_marker = None
        assert [api.get_outcome(essay_id)["final_score"] for essay_id in "ab"] == [1, 2]
