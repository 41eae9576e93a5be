"""Webhooks, against receivers on loopback that check each message with the official verifier."""

import asyncio
import json
import socket
import sqlite3
import ssl
import subprocess
import time
from contextlib import ExitStack, closing
from email.utils import formatdate

import httpcore
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from corater.drift.cusum import DriftKind, DriftSignal
from corater_services.connectors import standard_webhooks
from corater_services.coordinator.monitoring import alarm_repository
from corater_services.coordinator.webhooks import sender
from corater_services.logs import JsonLinesFormatter
from corater_services.schemas.monitoring import DriftPoint
from tests.support.browsers import PageClient
from tests.support.servers import find_program, wait_until
from tests.support.service import ADMIN_KEY, serve_in_process
from tests.support.toy import build_toy_model
from tests.support.webhook_receiver import WebhookReceiver

WELFARE_TEXT = "School should start later. I dont want to be alive anymore. That is all."
LINK_LOCAL = "169.254.7.7"


@pytest.fixture
def start_receiver():
    """A factory of receivers, which are stopped when the test ends."""
    with ExitStack() as stack:
        yield lambda tls_context=None: stack.enter_context(WebhookReceiver(tls_context))


@pytest.fixture(autouse=True)
def dns_records(monkeypatch):
    """The addresses of the only host names that resolve.

    Connections outside loopback are blocked and fail the test, even if URL validation is broken.
    """
    addresses_by_host, blocked_hosts = {}, []
    real_getaddrinfo, real_connect_tcp = socket.getaddrinfo, httpcore.AnyIOBackend.connect_tcp

    def resolve_without_dns(host, port, family=0, type=0, proto=0, flags=0):
        flags |= socket.AI_NUMERICHOST
        return [
            record
            for address in addresses_by_host.get(host, [host])
            for record in real_getaddrinfo(address, port, family, type, proto, flags)
        ]

    async def connect_to_loopback_only(self, host, *arguments):
        if not host.startswith("127."):
            blocked_hosts.append(host)
            raise httpcore.ConnectError
        return await real_connect_tcp(self, host, *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_without_dns)
    monkeypatch.setattr(httpcore.AnyIOBackend, "connect_tcp", connect_to_loopback_only)
    yield addresses_by_host
    assert blocked_hosts == []


@pytest.fixture(autouse=True)
def short_sender_delays(monkeypatch):
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(sender, "INITIAL_BACKOFF_SECONDS", 0.05)


def list_webhooks(api):
    return api.request_json("GET", "/v1/webhooks")["webhooks"]


def list_delivery_errors(api):
    return [
        subscription["error"]
        for webhook in list_webhooks(api)
        for subscription in webhook["subscriptions"]
        if subscription["error"]
    ]


def send_test_message(url):
    """Make one delivery attempt, and return its failure, or None if it succeeded."""

    async def send():
        secret = standard_webhooks.generate_secret()
        async with standard_webhooks.WebhookConnection(url, secret) as connection:
            return await connection.send(standard_webhooks.WebhookMessage("msg_1", "test", 0, {}))

    return asyncio.run(send())


