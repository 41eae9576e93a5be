"""The coordinator with real worker processes and a real Redis, running the toy stages."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest
import redis

from corater.schema.stage import Stage
from corater_services.messaging import broker
from corater_services.messaging.redis_url import RedisAddress
from tests.support.servers import (
    RedisServer,
    Server,
    find_free_port,
    find_program,
    is_running,
    wait_until,
)
from tests.support.service import (
    TOY_ENVIRONMENT,
    CoordinatorProcess,
    WorkerSubprocess,
    serve_in_process,
)
from tests.support.toy import build_toy_model

PASSWORD = "p@ss/word"
URL_ENCODED_PASSWORD = "p%40ss%2Fword"


@contextmanager
def run_toy_worker(redis_url, **settings):
    """Run one worker process for all the toy stages."""
    with WorkerSubprocess("all", redis_url, environment=TOY_ENVIRONMENT, **settings) as worker:
        yield worker


def get_stage_status(api, stage):
    return api.request_json("GET", "/v1/status")["stages"][stage]


def list_queued_messages(client):
    """Return the items of every Redis list: no other type of key holds an in-flight essay."""
    list_keys = [key for key in client.scan_iter() if client.type(key) == b"list"]
    return [message for key in list_keys for message in client.lrange(key, 0, -1)]


def is_queued(client, substring):
    return any(substring in message for message in list_queued_messages(client))


def test_an_essay_that_kills_its_worker_fails_and_the_rest_of_its_batch_is_scored(
    tmp_path, redis_url
):
    valid_texts = {str(n): "one two" for n in range(8)}
    with (
        serve_in_process(
            tmp_path, build_toy_model(), redis_url=redis_url, lease_seconds=600
        ) as api,
        run_toy_worker(redis_url) as worker,
    ):
        api.submit_batch(valid_texts | {"kills": "KILL secret", "raises": "RAISE secret"})
        api.wait_until_drained(90)
        outcomes = {outcome["id"]: outcome for outcome in api.read_feed()}
        scored_ids = {outcome["id"] for outcome in outcomes.values() if outcome["final_score"] == 2}
        assert scored_ids == set("01234567")
        assert outcomes["kills"]["status"] == outcomes["raises"]["status"] == "failed"
        assert "killed or stalled its content worker" in outcomes["kills"]["reason"]
        events = [json.loads(line)["event"] for line in worker.log.splitlines()]
        assert events.count("worker.died") == 1 + 3  # once in its batch, then on each attempt alone
        assert "stage.error" in events
        assert "secret" not in worker.log


def test_an_embedded_coordinator_survives_essays_that_kill_or_hang_a_stage(tmp_path):
    with serve_in_process(tmp_path, build_toy_model()):
        pass
    environment = TOY_ENVIRONMENT | {"TOY_TIME_LIMIT": "1"}
    with CoordinatorProcess(
        environment=environment, state_dir=tmp_path, lease_seconds=0.5
    ) as server:
        api = server.api
        api.submit_batch({"a": "one", "kills": "KILL secret", "hangs": "HANG", "d": "one two"})
        api.wait_until_drained(90)
        assert [api.get_outcome(essay_id)["final_score"] for essay_id in "ad"] == [1, 2]
        for essay_id in ("kills", "hangs"):
            assert "killed or stalled its content worker" in api.get_outcome(essay_id)["reason"]
        assert "secret" not in server.log

        api.submit("e")
        (child_pid,) = server.list_child_pids()
        server.kill()
        wait_until(lambda: not is_running(child_pid))


def test_without_workers_essays_are_only_delayed_and_the_queues_stay_short(tmp_path, redis_server):
    client, url, lease_seconds = redis_server.create_client(), redis_server.url, 0.1
    with serve_in_process(
        tmp_path, build_toy_model(), redis_url=url, lease_seconds=lease_seconds, batch_size=4
    ) as api:
        api.submit_batch({str(n): "one two" for n in range(200)})
        wait_until(lambda: get_stage_status(api, "parse")["depth"] == 2)
        initial_messages = list_queued_messages(client)
        wait_until(lambda: api.get_metric("corater_backlog_age_seconds") > 10 * lease_seconds)
        assert list_queued_messages(client) == initial_messages

        api.request_json("DELETE", "/v1/essays/0")
        wait_until(lambda: initial_messages[-1] not in list_queued_messages(client))

        client.delete(broker.format_model_key(build_toy_model().version))
        with run_toy_worker(url):
            api.wait_until_drained()
        assert api.get_metric("corater_essays", status="scored") == 199
        assert api.get_metric("corater_retries_total", cause="model_missing") > 0


def test_a_worker_finishes_its_batch_on_sigterm_and_leaves_no_orphans_on_sigkill(
    tmp_path, redis_url, cli
):
    with (
        serve_in_process(
            tmp_path, build_toy_model(), redis_url=redis_url, lease_seconds=600
        ) as api,
        run_toy_worker(redis_url, concurrency=2) as worker,
    ):
        wait_until(lambda: get_stage_status(api, "parse")["workers"] == 2)
        assert cli("worker", "parse", "--redis-url", redis_url, "--check").exit_code == 0
        api.submit("warm")
        api.submit("slow", "SLOW one", wait=0.4)
        worker.stop()
        assert worker.process.returncode == 0
        assert cli("worker", "parse", "--redis-url", redis_url, "--check").exit_code == 1

        worker.start()
        assert api.get_outcome("slow")["final_score"] == 2  # long before its lease expires
        wait_until(lambda: get_stage_status(api, "parse")["workers"] == 2)
        os.kill(worker.process.pid, signal.SIGKILL)
        wait_until(lambda: get_stage_status(api, "parse")["workers"] == 0)
        assert api.get_metric("corater_retries_total") == 0


def test_a_second_ledger_does_not_use_queues_that_another_owns(tmp_path, redis_url):
    with serve_in_process(tmp_path / "a", build_toy_model(), redis_url=redis_url) as first_api:
        first_api.submit("a", wait=0)
        wait_until(lambda: get_stage_status(first_api, "parse")["depth"] == 1)
        with serve_in_process(tmp_path / "b", build_toy_model(), redis_url=redis_url) as second_api:
            assert second_api.submit("a", wait=0.5).status_code == 202
            assert second_api.get_metric("corater_transport_up") == 0
        assert len(list_queued_messages(redis.Redis.from_url(redis_url))) == 1


def test_redis_works_with_tls_and_a_password_and_its_certificate_is_verified(tmp_path):
    key_path, certificate_path = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [find_program("openssl"), *request.split(), "-keyout", key_path, "-out", certificate_path],
        check=True,
        capture_output=True,
    )
    port = find_free_port()
    file_options = "--tls-cert-file", certificate_path, "--tls-key-file", key_path
    with RedisServer(
        "--tls-port", port, *file_options, "--tls-auth-clients", "no", password="secret"
    ):
        url_without_ca = f"rediss://:secret@127.0.0.1:{port}/0"
        url = f"{url_without_ca}?ssl_ca_certs={certificate_path}"
        with (
            serve_in_process(tmp_path, build_toy_model(), redis_url=url) as api,
            run_toy_worker(url) as worker,
        ):
            assert api.submit("a").json()["final_score"] == 3
            assert "secret" not in worker.log
        broker_without_ca = broker.Broker(RedisAddress.from_url(url_without_ca))
        for connect in (
            broker_without_ca.redis.ping,
            broker_without_ca.celery.connection_for_write().connect,
        ):
            with pytest.raises(Exception, match="certificate verify failed"):
                connect()


class SentinelServer(Server):
    """A Redis Sentinel that monitors `master` under the name "exam"."""

    startup_errors = redis.RedisError

    def __init__(self, master):
        super().__init__()
        (self.directory / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\nsentinel monitor exam 127.0.0.1 {master.port} 1\n"
            f"sentinel auth-pass exam {PASSWORD}\nsentinel down-after-milliseconds exam 500\n"
        )

    def build_command(self):
        return [find_program("redis-server"), "sentinel.conf", "--sentinel"]

    def is_ready(self):
        with redis.Redis("127.0.0.1", self.port, protocol=2) as client:
            replicas = client.sentinel_slaves("exam")
        return any(replica["master-link-status"] == "ok" for replica in replicas)


def test_scoring_continues_after_a_sentinel_failover(tmp_path):
    def create_redis_node(*options):
        server = RedisServer("--masterauth", PASSWORD, "--requirepass", PASSWORD, *options)
        server.url = f"redis://:{URL_ENCODED_PASSWORD}@127.0.0.1:{server.port}/0"
        return server

    with (
        create_redis_node("--repl-diskless-sync-delay", 0) as master,
        create_redis_node("--replicaof", "127.0.0.1", master.port) as replica,
    ):
        wait_until(lambda: replica.create_client().info()["master_link_status"] == "up")
        with SentinelServer(master) as sentinel:
            url = f"sentinel://:{URL_ENCODED_PASSWORD}@127.0.0.1:{sentinel.port}/0?master=exam"
            with (
                serve_in_process(
                    tmp_path, build_toy_model(), redis_url=url, lease_seconds=1
                ) as api,
                run_toy_worker(url),
            ):
                assert api.submit("before").json()["final_score"] == 3
                master.kill()
                assert api.submit("after", wait=60).json()["final_score"] == 3


def test_an_essay_that_is_rescored_and_then_erased_is_removed_from_the_queues(
    tmp_path, redis_server
):
    client = redis_server.create_client()
    with serve_in_process(tmp_path, build_toy_model(), redis_url=redis_server.url) as api:
        api.submit("a", "secret words", wait=0)
        wait_until(lambda: is_queued(client, b"secret"))
        api.request_json("POST", "/v1/essays/a/rescore")
        api.request_json("DELETE", "/v1/essays/a")
        wait_until(lambda: not is_queued(client, b"secret"))


def test_an_essay_erased_while_a_worker_has_it_is_removed_from_the_next_queue(
    tmp_path, redis_server
):
    client = redis_server.create_client()
    with serve_in_process(tmp_path, build_toy_model(), redis_url=redis_server.url) as api:
        api.submit("a", "secret words", wait=0)
        wait_until(lambda: is_queued(client, b"secret"))
        # The test acts as the worker: it pops the message, and later pushes it to the next stage.
        message = client.rpop(broker.format_queue_key(Stage.PARSE, live=True))
        api.request_json("DELETE", "/v1/essays/a")
        api.submit("b", "later words", wait=0)
        wait_until(lambda: is_queued(client, b"later"))
        client.lpush(broker.format_queue_key(Stage.DISCOURSE, live=True), message)
        wait_until(lambda: not is_queued(client, b"secret"))
