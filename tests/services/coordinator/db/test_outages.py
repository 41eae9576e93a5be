"""While the database takes no writes, requests fail fast with 503 and the probes show it."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from corater_services.coordinator.db import backends
from tests.support.servers import wait_until
from tests.support.service import TOY_ENVIRONMENT, CoordinatorProcess, serve_in_process
from tests.support.toy import build_toy_model

LARGE_TEXT = "word " * 19_000


def assert_unavailable(api):
    wait_until(lambda: api.get("/readyz").status_code == 503, 30)
    response = api.submit("during", LARGE_TEXT)
    assert response.status_code == 503 and response.headers["Retry-After"]
    assert api.get_metric("corater_ledger_up") == 0
    assert api.get("/healthz").is_success


def assert_recovers(api):
    wait_until(lambda: api.get("/readyz").is_success, 30)
    assert api.submit("after").json()["final_score"] == 3
    assert api.get_metric("corater_ledger_up") == 1
    assert api.get_metric("corater_ledger_rewinds_total") == 0


@pytest.mark.parametrize("free_bytes", [0, 60_000], ids=["no space", "space for a small write"])
def test_a_full_disk_is_an_outage_even_with_an_empty_backlog(tmp_path, free_bytes):
    """RLIMIT_FSIZE fails a write as a full disk does, and needs no mount."""
    with serve_in_process(tmp_path, build_toy_model()):
        pass
    with CoordinatorProcess(environment=TOY_ENVIRONMENT, state_dir=tmp_path) as server:
        api, no_limit = server.api, resource.RLIM_INFINITY
        api.submit("before", LARGE_TEXT)
        max_file_bytes = (tmp_path / "ledger.sqlite3-wal").stat().st_size + free_bytes
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (max_file_bytes, no_limit))
        if free_bytes:
            assert api.submit("large", LARGE_TEXT).status_code == 503
        assert_unavailable(api)
        wait_until(lambda: "ledger.failed" in server.log)  # the next write probe has run
        assert api.get("/readyz").status_code == 503
        assert api.request_json("GET", "/v1/status")["ledger_up"] is False

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (no_limit, no_limit))
        assert_recovers(api)
        events = [json.loads(line)["event"] for line in server.log.splitlines()]
        assert events.count("ledger.unavailable") == events.count("ledger.available") == 1


def test_a_read_only_postgresql_is_an_outage(stages, tmp_path, postgres_server, postgres_url):
    try:
        with serve_in_process(tmp_path, build_toy_model(), database_url=postgres_url) as api:
            api.submit("before")
            postgres_server.set_read_only(True)
            assert_unavailable(api)
            assert api.get_outcome("before")["final_score"] == 3
        with serve_in_process(tmp_path, database_url=postgres_url) as api:
            assert "read-only" in api.get("/readyz").json()["detail"]
            postgres_server.set_read_only(False)
            assert_recovers(api)
    finally:
        postgres_server.set_read_only(False)


def test_an_unresponsive_postgresql_is_an_outage(
    stages, tmp_path, postgres_server, postgres_url, monkeypatch
):
    monkeypatch.setattr(backends, "_PING_TIMEOUT_SECONDS", 2)
    with serve_in_process(tmp_path, build_toy_model(), database_url=postgres_url) as api:
        api.submit("before")
        postgres_server.freeze()
        try:
            with ThreadPoolExecutor(60) as pool:
                futures = [pool.submit(api.submit, str(n), wait=0) for n in range(10)]
                futures += [pool.submit(api.get, "/v1/essays/before") for _ in range(50)]
                assert {future.result(30).status_code for future in futures} == {503}
            assert_unavailable(api)
        finally:
            postgres_server.resume()
        assert_recovers(api)
