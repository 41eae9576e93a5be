"""The queue of jobs in SQL. A job asks one model to score one essay, and completes at most once."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from corater.schema.source_text import SourceText
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.stored_text import StoredText
from corater_services.coordinator.essays.tables import essays, texts
from corater_services.coordinator.jobs.tables import backlog
from corater_services.coordinator.models import tables as model_tables


class QueuePriority(IntEnum):
    """The priorities, in the order in which they are served."""

    LIVE = 0
    BULK = 1
    SHADOW = 2


class Job(NamedTuple):
    """A row of the `backlog` table, with its fields in the order of the columns."""

    job_id: int
    essay_number: int
    priority: int
    model_version: str
    text_bytes: int
    queued_at: float
    failure_count: int


class NewJob(NamedTuple):
    """A job to enqueue, which has no id yet."""

    essay_number: int
    priority: QueuePriority
    model_version: str
    text_bytes: int


class JobContent(NamedTuple):
    """The essay that a job scores, with its submission's content hash."""

    prompt: str
    text: SourceText
    digest: bytes


_LOOKUP_VALUES: sa.BindParameter[Any] = sa.bindparam("lookup_values", expanding=True)
_SELECT_PAGE = (
    backlog.select()
    .where(backlog.c.lane == sa.bindparam("priority"), backlog.c.ticket > sa.bindparam("after"))
    .order_by(backlog.c.ticket)
    .limit(sa.bindparam("limit"))
)
_SELECT_PAGE_FOR_MODELS = _SELECT_PAGE.where(backlog.c.model_version.in_(_LOOKUP_VALUES))
_MODEL_COUNT = sa.select(sa.func.count()).select_from(model_tables.models).scalar_subquery()
_SELECT_LAST_ID = sa.select(sa.func.max(backlog.c.ticket))
_SELECT_LAST_IDS_AND_MODEL_COUNT = sa.select(
    *(
        _SELECT_LAST_ID.where(backlog.c.lane == int(priority)).scalar_subquery()
        for priority in QueuePriority
    ),
    _MODEL_COUNT,
)
_INSERT = bulk.build_insert(backlog, backlog.c.keys())
_SELECT_CONTENTS = (
    sa.select(
        backlog.c.ticket, essays.c.prompt, texts.c.text, texts.c.excluded_spans, essays.c.digest
    )
    .join(essays, essays.c.number == backlog.c.essay)
    .join(texts, texts.c.essay == backlog.c.essay)
    .where(backlog.c.ticket.in_(_LOOKUP_VALUES))
)
_DELETE_BY_ID = backlog.delete().where(backlog.c.ticket.in_(_LOOKUP_VALUES)).returning(backlog)


def enqueue_jobs(tx: Transaction, new_jobs: Sequence[NewJob]) -> None:
    """Insert `new_jobs` in `tx`, with consecutive ids."""
    if new_jobs:
        rows = [
            (
                tx.allocate_serial(),
                essay_number,
                int(priority),
                model_version,
                text_bytes,
                tx.now,
                0,  # failure_count
            )
            for essay_number, priority, model_version, text_bytes in new_jobs
        ]
        _INSERT.execute(tx.connection, rows)
        tx.has_new_jobs = True


def fetch_page_after(
    connection: sa.Connection,
    priority: QueuePriority,
    after: int,
    limit: int,
    versions: Sequence[str] | None = None,
) -> list[Job]:
    """List open jobs by id. Ids increase in commit order, so paging by `after` misses none.

    Args:
        connection: The connection to read from.
        priority: The queue to read.
        after: Start after the job with this id.
        limit: The maximum number of jobs.
        versions: If given, return only the jobs for these model versions.
    """
    values = {"priority": int(priority), "after": after, "limit": limit, "lookup_values": versions}
    rows = connection.execute(_SELECT_PAGE if versions is None else _SELECT_PAGE_FOR_MODELS, values)
    return [Job._make(row) for row in rows.all()]


def fetch_last_ids_and_model_count(
    connection: sa.Connection,
) -> tuple[dict[QueuePriority, int], int]:
    """Read from `connection` each priority's last open job id, or 0, and the number of models."""
    *last_ids, model_count = connection.execute(_SELECT_LAST_IDS_AND_MODEL_COUNT).one()
    last_id_by_priority = {
        priority: job_id or 0 for priority, job_id in zip(QueuePriority, last_ids, strict=True)
    }
    return last_id_by_priority, model_count


def fetch_contents(connection: sa.Connection, job_ids: Sequence[int]) -> dict[int, JobContent]:
    """Read from `connection` the essay content for each of `job_ids` that is still open."""
    rows = connection.execute(_SELECT_CONTENTS, {"lookup_values": job_ids})
    return {
        job_id: JobContent(prompt, StoredText(text, spans).to_text(), digest)
        for job_id, prompt, text, spans, digest in rows.all()
    }


def complete_jobs(tx: Transaction, job_ids: Collection[int]) -> list[Job]:
    """Delete in `tx` the open jobs among `job_ids`, and return them in id order."""
    rows = tx.connection.execute(_DELETE_BY_ID, {"lookup_values": [*job_ids]})
    return sorted(Job._make(row) for row in rows)


def restore_jobs(tx: Transaction, jobs: Sequence[Job]) -> None:
    """Reinsert `jobs`, which `complete_jobs` deleted in `tx`."""
    _INSERT.execute(tx.connection, [tuple(job) for job in jobs])


def increment_failure_counts(tx: Transaction, job_ids: Collection[int]) -> list[Job]:
    """Increment in `tx` the failure count of each open job in `job_ids`, and return the jobs."""
    statement = backlog.update().where(backlog.c.ticket.in_(job_ids))
    rows = tx.connection.execute(statement.values(strikes=backlog.c.strikes + 1).returning(backlog))
    return [Job._make(row) for row in rows]


def cancel_jobs(
    tx: Transaction, essay_numbers: Collection[int], priorities: Collection[QueuePriority]
) -> list[int]:
    """Delete in `tx` the jobs of `essay_numbers` that have these `priorities`; return their ids.

    A verdict that later arrives for such a job is ignored.
    """
    # "+ 0" keeps the planner from scanning a whole priority by its index.
    has_priority = (backlog.c.lane + 0).in_([int(priority) for priority in priorities])
    statement = backlog.delete().where(backlog.c.essay.in_(essay_numbers), has_priority)
    return list(tx.connection.scalars(statement.returning(backlog.c.ticket)))


def get_oldest_queued_time(connection: sa.Connection) -> float | None:
    """Read from `connection` when the oldest live or bulk job was queued, if there is one."""
    first_jobs = [
        job
        for priority in (QueuePriority.LIVE, QueuePriority.BULK)
        for job in fetch_page_after(connection, priority, 0, 1)
    ]
    return min((job.queued_at for job in first_jobs), default=None)