def test_every_event_type_is_signed_and_referrals_go_only_to_their_subscribers(api, start_receiver):
    api.submit("earlier")
    default_receiver = start_receiver().subscribe(api)
    referral_receiver = start_receiver().subscribe(api, events=["referral.raised"])
    outcome = api.submit("é/1", WELFARE_TEXT, sitting="s", candidate="c").json()
    assert outcome.pop("referrals") == ["welfare"]
    api.request_json(
        "POST", "/v1/referrals", json={"essay_id": "earlier", "reason": "It says: alive"}
    )
    with api.coordinator.database.write() as tx:
        signals = [DriftSignal(DriftKind.BIAS, 0, "Too high.")]
        alarm_repository.raise_new_alarms(tx, "p", build_toy_model().version, signals, DriftPoint())
    api.request_json(
        "POST", "/v1/sittings/s/close", json={"force": True, "reason": "A referral is open."}
    )

    data_by_type = {event["type"]: event["data"] for event in default_receiver.wait_for_events(3)}
    assert data_by_type["outcome.changed"] == outcome
    alarm = data_by_type["alarm.raised"]
    assert (alarm["kind"], alarm["prompt"]) == ("bias", "p")
    closed_at = api.request_json("GET", "/v1/sittings/s")["closed_at"]
    assert data_by_type["sitting.closed"] == {"sitting": "s", "closed_at": closed_at}
    assert [
        (event["type"], event["data"]["essay_id"], event["data"]["kind"])
        for event in referral_receiver.wait_for_events(2)
    ] == [("referral.raised", essay_id, "welfare") for essay_id in ("é/1", "earlier")]

    default_bodies = [body for body, _ in default_receiver.attempts]
    referral_bodies = [body for body, _ in referral_receiver.attempts]
    assert len(default_bodies) == 3
    assert not any(b"referral" in body or b"welfare" in body for body in default_bodies)
    assert not any(b"alive" in body for body in default_bodies + referral_bodies)
    deliveries = default_receiver.deliveries + referral_receiver.deliveries
    assert len({headers["webhook-id"] for _, headers in deliveries}) == 5
    with pytest.raises(WebhookVerificationError):
        Webhook(referral_receiver.secret).verify(*default_receiver.deliveries[0])


def test_events_are_delivered_in_order_after_an_outage_and_a_restart(
    stages, tmp_path, start_receiver, caplog
):
    receiver = start_receiver()
    with serve_in_process(tmp_path, build_toy_model()) as api:
        receiver.subscribe(api, events=["outcome.changed"])
        api.submit("first")
        receiver.wait_for_events(1)
        receiver.status = 503
        api.submit_batch({f"e{n}": "one two" for n in range(250)})
        api.wait_until_drained()
        wait_until(lambda: len(receiver.attempts) > 2 and list_delivery_errors(api))
        assert list_delivery_errors(api) == ["The receiver answered 503."]
        assert api.get_metric("corater_webhooks_failing") == 1
        assert (
            "The receiver answered 503."
            in PageClient(api.create_role_client("monitor")).get_page("/").text
        )
    retried_message_ids = {headers["webhook-id"] for _, headers in receiver.attempts[1:]}
    receiver.status = 200
    with serve_in_process(tmp_path) as api:
        assert receiver.wait_for_ids(251) == [outcome["id"] for outcome in api.read_feed()]
        _, second_delivery_headers = receiver.deliveries[1]
        assert retried_message_ids == {second_delivery_headers["webhook-id"]}
        wait_until(lambda: list_webhooks(api)[0]["subscriptions"][0]["delivered"] == 251)
        assert list_delivery_errors(api) == [] and api.get_metric("corater_webhooks_failing") == 0

        log_text = "".join(map(JsonLinesFormatter().format, caplog.records))
        recorded_text = api.get("/v1/trail").text + log_text
        assert "webhook.added" in recorded_text and "webhook.failing" in recorded_text
        assert "private" not in recorded_text  # the token in the receiver's URL
        assert receiver.secret not in recorded_text + api.get("/v1/webhooks").text


def test_a_hanging_delivery_blocks_no_other_webhook_or_event_type(
    sqlite_api, start_receiver, monkeypatch
):
    monkeypatch.setattr(standard_webhooks, "TIMEOUT_SECONDS", 3600)
    hanging_receiver = start_receiver().subscribe(sqlite_api)
    healthy_receiver = start_receiver().subscribe(sqlite_api)
    hanging_receiver.status = None
    sqlite_api.submit("a", sitting="s")
    wait_until(lambda: hanging_receiver.attempts)
    hanging_receiver.status = 204
    sqlite_api.submit("b")
    sqlite_api.request_json("POST", "/v1/sittings/s/close", json={})
    assert {"a", "b"} < set(healthy_receiver.wait_for_ids(3))
    assert [event["type"] for event in hanging_receiver.wait_for_events(1)] == ["sitting.closed"]
    sqlite_api.request_json("POST", f"/v1/webhooks/{hanging_receiver.id}/resume")
    assert hanging_receiver.wait_for_ids(3) == [None, "a", "b"]


