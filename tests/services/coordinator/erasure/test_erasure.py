"""Erasure and retention, and keeping essay text out of logs and error responses."""

import json
import logging
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg

from corater_services.coordinator.essays import repository as essay_repository
from corater_services.logs import JsonLinesFormatter
from tests.support.servers import wait_until
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model


def read_stored_bytes(directory):
    """Concatenate the files in `directory`.

    A subprocess reads them, because closing a file in this process would drop SQLite's locks on it.
    """
    program = "import sys; [sys.stdout.buffer.write(open(n, 'rb').read()) for n in sys.argv[1:]]"
    command = [sys.executable, "-c", program, *directory.iterdir()]
    return subprocess.run(command, check=True, capture_output=True).stdout


def read_raw_text_storage(database_url, state_directory):
    """Return SQLite's files, or every tuple of PostgreSQL's `texts` table, dead ones included."""
    if database_url.startswith("sqlite"):
        return read_stored_bytes(state_directory)
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS pageinspect")
        rows = connection.execute("SELECT t_data FROM heap_page_items(get_raw_page('texts', 0))")
        return b"".join(data or b"" for (data,) in rows)


def test_erasure_removes_text_groups_and_scores_and_is_audited(api):
    essay_fields = {"text": "secret words", "groups": {"language": "Arabic"}}
    api.submit("a", **essay_fields)
    outcome = api.request_json("DELETE", "/v1/essays/a")
    assert (outcome["status"], outcome["machine_score"], outcome["traits"]) == ("erased", None, {})
    assert api.request_json("DELETE", "/v1/essays/a") == outcome
    assert api.submit("a", **essay_fields).json() == outcome
    assert api.read_feed() == [outcome | {"revision": 1}, outcome]
    with api.coordinator.database.read() as connection:
        (essay,) = essay_repository.load_by_ids(connection, ["a"]).values()
        assert essay.groups == essay_repository.load_texts(connection, [essay.number]) == {}
    (entry,) = api.request_json("GET", "/v1/essays/a/history")["trail"]
    assert entry["action"] == "essay.erased" and entry["actor"].startswith("admin")


def test_a_late_result_does_not_restore_an_erased_essay(api, stages):
    stages.unblocked.clear()
    api.submit("a", wait=0)
    stages.batch_started.wait(30)
    erased_outcome = api.request_json("DELETE", "/v1/essays/a")
    stages.unblocked.set()
    api.submit("behind it")
    assert api.get_outcome("a") == erased_outcome
    assert api.get_metric("corater_backlog") == 0


def test_no_fragment_of_an_erased_text_remains_in_the_sqlite_files(sqlite_api, tmp_path):
    """Texts of many sizes are erased in random order between inserts, so pages split and empty."""
    rng, retained_numbers, erased_numbers = random.Random(1), set(), set()
    for batch_index in range(3):
        numbers = range(100 * batch_index, 100 * batch_index + 100)
        sqlite_api.submit_batch(
            {str(n): f"<{n}> " * rng.choice([1, 5, 40, 200, 700, 3000]) for n in numbers}
        )
        sqlite_api.wait_until_drained()
        retained_numbers.update(numbers)
        for number in rng.sample(sorted(retained_numbers), 70):
            sqlite_api.request_json("DELETE", f"/v1/essays/{number}")
            retained_numbers.remove(number)
            erased_numbers.add(number)
    numbers_on_disk = set(map(int, re.findall(rb"<(\d+)> ", read_stored_bytes(tmp_path))))
    assert numbers_on_disk == retained_numbers and len(erased_numbers) == 210


def test_the_write_ahead_log_is_scrubbed_after_a_long_read_transaction(sqlite_api, tmp_path):
    sqlite_api.submit("a", "secret words")
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT count(*) FROM texts").fetchall()
        sqlite_api.request_json("DELETE", "/v1/essays/a")
        assert b"secret words" in read_stored_bytes(tmp_path)
    wait_until(lambda: b"secret words" not in read_stored_bytes(tmp_path))


def test_retention_removes_the_text_and_keeps_the_score(stages, tmp_path, database_url):
    with serve_in_process(
        tmp_path, build_toy_model(), database_url=database_url, retention_days=1e-6
    ) as api:
        api.submit("old", "secret words")
        stages.unblocked.clear()
        api.submit("queued", "not lost yet", wait=0)
        wait_until(lambda: api.get_outcome("old")["status"] == "erased")
        wait_until(lambda: b"secret words" not in read_raw_text_storage(database_url, tmp_path))
        assert b"not lost yet" in read_raw_text_storage(database_url, tmp_path)
        assert api.get_outcome("old")["final_score"] == 2
        assert api.get_outcome("queued", wait=0)["status"] == "queued"
        stages.unblocked.set()
        assert api.get_outcome("queued")["final_score"] == 3
        assert api.request_json("DELETE", "/v1/essays/old")["final_score"] is None


def test_logs_and_error_responses_contain_essay_ids_but_no_text(sqlite_api, caplog, monkeypatch):
    def raise_error_that_quotes_text(_tx, essays_with_texts):
        _, text = essays_with_texts[0]
        raise ValueError(text)

    caplog.set_level(logging.DEBUG)
    responses = [
        sqlite_api.submit("essay-1", "RAISE secret"),
        sqlite_api.submit("essay-1", "another secret"),
        sqlite_api.submit("essay-2", "secret " * 20_000),
        sqlite_api.submit("essay-3", ["secret"]),
        sqlite_api.post("/v1/essays", json={"text": "secret"}),
        sqlite_api.post("/v1/batches", json={"essays": [{"text": "secret"}, "secret"]}),
        sqlite_api.post("/v1/essays", content='{"text": "secret'),
    ]
    monkeypatch.setattr(essay_repository, "insert_essays", raise_error_that_quotes_text)
    responses.append(sqlite_api.submit("essay-4", "secret"))
    status_codes = [response.status_code for response in responses]
    assert status_codes == [200, 409, 413, 422, 422, 200, 422, 500]
    wait_until(lambda: any(record.name == "uvicorn.error" for record in caplog.records))
    log_text = "\n".join(map(JsonLinesFormatter().format, caplog.records))
    assert "secret" not in log_text + "".join(response.text for response in responses)
    entries_by_event = {entry["event"]: entry for entry in map(json.loads, log_text.splitlines())}
    assert entries_by_event["essay.failed"]["id"] == "essay-1"
    assert entries_by_event["request.crashed"]["error"] == "ValueError"
