"""A rater's use of the queue: claiming the next essay, skipping one, and reopening one."""

from collections.abc import Callable
from dataclasses import replace

from corater.agreement.rater_scales import to_single_rater_scale
from corater.schema.referral import HighlightedText
from corater.schema.source_text import get_excluded_spans
from corater.text.markup import read_markup
from corater.text.unclear import is_unclear
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Connection, Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models.rater_instructions import RaterInstructions
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import queue_repository, validity_repository
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.qualification import assess_qualification
from corater_services.coordinator.ratings.queue_repository import RaterAssignment
from corater_services.coordinator.ratings.rating_recorder import is_admin_rating_in_person
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.coordinator.ratings.validity_repository import ValidityAssignment
from corater_services.coordinator.ratings.validity_selection import (
    ValiditySelector,
    load_instructions,
)
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ConflictError, ForbiddenError, NotFoundError
from corater_services.schemas.ratings import (
    AssignedEssay,
    QueueStats,
    Rating,
    RatingPurpose,
    RecentRating,
    ScoringPolicy,
    normalize_rater_name,
)

type SharedTextHighlighter = Callable[[ApiKey, Essay], HighlightedText | None]
"""Highlights the text that an essay shares with another, for a key that may access the essay."""

_MAX_RECENT_RATINGS = 20