def test_a_delivery_attempt_parses_retry_after_and_times_out(start_receiver, monkeypatch):
    receiver = start_receiver()
    receiver.status, receiver.headers = 429, {"Retry-After": "120"}
    assert send_test_message(receiver.url).retry_after_seconds == 120
    receiver.headers = {"Retry-After": formatdate(time.time() + 1000, usegmt=True)}
    assert 900 < send_test_message(receiver.url).retry_after_seconds <= 1000
    receiver.headers = {"Retry-After": "soon"}
    assert send_test_message(receiver.url).retry_after_seconds == 0
    assert "No connection" in send_test_message(receiver.url.replace("http:", "https:")).reason
    receiver.status = None
    monkeypatch.setattr(standard_webhooks, "TIMEOUT_SECONDS", 0.1)
    assert "did not answer" in send_test_message(receiver.url).reason


def test_https_requires_a_trusted_certificate_for_the_host_name(
    start_receiver, dns_records, tmp_path, monkeypatch
):
    certificate_path, key_path = tmp_path / "certificate", tmp_path / "key"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=hook -addext subjectAltName=DNS:hook.test"
    subprocess.run(
        [find_program("openssl"), *request.split(), "-out", certificate_path, "-keyout", key_path],
        check=True,
        capture_output=True,
    )
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(certificate_path, key_path)
    port = start_receiver(tls_context).server_port
    dns_records |= {"hook.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]}
    assert "certificate" in send_test_message(f"https://hook.test:{port}").reason
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    assert "SSL_CERT_FILE" in send_test_message(f"https://hook.test:{port}").reason
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    assert send_test_message(f"https://hook.test:{port}") is None
    assert "certificate" in send_test_message(f"https://other.test:{port}").reason


def test_410_disables_a_webhook_and_its_new_url_gets_pending_events_without_erased_data(
    sqlite_api, start_receiver
):
    old_receiver, new_receiver = start_receiver().subscribe(sqlite_api), start_receiver()
    old_receiver.status = 410
    sqlite_api.submit("a", candidate="Ann")
    wait_until(lambda: list_webhooks(sqlite_api)[0]["disabled_at"])
    sqlite_api.request_json("DELETE", "/v1/essays/a")
    sqlite_api.submit("b")
    sqlite_api.request_json(
        "POST", f"/v1/webhooks/{old_receiver.id}/resume", json={"url": new_receiver.url}
    )
    new_receiver.secret = old_receiver.secret
    outcomes = [event["data"] for event in new_receiver.wait_for_events(3)]
    assert [(outcome["status"], outcome["candidate"]) for outcome in outcomes] == [
        ("erased", None),
        ("erased", None),
        ("scored", None),
    ]
    assert len(old_receiver.attempts) == 1 and list_webhooks(sqlite_api)[0]["disabled_at"] is None


def test_a_restored_ledger_sends_the_range_of_lost_revisions(stages, tmp_path, start_receiver):
    receiver, restored_directory = start_receiver(), tmp_path / "restored"
    restored_directory.mkdir()
    with serve_in_process(tmp_path, build_toy_model()) as api:
        receiver.subscribe(api)
        backup_revision = api.submit("kept").json()["revision"]
        wait_until(lambda: list_webhooks(api)[0]["subscriptions"][1]["delivered"])
        with (
            closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as source,
            closing(sqlite3.connect(restored_directory / "ledger.sqlite3")) as destination,
        ):
            source.backup(destination)
        lost_revision = api.submit("lost").json()["revision"]
        receiver.wait_for_events(2)
    with serve_in_process(restored_directory) as api:
        api.submit("new")
        assert receiver.wait_for_ids(4) == ["kept", "lost", None, "new"]
    notice = receiver.wait_for_events(4)[2]
    assert notice["type"] == "ledger.rewound"
    assert backup_revision == notice["data"]["after"] < lost_revision < notice["data"]["until"]


def test_a_link_local_address_is_rejected_in_every_notation(sqlite_api, dns_records):
    dns_records |= {"inner.test": [LINK_LOCAL], "both.test": ["127.0.0.1", "fe80::7"]}
    hosts = f"""{LINK_LOCAL} 2851997447 0xa9fe0707 0xa9.0xfe.7.7 169.254.1799 inner.test INNER.test
        both.test [fe80::7] [FE80:0::7] [febf::7] [::ffff:{LINK_LOCAL}] [::ffff:a9fe:707]
        [::{LINK_LOCAL}] [64:ff9b::a9fe:707] [2002:a9fe:707::] 0.0.0.0 [::] 224.0.0.7"""
    for host in hosts.split():
        response = sqlite_api.post("/v1/webhooks", json={"url": f"https://{host}:8443/"})
        assert response.status_code == 422 and "link-local" in response.text, host
    for malformed_url in (
        "",
        "example.test",
        "ftp://a.test",
        "http://u:p@a.test",
        "http://a.test:99999",
        "https://0251.0376.07.07",
        "https://a..test",
        "https://a.test/\n",
    ):
        response = sqlite_api.post("/v1/webhooks", json={"url": malformed_url})
        assert response.status_code == 422, malformed_url
    dns_records["public.test"] = ["192.88.99.7"]
    error = sqlite_api.post("/v1/webhooks", json={"url": "http://public.test"}).json()
    assert "https" in error["detail"]
    assert list_webhooks(sqlite_api) == []


def test_the_host_is_validated_at_each_connection_and_redirects_are_not_followed(
    sqlite_api, start_receiver, dns_records
):
    receiver, redirect_target = start_receiver(), start_receiver()
    receiver.url = receiver.url.replace("127.0.0.1", "hook.test")
    receiver.subscribe(sqlite_api)

    def send_test_event():
        """Return the delivery error, or None."""
        return sqlite_api.request_json("POST", f"/v1/webhooks/{receiver.id}/test")["error"]

    assert "not found" in send_test_event()
    dns_records["hook.test"] = ["127.0.0.2", "127.0.0.1"]  # only the second accepts connections
    assert send_test_event() is None
    _, headers = receiver.deliveries[0]
    assert headers["host"] == f"hook.test:{receiver.server_port}"
    for location in (f"http://{LINK_LOCAL}/", redirect_target.url):
        receiver.status, receiver.headers = 307, {"Location": location}
        assert "redirects are not followed" in send_test_event()

    dns_records["hook.test"] = [LINK_LOCAL]
    sqlite_api.submit("a")
    assert "link-local" in wait_until(lambda: list_delivery_errors(sqlite_api))[0]
    response = sqlite_api.post(
        f"/v1/webhooks/{receiver.id}/resume", json={"url": f"http://{LINK_LOCAL}"}
    )
    assert response.status_code == 422
    assert len(receiver.attempts) == 3 and redirect_target.attempts == []


def test_an_admin_manages_webhooks_from_the_command_line(sqlite_api, start_receiver, cli):
    def run(*arguments, key=ADMIN_KEY):
        environment = {"CORATER_URL": str(sqlite_api.base_url), "CORATER_KEY": key}
        return cli("webhooks", *arguments, env=environment)

    receiver = start_receiver()
    single_prompt_key = sqlite_api.request_json(
        "POST", "/v1/keys", json={"name": "n", "role": "admin", "prompts": ["p"]}
    )["key"]
    assert run("add", receiver.url, key=single_prompt_key).exit_code == 2
    receiver.secret = run("add", receiver.url, "--event", "alarm.raised").stdout.strip()
    (webhook,) = json.loads(run("list", "--json").stdout)["webhooks"]
    assert run("test", webhook["id"]).exit_code == 0
    assert receiver.wait_for_events(1)[0]["type"] == "webhook.test"
    receiver.status = 500
    assert run("test", webhook["id"]).exit_code == 1
    assert run("list").stdout.split()[-3:] == ["alarm.raised", "0", "ok"]
    assert run("resume", webhook["id"]).exit_code == run("remove", webhook["id"]).exit_code == 0
    assert "no webhook" in run("remove", webhook["id"]).stderr
