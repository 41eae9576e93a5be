"""Summarize sittings, and list their essays' results."""

from collections import Counter, defaultdict

from corater.schema.outcome import Outcome, Status
from corater.schema.referral import Referral
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import sitting_repository, sitting_totals
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import queue_repository
from corater_services.coordinator.sittings import summary
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.sittings import Sitting, SittingResultsPage, UndecidedEssay

_MAX_LISTED_ESSAYS = 20
"""How many undecided essays a sitting lists for each value of `WaitsFor`."""


class SittingService:
    """Limits each API key to its prompts and sittings. The caller must check the key's role."""

    def __init__(self, database: Database, models: ModelRegistry) -> None:
        """Serve the sittings in `database`. `models` supplies the scales of their scores."""
        self._database, self._models = database, models

    def list_sittings(self, key: ApiKey) -> list[Sitting]:
        """Return the sittings whose form or essays `key` may see, newest first."""
        with self._database.read() as connection:
            return summary.list_sittings(connection, key)

    def get_sitting(self, key: ApiKey, name: str) -> Sitting:
        """Return the sitting `name`, with its oldest undecided essays if `key` may see outcomes."""
        with self._database.read() as connection:
            sitting = summary.require_sitting(connection, key, name)
            warnings = summary.list_warnings(connection, self._models, key, sitting)
            oldest_essays = [
                essay
                for waits_for, count in sitting.waiting_for.items()
                if count and permissions.can_view_outcomes(key)
                for essay in sitting_repository.list_essays(
                    connection, key, name, waits_for, limit=_MAX_LISTED_ESSAYS
                )
            ]
            numbers = [essay.number for essay in oldest_essays]
            assignments = queue_repository.load_assignments(connection, numbers)
        skip_counts = Counter(
            number
            for (number, _), assignment in assignments.items()
            if assignment.skipped_at is not None
        )
        summaries = [_summarize_essay(essay, skip_counts[essay.number]) for essay in oldest_essays]
        return sitting.model_copy(update={"warnings": warnings, "oldest": summaries})

    def count_essays_by_status(self, key: ApiKey) -> dict[str, dict[Status, int]]:
        """Count each prompt's essays by status, over the sittings that `key` may see."""
        counts: dict[str, dict[Status, int]] = defaultdict(lambda: dict.fromkeys(Status, 0))
        with self._database.read() as connection:
            for count_key, total in sitting_totals.read_counts(connection, key).items():
                counts[count_key.prompt][Status(count_key.status)] += total
        return counts

    def list_results(
        self, key: ApiKey, name: str, after: int = 0, limit: int = 1000
    ) -> SittingResultsPage:
        """List the outcomes that `key` may see in the sitting `name`, in order of acceptance.

        The page has at most `limit` outcomes, and starts from the cursor `after`.
        """
        with self._database.read() as connection:
            summary.require_sitting(connection, key, name)
            page = sitting_repository.list_essays(connection, key, name, after=after, limit=limit)
        next_cursor = page[-1].number if len(page) == limit else None
        results = [_build_result(essay, key) for essay in page]
        return SittingResultsPage(results=results, next=next_cursor)


def _build_result(essay: Essay, key: ApiKey) -> Outcome:
    """Build the outcome without any welfare referral, since exported results are passed on."""
    outcome = essay.to_outcome(key)
    if Referral.WELFARE not in outcome.referrals:
        return outcome
    referrals = tuple(kind for kind in outcome.referrals if kind is not Referral.WELFARE)
    return outcome.model_copy(update={"referrals": referrals})


def _summarize_essay(essay: Essay, skip_count: int) -> UndecidedEssay:
    fields = {
        name: getattr(essay, name) for name in UndecidedEssay.model_fields.keys() - {"passed_on"}
    }
    return UndecidedEssay(**fields, passed_on=skip_count)
