"""Invalidating a rater's work: their ratings stop counting, and their essays are rated again."""

import math
from dataclasses import replace
from itertools import batched

from corater.schema.outcome import DecidedBy, Status
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings import validity_repository
from corater_services.coordinator.ratings.audit_observer import AuditObserver
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.coordinator.ratings.score_service import EssayUpdate, ScoreService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import NotFoundError
from corater_services.schemas.raters import InvalidateRatingsRequest, InvalidationResult
from corater_services.schemas.ratings import PolicyKind, RatingPurpose, normalize_rater_name

_MAX_ESSAYS_PER_TRANSACTION = 200


class InvalidationService:
    """Invalidates ratings within an API key's prompt limits. The caller checks the key's role.

    Args:
        database: The database that holds the ledger.
        models: The source of the prompts' names.
        score_service: Decides the essays again, and updates the audit samples.
        monitors: Is told of invalidated ratings of validity essays.
    """

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        score_service: ScoreService,
        monitors: AuditObserver,
    ) -> None:
        self._database, self._models = database, models
        self._score_service, self._monitors = score_service, monitors

    def invalidate_ratings(
        self, api_key: ApiKey, rater: str, request: InvalidateRatingsRequest
    ) -> InvalidationResult:
        """Invalidate the ratings by `rater` that `request` selects, on behalf of `api_key`.

        Repeating an interrupted call finishes the work.

        Raises:
            NotFoundError: The prompt is unknown, or `api_key` can see no rating by `rater`.
        """
        if request.prompt is not None:
            self._models.resolve_version(api_key, request.prompt)  # raises unless it is accessible
        with self._database.write() as tx:
            _require_known_rater(tx, api_key, rater)
            numbers = rating_repository.list_ratings_in_period(
                tx.connection, api_key, rater, request
            )
            invalidated_count = self._invalidate_validity_ratings(tx, api_key, rater, request)
            detail = request.model_dump(exclude={"prompt"})
            detail |= {"rater": rater, "reads": invalidated_count + len(numbers)}
            entry = request.prompt, None, detail
            audit_log.record_actions(tx, api_key.actor, "rater.invalidated", [entry])

        requeued_count, unchanged_ids = 0, []
        for chunk in batched(numbers, _MAX_ESSAYS_PER_TRANSACTION, strict=False):
            with self._database.write() as tx:
                essays = list(essay_repository.load_by_numbers(tx.connection, chunk).values())
                entries = []
                with self._score_service.edit_essays(tx, essays) as (resolver, updates):
                    for essay_id, update in updates.items():
                        if (index := update.state.find_rating_index(rater)) is None:
                            continue  # erased or invalidated by a concurrent request
                        if _invalidate_rating(update, index, resolver, tx.now):
                            unchanged_ids.append(essay_id)
                        requeued_count += update.state.queue_entry.is_waiting
                        entry_detail = {"rater": rater, "reason": request.reason}
                        entries.append((update.essay.prompt, essay_id, entry_detail))
                audit_log.record_actions(tx, api_key.actor, "read.invalidated", entries)
            invalidated_count += len(entries)
        return InvalidationResult(
            rater=rater,
            invalidated=invalidated_count,
            requeued=requeued_count,
            unchanged_ids=unchanged_ids,
        )

    def _invalidate_validity_ratings(
        self, tx: Transaction, api_key: ApiKey, rater: str, request: InvalidateRatingsRequest
    ) -> int:
        since = 0 if request.since is None else request.since
        until = math.inf if request.until is None else request.until
        prompts = []
        for assignment in validity_repository.list_assignments(
            tx.connection, rater_id=normalize_rater_name(rater), prompt=request.prompt
        ):
            rating = assignment.valid_rating
            if rating is None or not api_key.can_access_prompt(assignment.prompt):
                continue
            times = filter(None, (rating.rated_at, rating.corrected_at))
            if any(since <= time <= until for time in times):
                rating = rating.model_copy(update={"invalidated_at": tx.now})
                validity_repository.save_assignment(tx, replace(assignment, rating=rating))
                prompts.append(assignment.prompt)
        self._monitors.observe_validity_ratings(tx, set(prompts))
        return len(prompts)


def _require_known_rater(tx: Transaction, api_key: ApiKey, rater: str) -> None:
    assignments = validity_repository.list_assignments(
        tx.connection, rater_id=normalize_rater_name(rater)
    )
    if not (
        any(api_key.can_access_prompt(assignment.prompt) for assignment in assignments)
        or rating_repository.list_latest_ratings(tx.connection, api_key, rater, 1)
    ):
        raise NotFoundError(f"There is no read by {rater!r}. List the raters to find the name.")


def _invalidate_rating(
    update: EssayUpdate, index: int, resolver: ScoreResolver, now: float
) -> bool:
    """Invalidate the rating at `index` of `update`, and decide the essay again if it may change.

    Returns:
        Whether the essay keeps a result that may have used the rating.
    """
    essay, state = update.essay, update.state
    is_unasked = (
        state.policy_snapshot.policy is PolicyKind.ENGINE
        and state.ratings[index].purpose is RatingPurpose.VOLUNTEERED
        and index > 0
    )
    is_closed, is_erased = resolver.is_sitting_closed(essay), essay.status is Status.ERASED
    if is_closed and essay.decided_by and not is_erased:
        state = state.with_current_result_locked(essay)
    update.state = state.with_invalidated_rating(index, essay, now)
    if not is_erased and (update.state.locked_result or not is_closed):
        update.resolve(resolver, now)
    if is_erased and essay.decided_by is DecidedBy.APPEAL:
        return state.ratings[index].purpose is RatingPurpose.APPEAL
    is_kept = (is_closed or is_erased) and not update.essay.appeal_open
    return is_kept and essay.decided_by is DecidedBy.READER and not is_unasked
