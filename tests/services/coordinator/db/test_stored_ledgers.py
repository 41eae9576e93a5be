"""Ledgers that earlier releases wrote give the same responses, and accept further work."""

import hashlib
import json
import lzma
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corater.release import RELEASE
from corater.schema.outcome import Status
from corater_services.coordinator.db.tables import metadata
from tests.golden import GOLDEN_DIRECTORY
from tests.support.ratings import post_rating
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY, ApiClient, serve_in_process
from tests.support.webhook_receiver import WebhookReceiver

LEDGER_DIRECTORY = GOLDEN_DIRECTORY / "ledger"
FORCE_FIELDS = {"force": True, "reason": "A pilot."}


@pytest.fixture
def restore_ledger(database_url, request):
    """Return a function that restores a ledger at `database_url` and returns its JSON record."""

    def restore(migration):
        def read_file(name):
            return lzma.decompress((LEDGER_DIRECTORY / f"{migration}-{name}.xz").read_bytes())

        if database_url.startswith("sqlite"):
            Path(database_url.removeprefix("sqlite:///")).write_bytes(read_file("sqlite.sqlite3"))
            return json.loads(read_file("sqlite.json"))
        psql = request.getfixturevalue("postgres_server").bin / "psql"
        command = [psql, "-X", "-v", "ON_ERROR_STOP=1", database_url]
        subprocess.run(command, input=read_file("postgresql.sql"), check=True, capture_output=True)
        return json.loads(read_file("postgresql.json"))

    return restore


@pytest.fixture
def record_0003(restore_ledger):
    return restore_ledger("0003")


@pytest.fixture
def receiver():
    """A webhook receiver that responds with 503, as the stored webhook's receiver last did."""
    with WebhookReceiver() as receiver:
        receiver.status = 503
        yield receiver


@pytest.fixture
def record_0007(restore_ledger, database_url, receiver):
    """The record of the 0007 ledger, whose webhooks are redirected to `receiver`."""
    record = restore_ledger("0007")
    url = database_url.replace("postgresql://", "postgresql+psycopg://")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.text("UPDATE webhooks SET url = :url"), {"url": receiver.url})
    for webhook in get_recorded_body(record, "/v1/webhooks")["webhooks"]:
        webhook["url"] = receiver.url
    receiver.secret = record["webhook_secret"]
    return record


@pytest.fixture
def api_0007(record_0007, tmp_path, database_url):
    with serve_in_process(tmp_path, database_url=database_url) as api:
        api.wait_until_drained()
        yield api


def get_recorded_body(record, path):
    """Return the body that the admin key got from `path`, in a 0007 `record`."""
    return next(
        response["body"]
        for response in record["responses"]
        if (response["key"], response["path"]) == ("admin", path)
    )


