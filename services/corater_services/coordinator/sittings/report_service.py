"""Assembling a sitting's report from the ledger."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from corater.agreement.rater_scales import to_single_rater_scale
from corater.agreement.scores import MIN_GROUP_SIZE
from corater.schema.scale import Scale
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import sitting_totals
from corater_services.coordinator.essays.repository import NO_MODEL
from corater_services.coordinator.essays.sitting_totals import SittingCountKey
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring.rater_service import RaterService
from corater_services.coordinator.sittings import report_statistics, repository, summary
from corater_services.coordinator.sittings.candidate_service import CandidateService
from corater_services.coordinator.sittings.report_statistics import ScoredEssay
from corater_services.coordinator.sittings.repository import FinalScore, FirstRating
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import InvalidRequestError
from corater_services.schemas.sitting_report import PromptReport, SittingReport, SittingStatistics
from corater_services.schemas.sittings import Sitting


class SittingReportService:
    """Limits each API key to its sittings. The caller checks the key's role and prompt limits.

    Args:
        database: Stores the ledger.
        models: The source of the scales.
        candidates: Computes the totals.
        raters: Computes the raters' statistics.
    """

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        candidates: CandidateService,
        raters: RaterService,
    ) -> None:
        self._database, self._models = database, models
        self._candidates, self._raters = candidates, raters

    def build_report(self, key: ApiKey, name: str, earlier_name: str | None) -> SittingReport:
        """Build the report of the sitting `name` for `key`, compared with `earlier_name`.

        If `earlier_name` is None, it is the last earlier sitting with a prompt in common, if any.
        """
        with self._database.read() as connection:
            sitting = summary.require_sitting(connection, key, name)
            if earlier_name is None:
                earlier_sitting = _select_earlier(sitting, summary.list_sittings(connection, key))
            elif earlier_name == name:
                raise InvalidRequestError(f"compare must name another sitting than {name!r}.")
            else:
                earlier_sitting = summary.require_sitting(connection, key, earlier_name)
        can_view_raters = permissions.can_view_ratings(key)
        return SittingReport(
            **vars(self._compute_statistics(key, sitting)),
            created_at=time.time(),
            min_group_size=MIN_GROUP_SIZE,
            raters=self._raters.compute_sitting_statistics(key, name) if can_view_raters else [],
            earlier=self._compute_statistics(key, earlier_sitting) if earlier_sitting else None,
        )

    def _compute_statistics(self, key: ApiKey, sitting: Sitting) -> SittingStatistics:
        rows_by_prompt = defaultdict(list)
        candidate_groups: dict[str, dict[str, str]] = defaultdict(dict)
        with self._database.read() as connection:
            warnings = summary.list_warnings(connection, self._models, key, sitting)
            counts = sitting_totals.read_counts(connection, key, sitting.name)
            ratings = repository.load_first_ratings(connection, sitting.name)
            for row in repository.iter_final_scores(connection, sitting.name):
                rows_by_prompt[row.prompt].append(row)
                if row.candidate and row.groups:
                    candidate_groups[row.candidate] |= row.groups
        candidate_report = None
        if sitting.form:
            results = (result for _, result in self._candidates.iter_results(key, sitting.name))
            candidate_report = report_statistics.summarize_candidates(
                sitting.form, results, candidate_groups
            )
        return SittingStatistics(
            **sitting.model_dump(include={"name", "opened_at", "closed_at", "essays", "undecided"}),
            warnings=warnings,
            prompts=[
                _build_prompt_report(rows, ratings, counts, partial(self._load_scale, prompt))
                for prompt, rows in sorted(rows_by_prompt.items())
            ],
            candidates=candidate_report,
        )

    def _load_scale(self, prompt: str, version: str) -> Scale:
        with self._database.read() as connection:
            return self._models.get_rater_instructions(connection, prompt, version).scale


def _select_earlier(sitting: Sitting, newest_first: Sequence[Sitting]) -> Sitting | None:
    for other in newest_first:
        if other.opened_at < sitting.opened_at and set(other.prompts) & set(sitting.prompts):
            return other
    return None


def _build_prompt_report(
    rows: Sequence[FinalScore],
    ratings: Mapping[int, FirstRating],
    counts: Mapping[SittingCountKey, int],
    get_scale: Callable[[str], Scale],
) -> PromptReport:
    """Summarize one prompt's `rows`. `get_scale` returns its scale under a model version."""
    prompt, version_counts = rows[0].prompt, Counter(row.model_version for row in rows)
    scale = get_scale(version_counts.most_common(1)[0][0])
    versions_on_scale = {name for name in version_counts if str(get_scale(name)) == str(scale)}

    @cache
    def has_rater_scale(version: str | None) -> bool:
        return version is not None and (
            to_single_rater_scale(get_scale(version)) == to_single_rater_scale(scale)
        )

    def build_essay(row: FinalScore) -> ScoredEssay:
        essay, rating = ScoredEssay(row.final_score, row.groups or {}), ratings.get(row.number)
        if rating is None or not has_rater_scale(rating.model_version):
            return essay
        if rating.second_score is not None and has_rater_scale(rating.second_version):
            essay = essay._replace(rating_pair=(rating.score, rating.second_score))
        return essay._replace(
            machine_score=rating.machine_score,
            rating=rating.score * scale.readers_summed,
            is_audited=rating.is_audit,
        )

    def count_by_field(field: str) -> Counter[str]:
        totals: Counter[str] = Counter()
        for count_key, total in counts.items():
            if count_key.prompt == prompt and (label := getattr(count_key, field)):
                totals[label] += total
        return totals

    essays = [build_essay(row) for row in rows if row.model_version in versions_on_scale]
    scores = report_statistics.compute_distribution(
        [essay.final_score for essay in essays if essay.final_score is not None]
    )
    audited_essays = [essay for essay in essays if essay.is_audited]
    return PromptReport(
        prompt=prompt,
        scale=scale,
        model_versions=sorted(version_counts.keys() - {NO_MODEL}),
        essays=len(rows),
        undecided=count_by_field("waits_for").total(),
        decided_by=count_by_field("decided_by"),
        codes=count_by_field("code"),
        scores=scores,
        audit_agreement=report_statistics.compute_engine_agreement(audited_essays, scale),
        overall_agreement=report_statistics.compute_engine_agreement(essays, scale),
        rater_agreement=report_statistics.compute_rater_agreement(essays, scale),
        groups=report_statistics.summarize_essay_groups(essays, scores, scale),
    )
