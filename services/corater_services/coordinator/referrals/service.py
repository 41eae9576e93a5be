"""List, show, create and resolve referrals."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from corater.referrals import highlights
from corater.referrals.similar import PromptContext, find_training_copies
from corater.referrals.words import extract_spaced_words
from corater.schema.outcome import Status
from corater.schema.prompt import Prompt
from corater.schema.referral import Checks, Referral
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.db.database import Connection, Database, Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.referrals import repository as referral_repository
from corater_services.coordinator.referrals.checker import ReferralChecker
from corater_services.coordinator.referrals.repository import NewReferral, OpenReferralStats
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ConflictError, InvalidRequestError, NotFoundError
from corater_services.schemas.referrals import (
    CreateReferralRequest,
    ReferralDetail,
    ReferralInfo,
    ReferralList,
    ResolveReferralRequest,
)

_MAX_CACHED_PROMPT_CONTEXTS = 256
_MAX_ESSAYS_PER_BATCH = 200


class OpenReferrals(NamedTuple):
    """The oldest open referrals, and the totals of each kind."""

    stats: dict[Referral, OpenReferralStats]
    welfare: list[ReferralInfo]
    similar_groups: list[tuple[ReferralInfo, int]]
    """The first `similar` referral of each group, with the group's number of open referrals."""


