"""Submitting essays and receiving results through Redis streams."""

import json

import pytest

from corater_services.coordinator.jobs import job_queue, result_recorder
from corater_services.coordinator.submission.service import SubmissionService
from corater_services.schemas.errors import UnavailableError
from tests.support.servers import RedisServer, wait_until
from tests.support.service import TOY_ENVIRONMENT, WorkerSubprocess, serve_in_process
from tests.support.toy import build_toy_model, build_toy_verdict

SUBMISSIONS_KEY, RESULTS_KEY = "corater:submissions", "corater:results"
PRODUCER_ACL = (
    "resetchannels %W~corater:submissions %R~corater:results +xadd +xread +xrange +ping +hello"
)


def add_entry(client, fields):
    """Add `fields` to the submission stream, and return the entry's id."""
    return client.xadd(SUBMISSIONS_KEY, fields).decode()


def add_submission(client, essay_id, **overrides):
    essay = {"id": essay_id, "prompt": "p", "text": "one two"} | overrides
    return add_entry(client, {"data": json.dumps(essay)})


def read_results(client, min_count=0):
    """Return the result stream, once it has `min_count` entries."""
    wait_until(lambda: len(client.xrange(RESULTS_KEY)) >= min_count)
    return [json.loads(fields[b"data"]) for _, fields in client.xrange(RESULTS_KEY)]


def score_backlog(api):
    """Record verdicts as the dispatcher would, for the tests that need no worker."""
    verdict, model_version = build_toy_verdict("one", 0), build_toy_model().version
    with api.coordinator.database.write() as tx:
        jobs = job_queue.fetch_page_after(tx.connection, job_queue.QueuePriority.BULK, 0, 10_000)
        contents = job_queue.fetch_contents(tx.connection, [job.job_id for job in jobs])
        results = {
            job_id: result_recorder.WorkerResult(
                verdict, {}, result_recorder.compute_fingerprint(content.digest, model_version)
            )
            for job_id, content in contents.items()
        }
        result_recorder.record_results(tx, results, api.coordinator.ratings.scores)


def test_a_restricted_producer_receives_outcomes_and_rejections(tmp_path, redis_server):
    admin = redis_server.create_client()
    admin.execute_command("ACL", "SETUSER", "delivery", "on", ">secret", *PRODUCER_ACL.split())
    producer = redis_server.create_client(username="delivery", password="secret")
    expected_rejections = {  # entry id: (essay id, error code)
        add_entry(producer, {"other": "field"}): (None, "invalid"),
        add_entry(producer, {"data": b"\xff{"}): (None, "invalid"),
        add_entry(producer, {"data": "[" * 100_000}): (None, "invalid"),
        add_entry(producer, {"data": " " * 10_000_000}): (None, "too_large"),
        add_submission(producer, "\ud800"): ("?", "invalid"),
        add_submission(producer, "b", prompt="q"): ("b", "unknown_prompt"),
    }
    add_submission(producer, "a")
    add_submission(producer, "a")
    expected_rejections[add_submission(producer, "a", text="other")] = "a", "conflict"
    with serve_in_process(tmp_path, build_toy_model()):
        pass  # so that the model is in the ledger before an entry is read
    with (
        serve_in_process(tmp_path, redis_url=redis_server.url) as api,
        WorkerSubprocess("all", redis_server.url, environment=TOY_ENVIRONMENT),
    ):
        *notices, outcome = read_results(producer, len(expected_rejections) + 1)
        rejections = {notice["entry"]: (notice["id"], notice["code"]) for notice in notices}
        assert rejections == expected_rejections
        assert outcome == api.get_outcome("a")
        assert admin.xlen(SUBMISSIONS_KEY) == 0
    for forbidden_command in (
        ("XRANGE", SUBMISSIONS_KEY, "-", "+"),
        ("XADD", RESULTS_KEY, "*", "data", "{}"),
        ("FLUSHALL",),
    ):
        with pytest.raises(Exception, match="permissions"):
            producer.execute_command(*forbidden_command)


def test_an_entry_stays_in_the_stream_until_it_is_committed(tmp_path, redis_server, monkeypatch):
    client, attempts = redis_server.create_client(), []

    def raise_unavailable(*args, **_):
        attempts.append(args)
        raise UnavailableError("The disk is full.")

    with serve_in_process(
        tmp_path, build_toy_model(), redis_url=redis_server.url, max_backlog=3
    ) as api:
        with monkeypatch.context() as patch:
            patch.setattr(SubmissionService, "accept_batch", raise_unavailable)
            for essay_id in "abcde":
                add_submission(client, essay_id)
            wait_until(lambda: len(attempts) >= 2)
            assert client.xlen(SUBMISSIONS_KEY) == 5
        wait_until(lambda: client.xlen(SUBMISSIONS_KEY) == 2)
        assert api.get_metric("corater_backlog") == 3
        score_backlog(api)
        wait_until(lambda: client.xlen(SUBMISSIONS_KEY) == 0)
        assert api.get_metric("corater_accepted_total") == 5


def test_erasure_removes_the_text_from_the_append_only_file(tmp_path):
    def is_text_on_disk():
        return any(b"secret" in path.read_bytes() for path in server.directory.glob("*/*.aof*"))

    with (
        RedisServer("--appendonly", "yes", "--aof-use-rdb-preamble", "no") as server,
        serve_in_process(tmp_path, build_toy_model(), redis_url=server.url) as api,
    ):
        add_submission(server.create_client(), "a", text="secret words")
        wait_until(lambda: api.get("/v1/essays/a").is_success and is_text_on_disk())
        api.request_json("DELETE", "/v1/essays/a")
        wait_until(lambda: not is_text_on_disk(), ignored_errors=FileNotFoundError)


def test_the_result_stream_is_bounded_and_is_rebuilt_from_the_ledger(tmp_path, redis_server):
    client = redis_server.create_client()
    with serve_in_process(
        tmp_path, build_toy_model(), redis_url=redis_server.url, result_stream_length=50
    ) as api:
        api.submit_batch({str(n): "one" for n in range(400)})
        score_backlog(api)
        feed = api.read_feed()
        wait_until(lambda: read_results(client)[-1:] == feed[-1:])
        assert 50 <= client.xlen(RESULTS_KEY) < 150  # Redis trims whole nodes of up to 100 entries
        client.flushall()
        assert read_results(client, 50) == feed[-50:]
        assert api.request_json("POST", "/v1/results/replay", json={"after": 390}) == {"queued": 10}
        assert read_results(client, 60)[-10:] == feed[-10:]
