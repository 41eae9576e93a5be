"""The statistics and the ratings of each rater, for routes, pages and sittings' reports."""

import threading
import time

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.database import Database, Transaction
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring.rater_statistics import compute_rater_statistics
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings import validity_repository
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import NotFoundError
from corater_services.schemas.raters import RaterRating, RaterRatingPage, RaterStatistics
from corater_services.schemas.ratings import Rating, normalize_rater_name

_STALE_SECONDS_PER_RATING = 0.001
"""Outdated statistics are reused for longer as they get more costly to compute."""
_MIN_RATINGS_FOR_STALE_CACHE = 5000


class RaterService:
    """Reports on the raters in `database`. `models` supplies the scales. Callers check roles."""

    def __init__(self, database: Database, models: ModelRegistry) -> None:
        self._database, self._models = database, models
        self._lock = threading.Lock()
        self._statistics: list[RaterStatistics] = []
        self._is_outdated, self._stale_deadline = True, 0.0
        database.commit_listeners.append(self._mark_outdated)

    def get_statistics(self, *, allow_stale: bool = False) -> list[RaterStatistics]:
        """Return the statistics of every rater on every prompt, from all their ratings.

        With `allow_stale`, a large ledger's statistics may omit the latest changes, so that a page
        that refreshes itself does not read every rating each time.
        """
        if allow_stale and time.monotonic() < self._stale_deadline:
            return self._statistics
        with self._lock:
            if self._is_outdated:
                self._is_outdated = False  # first, so that a concurrent commit is not missed
                try:
                    with self._database.read() as connection:
                        self._statistics = compute_rater_statistics(connection, self._models)
                except BaseException:
                    self._is_outdated = True
                    raise
                rating_count = sum(row.reads + row.validity_reads for row in self._statistics)
                if rating_count >= _MIN_RATINGS_FOR_STALE_CACHE:
                    stale_seconds = rating_count * _STALE_SECONDS_PER_RATING
                    self._stale_deadline = time.monotonic() + stale_seconds
            return self._statistics

    def compute_sitting_statistics(self, api_key: ApiKey, sitting: str) -> list[RaterStatistics]:
        """Compute the raters' statistics in `sitting`, on the prompts that `api_key` may access."""
        api_key.require_sitting_access(sitting)
        with self._database.read() as connection:
            statistics = compute_rater_statistics(connection, self._models, sitting)
        return [row for row in statistics if api_key.can_access_prompt(row.prompt)]

    def list_ratings(
        self, api_key: ApiKey, rater: str, prompt: str | None, after: int, limit: int
    ) -> RaterRatingPage:
        """List a rater's ratings, newest first, with invalidated ones and those of validity essays.

        Args:
            api_key: Restricts the prompts. Only an admin key is given the rationales.
            rater: The rater's name.
            prompt: Restricts the ratings to one prompt.
            after: How many ratings to skip.
            limit: The maximum page size.

        Raises:
            NotFoundError: `api_key` can see no such rating.
        """
        with self._database.read() as connection:
            assignments = validity_repository.list_assignments(
                connection, rater_id=normalize_rater_name(rater), prompt=prompt
            )
            # This many ratings of live essays precede the page, wherever the others fall.
            offset = max(after - len(assignments), 0)
            start, end = after - offset, after - offset + limit
            rows = rating_repository.list_latest_ratings(
                connection, api_key, rater, end + 1, offset=offset, prompt=prompt
            )
        shows_rationale = permissions.can_manage_validity_essays(api_key)
        entries = [_build_entry(*row) for row in rows] + [
            _build_entry(
                assignment.alias,
                assignment.prompt,
                assignment.rating,
                validity_essay=assignment.essay_number,
                agreed_score=assignment.agreed_score,
                rationale=assignment.rationale if shows_rationale else None,
            )
            for assignment in assignments
            if assignment.rating and api_key.can_access_prompt(assignment.prompt)
        ]
        if not (entries or after):
            raise NotFoundError(f"There is no read by {rater!r}. List the raters to find the name.")
        entries.sort(key=lambda entry: -entry.rated_at)
        return RaterRatingPage(
            reads=entries[start:end], next=after + limit if len(entries) > end else None
        )

    def _mark_outdated(self, _tx: Transaction) -> None:
        self._is_outdated = True


def _build_entry(essay_id: str, prompt: str, rating: Rating, **fields: object) -> RaterRating:
    rating_fields = rating.model_dump(include=set(RaterRating.model_fields))
    return RaterRating.model_validate({"id": essay_id, "prompt": prompt} | rating_fields | fields)
