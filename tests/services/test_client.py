"""The client's retries and URL handling, against a server that returns scripted responses."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from corater import InputError
from corater_services.client import Client, ServiceError, is_loopback_url, split_into_requests
from corater_services.schemas.submissions import MAX_BATCH_SIZE, MAX_BODY_BYTES
from tests.support.servers import find_free_port

# Each response is (status code, JSON body).
SCORED = 200, {"id": "1", "prompt": "p", "status": "scored", "final_score": 4, "new_field": 1}
BACKLOG_FULL = 429, {"detail": "Full.", "code": "backlog_full"}
BAD_GATEWAY = 502, "Bad gateway"
UNAVAILABLE = 503, {"detail": "Down.", "code": "unavailable"}
DISCONNECT = None
"""Close the connection without a response."""


@pytest.fixture
def server():
    """A server that returns its `responses` in order, and records the `request_bodies`."""
    responses, request_bodies = [], []

    class ScriptedHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            request_bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            if (response := responses.pop(0)) is not DISCONNECT:
                status_code, body = response
                self.send_response(status_code)
                if response is BACKLOG_FULL:
                    self.send_header("Retry-After", "7")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), ScriptedHandler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{http_server.server_port}"
        yield SimpleNamespace(url=url, responses=responses, request_bodies=request_bodies)
        http_server.shutdown()


@pytest.fixture
def retry_delays(monkeypatch):
    """The seconds that the client would have slept before each retry."""
    delays = []
    monkeypatch.setattr("corater_services.client.sleep", delays.append)
    return delays


@pytest.fixture
def client(server, retry_delays):
    with Client(server.url, "key") as client:
        yield client


def test_an_essay_is_resent_unchanged_until_it_is_acknowledged(client, server, retry_delays):
    server.responses += [DISCONNECT, BAD_GATEWAY, BACKLOG_FULL, SCORED]
    assert client.submit("1", "p", "cut \ud83d").final_score == 4
    assert len(server.request_bodies) == 4 and len(set(server.request_bodies)) == 1
    assert retry_delays[2] >= 7


@pytest.mark.parametrize("failure", [DISCONNECT, BAD_GATEWAY, UNAVAILABLE])
def test_a_rollback_that_may_have_been_applied_is_not_retried(client, server, failure):
    server.responses += [BACKLOG_FULL, failure, SCORED]
    with pytest.raises(ServiceError):
        client.request("POST", "/v1/prompts/p/rollback", {})
    assert len(server.request_bodies) == 2


def test_a_rejection_is_raised_with_its_code_and_without_a_retry(client, server, retry_delays):
    server.responses.append((409, {"detail": "The id is taken.", "code": "conflict"}))
    with pytest.raises(ServiceError, match="The id is taken") as excinfo:
        client.submit("1", "p", "text")
    assert (excinfo.value.status, excinfo.value.code, retry_delays) == (409, "conflict", [])


def test_another_programs_response_is_not_parsed_as_an_outcome(client, server):
    server.responses.append((200, "Welcome"))
    with pytest.raises(ServiceError, match="not as corater does"):
        client.submit("1", "p", "text")


def test_retries_stop_after_the_retry_timeout():
    client = Client(f"http://127.0.0.1:{find_free_port()}", "key", patience=0.2)
    with client, pytest.raises(ServiceError, match="that the service is running"):
        client.prompts()


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://a:b@localhost", "http://[::"])
def test_a_malformed_url_is_rejected_with_the_expected_form(url):
    with pytest.raises(InputError, match="must have the form"):
        Client(url, "key")


def test_only_a_loopback_host_makes_a_loopback_url():
    assert is_loopback_url("http://127.0.0.1:8000")
    assert is_loopback_url("http://localhost/")
    assert not is_loopback_url("http://localhost.example")
    assert not is_loopback_url("http://127.0.0.1:1@example")


@pytest.mark.parametrize("items", [["a"] * 2500, ["\U0001f600" * 100_000] * 20])
def test_splitting_into_requests_preserves_order_and_respects_the_limits(items):
    batches = list(split_into_requests(items))
    assert [item for batch in batches for item in batch] == items
    for batch in batches:
        assert len(batch) <= MAX_BATCH_SIZE and len(json.dumps(batch)) < MAX_BODY_BYTES
