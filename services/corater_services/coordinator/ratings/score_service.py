"""Applying verdicts, ratings and erasures to essays' final scores and to the audit sample."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from corater.advisories.reasons import REASONS
from corater.schema.outcome import Advisory, ConditionCode, Status, Verdict
from corater_services.coordinator.db.database import Connection, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models import acceptance_gate
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import essay_states
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.audit_observer import AuditObserver
from corater_services.coordinator.ratings.audit_sample import AuditRating
from corater_services.coordinator.ratings.blanks import is_blank
from corater_services.coordinator.ratings.essay_states import EssayAction
from corater_services.coordinator.ratings.review_state import (
    PolicySnapshot,
    ReviewState,
    VerdictSnapshot,
)
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.coordinator.ratings.verdict_adjustments import (
    collect_proposed_codes,
    find_unreleasable_scores,
    restore_decided_result,
)
from corater_services.schemas.ratings import PolicyKind

DEFAULT_DOUBLE_RATE = 0.2
"""The fraction of essays that are rated twice while their prompt has no model."""

_NO_MODEL_VERDICT = Verdict(
    status=Status.NEEDS_REVIEW, reason="It came while its prompt had no model, so readers mark it."
)
_BLANK_VERDICT = Verdict(
    status=Status.UNSCORABLE,
    advisories=(Advisory.BLANK,),
    reason=REASONS[Advisory.BLANK],
    condition_code=ConditionCode.BLANK,
)
SITTING_CLOSED_VERDICT = Verdict(
    status=Status.FAILED, reason="Its sitting was closed before it was scored."
)


@dataclass(slots=True)
class EssayUpdate:
    """The latest versions of an essay and its review state, within `ScoreService.edit_essays`."""

    essay: Essay
    state: ReviewState

    def resolve(self, resolver: ScoreResolver, now: float) -> None:
        """Decide the final score again with `resolver`, at the transaction's time `now`."""
        self.essay, self.state = resolver.resolve(self.essay, self.state, now)


