"""A Redis that is out of memory, fails over or restricts commands; workers of another release."""

import json
import os
from contextlib import suppress

import pytest
import redis

from corater.serialization.model_file import ModelFile
from corater_services.messaging import broker, heartbeats
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer, wait_until
from tests.support.service import (
    ADMIN_KEY,
    TOY_ENVIRONMENT,
    ApiClient,
    WorkerSubprocess,
    serve_in_process,
)
from tests.support.toy import build_toy_model


def add_submission(client, essay_id, prompt="p", padding_bytes=0):
    essay_json = json.dumps({"id": essay_id, "prompt": prompt, "text": "one two"})
    client.xadd(broker.SUBMISSIONS_KEY, {"data": essay_json + " " * padding_bytes})


def read_results(client):
    return [json.loads(fields[b"data"]) for _, fields in client.xrange(broker.RESULTS_KEY)]


@pytest.mark.parametrize(
    ("queued_count", "invalid_count"),
    [(50, 0), (0, 250)],
    ids=["behind a full backlog", "behind invalid entries"],
)
def test_submissions_that_fill_redis_are_all_processed(tmp_path, queued_count, invalid_count):
    with (
        RedisServer("--maxmemory", "14mb") as server,
        WorkerSubprocess("all", server.url, environment=TOY_ENVIRONMENT),
    ):
        client = server.create_client()
        with serve_in_process(tmp_path, build_toy_model(), redis_url=server.url) as api:
            assert api.submit("first").status_code == 200
            api.coordinator.pipeline.dispatcher.drain(0)
            api.submit_batch({f"queued-{n}": "one" for n in range(queued_count)})
        for n in range(invalid_count):
            add_submission(client, f"unknown-{n}", prompt="q")
        valid_count = 0
        with suppress(redis.OutOfMemoryError):
            while True:
                add_submission(client, str(valid_count), padding_bytes=20_000)
                valid_count += 1
        client.config_set("maxmemory", "13mb")  # so that closing a connection frees too little

        max_backlog = invalid_count + 50
        with serve_in_process(tmp_path, redis_url=server.url, max_backlog=max_backlog) as api:
            wait_until(lambda: not client.xlen(broker.SUBMISSIONS_KEY))
            api.wait_until_drained()
            assert api.get_metric("corater_scores_total", score="2") == valid_count
            statuses = [result["status"] for result in read_results(client)]
            assert statuses.count("refused") == invalid_count


def test_neither_results_nor_models_fill_redis_permanently(tmp_path):
    def build_large_model(prompt):
        prompts = {prompt: os.urandom(1_200_000).hex()}
        manifest = build_toy_model(prompt).manifest.model_copy(update={"prompts": prompts})
        return ModelFile.build(manifest, {})

    models = [build_large_model(prompt) for prompt in "abcdefgh"]
    assert sum(len(model.data) for model in models) > 9 * 2**20
    with (
        RedisServer("--maxmemory", "8mb") as server,
        WorkerSubprocess("all", server.url, environment=TOY_ENVIRONMENT),
    ):
        client = server.create_client()
        with suppress(redis.OutOfMemoryError):
            while True:
                client.xadd(broker.RESULTS_KEY, {"data": json.dumps("x" * 2000)})
        with serve_in_process(tmp_path, *models, redis_url=server.url) as api:
            outcomes = [api.submit(prompt, prompt=prompt).json() for prompt in "abcdefgh"]
            assert [outcome["final_score"] for outcome in outcomes] == [3] * 8
            wait_until(lambda: read_results(client)[-8:] == outcomes)


def test_scoring_continues_after_a_failover_whose_old_primary_stays_up(tmp_path):
    with (
        RedisServer() as old_primary,
        RedisServer() as new_primary,
        Proxy(old_primary.port) as proxy,
    ):
        url = f"redis://127.0.0.1:{proxy.port}/0"
        with (
            serve_in_process(tmp_path, build_toy_model(), redis_url=url, lease_seconds=600) as api,
            WorkerSubprocess("parse", url, environment=TOY_ENVIRONMENT),
            WorkerSubprocess("all", url, environment=TOY_ENVIRONMENT),
        ):
            # Enough essays that both workers open their connections to the old primary.
            api.submit_batch({str(n): "one" for n in range(500)})
            api.wait_until_drained()
            old_primary.fail_over_to(new_primary, proxy)
            client = new_primary.create_client()
            wait_until(lambda: len(heartbeats.list_workers(client).live_heartbeats) == 2)
            assert [api.submit(f"after-{n}").json()["final_score"] for n in range(8)] == [3] * 8
            add_submission(client, "streamed")
            wait_until(lambda: read_results(client)[-1]["id"] == "streamed")


def test_a_worker_of_another_release_gets_no_jobs_and_is_reported(tmp_path, redis_server):
    client, url = redis_server.create_client(), redis_server.url

    def simulate_future_worker():
        """Write a later release's heartbeat and report, and a corrupt heartbeat."""
        heartbeat = {
            "host": "h",
            "stages": ["new stage"],
            "at": client.time()[0],
            "batch": None,
            "release": "9.0",
            "colour": "red",
        }
        client.hset(
            heartbeats.HEARTBEATS_KEY, mapping={"later": json.dumps(heartbeat), "junk": b"\xff"}
        )
        client.rpush(broker.REPORTS_KEY, '{"version": 2}')

    def poll_other_releases():
        simulate_future_worker()  # on each poll, so that its heartbeat does not expire
        return api.request_json("GET", "/v1/status")["other_releases"]

    with (
        serve_in_process(tmp_path, build_toy_model(), redis_url=url) as api,
        WorkerSubprocess("all", url, environment=TOY_ENVIRONMENT | {"TOY_RELEASE": "8.0"}),
    ):
        wait_until(lambda: poll_other_releases() == {"8.0": 1, "9.0": 1})
        wait_until(lambda: any(connection["cmd"] == "brpop" for connection in client.client_list()))
        assert api.submit("a", wait=1).status_code == 202
        assert api.get_metric("corater_stage_workers") == 0
        assert api.get_metric("corater_other_release_workers", release="8.0") == 1
        with ApiClient(api.base_url, None) as browser:
            page = browser.post("/sign-in", data={"key": ADMIN_KEY}, follow_redirects=True)
        assert "corater 8.0 runs on 1 worker" in page.text
        with WorkerSubprocess("all", url, environment=TOY_ENVIRONMENT):
            assert api.get_outcome("a")["final_score"] == 3


def test_a_redis_user_needs_neither_scripting_nor_dangerous_commands(tmp_path, redis_server):
    client = redis_server.create_client()
    acl_rules = "on", ">secret", "~*", "&*", "+@all", "-@dangerous", "-@scripting"
    client.execute_command("ACL", "SETUSER", "corater", *acl_rules)
    url = redis_server.url.replace("//", "//corater:secret@")
    with (
        serve_in_process(tmp_path, build_toy_model(), redis_url=url, max_backlog=5),
        WorkerSubprocess("all", url, environment=TOY_ENVIRONMENT),
    ):
        add_submission(client, "refused", prompt="q")
        add_submission(client, "a")
        wait_until(
            lambda: [result["status"] for result in read_results(client)] == ["refused", "scored"]
        )