def assert_superset(actual, expected, location):
    """Assert that `actual` differs from `expected` only by added fields; `location` names it."""
    if isinstance(expected, dict):
        for name in expected:
            assert_superset(actual[name], expected[name], f"{location} {name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for pair in zip(actual, expected, strict=True):
            assert_superset(*pair, location)
    elif isinstance(expected, float):
        # Confidence limits are computed on request, and 0.1.0 approximated Student's t.
        tolerance = 1e-3 if location.endswith((" low", " high")) else 1e-9
        assert actual == pytest.approx(expected, abs=tolerance), location
    else:
        assert actual == expected, location


def remove_welfare_referrals(body):
    """Edit the recorded `body` of a route for sittings, which must not reveal such a referral."""
    for outcome in body.get("results", ()):
        outcome["referrals"] = [kind for kind in outcome["referrals"] if kind != "welfare"]
    for sitting in body.get("sittings", [body]):
        obstacles = sitting.get("obstacles", [])
        if referral_count := sum(int(text.split()[0]) for text in obstacles if "referral" in text):
            obstacles[:] = [text for text in obstacles if "referral" not in text]
            obstacles.append(f"{referral_count} referrals are open")


def assert_schema_is_current(api):
    with api.coordinator.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def assert_metrics_match(api, record):
    assert {name: api.get_metric(name) for name in record["metrics"]} == record["metrics"]


def test_a_0003_ledger_gives_the_same_responses(record_0003, tmp_path, database_url, redis_url):
    # On a Redis with no worker, the queued essay stays queued.
    with serve_in_process(tmp_path, database_url=database_url, redis_url=redis_url) as api:
        counts = record_0003["replies"]["/v1/prompts/garden"]["essays"]
        assert all(counts[status] for status in Status)
        assert_metrics_match(api, record_0003)
        for path, body in record_0003["replies"].items():
            assert_superset(api.request_json("GET", path), body, path)
        assert_schema_is_current(api)


def test_a_0003_ledger_accepts_further_work(record_0003, tmp_path, database_url, sample_essays):
    recorded_bodies, text = record_0003["replies"], sample_essays[-10].text
    with serve_in_process(tmp_path, database_url=database_url) as api:
        submit_api, rate_api, revoked_api = (
            ApiClient(api.base_url, key) for key in record_0003["keys"].values()
        )
        assert revoked_api.get("/metrics").status_code == 401
        old_outcome, new_outcome = (
            submit_api.get_outcome("scored"),
            submit_api.get_outcome("queued"),
        )
        assert (old_outcome["release"], new_outcome["release"]) == (None, RELEASE)
        assert new_outcome["revision"] > recorded_bodies["/v1/results"]["next"]
        assert new_outcome["status"] == "needs_review"  # under the stored policy
        outcome = submit_api.submit("new", text, "garden").json()
        assert outcome["machine_score"] == new_outcome["machine_score"]
        fields = {"groups": {"class": "A"}}
        assert submit_api.submit("scored", text, "garden", **fields).json() == old_outcome
        assert submit_api.submit("erased", text, "garden", **fields).json()["status"] == "erased"

        first_score = recorded_bodies["/v1/essays/disputed/reads"]["reads"][0]["score"]
        post_rating(rate_api, "disputed", first_score, rater="bo")
        assert submit_api.get_outcome("disputed")["final_score"] == first_score
        api.request_json("POST", "/v1/essays/failed/retry")
        assert submit_api.get_outcome("failed")["machine_score"] is not None
        for alarm in recorded_bodies["/v1/alarms"]["alarms"]:
            api.request_json("POST", f"/v1/alarms/{alarm['id']}/acknowledge")
        api.request_json("DELETE", "/v1/essays/audit-5")
        quality = api.request_json("GET", "/v1/prompts/garden/quality")
        assert quality["reads"] == recorded_bodies["/v1/prompts/garden/quality"]["reads"] - 1
        assert quality["alarms"] == []

        assert submit_api.submit("blank again", "", "garden").json()["release"] == RELEASE
        changes = api.read_feed(recorded_bodies["/v1/results"]["next"])
        scored_changes = [
            change for change in changes if change["status"] not in ("queued", "erased")
        ]
        older_release_ids = {
            change["id"] for change in scored_changes if change["release"] != RELEASE
        }
        assert older_release_ids == {"disputed"}


def test_a_0007_ledger_gives_the_same_responses(record_0007, tmp_path, database_url, redis_url):
    counts = get_recorded_body(record_0007, "/v1/prompts/garden")["essays"]
    assert all(counts[status] for status in Status)
    # On a Redis with no worker, the queued essay stays queued.
    with (
        serve_in_process(tmp_path, database_url=database_url, redis_url=redis_url) as api,
        ExitStack() as stack,
    ):
        api_keys = record_0007["keys"] | {"admin": ADMIN_KEY}
        clients = {
            name: stack.enter_context(ApiClient(api.base_url, key))
            for name, key in api_keys.items()
        }
        assert_metrics_match(api, record_0007)
        for expected in record_0007["responses"]:
            path, expected_body = expected["path"], expected["body"]
            if path == "/v1/trail":  # the recorded export requests added entries afterwards
                path += f"?limit={len(expected_body['entries'])}"
            response, location = clients[expected["key"]].get(path), f"{expected['key']} {path}"
            assert response.status_code == expected["status"], location
            if response.is_success and path.endswith(("/explanation", "/feedback")):
                # The model computes the other fields on request, so a fix may change them.
                stored_fields = expected_body.keys() & {"outcome", "final_score", "scale", "text"}
                expected_body = {name: expected_body[name] for name in stored_fields}
            if response.is_success and path.startswith("/v1/sittings"):
                remove_welfare_referrals(expected_body)
            if path.startswith("/v1/results"):  # revisions skip ahead after a restore
                assert response.json()["next"] >= expected_body.pop("next"), location
            assert_superset(response.json(), expected_body, location)
        for version, digest in record_0007["model_sha256"].items():
            model_bytes = api.get(f"/v1/models/{version}/file").content
            assert hashlib.sha256(model_bytes).hexdigest() == digest
        assert_schema_is_current(api)


def test_a_0007_ledger_scores_essays_and_recognizes_duplicates(
    api_0007, record_0007, sample_essays
):
    api, text = api_0007, sample_essays[110].text
    recorded_revision = get_recorded_body(record_0007, "/v1/results")["next"]
    assert api.get_outcome("queued")["revision"] > recorded_revision
    fields = {"groups": {"class": "A"}, "sitting": "spring", "candidate": "017"}
    assert api.submit("scored", text, "garden", **fields).json() == api.get_outcome("scored")
    assert api.submit("scored", text, "garden", **fields | {"candidate": "9"}).status_code == 409
    assert api.submit("late", text, "garden", sitting="winter").json()["code"] == "sitting_closed"
    outcome = api.submit("new", text, "garden").json()
    assert outcome["machine_score"] == api.get_outcome("scored")["machine_score"]
    assert outcome["status"] == "needs_review"  # under the stored policy
    api.request_json("POST", "/v1/essays/failed/retry")
    assert api.get_outcome("failed")["machine_score"] is not None


def test_a_0007_ledger_accepts_ratings_and_decides_appeals(api_0007, record_0007):
    api = api_0007
    with ApiClient(api.base_url, record_0007["keys"]["rate"]) as rate_api:
        post_rating(rate_api, "disputed", 1, rater="bo")
        post_rating(rate_api, "appealed", 2, rater="bo")
        post_rating(rate_api, "unmodelled", 3, rater="bo")
        post_rating(rate_api, "held-claimed", 4, rater="di")
    outcomes = map(api.get_outcome, ("disputed", "appealed", "unmodelled", "held-claimed"))
    results = [(outcome["final_score"], outcome["decided_by"]) for outcome in outcomes]
    assert results == [(1, "reader"), (2, "appeal"), (3, "reader"), (4, "reader")]

    (alarm,) = api.request_json("GET", "/v1/alarms")["alarms"]
    api.request_json("POST", f"/v1/alarms/{alarm['id']}/acknowledge")
    api.request_json("DELETE", "/v1/essays/audit-5")
    quality = api.request_json("GET", "/v1/prompts/garden/quality")
    assert (quality["reads"], quality["alarms"]) == (59, [])


def test_a_0007_ledger_keeps_acceptance_holds_until_force_and_a_rescore(api_0007, sample_essays):
    api = api_0007
    unreleased_ids = ("held", "held-claimed", "held-before-force", "winter-held", "held-flagged")
    assert {api.get_outcome(id)["status"] for id in unreleased_ids} == {"needs_review"}
    assert api.submit("new", sample_essays[110].text, "few").json()["final_score"] is None
    assert api.post("/v1/prompts/few/rescore").json()["code"] == "not_accepted"
    decided_ids = ("held-read", "held-overridden", "held-appealed")
    decided_outcomes = [api.get_outcome(id) for id in decided_ids]

    assert api.request_json("POST", "/v1/prompts/pilot/rescore") == {"queued": 1}
    version = api.request_json("GET", "/v1/prompts/few")["active"]
    api.request_json("POST", "/v1/prompts/few/activate", json={"version": version} | FORCE_FIELDS)
    assert api.get_outcome("held")["status"] == "needs_review"
    assert api.request_json("POST", "/v1/prompts/few/rescore") == {"queued": 4}
    for id in ("held", "held-claimed", "held-before-force", "new"):
        outcome = api.get_outcome(id)
        assert (outcome["status"], outcome["decided_by"]) == ("scored", "engine"), id
    assert "fails acceptance" not in (api.get_outcome("held-read-once")["reason"] or "")
    for id in ("winter-held", "held-flagged"):
        assert api.get_outcome(id)["status"] == "needs_review", id
    assert [api.get_outcome(id) for id in decided_ids] == decided_outcomes
    assert api.get_metric("corater_model_held") == 0


def test_a_0007_ledger_matches_stored_fingerprints_and_resolves_referrals(api_0007, sample_essays):
    api = api_0007

    def get_open_referrals():
        referrals = api.request_json("GET", "/v1/referrals")["results"]
        return {referral["essay_id"]: referral for referral in referrals}

    api.submit("third", sample_essays[111].text, "garden", sitting="spring", candidate="023")
    referral = wait_until(lambda: get_open_referrals().get("third"))
    assert referral["group"] == get_open_referrals()["source"]["group"]
    resolution = {"note": "One essay was shared.", "whole_group": True}
    api.request_json("POST", f"/v1/referrals/{referral['id']}/resolve", json=resolution)
    assert get_open_referrals().keys() == {"welfare-open", "training-copy", "flagged"}


def test_a_0007_ledger_resumes_webhooks_from_their_cursors(api_0007, receiver):
    api, receiver.status = api_0007, 204
    # The event with no id announces the restore.
    assert [id for id in receiver.wait_for_ids(3) if id] == ["undelivered", "queued"]
    api.request_json("POST", "/v1/sittings/spring/close", json=FORCE_FIELDS)

    def count_winter_events():
        return sum(b'"winter"' in body for body, _ in receiver.deliveries)

    assert count_winter_events() == 0
    _, disabled_webhook = api.request_json("GET", "/v1/webhooks")["webhooks"]
    api.request_json("POST", f"/v1/webhooks/{disabled_webhook['id']}/resume")
    wait_until(count_winter_events)
