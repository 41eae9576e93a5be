"""The operations on ratings and policies that routes and pages call on behalf of an API key."""

from collections.abc import Sequence

from corater.schema.outcome import Status
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Connection, Database
from corater_services.coordinator.essays import change_log, sitting_repository
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.appeals import AppealService
from corater_services.coordinator.ratings.audit_observer import AuditObserver
from corater_services.coordinator.ratings.export import build_training_row
from corater_services.coordinator.ratings.invalidation import InvalidationService
from corater_services.coordinator.ratings.queue import RatingQueue, SharedTextHighlighter
from corater_services.coordinator.ratings.rating_batches import RatingBatchRecorder
from corater_services.coordinator.ratings.score_combination import get_default_tolerance
from corater_services.coordinator.ratings.score_history import describe_score_history
from corater_services.coordinator.ratings.score_resolution import ScoreResolver
from corater_services.coordinator.ratings.score_service import DEFAULT_DOUBLE_RATE, ScoreService
from corater_services.coordinator.ratings.validity_selection import DEFAULT_VALIDITY_RATE
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ApiError, InvalidRequestError
from corater_services.schemas.ratings import (
    EssayRatings,
    EssayRead,
    ExportPage,
    RatingReceipt,
    ScoringPolicy,
)

_MAX_ESSAYS_PER_TRANSACTION = 200
_CODE_RULE_FIELDS = {"automatic_codes", "code_scores"}


