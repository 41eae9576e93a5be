"""Copies of erased rows that the database keeps internally: in `pg_stats` and in SQLite's file."""

import random
import re
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest

from corater_services.coordinator.db import database, secure_delete
from corater_services.coordinator.erasure import repository as erasure_repository
from corater_services.coordinator.erasure import scrubber
from corater_services.coordinator.essays import repository as essay_repository
from tests.services.coordinator.erasure.test_erasure import read_stored_bytes
from tests.support.servers import wait_until
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model

ESSAY_COUNT = 600


def populate_ledger(api):
    """Add rows of many sizes. They grow when they are scored and rated, so that pages split."""
    rng = random.Random(0)
    essays = [
        {
            "id": str(n),
            "prompt": "p",
            "text": f"HOLD secret {n}",
            "groups": {"g": f"<{n}>" * rng.randint(1, 25)},
        }
        for n in range(ESSAY_COUNT)
    ]
    api.request_json("POST", "/v1/batches", json={"essays": essays})
    api.wait_until_drained()
    rated_numbers = rng.sample(range(ESSAY_COUNT), ESSAY_COUNT)[: ESSAY_COUNT // 2]
    ratings = [{"id": str(n), "rater": "ann", "score": 2} for n in rated_numbers]
    api.request_json("POST", "/v1/reads", json={"reads": ratings})


def read_planner_samples(url):
    """Return all the column values in `pg_stats`, as one string."""
    with psycopg.connect(url) as connection:
        query = "SELECT concat(most_common_vals, histogram_bounds) FROM pg_stats"
        return " ".join(values for (values,) in connection.execute(query))


def analyze_database(url):
    with psycopg.connect(url) as connection:
        connection.execute("ANALYZE")


def test_postgresql_samples_no_text_score_or_group_and_old_samples_are_cleared(
    stages, tmp_path, postgres_url, monkeypatch
):
    private_values = [b"secret".hex(), "machine_score"]
    with monkeypatch.context() as patch:  # create a ledger as the first release did
        patch.setattr(secure_delete, "clear_legacy_copies", lambda connection: None)
        with serve_in_process(tmp_path, build_toy_model(), database_url=postgres_url) as api:
            populate_ledger(api)
    analyze_database(postgres_url)
    assert all(value in read_planner_samples(postgres_url) for value in private_values)

    with serve_in_process(tmp_path, database_url=postgres_url) as api:
        assert not any(value in read_planner_samples(postgres_url) for value in private_values)
        analyze_database(postgres_url)
        assert not any(value in read_planner_samples(postgres_url) for value in private_values)
        assert "needs_review" in read_planner_samples(postgres_url)  # the planner needs statuses
        assert api.get_outcome("1")["machine_score"] == 3
    with psycopg.connect(postgres_url) as connection:
        query = "SELECT attname FROM pg_stats WHERE schemaname = 'public' AND attname ~ 'score'"
        assert connection.execute(query).fetchall() == []


def test_postgresql_does_not_sample_which_essays_are_referred(stages, tmp_path, postgres_url):
    with serve_in_process(tmp_path, build_toy_model(), database_url=postgres_url) as api:
        for essay_id in "abc":
            api.submit(essay_id)
            api.request_json("POST", "/v1/referrals", json={"essay_id": essay_id})
    analyze_database(postgres_url)
    with psycopg.connect(postgres_url) as connection:
        query = "SELECT attname FROM pg_stats WHERE tablename = 'referrals'"
        sampled_columns = {name for (name,) in connection.execute(query)}
    assert sampled_columns & {"id", "essay", "other"} == {"id"}


def find_essays_on_disk(directory):
    """Return the numbers of the essays whose group value is in a file in `directory`."""
    return {int(n) for n in re.findall(rb'"g":"<(\d+)>', read_stored_bytes(directory))}


def copy_ledger_pages(directory, *statements):
    """Copy the ledger page for page, run `statements` on the copy, and return its directory."""
    copy_directory = directory.with_name(f"{directory.name}-copy")
    copy_directory.mkdir()
    with (
        closing(sqlite3.connect(directory / "ledger.sqlite3")) as source,
        closing(sqlite3.connect(copy_directory / "ledger.sqlite3")) as destination,
    ):
        source.backup(destination)
        for statement in statements:
            destination.execute(statement)
    assert find_essays_on_disk(copy_directory) > set(range(10))
    return copy_directory


@pytest.fixture
def large_ledger_api(sqlite_api, tmp_path, monkeypatch):
    """A ledger that counts as too large to rewrite at once, with all but essays 0-9 erased."""
    monkeypatch.setattr(scrubber, "MAX_ESSAYS_FOR_IMMEDIATE_REWRITE", 0)
    monkeypatch.setattr(scrubber, "IDLE_SECONDS_PER_ESSAY", 60)
    monkeypatch.setattr(scrubber, "DEADLINE_SECONDS_PER_ESSAY", 3600 / ESSAY_COUNT)
    populate_ledger(sqlite_api)
    with sqlite_api.coordinator.database.write() as tx:  # faster than one request per essay
        essay_ids = [str(n) for n in range(11, ESSAY_COUNT)]
        essays = essay_repository.load_by_ids(tx.connection, essay_ids)
        erasure_repository.erase_essays(tx, list(essays.values()), keep_scores=False)
    # Whether SQLite leaves a stale copy depends on the row sizes, so force one.
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite3", isolation_level=None)) as connection:
        connection.execute("PRAGMA secure_delete = OFF")
        for groups in ('{"g":"<599>' + " " * 500 + '"}', None):
            connection.execute("UPDATE essays SET groups = ? WHERE id = '599'", [groups])
    sqlite_api.request_json("DELETE", "/v1/essays/10")
    return sqlite_api


def test_a_small_sqlite_ledger_is_rewritten_before_an_erasure_returns(
    large_ledger_api, tmp_path, monkeypatch
):
    def list_unaffected_outcomes():
        return [outcome for outcome in large_ledger_api.read_feed() if outcome["id"] != "9"]

    assert find_essays_on_disk(tmp_path) > set(range(10))
    expected_outcomes = list_unaffected_outcomes()
    monkeypatch.setattr(scrubber, "MAX_ESSAYS_FOR_IMMEDIATE_REWRITE", ESSAY_COUNT)
    large_ledger_api.request_json("DELETE", "/v1/essays/9")
    assert find_essays_on_disk(tmp_path) == set(range(9))
    assert list_unaffected_outcomes() == expected_outcomes


def test_a_large_sqlite_ledger_is_rewritten_when_idle(large_ledger_api, tmp_path, monkeypatch):
    assert find_essays_on_disk(tmp_path) > set(range(10))
    monkeypatch.setattr(scrubber, "IDLE_SECONDS_PER_ESSAY", 1 / ESSAY_COUNT)
    wait_until(lambda: find_essays_on_disk(tmp_path) == set(range(10)), 30)


def test_neither_a_restart_nor_another_erasure_extends_the_rewrite_deadline(
    large_ledger_api, tmp_path, monkeypatch
):
    def set_clock_offset(minutes):
        clock = SimpleNamespace(time=lambda: time.time() + minutes * 60, monotonic=time.monotonic)
        monkeypatch.setattr(scrubber, "time", clock)
        monkeypatch.setattr(database, "time", clock)

    copy_directory = copy_ledger_pages(tmp_path)
    set_clock_offset(minutes=50)
    with serve_in_process(copy_directory) as restarted_api:
        restarted_api.request_json("DELETE", "/v1/essays/9")
        assert find_essays_on_disk(copy_directory) > set(range(9))
        set_clock_offset(minutes=61)
        wait_until(lambda: find_essays_on_disk(copy_directory) == set(range(9)), 30)


def test_upgrading_a_first_release_ledger_removes_its_stale_copies(large_ledger_api, tmp_path):
    legacy_directory = copy_ledger_pages(tmp_path, "PRAGMA user_version = 0")
    with serve_in_process(legacy_directory):
        wait_until(lambda: find_essays_on_disk(legacy_directory) == set(range(10)), 30)
