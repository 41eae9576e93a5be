"""Limits on the size of requests, the backlog and the disk, and invalid settings."""

import http.client
import resource

from tests.support.service import ADMIN_KEY, TOY_ENVIRONMENT, CoordinatorProcess, serve_in_process
from tests.support.toy import build_toy_model


def post_headers_only(api, path, content_length, key=ADMIN_KEY):
    """Return the response to a request that declares a body and never sends it."""
    connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port, timeout=30)
    headers = {"Authorization": f"Bearer {key}", "Content-Length": str(content_length)}
    connection.request("POST", path, headers=headers)
    return connection.getresponse()


def test_an_oversized_or_unauthenticated_request_is_rejected_before_its_body(sqlite_api):
    assert post_headers_only(sqlite_api, "/v1/essays", 9 * 2**20).status == 413
    assert post_headers_only(sqlite_api, "/v1/batches", 17 * 2**20).status == 413
    assert post_headers_only(sqlite_api, "/v1/models", 257 * 2**20).status == 413
    assert post_headers_only(sqlite_api, "/v1/batches", 1000, key="wrong").status == 401
    chunks = (b" " * 2**16 for _ in range(150))
    assert sqlite_api.post("/v1/essays", content=chunks).json()["code"] == "too_large"


def test_essay_and_batch_size_limits_are_enforced(sqlite_api):
    assert sqlite_api.submit("longest", "\U0001f600" * 100_000).status_code == 200
    assert sqlite_api.submit("longer", "x" * 100_001).status_code == 413
    assert sqlite_api.submit("x" * 201).status_code == 422
    assert sqlite_api.submit("grouped", groups={"school": "x" * 129}).status_code == 422
    assert sqlite_api.post("/v1/batches", json={"essays": [{}] * 1001}).status_code == 413
    nested_json_response = sqlite_api.post(
        "/v1/batches", content="[" * 100_000, headers={"content-type": "application/json"}
    )
    assert nested_json_response.status_code in (400, 422)


def test_a_full_backlog_returns_429_and_accepts_no_essay_of_the_batch(stages, tmp_path):
    stages.unblocked.clear()
    with serve_in_process(tmp_path, build_toy_model(), max_backlog=3) as api:
        api.submit_batch({"a": "one", "b": "one"})
        excess_essays = [{"id": essay_id, "prompt": "p", "text": "one"} for essay_id in "cd"]
        assert api.post("/v1/batches", json={"essays": excess_essays}).status_code == 429
        assert api.get("/v1/essays/c").status_code == 404
        assert api.submit("c", wait=0).status_code == 202
        response = post_headers_only(api, "/v1/essays", 1000)
        assert (response.status, response.getheader("Retry-After")) == (429, "5")
        stages.unblocked.set()
        api.wait_until_drained()
        assert api.submit_batch({str(n): "one" for n in range(9)})["accepted"] == 9


def test_on_a_full_disk_only_committed_essays_are_acknowledged(tmp_path):
    """RLIMIT_FSIZE fails a write as a full disk does, and needs no mount."""
    with serve_in_process(tmp_path, build_toy_model()):
        pass
    with CoordinatorProcess(environment=TOY_ENVIRONMENT, state_dir=tmp_path) as server:
        api, no_limit = server.api, resource.RLIM_INFINITY
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (600_000, no_limit))
        responses = {str(n): api.submit(str(n), "word " * 8000, wait=0) for n in range(20)}
        accepted_ids = {essay_id for essay_id, response in responses.items() if response.is_success}
        assert accepted_ids
        assert responses["19"].status_code == 503 and responses["19"].headers["Retry-After"]
        assert api.get("/v1/essays/0").is_success

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (no_limit, no_limit))
        api.wait_until_drained()
        scored_ids = {outcome["id"] for outcome in api.read_feed() if outcome["final_score"] == 6}
        assert scored_ids == accepted_ids
        assert api.get_metric("corater_accepted_total") == len(accepted_ids)
        assert api.submit("after").status_code == 200


def test_serve_reports_an_invalid_setting_or_a_port_in_use(sqlite_api, cli, tmp_path, monkeypatch):
    # The command runs in this process, and must not change its global state.
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("corater_services.logs.configure", lambda _: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    for option, value, expected_message in (
        ("--audit-rate", 5, "audit_rate"),
        ("--redis-url", "http://user:secret@127.0.0.1", "redis://"),
        ("--database-url", "mysql://user:secret@127.0.0.1/x", "postgresql://"),
        ("--port", sqlite_api.base_url.port, "in use"),
    ):
        result = cli("serve", "--state-dir", tmp_path / "other", "--port", 0, option, value)
        assert result.exit_code == 2
        assert expected_message in result.stderr and "secret" not in result.stderr


def test_an_inline_image_does_not_make_an_essay_too_large(sqlite_api):
    image = f'<img src="data:image/png;base64,{"A" * 3_000_000}">'
    assert sqlite_api.submit("illustrated", f"<p>A garden is good.</p>{image}").is_success