class RatingService:
    """The entry point to ratings, policies, the raters' queue and appeals.

    Methods apply the API key's prompt and sitting limits, except that the caller must check access
    to an `essay` argument. The caller also checks roles.

    Args:
        database: The database that holds the ledger.
        models: The source of prompts and their scales.
        monitors: The drift monitors, which receive first verdicts and audit ratings.
        default_audit_rate: The probability of an audit on prompts whose policy sets none.
        highlight_shared_text: Marks an essay whose `similar` referral was confirmed.
    """

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        monitors: AuditObserver,
        default_audit_rate: float,
        highlight_shared_text: SharedTextHighlighter,
    ) -> None:
        self._database, self._models = database, models
        self._default_audit_rate = default_audit_rate
        self.scores = ScoreService(models, monitors, default_audit_rate)
        self.queue = RatingQueue(database, models, highlight_shared_text)
        self.invalidation = InvalidationService(database, models, self.scores, monitors)
        self._recorder = RatingBatchRecorder(models, self.scores, monitors)
        self.appeals = AppealService(database, self.scores)

    def add_ratings(
        self, api_key: ApiKey, requests: Sequence[EssayRead]
    ) -> list[RatingReceipt | ApiError]:
        """Record the rating `requests` of `api_key`, and return a receipt or an error for each."""
        with self._database.write() as tx:
            return self._recorder.record_ratings(tx, api_key, requests)

    def add_rating(self, api_key: ApiKey, request: EssayRead) -> RatingReceipt:
        """Record one rating `request` of `api_key`, and raise the error if it is rejected."""
        (result,) = self.add_ratings(api_key, [request])
        if isinstance(result, ApiError):
            raise result
        return result

    def get_ratings(self, api_key: ApiKey, essay: Essay) -> EssayRatings:
        """Return the ratings of `essay`, with notes (which may quote it) if `api_key` is admin."""
        with self._database.read() as connection:
            state = rating_repository.load_review_state(connection, essay.number)
        if state is None:
            return EssayRatings(reads=[], audit_probability=None)
        redactions = {} if permissions.can_view_rating_details(api_key) else {"note": None}
        return EssayRatings(
            reads=[rating.model_copy(update=redactions) for rating in state.ratings],
            audit_probability=state.audit.probability,
            invalidated=[
                rating.model_copy(update=redactions) for rating in state.invalidated_ratings
            ],
        )

    def explain_final_score(self, api_key: ApiKey, essay: Essay) -> list[str]:
        """Explain the final score of `essay`. Ratings are listed only for an admin `api_key`."""
        with self._database.read() as connection:
            state = rating_repository.load_review_state(connection, essay.number)
            shows_ratings = permissions.can_view_rating_details(api_key)
            ratings = state.ratings if state and shows_ratings else ()
            outcomes = [
                change.outcome for change in change_log.list_essay_changes(connection, essay.number)
            ]
            resolver = ScoreResolver(connection, self._models, [essay])
            return list(describe_score_history(essay, ratings, outcomes, resolver))

    def get_policy(self, api_key: ApiKey, prompt: str) -> ScoringPolicy:
        """Return the policy of `prompt` with its defaults filled in, if `api_key` may access it."""
        api_key.require_prompt_access(prompt)
        scale = self._models.get_prompt(prompt).scale
        with self._database.read() as connection:
            stored_policy = rating_repository.load_policies(connection, [prompt])[prompt]
        defaults = {
            "tolerance": get_default_tolerance(scale, stored_policy.policy),
            "audit_rate": self._default_audit_rate,
            "double_rate": DEFAULT_DOUBLE_RATE,
            "validity_rate": DEFAULT_VALIDITY_RATE,
            "qualification_count": 0,
        }
        return ScoringPolicy.model_validate(defaults | stored_policy.model_dump(exclude_none=True))

    def update_policy(self, api_key: ApiKey, prompt: str, request: ScoringPolicy) -> ScoringPolicy:
        """Change a prompt's policy for essays scored from now on, and return the whole policy.

        The rules for codes also apply to the essays that have a code and no final score.

        Args:
            api_key: The key named in the audit log.
            prompt: The prompt's name.
            request: The new values. Fields that were not set explicitly are left unchanged.
        """
        api_key.require_prompt_access(prompt)
        scale = self._models.get_prompt(prompt).scale
        for code, score in request.code_scores.items():
            if not min(0, scale.min) <= score <= scale.max:
                raise InvalidRequestError(
                    f"The code {code} is worth {score:g}. Give 0, or a score from {scale}."
                )
        changes = request.model_dump(exclude_unset=True)
        with self._database.write() as tx:
            stored_policy = rating_repository.load_policies(tx.connection, [prompt])[prompt]
            rating_repository.save_policy(tx, prompt, stored_policy.model_copy(update=changes))
            audit_log.record_action(tx, api_key.actor, "policy.set", prompt, **changes)
        if changes.keys() & _CODE_RULE_FIELDS:
            for status in (Status.NEEDS_REVIEW, Status.UNSCORABLE):
                self._apply_code_rules(prompt, status)
        return self.get_policy(api_key, prompt)

    def export_rated_essays(
        self, api_key: ApiKey, prompt: str, after: int = 0, limit: int = 200
    ) -> ExportPage:
        """Return a page of essays with their raters' scores, on the prompt's current scale.

        Erased essays, codes and ratings on another scale are omitted.

        Args:
            api_key: Restricts the essays, and is named in the audit log.
            prompt: The prompt's name.
            after: The cursor from the previous page.
            limit: The maximum number of essays to examine.
        """
        active_version = self._models.resolve_version(api_key, prompt)
        rows = []
        with self._database.read() as connection:
            numbers = rating_repository.list_rated_essay_numbers(
                connection, api_key, prompt, after, limit
            )
            essays_by_number = essay_repository.load_by_numbers(connection, numbers)
            texts = essay_repository.load_texts(connection, numbers)
            resolver = ScoreResolver(connection, self._models, list(essays_by_number.values()))
            states = rating_repository.load_review_states(connection, texts)
            for number, state in sorted(states.items()):
                essay, text = essays_by_number[number], texts[number]
                if row := build_training_row(resolver, essay, state, text, active_version):
                    rows.append(row)
        with self._database.write() as tx:
            audit_log.record_action(tx, api_key.actor, "reads.exported", prompt, essays=len(rows))
        return ExportPage(essays=rows, next=numbers[-1] if len(numbers) == limit else None)

    def load_human_scores(
        self, connection: Connection, essay_numbers: Sequence[int]
    ) -> dict[int, float]:
        """Load each essay's first blind rating on its model's scale, unless that is a code.

        Args:
            connection: The connection to query.
            essay_numbers: The numbers of the essays to check. The result is keyed by number.
        """
        states = rating_repository.load_review_states(connection, essay_numbers)
        reviewed_essays = list(essay_repository.load_by_numbers(connection, states).values())
        resolver = ScoreResolver(connection, self._models, reviewed_essays)
        scores = {}
        for essay in reviewed_essays:
            ratings = resolver.filter_usable(essay, states[essay.number].ratings)
            score = next((rating.score for rating in ratings if rating.blind), None)
            if score is not None:
                scores[essay.number] = score * resolver.get_instructions(essay).scale.readers_summed
        return scores

    def _apply_code_rules(self, prompt: str, status: Status) -> None:
        """Resolve again the essays of `status` that have a code, except in closed sittings."""
        cursor: int | None = 0
        while cursor is not None:
            with self._database.write() as tx:
                page = essay_repository.list_by_status(
                    tx.connection, prompt, status, after=cursor, limit=_MAX_ESSAYS_PER_TRANSACTION
                )
                closed_sittings = sitting_repository.find_closed_sittings(tx.connection, page)
                coded_essays = [
                    essay
                    for essay in page
                    if essay.condition_code and essay.sitting not in closed_sittings
                ]
                self.scores.resolve_again(tx, coded_essays)
            cursor = page[-1].number if page else None