class RatingQueue:
    """The raters' queue, in which validity essays look like live essays.

    Every method applies the API key's prompt and sitting limits. The caller checks roles.

    Args:
        database: The database that holds the ledger.
        models: Supplies the instructions shown with each essay.
        highlight_shared_text: Marks an essay whose `similar` referral was confirmed.
    """

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        highlight_shared_text: SharedTextHighlighter,
    ) -> None:
        self._database, self._models = database, models
        self._highlight_shared_text = highlight_shared_text

    def claim_next_essay(
        self, api_key: ApiKey, rater: str, prompt: str | None = None
    ) -> AssignedEssay | None:
        """Claim the next essay for a rater, or renew their claim.

        Args:
            api_key: The key that makes the claim.
            rater: The rater's name. If it is the name of an admin `api_key`, validity essays and
                essays that need a blind rating are skipped.
            prompt: Restricts the claim to one prompt's essays.

        Returns:
            What the rater is shown, or None if no essay is available to them.
        """
        if prompt is not None:
            self._models.resolve_version(api_key, prompt)  # raises if it is unknown or forbidden
        rater_id = normalize_rater_name(rater)
        with self._database.write() as tx:
            policies = _load_validity_policies(tx.connection, api_key, rater, prompt)
            selector = ValiditySelector(tx, self._models, api_key, rater_id, policies)
            if assignment := selector.renew_claim():
                return self._show_validity_essay(tx, api_key, rater, assignment)
            number, is_renewal = queue_repository.find_next_essay(
                tx,
                api_key,
                rater_id,
                prompt,
                can_rate_blind=not is_admin_rating_in_person(api_key, rater),
                excluded_prompts=selector.blocked_prompts,
            )
            essay = None
            if number is not None:
                essay = essay_repository.load_by_numbers(tx.connection, [number])[number]
            if not is_renewal and (assignment := selector.claim_instead_of(essay)):
                return self._show_validity_essay(tx, api_key, rater, assignment)
            if essay is None:
                return None
            has_shared_text = queue_repository.claim_essay(tx, api_key, rater_id, essay.number)
            claimed_until = tx.now + queue_repository.CLAIM_SECONDS
            assigned_essay = self._load_live_essay(tx.connection, essay, claimed_until)
            scale = str(assigned_essay.scale)
            queue_repository.record_assignment(tx, essay.number, rater_id, scale)
            audit_log.record_action(
                tx, api_key.actor, "review.claimed", essay.prompt, essay.id, rater=rater
            )
        return self._add_highlights(api_key, essay, assigned_essay, has_shared_text)

    def release_essay(
        self, api_key: ApiKey, rater: str, essay_id: str, reason: str | None = None
    ) -> None:
        """Return an essay to the queue and bar `rater` from it. The call is idempotent.

        Args:
            api_key: The key named in the audit log.
            rater: The rater's name.
            essay_id: The id of an essay that the rater was shown.
            reason: The rater's explanation, for the audit log. It may quote the essay, so it is not
                kept for a validity essay.
        """
        with self._database.write() as tx:
            match _find_essay(tx.connection, api_key, rater, essay_id):
                case ValidityAssignment(skipped_at=None) as assignment:
                    skipped = replace(assignment, skipped_at=tx.now, claimed_until=None)
                    validity_repository.save_assignment(tx, skipped)
                    _log_validity_action(tx, api_key, "validity.released", rater, assignment)
                case Essay(), None:
                    raise ConflictError("This rater was not given the essay. Ask for the next one.")
                case Essay() as essay, RaterAssignment(skipped_at=None):
                    queue_repository.record_skip(tx, essay.number, normalize_rater_name(rater))
                    detail = {"rater": rater} | ({"reason": reason} if reason else {})
                    audit_log.record_actions(
                        tx, api_key.actor, "review.released", [(essay.prompt, essay.id, detail)]
                    )

    def list_recent_ratings(self, api_key: ApiKey, rater: str) -> list[RecentRating]:
        """List the latest valid ratings by `rater` that `api_key` entered, newest first."""
        with self._database.read() as connection:
            rows = rating_repository.list_latest_ratings(
                connection, api_key, rater, _MAX_RECENT_RATINGS, correctable_only=True
            )
            assignments = validity_repository.list_assignments(
                connection, rater_id=normalize_rater_name(rater)
            )
        rows += [
            (assignment.alias, assignment.prompt, rating)
            for assignment in assignments
            if (rating := assignment.valid_rating)
            and rating.key_name == api_key.name
            and api_key.can_access_prompt(assignment.prompt)
        ]
        ratings = sorted((_to_rater_view(*row) for row in rows), key=lambda view: -view.rated_at)
        return ratings[:_MAX_RECENT_RATINGS]

    def list_unqualified_prompts(self, api_key: ApiKey, rater: str) -> list[str]:
        """List the prompts that `api_key` may access and on which `rater` has yet to qualify."""
        with self._database.read() as connection:
            return [
                prompt
                for prompt, policy in _load_validity_policies(connection, api_key, rater).items()
                if policy.qualification_count
                and not assess_qualification(
                    validity_repository.list_assignments(
                        connection, rater_id=normalize_rater_name(rater), prompt=prompt
                    ),
                    policy.qualification_count,
                ).allows_live_essays
            ]

    def load_rated_essay(
        self, api_key: ApiKey, rater: str, essay_id: str
    ) -> tuple[AssignedEssay, RecentRating | None]:
        """Load an essay that `rater` has rated, so that the rating can be corrected.

        Args:
            api_key: A key whose name equals the rating's `key_name`.
            rater: The rater's name.
            essay_id: The id of an essay that the rater has rated.

        Returns:
            What the rater is shown, and their rating unless the essay's scale has since changed.
        """
        missing_error = NotFoundError(f"There is no essay {essay_id!r} among your reads.")
        with self._database.read() as connection:
            target = _find_essay(connection, api_key, rater, essay_id)
            if isinstance(target, ValidityAssignment):
                rating = target.valid_rating
                if rating is None or rating.key_name != api_key.name:
                    raise missing_error
                assigned_essay = self._load_validity_essay(connection, target)
                return assigned_essay, _to_rater_view(essay_id, target.prompt, rating)
            essay, assignment = target
            state = rating_repository.load_review_state(connection, essay.number)
            if state is None or (index := state.find_rating_index(rater)) is None:
                raise missing_error
            if (rating := state.ratings[index]).key_name != api_key.name:
                raise missing_error
            # A rating can be sent for any essay id, so a rating alone must not reveal the text.
            if rating.purpose is RatingPurpose.VOLUNTEERED and assignment is None:
                raise ForbiddenError(
                    f"Essay {essay.id!r} was not given to you here, so it cannot be shown. To "
                    "correct your score, send it again in the way that you sent the first."
                )
            is_usable = ScoreResolver(connection, self._models, [essay]).is_usable(essay, rating)
            assigned_essay = self._load_live_essay(connection, essay, None)
        shows_shared_text = state.has_shared_text and index >= state.first_deciding_index
        return (
            self._add_highlights(api_key, essay, assigned_essay, shows_shared_text),
            _to_rater_view(essay.id, essay.prompt, rating) if is_usable else None,
        )

    def list_queue_stats(self, api_key: ApiKey | None) -> list[QueueStats]:
        """Count the waiting essays of each prompt that `api_key` may access, or of all for None."""
        with self._database.read() as connection:
            stats_by_prompt = queue_repository.load_queue_stats(connection, api_key)
        return [
            stats_by_prompt.get(prompt) or QueueStats(prompt=prompt, waiting=0, oldest=None)
            for prompt in self._models.list_prompt_names()
            if api_key is None or api_key.can_access_prompt(prompt)
        ]

    def _add_highlights(
        self, api_key: ApiKey, essay: Essay, assigned_essay: AssignedEssay, has_shared_text: bool
    ) -> AssignedEssay:
        shared_text = self._highlight_shared_text(api_key, essay) if has_shared_text else None
        return assigned_essay.model_copy(update={"shared_text": shared_text})

    def _show_validity_essay(
        self, tx: Transaction, api_key: ApiKey, rater: str, assignment: ValidityAssignment
    ) -> AssignedEssay:
        _log_validity_action(tx, api_key, "validity.claimed", rater, assignment)
        return self._load_validity_essay(tx.connection, assignment)

    def _load_validity_essay(
        self, connection: Connection, assignment: ValidityAssignment
    ) -> AssignedEssay:
        prompt = assignment.prompt
        essays = validity_repository.list_essays(connection, prompt, assignment.essay_number)
        text = essays[0].text if essays else None
        instructions = load_instructions(connection, self._models, prompt)
        return _build_assigned_essay(
            assignment.alias, prompt, text, instructions, assignment.claimed_until
        )

    def _load_live_essay(
        self, connection: Connection, essay: Essay, claimed_until: float | None
    ) -> AssignedEssay:
        text = essay_repository.load_texts(connection, [essay.number]).get(essay.number)
        instructions = self._models.get_rater_instructions(
            connection, essay.prompt, essay.model_version
        )
        return _build_assigned_essay(essay.id, essay.prompt, text, instructions, claimed_until)


