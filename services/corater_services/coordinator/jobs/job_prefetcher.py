"""Read jobs from the queue in SQL, one window at a time.

A model's route is its list of stages. Each route has a cursor for each priority, so essays that
wait for a slow or absent stage neither fill memory nor block the essays behind them.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from corater.schema.stage import Stage
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.job_queue import Job, QueuePriority
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.models.service import ModelRegistry

WINDOW_SIZE = 2000
"""The number of jobs read together, so that interleaved prompts still make full batches."""

type Route = tuple[Stage, ...]


class JobPrefetcher:
    """Tracks how far each priority and route has been read, so that no job is yielded twice."""

    def __init__(self, database: Database, models: ModelRegistry) -> None:
        """Start at the head of the queue in `database`. `models` gives each model's stages."""
        self._database, self._models = database, models
        self._versions_by_route: dict[Route, set[str]] = {}
        self._cursors: dict[tuple[QueuePriority, Route], int] = defaultdict(int)
        self._pending_cursors: set[tuple[QueuePriority, Route]] = set()
        """The cursors beyond which there may be jobs."""
        self._needs_refresh = True
        self._max_job_ids = dict.fromkeys(QueuePriority, 0)
        """The highest job id seen for each priority."""

    def notify_new_jobs(self) -> None:
        """Make the next `iter_windows` check for new jobs. Any thread may call this method."""
        self._needs_refresh = True

    def iter_windows(
        self, priority: QueuePriority, count_ready: Callable[[Collection[str]], int]
    ) -> Iterator[list[Job]]:
        """Yield new jobs of `priority` until each route has a full window ready, or no job left.

        `count_ready` returns the number of jobs that are ready for some model versions.
        """
        if self._needs_refresh:
            self._refresh()
        for route, versions in self._versions_by_route.items():
            cursor_key = priority, route
            while cursor_key in self._pending_cursors and count_ready(versions) < WINDOW_SIZE:
                yield self._fetch_window(priority, route)

    def _refresh(self) -> None:
        self._needs_refresh = False  # before reading, so that a concurrent commit is not missed
        try:
            with self._database.read() as connection:
                # Read the ids first, so that the versions cover every job up to `last_ids`.
                last_ids, model_count = job_queue.fetch_last_ids_and_model_count(connection)
                known_model_count = sum(map(len, self._versions_by_route.values()))
                has_new_models = model_count > known_model_count
                versions = model_repository.list_versions(connection) if has_new_models else []
            for version in versions:
                route = self._models.get_model_info(version).stages
                self._versions_by_route.setdefault(route, set()).add(version)
        except Exception:
            self._needs_refresh = True
            raise
        for priority, job_id in last_ids.items():
            if job_id > self._max_job_ids[priority]:
                self._max_job_ids[priority] = job_id
                self._pending_cursors |= {(priority, route) for route in self._versions_by_route}

    def _fetch_window(self, priority: QueuePriority, route: Route) -> list[Job]:
        versions = [*self._versions_by_route[route]] if len(self._versions_by_route) > 1 else None
        with self._database.read() as connection:
            page = job_queue.fetch_page_after(
                connection, priority, self._cursors[priority, route], WINDOW_SIZE, versions
            )
        jobs = [job for job in page if job.job_id <= self._max_job_ids[priority]]
        if len(jobs) == WINDOW_SIZE:
            self._cursors[priority, route] = jobs[-1].job_id
        else:
            self._cursors[priority, route] = self._max_job_ids[priority]
            self._pending_cursors.discard((priority, route))
        return jobs
