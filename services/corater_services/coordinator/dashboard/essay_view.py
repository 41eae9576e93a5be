"""The data of an essay's page. A key gets each part only if the API would give it that part."""

from dataclasses import dataclass

from corater.errors import CoraterError
from corater.schema.outcome import Outcome
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import sitting_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.explanations.service import ExplanationService
from corater_services.coordinator.models.rater_instructions import RaterInstructions
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import essay_states
from corater_services.coordinator.ratings.essay_states import EssayAction
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.essays import EssayHistory
from corater_services.schemas.ratings import EssayRatings
from corater_services.schemas.referrals import ReferralInfo
lazy from corater.explanation import page as explanation_page

_MAX_RECENT_OUTCOMES = 20
_INVISIBLE_CHARACTERS = (
    " \N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
    "\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"
)


@dataclass
class EssayView:
    """The variables of `essay.html`. A part that the key may not see is None or empty."""

    essay_id: str
    instructions: RaterInstructions
    is_appealable: bool
    is_overridable: bool
    """Like `is_appealable`, True only if the key's permission and the essay's state allow it."""
    outcome: Outcome | None = None
    score_history: list[str] | None = None
    """The steps that led to the final score, as sentences."""
    explanation_html: str | None = None
    explanation_error: str | None = None
    """Why there is no explanation. Then `text` is shown in its place."""
    text: str | None = None
    essay_ratings: EssayRatings | None = None
    referrals: list[ReferralInfo] | None = None
    history: EssayHistory | None = None


class EssayViewService:
    """Assembles an essay's page from several domains."""

    def __init__(
        self,
        database: Database,
        essays: EssayService,
        explanations: ExplanationService,
        models: ModelRegistry,
        ratings: RatingService,
        referrals: ReferralService,
    ) -> None:
        """Create the service.

        Args:
            database: Tells whether the essay's sitting is closed.
            essays: Supplies the essay, its text and its history.
            explanations: Explains the machine score.
            models: Supplies the scales for the override form.
            ratings: Supplies the ratings, and the steps that led to the final score.
            referrals: Supplies the essay's referrals.
        """
        self._database = database
        self._essays = essays
        self._explanations = explanations
        self._models = models
        self._ratings = ratings
        self._referrals = referrals

    def find_view(self, key: ApiKey, pasted_id: str) -> EssayView | None:
        """Build the page of the essay `pasted_id`, or return None unless `key` finds one.

        An id may start or end with a space, so an exact match takes precedence over a stripped one.
        """
        stripped_id = pasted_id.strip(_INVISIBLE_CHARACTERS)
        essays = self._essays.find_essays(key, [pasted_id, stripped_id])
        essay = essays.get(pasted_id) or essays.get(stripped_id)
        return self._build_view(key, essay) if essay else None

    def list_recent_outcomes(self, key: ApiKey) -> list[Outcome] | None:
        """Return the outcomes for the search page, or None if `key` may not see outcomes."""
        if not permissions.can_view_outcomes(key):
            return None
        return self._essays.list_recent_outcomes(key, _MAX_RECENT_OUTCOMES)

    def _build_view(self, key: ApiKey, essay: Essay) -> EssayView:
        with self._database.read() as connection:
            is_closed = sitting_repository.is_in_closed_sitting(connection, essay)
            instructions = self._models.get_rater_instructions(
                connection, essay.prompt, essay.model_version
            )
        allowed_actions = {
            action
            for action in EssayAction
            if essay_states.is_action_allowed(action, essay, is_sitting_closed=is_closed)
        }
        view = EssayView(
            essay.id,
            instructions,
            is_appealable=EssayAction.APPEAL in allowed_actions and permissions.can_appeal(key),
            is_overridable=EssayAction.OVERRIDE in allowed_actions
            and permissions.can_override(key),
        )
        if permissions.can_view_outcomes(key):
            view.outcome = essay.to_outcome()
            try:
                view.explanation_html = explanation_page.render_fragment(
                    self._explanations.explain(essay)
                )
            except CoraterError as error:
                view.explanation_error = str(error)
            view.text = self._essays.get_text(essay)
            view.score_history = self._ratings.explain_final_score(key, essay)
        if permissions.can_view_ratings(key):
            view.essay_ratings = self._ratings.get_ratings(key, essay)
        if permissions.can_view_referrals(key):
            view.referrals = self._referrals.list_for_essay(key, essay)
        if permissions.can_view_audit_log(key):
            view.history = self._essays.get_history(key, essay.id)
        return view