def _load_validity_policies(
    connection: Connection, api_key: ApiKey, rater: str, prompt: str | None = None
) -> dict[str, ScoringPolicy]:
    """Load the policies under which `rater` may get validity essays, of `prompt` or of any."""
    if is_admin_rating_in_person(api_key, rater):  # an admin can look up the agreed scores
        return {}
    return {
        name: policy
        for name, policy in rating_repository.load_validity_policies(connection).items()
        if api_key.can_access_prompt(name) and prompt in (None, name)
    }


def _find_essay(
    connection: Connection, api_key: ApiKey, rater: str, essay_id: str
) -> ValidityAssignment | tuple[Essay, RaterAssignment | None]:
    """Find the validity essay or the live essay that `rater` knows as `essay_id`.

    A live essay that arrives later may take an alias as its id. It hides the validity essay only
    from a rater who has been shown the live essay.
    """
    rater_id, assignment = normalize_rater_name(rater), None
    essay = essay_repository.load_by_ids(connection, [essay_id]).get(essay_id)
    if essay and not api_key.can_access_essay(essay.prompt, essay.sitting):
        essay = None
    if essay:
        assignments = queue_repository.load_assignments(connection, [essay.number])
        assignment = assignments.get((essay.number, rater_id))
    if assignment is None:
        target = validity_repository.find_assignments(connection, [essay_id]).get(essay_id)
        if target and target.is_visible_to(api_key, rater):
            return target
    if essay is None:
        raise NotFoundError(f"There is no essay {essay_id!r}.")
    return essay, assignment


def _log_validity_action(
    tx: Transaction, api_key: ApiKey, action: str, rater: str, assignment: ValidityAssignment
) -> None:
    detail = {"rater": rater, "validity_essay": assignment.essay_number}
    audit_log.record_actions(tx, api_key.actor, action, [(assignment.prompt, None, detail)])


def _build_assigned_essay(
    essay_id: str,
    prompt: str,
    text: str | None,
    instructions: RaterInstructions,
    claimed_until: float | None,
) -> AssignedEssay:
    if text is None:
        raise ConflictError("The essay has been erased, so there is nothing to read.")
    return AssignedEssay(
        id=essay_id,
        prompt=prompt,
        question=instructions.question,
        passage=instructions.passage,
        rubric=instructions.rubric,
        text=text,
        scale=to_single_rater_scale(instructions.scale),
        traits={name: to_single_rater_scale(scale) for name, scale in instructions.traits.items()},
        claimed_until=claimed_until,
        excluded_spans=get_excluded_spans(text) if is_unclear(read_markup(text)) else (),
    )


def _to_rater_view(essay_id: str, prompt: str, rating: Rating) -> RecentRating:
    visible_fields = rating.model_dump(include=set(RecentRating.model_fields))
    return RecentRating(id=essay_id, prompt=prompt, **visible_fields)
