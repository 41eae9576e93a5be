"""Comparing two models' verdicts on the same essays, with each other and with raters' scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from corater.agreement import statistics
from corater.agreement.intervals import Estimate, Jackknife
from corater.agreement.metrics import compute_agreement
from corater.agreement.rater_scales import compute_single_rater_agreement
from corater.schema.outcome import Status
from corater_services.coordinator.db.database import Connection, Database
from corater_services.coordinator.models import shadow_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.models.shadow_repository import StoredVerdict
from corater_services.schemas.errors import InvalidRequestError, NotFoundError
from corater_services.schemas.models import ShadowComparison

_MAX_COMPARED_ESSAYS = 10_000
_MIN_RATINGS = 30
"""With fewer, the jackknife interval is too unreliable to name the better model."""

type _VerdictsByVersion = Mapping[str, Mapping[int, StoredVerdict]]


def compare_shadow_model(
    database: Database,
    models: ModelRegistry,
    load_human_scores: Callable[[Connection, Sequence[int]], dict[int, float]],
    prompt: str,
    version: str | None,
    against: str | None,
) -> ShadowComparison:
    """Compare two models on the latest essays that both have judged.

    Args:
        database: The database that holds the verdicts.
        models: The source of the prompt's models and their scales.
        load_human_scores: Maps essay numbers to a rater's score for the essays that have one.
        prompt: The prompt's name.
        version: The first model. By default the current shadow model, or else the newest model
            that shares essays with another.
        against: The second model. By default the active model, unless `version` is not in shadow
            and shares no essay with it: then the model with the newest shared essay.
    """
    prompt_info = models.get_prompt(prompt)
    scales = {info.version: info.scale for info in models.list_models() if prompt in info.prompts}
    with database.read() as connection:
        verdicts = shadow_repository.load_verdicts(connection, prompt, scales, _MAX_COMPARED_ESSAYS)
    version = version or prompt_info.shadow or next(filter(verdicts.get, scales), None)
    if version is None:
        raise NotFoundError(
            f"No model is in shadow on {prompt!r}. Start one, or name an earlier one."
        )
    scale, active = models.require_model_for_prompt(prompt, version).scale, prompt_info.active
    if active is None:
        raise NotFoundError(f"No model is active for the prompt {prompt!r}. Activate one.")

    versions_on_scale = [name for name in scales if str(scales[name]) == str(scale)]
    partners = _list_partners(verdicts, version, versions_on_scale)
    if against is None:
        uses_active = version == prompt_info.shadow or active in partners or not partners
        against = active if uses_active else partners[0]
    elif against == version or against not in versions_on_scale:
        raise InvalidRequestError(
            f"against must be another model of {prompt!r} that scores from {scale}, and "
            f"{against!r} is not."
        )
    numbers = verdicts[version].keys() & verdicts[against].keys() if against in partners else set()
    pairs = {number: (verdicts[version][number], verdicts[against][number]) for number in numbers}
    score_pairs = {
        number: (first.machine_score, second.machine_score)
        for number, (first, second) in pairs.items()
        if first.machine_score is not None and second.machine_score is not None
    }
    with database.read() as connection:
        human_scores = load_human_scores(
            connection,
            [
                number
                for number in score_pairs
                if pairs[number][0].essay_version in versions_on_scale
            ],
        )

    model_agreement = first_agreement = second_agreement = None
    qwk_gain = Estimate()
    if score_pairs:
        first_scores, second_scores = zip(*score_pairs.values(), strict=True)
        model_agreement = compute_agreement(second_scores, first_scores, scale)
    if ratings := list(human_scores.values()):
        first_scores, second_scores = zip(*(score_pairs[key] for key in human_scores), strict=True)
        first_agreement = compute_single_rater_agreement(ratings, first_scores, scale)
        second_agreement = compute_single_rater_agreement(ratings, second_scores, scale)
        qwk_gain = Jackknife(ratings, first_scores, second_scores).estimate(
            partial(statistics.compute_degradation, statistics.compute_qwk)
        )
    better, conclusion = _select_better_model(version, against, qwk_gain, len(ratings))
    return ShadowComparison(
        prompt=prompt,
        shadow=version,
        against=against,
        active=active,
        other_versions=[name for name in partners if name != against],
        essays=len(pairs),
        changed=sum(
            first.machine_score != second.machine_score for first, second in pairs.values()
        ),
        held_active=sum(second.status != Status.SCORED for _, second in pairs.values()),
        held_shadow=sum(first.status != Status.SCORED for first, _ in pairs.values()),
        between=model_agreement,
        reads=len(ratings),
        active_with_readers=second_agreement,
        shadow_with_readers=first_agreement,
        qwk_gain=qwk_gain,
        better=better,
        conclusion=conclusion,
    )


def _list_partners(
    verdicts: _VerdictsByVersion, version: str, other_versions: Sequence[str]
) -> list[str]:
    """List the `other_versions` that share an essay with `version`, by newest shared essay."""
    newest_numbers = {
        name: max(shared_numbers)
        for name in other_versions
        if name != version and (shared_numbers := verdicts[name].keys() & verdicts[version].keys())
    }
    return sorted(newest_numbers, key=lambda name: -newest_numbers[name])


def _select_better_model(
    version: str, against: str, qwk_gain: Estimate, rating_count: int
) -> tuple[str | None, str]:
    """Return the better version if the interval of `qwk_gain` excludes 0, and a sentence."""
    if rating_count < _MIN_RATINGS:
        return None, (
            f"It takes {_MIN_RATINGS} reads of these essays to say which model is better, and "
            f"they have {rating_count}."
        )
    if qwk_gain.value and qwk_gain.low and qwk_gain.high and qwk_gain.low * qwk_gain.high > 0:
        better = version if qwk_gain.value > 0 else against
        return better, (
            f"Model {better} is better: its QWK with readers is {abs(qwk_gain.value):.2f} higher, "
            f"on {rating_count:,} reads."
        )
    return None, f"Neither model is clearly better, on {rating_count:,} reads."
