"""A deployment with default settings, and the requests that a delivery system sends to it."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import batched
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from benchmarks.datasets import DatasetEssay
from benchmarks.speed import processes
from corater.stages.registry import CORE_STAGES
from corater_services.coordinator.db import backends
from corater_services.messaging import broker
from tests.support.servers import PostgresServer, RedisServer, Server, wait_until
from tests.support.service import ADMIN_KEY, CoordinatorProcess, WorkerSubprocess

DATABASES = "SQLite", "PostgreSQL"
_SIZE_QUERIES = frozendict(
    SQLite="SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    PostgreSQL="SELECT pg_database_size(current_database())",
)
_BATCH_SIZE = 500
_IDLE_WINDOW_SECONDS = 0.5
_MAX_IDLE_CPU_SECONDS = 0.025

type JsonObject = dict[str, Any]


class DurablePostgresServer(PostgresServer):
    """Flushes every commit to disk, unlike the server that the tests use."""

    def build_command(self) -> list[Any]:
        return [*super().build_command(), "-c", "fsync=on"]


class Deployment(ExitStack):
    """A coordinator, Redis and workers, which run for the duration of a `with` block.

    Args:
        model_directory: The models that the coordinator activates.
        worker_stages: The stage, or "all", of each worker to start. With None there is no Redis,
            and the coordinator runs the stages itself.
        database: One of `DATABASES`.
    """

    def __init__(
        self,
        model_directory: Path,
        worker_stages: Sequence[str] | None = CORE_STAGES,
        database: str = "SQLite",
    ) -> None:
        super().__init__()
        self._model_directory = model_directory
        self._worker_stages = worker_stages
        self._database = database
        self._servers: dict[str, Server] = {}
        self._feed_cursor = 0

    def __enter__(self) -> Self:
        try:
            self._start_servers()
        except BaseException:
            self.close()
            raise
        return self

    def _start_servers(self) -> None:
        coordinator = CoordinatorProcess(
            models=self._model_directory, force=True, reason="A benchmark.", state_dir="."
        )
        if self._worker_stages is not None:
            self.redis = self.start_server("Redis", RedisServer())
            coordinator.arguments += ["--redis-url", self.redis.url]
            for stage in self._worker_stages:
                self.start_server(stage, WorkerSubprocess(stage, self.redis.url, concurrency=1))
        self._database_url = f"sqlite:///{coordinator.directory / 'ledger.sqlite3'}"
        if self._database == "PostgreSQL":
            postgres = self.start_server("PostgreSQL", DurablePostgresServer())
            self._database_url = postgres.create_database()
        coordinator.arguments += ["--database-url", self._database_url]
        self.api = self.start_server("coordinator", coordinator).api
        if self._worker_stages:
            wait_until(self._has_workers_for_all_stages, 120)

    def _has_workers_for_all_stages(self) -> bool:
        return all(stage["workers"] for stage in self.fetch_status()["stages"].values())

    def start_server[S: Server](self, name: str, server: S) -> S:
        """Run `server` until the deployment stops, and report its usage under `name`."""
        self._servers[name] = self.enter_context(server)
        return server

    def read_cpu_seconds(self) -> Counter[str]:
        """Return the CPU time so far of each server, and of this process as "sender"."""
        cpu_seconds = {
            name: processes.read_cpu_seconds(server.process.pid)
            for name, server in self._servers.items()
        }
        return Counter(cpu_seconds | {"sender": time.process_time()})

    def read_peak_megabytes(self) -> dict[str, float]:
        """Return each server's peak memory, summed over its process tree (supervisor included)."""
        return {
            name: sum(
                map(processes.read_peak_megabytes, processes.list_process_tree(server.process.pid))
            )
            for name, server in self._servers.items()
        }

    def measure_cpu_seconds(self, function: Callable[[], object]) -> Counter[str]:
        """Return the CPU time that each process uses during one call to `function`."""
        return self.measure_wall_and_cpu_seconds(function)[1]

    def measure_wall_and_cpu_seconds(
        self, function: Callable[[], object]
    ) -> tuple[float, Counter[str]]:
        """Return the wall time of one call to `function`, and each process's CPU time in it."""
        initial_cpu_seconds = self.read_cpu_seconds()
        wall_seconds = processes.measure_wall_seconds(function)
        return wall_seconds, self.read_cpu_seconds() - initial_cpu_seconds

    def wait_until_idle(self) -> None:
        """Wait until the coordinator has finished comparing essays for `similar` referrals."""

        def is_idle() -> bool:
            cpu_seconds = self.measure_cpu_seconds(partial(time.sleep, _IDLE_WINDOW_SECONDS))
            return cpu_seconds["coordinator"] < _MAX_IDLE_CPU_SECONDS

        wait_until(is_idle, 600)

    def fetch_status(self) -> JsonObject:
        return self.api.request_json("GET", "/v1/status")

    def query_ledger_bytes(self) -> int:
        with (
            closing(backends.create_backend(self._database_url)) as backend,
            backend.read_engine.connect() as connection,
        ):
            return int(connection.exec_driver_sql(_SIZE_QUERIES[self._database]).scalar_one())

    def submit_batches(self, essays: Sequence[DatasetEssay], **fields: str) -> None:
        """Submit `essays` in HTTP batches, adding `fields` to every submission."""
        for batch in batched(essays, _BATCH_SIZE, strict=False):
            submissions = [build_submission(essay) | fields for essay in batch]
            reply = self.api.request_json("POST", "/v1/batches", json={"essays": submissions})
            if reply["refused"]:
                raise RuntimeError(f"the service rejected {reply['refused']} essays; expected 0")

    def skip_to_feed_end(self) -> None:
        """Make `collect_outcomes` ignore every outcome so far."""
        self._feed_cursor = self.fetch_status()["revision"]

    def collect_outcomes(self, min_count: int) -> list[JsonObject]:
        """Read the feed until at least `min_count` new outcomes have arrived."""
        outcomes: list[JsonObject] = []
        while len(outcomes) < min_count:
            parameters = {"after": self._feed_cursor, "wait": 60}
            page = self.api.request_json("GET", "/v1/results", params=parameters)
            outcomes += _require_verdicts(page["results"])
            self._feed_cursor = page["next"]
        return outcomes

    def score_in_batches(self, essays: Sequence[DatasetEssay], **fields: str) -> list[JsonObject]:
        """Submit `essays` in batches, each with `fields`, and read their outcomes from the feed."""
        self.skip_to_feed_end()
        self.submit_batches(essays, **fields)
        return self.collect_outcomes(len(essays))

    def score_live(self, essay: DatasetEssay) -> JsonObject:
        """Submit `essay` in a request that waits for its verdict."""
        outcome = self.api.request_json("POST", "/v1/essays?wait=60", json=build_submission(essay))
        return _require_verdicts([outcome])[0]

    def score_individually(self, essays: Sequence[DatasetEssay], concurrency: int) -> None:
        """Submit each of `essays` in a request that waits for its verdict, `concurrency` at once.

        This uses `http.client`, because httpx would occupy half a core.
        """
        pending_essays, url = iter(essays), self.api.base_url
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}

        def send_pending_essays(_thread_index: int) -> None:
            with closing(HTTPConnection(url.host, url.port, timeout=90)) as connection:
                for essay in pending_essays:
                    body = json.dumps(build_submission(essay)).encode()
                    connection.request("POST", "/v1/essays?wait=60", body, headers)
                    response = connection.getresponse()
                    if not response.read() or response.status != HTTPStatus.OK:
                        raise RuntimeError(f"status is {response.status}; expected 200 and a body")

        self.skip_to_feed_end()
        with ThreadPoolExecutor(concurrency) as pool:
            list(pool.map(send_pending_essays, range(concurrency)))
        self.collect_outcomes(len(essays))

    def score_by_stream(self, essays: Sequence[DatasetEssay]) -> None:
        """Add `essays` to the submission stream, and read the result stream until all are back."""
        with (
            self.redis.create_client(protocol=2) as client,
            client.pipeline(transaction=False) as pipeline,
        ):
            last_entries = client.xrevrange(broker.RESULTS_KEY, count=1)
            cursor = last_entries[0][0] if last_entries else 0
            pending_ids = set()
            for submission in map(build_submission, essays):
                pipeline.xadd(broker.SUBMISSIONS_KEY, {"data": json.dumps(submission)})
                pending_ids.add(submission["id"])
            pipeline.execute()
            while pending_ids:
                ((_, entries),) = client.xread({broker.RESULTS_KEY: cursor}, block=60_000)
                outcomes = _require_verdicts(json.loads(fields[b"data"]) for _, fields in entries)
                cursor = entries[-1][0]
                pending_ids -= {outcome["id"] for outcome in outcomes}


def build_submission(essay: DatasetEssay) -> JsonObject:
    """Build the request body for `essay`, with a new random id."""
    return {"id": uuid4().hex, "prompt": essay.prompt, "text": essay.text, "groups": essay.groups}


def _require_verdicts(outcomes: Iterable[JsonObject]) -> list[JsonObject]:
    outcomes = list(outcomes)
    if not outcomes:
        raise RuntimeError("no outcome arrived before the timeout")
    for outcome in outcomes:
        if outcome["status"] in ("queued", "failed", "refused"):
            raise RuntimeError(f"an essay has status {outcome['status']!r}; expected a verdict")
    return outcomes