class ScoreService:
    """Keeps final scores, review states and drift monitors consistent with each change.

    Each method runs in the caller's transaction `tx`.

    Args:
        models: The source of scales, and of whether a model may release scores.
        monitors: The drift monitors, which receive first verdicts and audit ratings.
        default_audit_rate: The probability of an audit on prompts whose policy sets none.
    """

    def __init__(
        self, models: ModelRegistry, monitors: AuditObserver, default_audit_rate: float
    ) -> None:
        self._models, self._monitors = models, monitors
        self._default_audit_rate = default_audit_rate
        self._random = random.Random()

    def apply_policies(self, tx: Transaction, essays_with_verdicts: Sequence[Essay]) -> list[Essay]:
        """Draw the audit sample and apply each prompt's policy to new verdicts.

        Args:
            tx: The transaction that records the verdicts.
            essays_with_verdicts: The essays with their new verdicts, which are not yet stored.

        Returns:
            The essays as the caller must store them, in the same order.
        """
        resolver = ScoreResolver(tx.connection, self._models, essays_with_verdicts)
        held_essay_numbers = find_unreleasable_scores(
            tx.connection, self._models, essays_with_verdicts
        )
        essay_numbers = [essay.number for essay in essays_with_verdicts]
        has_earlier_verdict = rating_repository.find_essays_with_history(
            tx.connection, essay_numbers
        )
        stored_states = rating_repository.load_review_states(tx.connection, has_earlier_verdict)
        # An unrated audit leaves its sample here, and joins the new model version's sample below.
        self._monitors.remove_from_sample(
            tx, [state for state in stored_states.values() if state.audit.needs_rating]
        )
        proposed_codes = collect_proposed_codes(tx.connection, essays_with_verdicts)

        resolved_essays, first_verdicts, new_states, audited_states = [], [], [], []
        for essay in essays_with_verdicts:
            policy, state = resolver.get_policy(essay), stored_states.get(essay.number)
            proposed_code = proposed_codes.get(essay.number)
            is_held, restored_result = essay.number in held_essay_numbers, None
            if resolver.is_sitting_closed(essay):
                # Discard the verdict, and restore the result from before a rescore, if any.
                if essay_and_result := restore_decided_result(tx, essay, state):
                    essay, restored_result = essay_and_result
                else:
                    essay = essay.with_verdict(SITTING_CLOSED_VERDICT, {}, tx.now)
                proposed_code, is_held = None, False
            elif is_held:
                essay = acceptance_gate.withhold_score(essay)

            # A rating made without a model may be training data, so it too counts as a rescore.
            is_rescore = has_earlier_verdict.get(essay.number) or (
                state is not None and state.has_rating_without_model
            )
            # A rescore may select essays by their scores, so only first verdicts are sampled.
            audit_probability = None
            if not is_rescore and essay.engine_status is not Status.FAILED:
                first_verdicts.append(essay)
                audit_probability = self._draw_audit(policy.audit_rate)

            is_released = policy.policy is PolicyKind.ENGINE and essay.final_score is not None
            if is_released and state is None and audit_probability is None:
                resolved_essays.append(essay)  # most essays: no review state is needed
                continue

            state = state or ReviewState(essay.number, essay.prompt, essay.sitting)
            if restored_result and not state.locked_result:
                state = state.with_locked_result(restored_result)
            # A rated essay keeps its policy in a rescore, or its raters' work could be lost.
            policy_snapshot = state.policy_snapshot
            if not (is_rescore and state.ratings):
                policy_snapshot = PolicySnapshot(policy.policy, policy.tolerance)
            verdict_snapshot = VerdictSnapshot(essay.reason, proposed_code, is_held)
            state = state.with_verdict(verdict_snapshot, policy_snapshot)
            state = state.with_audit_verdict(essay, audit_probability)
            is_audited = state.audit.needs_rating

            essay, state = resolver.resolve(essay, state, tx.now)
            resolved_essays.append(essay)
            new_states.append(state)
            if is_audited:
                audited_states.append(state)

        rating_repository.save_review_states(tx, new_states, stored_states)
        self._monitors.observe_verdicts(tx, first_verdicts, audited_states)
        self._monitors.count_ratings(tx, audited_states)
        return resolved_essays

    def queue_for_raters(
        self, tx: Transaction, essays_with_texts: Sequence[tuple[Essay, str]]
    ) -> list[Essay]:
        """Queue essays that have no model for raters, and draw the sample to be rated twice.

        Args:
            tx: The transaction that accepted the essays.
            essays_with_texts: Each essay with its text. A blank text gets the `blank` code.

        Returns:
            The essays as stored.
        """
        new_essays = [essay for essay, _ in essays_with_texts]
        with self.edit_essays(tx, new_essays) as (resolver, updates):
            for essay, text in essays_with_texts:
                update, policy = updates[essay.id], resolver.get_policy(essay)
                verdict = _BLANK_VERDICT if is_blank(text) else _NO_MODEL_VERDICT
                double_rate = policy.double_rate
                if double_rate is None:
                    double_rate = DEFAULT_DOUBLE_RATE
                update.essay = essay.with_verdict(verdict, {}, None)
                update.state = update.state.with_verdict(
                    VerdictSnapshot(verdict.reason, verdict.condition_code),
                    PolicySnapshot(policy.policy, policy.tolerance),
                    needs_double_rating=self._random.random() < double_rate,
                )
                update.resolve(resolver, tx.now)
        return [update.essay for update in updates.values()]

    def resolve_again(self, tx: Transaction, affected_essays: Sequence[Essay]) -> None:
        """Decide `affected_essays` again in `tx`, after code rules change or a sitting closes."""
        with self.edit_essays(tx, affected_essays) as (resolver, updates):
            for update in updates.values():
                update.resolve(resolver, tx.now)

    def remove_from_queue(self, tx: Transaction, waiting_essays: Sequence[Essay]) -> None:
        """Remove `waiting_essays` from the raters' queue, in `tx`."""
        stored_states = _load_states(tx.connection, waiting_essays)
        new_states = [state.without_queue_entry() for state in stored_states.values()]
        rating_repository.save_review_states(tx, new_states, stored_states)

    def erase_ratings(self, tx: Transaction, erased_essays: Sequence[Essay]) -> None:
        """Delete the ratings of `erased_essays` and remove them from the audit, in `tx`."""
        stored_states = _load_states(tx.connection, erased_essays)
        rating_repository.delete_review_states(tx, stored_states.values())
        self._monitors.remove_from_sample(
            tx, [state for state in stored_states.values() if not state.audit.is_counted]
        )
        audit_ratings = [
            AuditRating.from_state(stored_states[essay.number], essay.groups)
            for essay in erased_essays
            if essay.number in stored_states
        ]
        self._monitors.amend_ratings(tx, [(rating, None) for rating in audit_ratings if rating])

    def find_held_for_acceptance(
        self, connection: Connection, candidates: Sequence[Essay]
    ) -> set[int]:
        """Find the essays that wait for raters only because their model failed acceptance.

        Args:
            connection: The connection to query.
            candidates: The essays to check.

        Returns:
            The numbers of those essays.
        """
        waiting_essays = [essay for essay in candidates if essay.status is Status.NEEDS_REVIEW]
        return {
            number
            for number, state in _load_states(connection, waiting_essays).items()
            if state.verdict_snapshot.is_held_for_acceptance
        }

    def filter_rescorable(
        self, connection: Connection, candidates: Sequence[Essay], model_version: str | None
    ) -> list[Essay]:
        """Return the essays that may be rescored. A locked result forbids a change of scale.

        Args:
            connection: The connection to query.
            candidates: The essays to be rescored.
            model_version: The rescoring model, or None for each essay's current model.
        """
        resolver = ScoreResolver(connection, self._models, candidates)
        allowed_essays = [
            essay
            for essay in candidates
            if essay_states.is_action_allowed(
                EssayAction.RESCORE, essay, is_sitting_closed=resolver.is_sitting_closed(essay)
            )
        ]
        essays_changing_scale = [
            essay
            for essay in allowed_essays
            if resolver.get_instructions(essay).scale
            != resolver.get_instructions(essay, model_version).scale
        ]
        locked_numbers = {
            number
            for number, state in _load_states(connection, essays_changing_scale).items()
            if state.locked_result
        }
        return [essay for essay in allowed_essays if essay.number not in locked_numbers]

    @contextmanager
    def edit_essays(
        self, tx: Transaction, current_essays: Sequence[Essay]
    ) -> Iterator[tuple[ScoreResolver, dict[str, EssayUpdate]]]:
        """Yield a resolver and an update for each essay, by id, and then store what changed.

        Each changed outcome is appended to the feed, and the audit statistics are updated.

        Args:
            tx: The transaction to write in.
            current_essays: The essays as loaded in `tx`.
        """
        stored_states = _load_states(tx.connection, current_essays)
        originals = {
            essay.id: EssayUpdate(
                essay, stored_states.get(essay.number) or ReviewState.from_essay(essay)
            )
            for essay in current_essays
        }
        updates = {essay_id: replace(original) for essay_id, original in originals.items()}
        yield ScoreResolver(tx.connection, self._models, current_essays), updates

        changes = [
            (originals[essay_id], update)
            for essay_id, update in updates.items()
            if update != originals[essay_id]
        ]
        rating_repository.save_review_states(tx, [new.state for _, new in changes], stored_states)
        essay_changes = [(old.essay, new.essay) for old, new in changes if old.essay != new.essay]
        for stored_essay in essay_repository.update_essays(tx, essay_changes):
            updates[stored_essay.id].essay = stored_essay
        self._update_monitors(tx, changes)

    def _update_monitors(
        self, tx: Transaction, changes: Sequence[tuple[EssayUpdate, EssayUpdate]]
    ) -> None:
        # An invalidation removes the audit's rater, or replaces them with a later rater.
        reopened_states = [
            (old.state, new.state)
            for old, new in changes
            if old.state.audit.rater not in (None, new.state.audit.rater)
        ]
        self._monitors.reopen_audits(tx, reopened_states)
        reopened_numbers = {state.essay_number for state, _ in reopened_states}
        # A condition code clears the audit's machine score, which takes it out of the sample.
        states_leaving_sample = [
            old.state
            for old, new in changes
            if new.state.audit.machine_score is None
            and not old.state.audit.is_counted
            and old.essay.number not in reopened_numbers
        ]
        self._monitors.remove_from_sample(tx, states_leaving_sample)
        amendments = []
        for old, new in changes:
            if old_rating := AuditRating.from_state(old.state, old.essay.groups):
                new_rating = AuditRating.from_state(new.state, new.essay.groups)
                if new_rating != old_rating:
                    amendments.append((old_rating, new_rating))
        self._monitors.amend_ratings(tx, amendments)
        self._monitors.count_ratings(tx, [new.state for _, new in changes])

    def _draw_audit(self, prompt_audit_rate: float | None) -> float | None:
        """Draw an essay for the audit at random. Return the audit rate if drawn, or else None."""
        audit_rate = self._default_audit_rate if prompt_audit_rate is None else prompt_audit_rate
        return audit_rate if self._random.random() < audit_rate else None


def _load_states(connection: Connection, source_essays: Sequence[Essay]) -> dict[int, ReviewState]:
    return rating_repository.load_review_states(
        connection, [essay.number for essay in source_essays]
    )
