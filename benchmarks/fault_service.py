"""The processes of the fault benchmark, and the faults that it injects into them."""

import json
import os
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from itertools import batched, cycle, islice

import httpx
import redis

from corater.schema.stage import Stage
from corater.stages.registry import CORE_STAGES
from corater_services.messaging import broker, heartbeats
from tests.support.proxy import Proxy
from tests.support.servers import PostgresServer, RedisServer, block_next_write, wait_until
from tests.support.service import CoordinatorProcess, WorkerSubprocess

MAX_BACKLOG = 300
FLOOD_BYTES = 12 * 2**20
TRANSIENT_ERRORS = (httpx.TransportError, redis.RedisError, AssertionError)
"""The errors that a client retries. `request_json` raises AssertionError on an error status."""
ROLLBACK_FAULT = "PostgreSQL fails over to an older copy"
"""The only fault that may lose accepted essays."""
_SUBMISSION_BATCH_SIZE = 50
_LOOKUP_BATCH_SIZE = 1000


class FaultInjector:
    """Runs PostgreSQL, Redis, five workers and a coordinator, and injects faults into them.

    Each fault is a method that returns when the fault is over. Scoring must then resume without
    intervention. A fault that leaves a lasting change registers its undo on `cleanup`. One that
    submits essays of its own appends them to `extra_submissions`.

    Args:
        stack: Stops every process when it closes.
        model_directory: The models that the coordinator activates.
        submissions: The request bodies whose texts the extra submissions reuse.
        lease_seconds: The coordinator's lease on a dispatched batch.
        outage_seconds: How long a server stays frozen. Other outages are fractions of it.
    """

    def __init__(self, stack, model_directory, submissions, lease_seconds, outage_seconds):
        self._stack = stack
        self._model_directory = model_directory
        self._lease_seconds = lease_seconds
        self._outage_seconds = outage_seconds
        self._submission_cycle = cycle(submissions)
        self.cleanup = stack.enter_context(ExitStack())
        self.extra_submissions = []
        self._redis = stack.enter_context(RedisServer())
        self._redis_proxy = stack.enter_context(Proxy(self._redis.port))
        self._redis_url = f"redis://127.0.0.1:{self._redis_proxy.port}/0"
        self._postgres = stack.enter_context(PostgresServer())
        self._database_url = self._postgres.create_database()
        self._workers = {
            stage: stack.enter_context(WorkerSubprocess(stage, self._redis_url))
            for stage in CORE_STAGES
        }
        self._coordinator, self._database_proxy = self._start_coordinator()

    @property
    def api(self):
        """A client of the current leader."""
        return self._coordinator.api

    def create_redis_client(self):
        return self._redis.create_client(socket_timeout=2, protocol=2)

    def get_faults(self):
        """Return the function that injects each fault, by name. The slowest fault is last."""
        worker_faults = {
            f"kill -9 the {stage} worker": partial(self._kill_worker, stage)
            for stage in self._workers
        }
        child_faults = {
            f"kill -9 the {stage} worker's child": partial(self._kill_worker_child, stage)
            for stage in self._workers
        }
        # The lambdas look up self._redis late, because a failover replaces it.
        return {
            **worker_faults,
            **child_faults,
            "kill -9 the coordinator": self._kill_coordinator,
            "the leader vanishes in a transaction": partial(self._replace_leader, partition=True),
            "the leader freezes in a transaction": partial(self._replace_leader, partition=False),
            "a worker of another release": self._add_foreign_heartbeat,
            "Redis restarted empty": lambda: self._kill_and_restart(self._redis),
            "Redis flushed": lambda: self.create_redis_client().flushall(),
            "Redis frozen": self._freeze_redis,
            "Redis full": self._fill_redis,
            "Redis filled by submissions": partial(self._flood_redis, invalid_count=0),
            "Redis filled by refusals and submissions": partial(
                self._flood_redis, invalid_count=200
            ),
            "Redis fails over": self._fail_over_redis,
            "PostgreSQL restarted": self._postgres.restart,
            "PostgreSQL crashed": partial(self._kill_and_restart, self._postgres),
            ROLLBACK_FAULT: self._roll_back_postgres,
            "PostgreSQL read-only": self._make_postgres_read_only,
            "PostgreSQL frozen": self._freeze_postgres,
            "a stage absent for ten leases": partial(self._stop_for_ten_leases, Stage.CONCEPT),
        }

    def submit_by_http_and_stream(self, submissions):
        """Send every fourth of `submissions` by the stream and the rest by HTTP.

        Returns when the ledger has all those sent by the stream.
        """
        self.submit_by_http([body for index, body in enumerate(submissions) if index % 4])
        wait_until(partial(self._try_submit_by_stream, submissions[::4]), 600, TRANSIENT_ERRORS)

    def submit_by_http(self, submissions):
        """Post `submissions` in batches, retrying each batch until it is accepted."""
        for batch in batched(submissions, _SUBMISSION_BATCH_SIZE, strict=False):
            wait_until(partial(self._post_batch, batch), 600, TRANSIENT_ERRORS)

    def score_live(self, submission):
        """Post `submission` repeatedly until the reply has its verdict."""

        def has_verdict():
            outcome = self.api.request_json("POST", "/v1/essays?wait=5", json=submission)
            return outcome["status"] != "queued"

        wait_until(has_verdict, 120, TRANSIENT_ERRORS)

    def find_missing(self, submissions):
        """Return those of `submissions` that are not in the ledger."""
        ids = (submission["id"] for submission in submissions)
        missing_ids = set()
        for batch in batched(ids, _LOOKUP_BATCH_SIZE, strict=False):
            reply = wait_until(partial(self._look_up_ids, batch), 120, TRANSIENT_ERRORS)
            missing_ids.update(reply["missing"])
        return [submission for submission in submissions if submission["id"] in missing_ids]

    def _kill_worker(self, stage):
        """Kill the supervisor and its child, as when a container is killed, and restart it."""
        worker = self._workers[stage]
        child_pids = wait_until(worker.list_child_pids)
        worker.kill()
        for pid in child_pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        worker.start()

    def _kill_worker_child(self, stage):
        os.kill(wait_until(self._workers[stage].list_child_pids)[0], signal.SIGKILL)

    def _kill_coordinator(self):
        self._coordinator.kill()
        self._coordinator.start()

    def _replace_leader(self, *, partition):
        """Stop the leader in a transaction, leaving its connection open, so a standby takes over.

        With `partition` the leader is killed behind a network partition. Otherwise it is frozen.
        """
        leader = self._coordinator
        standby, standby_proxy = self._start_coordinator()
        self.cleanup.callback(leader.stop)
        with block_next_write(self._database_url):
            self._database_proxy.is_dropping = partition
            if partition:
                leader.kill()
            else:
                leader.freeze()
        self._coordinator, self._database_proxy = standby, standby_proxy

    def _add_foreign_heartbeat(self):
        """Publish a heartbeat from another release, with an unknown stage and an unknown field."""
        client = self.create_redis_client()
        heartbeat = {"release": "9.0", "stages": ["new"], "at": client.time()[0], "colour": "red"}
        client.hset(heartbeats.HEARTBEATS_KEY, "stranger", json.dumps(heartbeat))
        wait_until(lambda: self.api.get_metric("corater_other_release_workers"), 30)

    def _kill_and_restart(self, server):
        server.kill()
        time.sleep(self._outage_seconds / 4)
        server.start()

    def _freeze_redis(self):
        self._redis.freeze()
        time.sleep(self._outage_seconds)
        self._redis.resume()

    def _fill_redis(self):
        self.create_redis_client().config_set("maxmemory", 1)
        time.sleep(self._outage_seconds / 2)
        self.create_redis_client().config_set("maxmemory", 0)

    def _flood_redis(self, *, invalid_count):
        """Stream more essays than the backlog accepts, and cap Redis at the memory it then uses.

        They are preceded by `invalid_count` submissions that the coordinator will reject.
        """
        client = self.create_redis_client()
        submissions = self._create_submissions(MAX_BACKLOG + 100)
        padding = " " * (FLOOD_BYTES // len(submissions))
        invalid_submissions = [
            {"id": str(index), "prompt": "unknown", "text": ""} for index in range(invalid_count)
        ]
        with client.pipeline() as transaction:
            for submission in invalid_submissions + submissions:
                data = json.dumps(submission) + (padding if submission["text"] else "")
                transaction.xadd(broker.SUBMISSIONS_KEY, {"data": data})
            max_memory_bytes = client.info("memory")["used_memory"] + FLOOD_BYTES
            transaction.config_set("maxmemory", max_memory_bytes).execute()
        self.cleanup.callback(client.config_set, "maxmemory", 0)
        self.cleanup.callback(wait_until, lambda: not client.xlen(broker.SUBMISSIONS_KEY), 120)

    def _fail_over_redis(self):
        successor = self._stack.enter_context(RedisServer())
        self._redis.fail_over_to(successor, self._redis_proxy)
        self.cleanup.callback(self._redis.stop)
        self._redis = successor

    def _roll_back_postgres(self):
        """Lose verdicts, and let new essays reuse the job ids of lost ones that a worker holds."""
        self._postgres.take_base_backup()
        self.score_live(*self._create_submissions(1))
        self.api.wait_until_drained(120)
        with self._pause_worker(Stage.REGRESSION):
            self.submit_by_http(self._create_submissions(20))
            time.sleep(1)
            self._postgres.fail_over()
            self.submit_by_http(self._create_submissions(20))

    def _make_postgres_read_only(self):
        self._postgres.set_read_only(True)
        wait_until(self._is_outage_reported, 30)
        self._postgres.set_read_only(False)

    def _freeze_postgres(self):
        self._postgres.freeze()
        wait_until(self._is_outage_reported, 30)
        self._postgres.resume()

    def _stop_for_ten_leases(self, stage):
        self._workers[stage].stop()
        time.sleep(10 * self._lease_seconds)
        self._workers[stage].start()

    def _start_coordinator(self):
        """Return a new coordinator, and the proxy through which it reaches PostgreSQL."""
        proxy = self._stack.enter_context(Proxy(self._postgres.port))
        coordinator = CoordinatorProcess(
            models=self._model_directory,
            force=True,
            reason="A benchmark.",
            redis_url=self._redis_url,
            database_url=self._database_url.replace(f":{proxy.target}/", f":{proxy.port}/"),
            lease_seconds=self._lease_seconds,
            max_backlog=MAX_BACKLOG,
            log_level="warning",
        )
        return self._stack.enter_context(coordinator), proxy

    def _create_submissions(self, count):
        """Append `count` submissions with new ids to `extra_submissions`, and return them."""
        first_index = len(self.extra_submissions)
        self.extra_submissions += [
            submission | {"id": f"extra/{index}"}
            for index, submission in enumerate(islice(self._submission_cycle, count), first_index)
        ]
        return self.extra_submissions[first_index:]

    @contextmanager
    def _pause_worker(self, stage):
        (child_pid,) = wait_until(self._workers[stage].list_child_pids)
        os.kill(child_pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(child_pid, signal.SIGCONT)

    def _is_outage_reported(self):
        is_unready = self.api.get("/readyz").status_code == HTTPStatus.SERVICE_UNAVAILABLE
        return is_unready and self.api.get_metric("corater_ledger_up") == 0

    def _look_up_ids(self, ids):
        return self.api.request_json("POST", "/v1/lookups", json={"ids": ids})

    def _post_batch(self, submissions):
        """Return True, which ends `wait_until`."""
        reply = self.api.request_json("POST", "/v1/batches", json={"essays": submissions})
        if reply["refused"]:
            raise RuntimeError(f"the service rejected part of a batch: {reply}")
        return True

    def _try_submit_by_stream(self, submissions):
        """Return whether the ledger has all `submissions`, and resend any that Redis has lost.

        A stream entry is not an acknowledgment, so its producer is responsible for resending it.
        """
        missing_submissions, client = self.find_missing(submissions), self.create_redis_client()
        if missing_submissions and not client.xlen(broker.SUBMISSIONS_KEY):
            for submission in missing_submissions:
                client.xadd(broker.SUBMISSIONS_KEY, {"data": json.dumps(submission)})
        return not missing_submissions
