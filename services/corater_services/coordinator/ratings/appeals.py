"""Appeals and overrides: the two ways to change a result that has been decided."""

from collections.abc import Iterator
from contextlib import contextmanager

from corater.schema.outcome import DecidedBy
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.ratings import essay_states, queue_repository
from corater_services.coordinator.ratings.decision import LockedResult
from corater_services.coordinator.ratings.essay_states import EssayAction
from corater_services.coordinator.ratings.rating_validation import validate_scores
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.coordinator.ratings.score_service import EssayUpdate, ScoreService
from corater_services.schemas.sittings import OverrideRequest


class AppealService:
    """Opens appeals and applies overrides in `database`, through `score_service`."""

    def __init__(self, database: Database, score_service: ScoreService) -> None:
        self._database, self._score_service = database, score_service

    def open_appeal(self, essay: Essay, reason: str, *, actor: str) -> Essay:
        """Queue an essay for raters who have not seen it, and lock its result until they decide.

        Args:
            essay: The essay, which is reloaded before the change.
            reason: Why it is appealed, for the audit log.
            actor: Who appeals, for the audit log.
        """
        with self._edit_essay(EssayAction.APPEAL, essay) as (tx, _, update):
            update.state = update.state.with_appeal(update.essay)
            queue_repository.bar_earlier_raters(tx, essay.number)
            audit_log.record_action(
                tx, actor, "appeal.opened", essay.prompt, essay.id, reason=reason
            )
        return update.essay

    def override_result(self, essay: Essay, request: OverrideRequest, *, actor: str) -> Essay:
        """Set an essay's result, which also ends an open appeal.

        Args:
            essay: The essay, which is reloaded before the change.
            request: The score on the final scales, or the code, with the reason for the audit log.
            actor: Who overrides, for the audit log.
        """
        with self._edit_essay(EssayAction.OVERRIDE, essay) as (tx, resolver, update):
            instructions = resolver.get_instructions(update.essay)
            values = validate_scores(request, instructions, is_single_rater=False)
            code_scores = resolver.get_policy(essay).code_scores
            locked_result = LockedResult(
                final_score=code_scores.get(values.code) if values.code else values.score,
                condition_code=values.code,
                final_traits=values.traits,
                decided_by=DecidedBy.OVERRIDE,
                reason="An admin overrode the result.",
                rating_count=len(update.state.ratings),
            )
            update.state = update.state.with_locked_result(locked_result)
            audit_log.record_action(
                tx, actor, "essay.overridden", essay.prompt, essay.id, reason=request.reason
            )
        return update.essay

    @contextmanager
    def _edit_essay(
        self, action: EssayAction, essay: Essay
    ) -> Iterator[tuple[Transaction, ScoreResolver, EssayUpdate]]:
        """Reload `essay`, check `action`, and yield an update, which is resolved and stored."""
        with self._database.write() as tx:
            essay = essay_repository.reload_essay(tx.connection, essay)
            with self._score_service.edit_essays(tx, [essay]) as (resolver, updates):
                essay_states.require_action_allowed(
                    action, essay, is_sitting_closed=resolver.is_sitting_closed(essay)
                )
                update = updates[essay.id]
                yield tx, resolver, update
                update.resolve(resolver, tx.now)
