"""Many or slow requests of one kind do not block other requests."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from corater.serialization.model_file import ModelFile
from corater_services.coordinator.essays import change_log
from corater_services.coordinator.web import http_protocol
from corater_services.schemas.errors import ConflictError
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY
from tests.support.toy import build_toy_model

ADMIN_HEADERS = f"Host: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"


def send_raw_request(api, request_text):
    """Send `request_text` on a new socket, and return the socket without reading from it."""
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=30)
    connection.sendall(request_text.encode())
    return connection


def send_get_request(api, path):
    return send_raw_request(api, f"GET {path} HTTP/1.1\r\n{ADMIN_HEADERS}\r\n")


def test_queued_explanation_requests_occupy_no_thread(sqlite_api, monkeypatch):
    may_finish, started_essays = threading.Event(), []

    def block_explanation(essay):
        started_essays.append(essay)
        may_finish.wait(60)
        raise ConflictError("Explained.")

    monkeypatch.setattr(sqlite_api.coordinator.explanations, "explain", block_explanation)
    sqlite_api.submit("a")
    connections = [send_get_request(sqlite_api, "/v1/essays/a/explanation") for _ in range(120)]
    try:
        wait_until(lambda: started_essays)
        assert sqlite_api.submit("live", wait=20).json()["final_score"] == 3
        assert sqlite_api.get("/readyz").is_success and len(started_essays) == 1
        for connection in connections[60:]:
            connection.close()
        sqlite_api.get("/healthz")
    finally:
        may_finish.set()
    for connection in connections[:60]:
        with connection:
            assert connection.recv(20).startswith(b"HTTP/1.1 409")
    sqlite_api.get("/v1/essays/a/explanation")
    assert len(started_essays) == 60 + 1  # none for the clients that disconnected


def test_a_long_poll_wakes_only_for_its_prompt_and_ends_on_disconnection(sqlite_api, monkeypatch):
    sqlite_api.install_model(build_toy_model("quiet"))
    waiters = sqlite_api.coordinator.long_polls._waiters
    page_reads, read_page = [], change_log.read_page

    def record_page_read(*args, **kwargs):
        page_reads.append(args)
        return read_page(*args, **kwargs)

    monkeypatch.setattr(change_log, "read_page", record_page_read)
    with ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(send_get_request(sqlite_api, "/v1/results?prompt=quiet&wait=300"))
        wait_until(lambda: len(page_reads) == 50)
        for n in range(5):
            sqlite_api.submit(str(n))
        assert len(page_reads) == 50
    wait_until(lambda: not waiters, 20)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(sqlite_api.request_json, "GET", "/v1/results?prompt=quiet&wait=60")
        wait_until(lambda: waiters)
        outcome = sqlite_api.submit("at last", prompt="quiet").json()
        assert future.result(20)["results"] == [outcome]


def test_metrics_and_the_prompt_list_do_not_reload_hundreds_of_models(sqlite_api, monkeypatch):
    for n in range(260):
        sqlite_api.install_model(build_toy_model(f"prompt-{n}"))
    paths = "/metrics", "/v1/prompts"
    assert all(sqlite_api.get(path).is_success for path in paths)
    monkeypatch.setattr(ModelFile, "from_bytes", None)  # loading a model now raises TypeError
    assert all(sqlite_api.get(path).is_success for path in paths)


@pytest.mark.parametrize(
    "partial_request",
    [
        "",
        "POST /v1/essays HTTP/1.1\r\nHost",
        f"POST /v1/essays HTTP/1.1\r\n{ADMIN_HEADERS}Content-Length: 99\r\n\r\n{{",
        f"POST /v1/models HTTP/1.1\r\n{ADMIN_HEADERS}Content-Length: 99999\r\n\r\n{'x' * 20_000}",
        "POST /v1/essays HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{",
    ],
    ids=["empty", "headers", "body", "upload", "unauthenticated body"],
)
def test_an_incomplete_request_is_closed_after_the_timeout(
    sqlite_api, monkeypatch, caplog, partial_request
):
    monkeypatch.setattr(http_protocol, "REQUEST_TIMEOUT_SECONDS", 0.2)
    with (
        send_raw_request(sqlite_api, partial_request) as connection,
        suppress(ConnectionResetError),
    ):
        while connection.recv(4096):
            pass
    assert sqlite_api.submit("a").is_success and "request.crashed" not in caplog.messages


def test_the_request_timeout_ends_neither_a_slow_upload_nor_a_long_poll(
    sqlite_api, stages, monkeypatch
):
    monkeypatch.setattr(http_protocol, "REQUEST_TIMEOUT_SECONDS", 1)

    def generate_body_slowly():
        for _ in range(12):
            yield b" " * 12_000
            time.sleep(0.1)
        yield b'{"id": "a", "prompt": "p", "text": "one"}'

    stages.unblocked.clear()
    response = sqlite_api.post(
        "/v1/essays?wait=1.5",
        content=generate_body_slowly(),
        headers={"content-type": "application/json"},
    )
    assert response.status_code == 202
