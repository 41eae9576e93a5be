"""A ledger that loses commits in a failover or a restore, and how feed consumers learn of it."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from corater_services.client import Client, ServiceError
from corater_services.messaging import broker
from tests.support.servers import PostgresServer, wait_until
from tests.support.service import ADMIN_KEY, TOY_ENVIRONMENT, WorkerSubprocess, serve_in_process
from tests.support.toy import build_toy_model


@pytest.fixture(scope="module")
def postgres():
    """A server for this module alone, since its tests roll back every database in it."""
    with PostgresServer() as server:
        yield server


def retry_until_accepted(send_request):
    """Call `send_request` again after each 503, as a delivery system does."""
    return wait_until(send_request, 60, AssertionError)


def get_scores_by_id(outcomes):
    return {outcome["id"]: outcome["final_score"] for outcome in outcomes}


def assert_rewind_is_reported(api, stale_cursor):
    """Assert that `stale_cursor` is sent back to revision 1, before and after new commits."""
    assert api.get("/v1/results", params={"after": stale_cursor}).json()["after"] == 1
    api.submit_batch({f"new-{n}": "one" for n in range(3)})
    api.wait_until_drained()
    assert api.get("/v1/results", params={"after": stale_cursor}).json()["after"] == 1
    new_outcomes = api.read_feed(1)
    assert list(get_scores_by_id(new_outcomes)) == ["new-0", "new-1", "new-2"]
    assert min(outcome["revision"] for outcome in new_outcomes) > stale_cursor


def test_after_a_failover_no_essay_gets_a_lost_essays_verdict(stages, tmp_path, postgres):
    url = postgres.create_database()
    with serve_in_process(tmp_path, build_toy_model(), database_url=url) as api:
        api.submit("kept")
        postgres.take_base_backup()
        client_with_lost_key, lost_model = api.create_role_client("submit"), build_toy_model("q")
        api.install_model(lost_model)
        stale_cursor = api.submit("lost and seen").json()["revision"]
        stages.unblocked.clear()
        stages.batch_started.clear()
        api.submit_batch({f"lost-{n}": "one" for n in range(20)})
        stages.batch_started.wait(30)
        postgres.fail_over()
        wait_until(lambda: not api.coordinator.leadership.is_leader)
        stages.unblocked.set()
        new_texts = {f"new-{n}": "one two three four" for n in range(20)}
        retry_until_accepted(lambda: api.submit_batch(new_texts))
        api.wait_until_drained()

        assert get_scores_by_id(api.read_feed()) == {"kept": 3} | dict.fromkeys(new_texts, 4)
        assert min(outcome["revision"] for outcome in api.read_feed(1)) > stale_cursor
        with Client(str(api.base_url), ADMIN_KEY) as client, pytest.raises(ServiceError) as excinfo:
            next(client.results(stale_cursor))
        assert (excinfo.value.code, excinfo.value.after) == ("cursor_ahead", 1)
        assert api.get_metric("corater_ledger_rewinds_total") == 1
        assert client_with_lost_key.get("/v1/prompts").status_code == 401
        assert api.get(f"/v1/models/{lost_model.version}").status_code == 404


def test_a_verdict_is_recorded_only_for_the_text_that_it_was_computed_from(
    sqlite_api, stages, caplog
):
    stages.unblocked.clear()
    sqlite_api.submit("a", "one", wait=0)
    stages.batch_started.wait(30)
    with sqlite_api.coordinator.database.write() as tx:  # as if another essay reused its job id
        tx.connection.execute(sa.text("UPDATE texts SET text = :new"), {"new": b"one two"})
        tx.connection.execute(sa.text("UPDATE essays SET digest = :new"), {"new": b"other"})
    stages.unblocked.set()
    assert sqlite_api.get_outcome("a")["final_score"] == 2
    assert "verdicts.mismatched" in caplog.messages


def test_a_failover_while_the_coordinator_is_stopped_is_detected(stages, tmp_path, postgres):
    url = postgres.create_database()
    with serve_in_process(tmp_path, build_toy_model(), database_url=url) as api:
        api.submit("kept")
        postgres.take_base_backup()
        api.submit("lost")
    postgres.fail_over()
    with serve_in_process(tmp_path, database_url=url) as api:
        api.submit("b")
        api.submit("c")
        assert api.get("/v1/results?after=2").json()["after"] == 1


def test_a_crash_that_loses_no_commit_is_not_a_rewind(stages, tmp_path, postgres):
    url = postgres.create_database()
    with serve_in_process(tmp_path, build_toy_model(), database_url=url) as api:
        api.submit("a")
        postgres.kill()
        postgres.start()
        wait_until(lambda: api.submit("b").is_success)
        with psycopg.connect(url, autocommit=True) as connection:
            wait_until(lambda: connection.execute("SELECT * FROM origin").fetchall())
    postgres.restart()
    with serve_in_process(tmp_path, database_url=url) as api:
        api.submit("c")
        assert [outcome["id"] for outcome in api.read_feed(1)] == ["b", "c"]
        assert api.get_metric("corater_ledger_rewinds_total") == 0


def test_restoring_a_sqlite_disk_snapshot_needs_no_operator_action(stages, tmp_path):
    state_directory, snapshot_directory = tmp_path / "disk", tmp_path / "snapshot"
    with serve_in_process(state_directory, build_toy_model()) as api:
        api.submit("kept")
    shutil.copytree(state_directory, snapshot_directory)
    with serve_in_process(state_directory) as api:
        stale_cursor = api.submit("lost").json()["revision"]
    # Each file keeps its inode, as when a whole disk is restored.
    shutil.copytree(snapshot_directory, state_directory, dirs_exist_ok=True)
    with serve_in_process(state_directory) as api:
        assert api.get_metric("corater_ledger_rewinds_total") == 0  # undetectable at start-up
        assert_rewind_is_reported(api, stale_cursor)


def test_restoring_a_copy_of_a_stopped_postgresql_needs_no_operator_action(
    stages, tmp_path, postgres
):
    url = postgres.create_database()
    with serve_in_process(tmp_path, build_toy_model(), database_url=url) as api:
        api.submit("kept")
    postgres.stop()
    data_directory, copy_directory = postgres.directory / "data", postgres.directory / "copy"
    subprocess.run(["cp", "-a", data_directory, copy_directory], check=True)
    postgres.start()
    with serve_in_process(tmp_path, database_url=url) as api:
        stale_cursor = api.submit("lost").json()["revision"]
    postgres.fail_over()
    with serve_in_process(tmp_path, database_url=url) as api:
        assert_rewind_is_reported(api, stale_cursor)


def test_every_issued_cursor_stays_valid_across_restarts(stages, tmp_path, database_url):
    expected_ids_by_cursor = {}
    for essay_ids in (["a", "b"], [], ["c"], [], [], ["d", "e"]):
        with serve_in_process(tmp_path, build_toy_model(), database_url=database_url) as api:
            current_cursor = api.request_json("GET", "/v1/results?after=now")["next"]
            expected_ids_by_cursor.setdefault(current_cursor, [])
            for essay_id in essay_ids:
                for expected_ids in expected_ids_by_cursor.values():
                    expected_ids.append(essay_id)
                expected_ids_by_cursor[api.submit(essay_id).json()["revision"]] = []
            for cursor, expected_ids in expected_ids_by_cursor.items():
                assert list(get_scores_by_id(api.read_feed(cursor))) == expected_ids
    assert len(expected_ids_by_cursor) == 6


def test_restoring_a_backup_twice_in_place_never_repeats_a_revision(stages, tmp_path):
    ledger_path, backup_path = tmp_path / "ledger.sqlite3", tmp_path / "backup"
    with serve_in_process(tmp_path, build_toy_model()) as api:
        api.submit("kept")
        with closing(sqlite3.connect(ledger_path)) as connection:
            connection.execute("VACUUM INTO ?", [str(backup_path)])
        lost_revisions = [api.submit("lost").json()["revision"]]
    for _ in range(2):
        shutil.copyfile(backup_path, ledger_path)
        with serve_in_process(tmp_path) as api:
            revision = api.submit("lost").json()["revision"]
            assert max(lost_revisions) < revision < 2**53
            for cursor in lost_revisions:
                assert api.get("/v1/results", params={"after": cursor}).json()["after"] == 1
            lost_revisions.append(revision)


@pytest.mark.parametrize("is_redis_flushed", [False, True])
def test_the_result_stream_reports_a_revision_gap(tmp_path, redis_server, is_redis_flushed):
    client, url = redis_server.create_client(), redis_server.url

    def read_results():
        return [json.loads(fields[b"data"]) for _, fields in client.xrange(broker.RESULTS_KEY)]

    restored_directory = tmp_path / "restored"
    restored_directory.mkdir()
    with WorkerSubprocess("all", url, environment=TOY_ENVIRONMENT):
        with serve_in_process(tmp_path, build_toy_model(), redis_url=url) as api:
            api.submit("kept")
            with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as connection:
                connection.execute("VACUUM INTO ?", [str(restored_directory / "ledger.sqlite3")])
            api.submit("lost")
            wait_until(lambda: len(read_results()) == 2)
        if is_redis_flushed:
            client.flushall()
        with serve_in_process(restored_directory, redis_url=url) as api:
            new_outcome = api.submit("new").json()
            wait_until(lambda: read_results()[-1:] == [new_outcome])
            response = api.request_json("POST", "/v1/results/replay", json={"after": 0})
            assert response == {"queued": 2}
    expected_ids = ["kept", None, "new"] if is_redis_flushed else ["kept", "lost", None, "new"]
    results = read_results()
    assert [result["id"] for result in results[: len(expected_ids)]] == expected_ids
    notice = results[expected_ids.index(None)]
    assert (notice["status"], notice["code"]) == ("refused", "cursor_ahead")
    assert (notice["after"], notice["until"]) == (1, new_outcome["revision"] - 1)


@pytest.mark.parametrize("has_later_commit", [False, True])
def test_a_result_stream_that_is_ahead_of_the_ledger_reveals_a_restore(
    stages, tmp_path, redis_server, has_later_commit
):
    """This is the state after a disk snapshot is restored, which the ledger cannot detect."""
    client = redis_server.create_client()
    with serve_in_process(tmp_path, build_toy_model()) as api:
        client.set(broker.PUBLISHED_REVISION_KEY, f"{api.coordinator.database.ledger_id} 7")
    if has_later_commit:
        with serve_in_process(tmp_path) as api:
            api.submit("new")
    with serve_in_process(tmp_path, redis_url=redis_server.url) as api:
        (_, first_entry), *_ = wait_until(lambda: client.xrange(broker.RESULTS_KEY))
        notice = json.loads(first_entry[b"data"])
        assert (notice["code"], notice["after"]) == ("cursor_ahead", 0)
        wait_until(lambda: api.coordinator.leadership.is_leader)
        assert api.get_metric("corater_ledger_rewinds_total") == 1
        assert api.get("/v1/results?after=7").json()["after"] == 0


def test_scoring_resumes_when_a_replica_is_promoted(stages, tmp_path, postgres):
    url = postgres.create_database()
    with serve_in_process(tmp_path, build_toy_model(), database_url=url) as api:
        api.submit("kept")
        postgres.take_base_backup()
        api.submit("lost")
        (postgres.directory / "copy" / "standby.signal").touch()
        postgres.fail_over()
        assert api.submit("refused").status_code == 503
        wait_until(lambda: "read-only" in api.get("/readyz").text)
        postgres.execute("SELECT pg_promote()")
        wait_until(lambda: api.submit("new").status_code == 200)
        assert list(get_scores_by_id(api.read_feed())) == ["kept", "new"]
        assert api.get("/v1/results?after=2").json()["after"] == 1
