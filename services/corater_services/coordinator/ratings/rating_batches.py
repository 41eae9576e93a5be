"""Recording a batch of ratings, of live essays and of validity essays, in one transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import queue_repository, validity_repository
from corater_services.coordinator.ratings.audit_observer import AuditObserver
from corater_services.coordinator.ratings.queue_repository import RaterAssignment
from corater_services.coordinator.ratings.rating_recorder import RatingRecorder
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.coordinator.ratings.validity_ratings import record_validity_rating
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ApiError, NotFoundError
from corater_services.schemas.ratings import EssayRead, RatingReceipt, normalize_rater_name

type _Assignments = Mapping[tuple[int, str], RaterAssignment]
type _Results = dict[int, RatingReceipt | ApiError]
"""A receipt or an error, by the index of its request."""


class RatingBatchRecorder:
    """Records ratings through `score_service`, and reports validity ratings to `monitors`.

    `models` supplies the scales of validity essays' prompts.
    """

    def __init__(
        self, models: ModelRegistry, score_service: ScoreService, monitors: AuditObserver
    ) -> None:
        self._models, self._score_service, self._monitors = models, score_service, monitors

    def record_ratings(
        self, tx: Transaction, api_key: ApiKey, requests: Sequence[EssayRead]
    ) -> list[RatingReceipt | ApiError]:
        """Record ratings in order. A rejected rating does not affect the others.

        Args:
            tx: The transaction to write in.
            api_key: The key that sent them. An essay that it may not access counts as unknown.
            requests: The ratings, each with its essay's id.

        Returns:
            For each request, its receipt or the error that rejected it.
        """
        essay_ids = {request.id for request in requests}
        essays = {
            essay_id: essay
            for essay_id, essay in essay_repository.load_by_ids(tx.connection, essay_ids).items()
            if api_key.can_access_essay(essay.prompt, essay.sitting)
        }
        assignments = queue_repository.load_assignments(
            tx.connection, [essay.number for essay in essays.values()]
        )
        # An id names a validity essay only for a rater who was not shown a live essay with that id.
        unassigned_requests = {
            index: request
            for index, request in enumerate(requests)
            if request.id not in essays
            or (essays[request.id].number, normalize_rater_name(request.rater)) not in assignments
        }
        results = self._record_validity_ratings(tx, api_key, unassigned_requests)
        live_requests = {
            index: request for index, request in enumerate(requests) if index not in results
        }
        if live_requests:
            rated_essays = list(essays.values())
            results |= self._record_live_ratings(
                tx, api_key, live_requests, rated_essays, assignments
            )
        return [results[index] for index in range(len(requests))]

    def _record_validity_ratings(
        self, tx: Transaction, api_key: ApiKey, requests: Mapping[int, EssayRead]
    ) -> _Results:
        """Record those of `requests` whose ids are aliases, and omit the others from the result."""
        results: _Results = {}
        essay_ids = {request.id for request in requests.values()}
        assignments = validity_repository.find_assignments(tx.connection, essay_ids)
        prompts = set()
        for index, request in requests.items():
            assignment = assignments.get(request.id)
            if assignment is None or not assignment.is_visible_to(api_key, request.rater):
                continue
            try:
                results[index] = record_validity_rating(
                    tx, self._models, api_key, assignment, request
                )
            except ApiError as error:
                results[index] = error
            else:
                assignments |= validity_repository.find_assignments(tx.connection, [request.id])
                prompts.add(assignment.prompt)
        self._monitors.observe_validity_ratings(tx, prompts)
        return results

    def _record_live_ratings(
        self,
        tx: Transaction,
        api_key: ApiKey,
        requests: Mapping[int, EssayRead],
        rated_essays: Sequence[Essay],
        assignments: _Assignments,
    ) -> _Results:
        log_entries: dict[str, list[tuple[str, str, dict[str, str]]]] = defaultdict(list)
        results: _Results = {}
        with self._score_service.edit_essays(tx, rated_essays) as (resolver, updates):
            recorder = RatingRecorder(resolver, api_key, assignments, tx.now)
            for request_index, request in requests.items():
                if (update := updates.get(request.id)) is None:
                    message = "There is no essay with this id. Submit it before its reads."
                    results[request_index] = NotFoundError(message)
                    continue
                try:
                    update.state, index, action = recorder.record(
                        update.essay, update.state, request
                    )
                except ApiError as error:
                    results[request_index] = error
                    continue
                if action:
                    was_appeal_open = update.essay.appeal_open
                    update.resolve(resolver, tx.now)
                    essay, purpose = update.essay, update.state.ratings[index].purpose
                    # The score is omitted, because the audit log outlives an erasure.
                    detail = {"rater": request.rater, "purpose": purpose}
                    log_entries[action.value].append((essay.prompt, essay.id, detail))
                    if was_appeal_open and not essay.appeal_open:
                        log_entries["appeal.decided"].append((essay.prompt, essay.id, {}))
                results[request_index] = recorder.build_receipt(update.essay, update.state, index)
        for action_name, entries in log_entries.items():
            audit_log.record_actions(tx, api_key.actor, action_name, entries)
        return results
