"""Accept essays. An essay is acknowledged only once the ledger has committed it."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from corater.errors import format_list
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import sitting_repository
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.essays.request_batcher import RequestBatcher
from corater_services.coordinator.essays.stored_text import StoredText
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.job_queue import NewJob, QueuePriority
from corater_services.coordinator.models import prompt_metadata
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.logs import log_event
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import (
    ApiError,
    BacklogFullError,
    ConflictError,
    SittingClosedError,
    UnknownPromptError,
)
from corater_services.schemas.submissions import MAX_BATCH_SIZE, Priority, Receipt, Submission

_QUEUE_PRIORITIES = frozendict(
    {Priority.LIVE: QueuePriority.LIVE, Priority.BULK: QueuePriority.BULK}
)

logger = logging.getLogger(__name__)


class SubmissionService:
    """Validates submissions, stores them and queues their jobs. Resubmitting is idempotent."""

    def __init__(self, database: Database, score_service: ScoreService, max_backlog: int) -> None:
        """Store essays in `database`, with at most `max_backlog` of them queued.

        `score_service` sends the essays of a prompt with no model to raters.
        """
        self._database, self._score_service = database, score_service
        self._max_backlog = max_backlog
        # Limit each batch to the backlog's capacity, since a larger batch is rejected as a whole.
        self._batcher = RequestBatcher(
            partial(self._store_submissions, priority=Priority.LIVE),
            lambda: min(self.remaining_capacity, MAX_BATCH_SIZE) or 1,
        )

    @property
    def remaining_capacity(self) -> int:
        """How many more essays the backlog can hold."""
        return max(0, self._max_backlog - self._database.queued_count)

    def build_backlog_full_error(self) -> BacklogFullError:
        """Build the error for a request that does not fit the backlog."""
        return BacklogFullError(
            f"The backlog is limited to {self._max_backlog:,} essays, and has room for "
            f"{self.remaining_capacity:,} more. Nothing was taken: send it again shortly."
        )

    async def accept_essay(self, submission: Submission, key: ApiKey) -> Essay:
        """Accept `submission` from `key`, sharing a commit with concurrent calls.

        Raises:
            ApiError: The submission is rejected.
        """
        result = await self._batcher((submission, key))
        if isinstance(result, ApiError):
            raise result
        return result[0]

    def accept_batch(
        self,
        submissions: Sequence[Any],
        priority: Priority,
        key: ApiKey | None = None,
        *,
        ignore_backlog_limit: bool = False,
    ) -> list[Receipt]:
        """Accept essays in one commit. A rejected submission does not affect the others.

        Args:
            submissions: Instances of `Submission`, or their parsed JSON.
            priority: The default for a submission without a `priority`.
            key: If given, limits the prompts and sittings that may be named.
            ignore_backlog_limit: Whether to accept the essays even if the backlog is full.

        Returns:
            A receipt for each submission, in order.

        Raises:
            BacklogFullError: The new essays do not all fit, so none was stored.
        """
        requests = [(submission, key) for submission in submissions]
        results = self._store_submissions(requests, priority, ignore_backlog_limit)
        return [
            Receipt.from_error(submission, result)
            if isinstance(result, ApiError)
            else Receipt(id=result[0].id, status="accepted" if result[1] else "duplicate")
            for submission, result in zip(submissions, results, strict=True)
        ]

    def _store_submissions(
        self,
        requests: Sequence[tuple[Any, ApiKey | None]],
        priority: Priority,
        ignore_backlog_limit: bool = False,
    ) -> list[tuple[Essay, bool] | ApiError]:
        """Store (submission, key) pairs in one commit. Return (essay, is_new) or an error each."""
        validation_results = [_validate_submission(data, key) for data, key in requests]
        submissions = [
            submission for submission in validation_results if isinstance(submission, Submission)
        ]
        results: list[tuple[str, bool] | ApiError] = []
        new_essays: list[tuple[Essay, Submission]] = []
        with self._database.write() as tx:
            prompt_models = model_repository.load_prompt_models(tx.connection)
            versions = {name: models.active_version for name, models in prompt_models.items()}
            if any(submission.prompt not in versions for submission in submissions):
                versions = (
                    dict.fromkeys(prompt_metadata.list_described_prompts(tx.connection), NO_MODEL)
                    | versions
                )
            essays = essay_repository.load_by_ids(
                tx.connection, {submission.id for submission in submissions}
            )
            sittings = sitting_repository.load_sittings(
                tx.connection,
                {submission.sitting for submission in submissions if submission.sitting},
            )
            closed_sittings = {name for name, row in sittings.items() if row.closed_at is not None}
            for submission, (_, key) in zip(validation_results, requests, strict=True):
                if isinstance(submission, ApiError):
                    results.append(submission)
                elif essay := essays.get(submission.id):
                    if essay.digest == submission.compute_digest():
                        results.append((submission.id, False))
                    else:
                        results.append(_build_id_conflict_error(submission))
                elif submission.sitting in closed_sittings:
                    results.append(_build_sitting_closed_error(submission))
                elif submission.prompt in versions:
                    essay = _build_essay(tx, submission, versions[submission.prompt])
                    essays[submission.id] = essay
                    new_essays.append((essay, submission))
                    results.append((submission.id, True))
                else:
                    results.append(_build_unknown_prompt_error(submission, versions, key))
            # An empty backlog accepts any batch, so that one above `max_backlog` can be stored.
            exceeds_limit = (
                tx.queued_count and tx.queued_count + len(new_essays) > self._max_backlog
            )
            if new_essays and exceeds_limit and not ignore_backlog_limit:
                raise self.build_backlog_full_error()

            sitting_names = {essay.sitting for essay, _ in new_essays if essay.sitting}
            sitting_repository.insert_sittings(tx, sitting_names - sittings.keys())
            essays_with_texts = [
                (essay, StoredText.from_text(submission.source_text))
                for essay, submission in new_essays
            ]
            essay_repository.insert_essays(tx, essays_with_texts)
            new_jobs: list[NewJob] = []
            for (essay, text), (_, submission) in zip(essays_with_texts, new_essays, strict=True):
                if models := prompt_models.get(essay.prompt):
                    new_jobs += _build_jobs(
                        essay, text.size_bytes, submission.priority or priority, models
                    )
            job_queue.enqueue_jobs(tx, new_jobs)
            if essays_without_model := [
                (essay, submission.source_text)
                for essay, submission in new_essays
                if essay.model_version == NO_MODEL
            ]:
                routed_essays = self._score_service.queue_for_raters(tx, essays_without_model)
                essays |= {essay.id: essay for essay in routed_essays}
        if new_essays:
            log_event(logger, "essays.accepted", ids=[essay.id for essay, _ in new_essays])
        return [
            result if isinstance(result, ApiError) else (essays[result[0]], result[1])
            for result in results
        ]


def _build_essay(tx: Transaction, submission: Submission, version: str) -> Essay:
    return Essay(
        number=tx.allocate_serial(),
        id=submission.id,
        prompt=submission.prompt,
        model_version=version,
        digest=submission.compute_digest(),
        accepted_at=tx.now,
        sitting=submission.sitting,
        groups=submission.groups or {},
        candidate=submission.candidate,
    )


def _build_jobs(
    essay: Essay, text_bytes: int, priority: Priority, models: model_repository.PromptModels
) -> list[NewJob]:
    """Build the job for the prompt's active model, and one for its shadow model if it has one."""
    jobs = [NewJob(essay.number, _QUEUE_PRIORITIES[priority], models.active_version, text_bytes)]
    if models.shadow_version:
        jobs.append(NewJob(essay.number, QueuePriority.SHADOW, models.shadow_version, text_bytes))
    return jobs


def _validate_submission(data: Any, key: ApiKey | None) -> Submission | ApiError:
    try:
        submission = Submission.parse(data)
        submission.check_length()
        if key:
            key.require_prompt_access(submission.prompt)
            key.require_sitting_access(submission.sitting)
    except ApiError as error:
        return error
    return submission


def _build_id_conflict_error(submission: Submission) -> ConflictError:
    return ConflictError(
        f"The id {submission.id!r} is taken by an essay with another prompt, text, groups, "
        "sitting or candidate. Ids are unique across prompts and sittings: give this one a new id."
    )


def _build_sitting_closed_error(submission: Submission) -> SittingClosedError:
    return SittingClosedError(
        f"The sitting {submission.sitting!r} is closed, and takes no more essays. Name another."
    )


def _build_unknown_prompt_error(
    submission: Submission, prompts: Iterable[str], key: ApiKey | None
) -> UnknownPromptError:
    visible_names = [repr(name) for name in prompts if key is None or key.can_access_prompt(name)]
    remedy = f"Use one of {format_list(visible_names)}, or" if visible_names else "First"
    return UnknownPromptError(
        f"No model is active for the prompt {submission.prompt!r}. {remedy} activate one for it, "
        "or open it with none."
    )