class ReferralService:
    """Limits each API key to its prompts and sittings. The caller must check the key's role.

    Nothing here is logged, since the log's readers may lack permission to see referrals.
    """

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        checks: Checks,
        send_to_raters: Callable[[Transaction, Sequence[Essay], str], object],
    ) -> None:
        """Create the service.

        Args:
            database: Stores the referrals.
            models: Gives each prompt's own text and training essays.
            checks: Which kinds of referral to detect.
            send_to_raters: Queues essays with confirmed shared text for raters, for an actor.
        """
        self._database, self._models, self.checks = database, models, checks
        self._send_to_raters = send_to_raters
        self._load_cached_prompt_context = lru_cache(_MAX_CACHED_PROMPT_CONTEXTS)(
            self._load_prompt_context
        )
        self.checker = ReferralChecker(database, checks, self._get_prompt_context)

    def list_referrals(
        self, key: ApiKey, kind: Referral | None, resolved: bool, after: int, limit: int
    ) -> ReferralList:
        """List the open, or else the `resolved`, referrals that `key` may see, oldest first.

        The page has at most `limit` referrals, with ids above `after`, and of `kind` if given.
        """
        with self._database.read() as connection:
            page = referral_repository.list_referrals(
                connection, key, kind, resolved=resolved, after=after, limit=limit
            )
        return ReferralList(results=page, next=page[-1].id if len(page) == limit else None)

    def summarize_open_referrals(self, key: ApiKey | None) -> dict[Referral, OpenReferralStats]:
        """Summarize the open referrals by kind: those that `key` may see, or all if it is None."""
        with self._database.read() as connection:
            return referral_repository.summarize_open_referrals(connection, key)

    def list_open_referrals(self, key: ApiKey, limit: int) -> OpenReferrals:
        """Return the oldest open referrals that `key` may see, at most `limit` of each kind."""
        with self._database.read() as connection:
            return OpenReferrals(
                referral_repository.summarize_open_referrals(connection, key),
                referral_repository.list_referrals(connection, key, Referral.WELFARE, limit=limit),
                referral_repository.list_open_groups(connection, key, limit),
            )

    def list_for_essay(self, key: ApiKey, essay: Essay) -> list[ReferralInfo]:
        """Return the referrals of `essay` that `key` may see, open or resolved."""
        with self._database.read() as connection:
            return referral_repository.list_for_essay(connection, key, essay.number)

    def list_group_members(self, key: ApiKey, group: int, limit: int) -> list[ReferralInfo]:
        """Return the first `limit` referrals that `key` may see in the group numbered `group`."""
        with self._database.read() as connection:
            return referral_repository.list_for_group(connection, key, group, limit)

    def get_referral_detail(self, key: ApiKey, referral_id: int) -> ReferralDetail:
        """Return the referral with `referral_id` and its highlighted texts, if `key` may see it.

        The highlights are computed now, so that the ledger holds no second copy of any text.
        """
        with self._database.read() as connection:
            referral = _require_referral(connection, key, referral_id)
            other_id = referral.other_essay_id or ""
            essays = essay_repository.load_by_ids(connection, {referral.essay_id, other_id})
            texts = essay_repository.load_texts(
                connection, [essay.number for essay in essays.values()]
            )
            essay = essays[referral.essay_id]
            may_be_training_essay = referral_repository.is_older_than_model(connection, essay)
        text = texts.get(essay.number, "")
        if referral.kind is Referral.WELFARE:
            highlighted_text = highlights.highlight_disclosures(text, self.checks.phrases)
            return ReferralDetail(**vars(referral), essay=highlighted_text)
        prompt_ngrams, training_index = self._get_prompt_context(essay.prompt, essay.model_version)
        other_text = texts.get(essays[other_id].number, "") if other_id in essays else ""
        training_matches = (
            find_training_copies([extract_spaced_words(text)], training_index)
            if training_index and not may_be_training_essay
            else []
        )
        best_match = max(training_matches, key=lambda match: len(match.hashes), default=None)
        return ReferralDetail(
            **vars(referral),
            essay=highlights.highlight_shared_text(text, other_text, prompt_ngrams),
            other_essay=(
                highlights.highlight_shared_text(other_text, text, prompt_ngrams)
                if other_text
                else None
            ),
            training_essay=None if best_match is None else best_match.other_essay + 1,
        )

    def create_referral(self, key: ApiKey, essay: Essay, request: CreateReferralRequest) -> None:
        """Refer `essay` as `request` says, on behalf of the rater who holds `key`."""
        if essay.status is Status.ERASED:
            raise ConflictError(
                f"Essay {essay.id!r} is erased. Tell the person who handles referrals."
            )
        with self._database.write() as tx:
            new_referral = NewReferral(essay.number, request.kind, key.actor, request.reason)
            referral_repository.add_referrals(tx, [new_referral])

    def resolve_referral(
        self, key: ApiKey, referral_id: int, request: ResolveReferralRequest
    ) -> ReferralInfo:
        """Resolve `referral_id` on behalf of `key`, as `request` says. It is idempotent.

        A confirmed referral's essay goes to raters, unless its result can no longer change.

        Raises:
            ConflictError: The referral is already resolved in another way or by another key.
        """
        with self._database.write() as tx:
            referral = _require_referral(tx.connection, key, referral_id)
            if request.confirmed and referral.kind is not Referral.SIMILAR:
                raise InvalidRequestError(
                    "confirmed applies only to a similar referral. Resolve this one without it."
                )
            resolution = referral.resolved_by, referral.note, referral.confirmed
            if referral.resolved_by and resolution != (key.actor, request.note, request.confirmed):
                raise ConflictError(
                    f"Referral {referral_id} has been resolved by {referral.resolved_by}."
                )
            numbers = referral_repository.resolve_referral(tx, referral, key.actor, request)
            if request.confirmed:
                for batch in batched(sorted(numbers), _MAX_ESSAYS_PER_BATCH, strict=False):
                    essays = essay_repository.load_by_numbers(tx.connection, batch)
                    self._send_to_raters(tx, list(essays.values()), key.actor)
            return _require_referral(tx.connection, key, referral_id)

    def collect_metrics(self) -> list[Metric]:
        """Return gauges labelled only by kind, so that they reveal no essay, prompt or sitting."""
        count_gauge = GaugeMetricFamily(
            "corater_referrals_open", "Open referrals.", labels=["kind"]
        )
        age_gauge = GaugeMetricFamily(
            "corater_referral_age_seconds", "The age of the oldest open referral.", labels=["kind"]
        )
        stats_by_kind, now = self.summarize_open_referrals(None), time.time()
        for kind in Referral:
            stats = stats_by_kind.get(kind, OpenReferralStats(0, now))
            count_gauge.add_metric([kind], stats.total)
            age_gauge.add_metric([kind], max(0, now - stats.oldest_raised_at))
        return [count_gauge, age_gauge]

    def _get_prompt_context(self, prompt: str, version: str) -> PromptContext:
        with self._database.read() as connection:
            instructions = self._models.get_rater_instructions(connection, prompt, version)
        return self._load_cached_prompt_context(
            prompt, version, instructions.question, instructions.passage
        )

    def _load_prompt_context(
        self, prompt: str, version: str, question: str, passage: str
    ) -> PromptContext:
        prompt_context = PromptContext()
        if version != NO_MODEL:
            prompt_context = PromptContext.from_model(
                ModelFile.from_bytes(self._models.get_model_bytes(version)), prompt
            )
        return prompt_context.with_prompts([Prompt(question=question, passage=passage)])


def _require_referral(connection: Connection, key: ApiKey, referral_id: int) -> ReferralInfo:
    if referral := referral_repository.find_referral(connection, key, referral_id):
        return referral
    raise NotFoundError(f"There is no referral {referral_id}. It goes when its essay is erased.")
