"""The rules that hold a response which is outside the range where the model's score is reliable.

The settings were chosen on the training splits and on `benchmarks/holding/development.toml`.
"""

import numpy as np

from corater.advisories.estimation import estimate_upper_threshold
from corater.advisories.rules import FeatureColumns, Rule
from corater.schema.outcome import Advisory
from corater.schema.scale import Scale

# The fraction of all genuine responses that each rule should hold.
_UNFAMILIAR_WORDS_RATE = 0.018
_UNFAMILIAR_PHRASING_RATE = 0.027
_UNEVENNESS_RATE = 0.003
_CONCISE_RATE = 0.001
_OTHER_SUBJECT_RATE = 0.0025
_MAX_CONDITIONAL_RATE = 0.15
"""The largest fraction that a rule may hold of the responses that meet its preconditions. Without
it, most of the best answers to a hard question would be held."""
_MIN_SAMPLE_SIZE = 3
"""The number of responses that must meet a rule's preconditions for an estimate from them alone."""

_SHORT_ANSWER_COVARIATE_WEIGHT = 0.6
_SHORT_ANSWER_BOUNDS = (0.0, 6.0)
"""In standard deviations."""
_UNEVENNESS_BOUNDS = (4.2, 5.5)
"""`unevenness` is a z statistic, with nearly the same distribution on every prompt."""
_STRONG_PART_QUANTILE = 0.8
"""An uneven essay is held only if its stronger part is above this quantile of language quality. A
weak writer's errors also come in bursts, but gain nothing."""
_EXTREME_UNEVENNESS = 8.0
"""Above this, the stronger part need only be above the median."""
_CONCISE_BOUNDS = (2.4, 3.6)
"""In standard deviations: how far language quality must exceed the score."""
_OTHER_SUBJECT_BOUNDS = (2.5, 6.0)
"""In standard deviations, summed over two features."""


def fit_short_answer_rules(features: FeatureColumns, scale: Scale) -> dict[str, Rule]:
    """Learn the rules for short answers whose wording is unlike that of the training answers.

    Args:
        features: The held-out features and scores of the training answers.
        scale: The scale of the holistic score. The rule for its upper half is on phrases, and the
            rule for the rest is on words.
    """
    if "unfamiliar_words" not in features:
        return {}
    boundary = {"machine_score": (scale.min + scale.max) / 2 + scale.step / 4}
    words_rule = _build_rule("unfamiliar_words", upper_preconditions=boundary)
    phrasing_rule = _build_rule("unfamiliar_phrasing", preconditions=boundary)
    return _fit_standardized_rule(
        "unfamiliar_words",
        words_rule,
        {"unfamiliar_phrasing": _SHORT_ANSWER_COVARIATE_WEIGHT},
        features,
        _UNFAMILIAR_WORDS_RATE,
        _SHORT_ANSWER_BOUNDS,
    ) | _fit_standardized_rule(
        # The higher the score, the more familiar phrases it takes to support it.
        "unfamiliar_phrasing",
        phrasing_rule,
        {"unrounded_score": _SHORT_ANSWER_COVARIATE_WEIGHT},
        features,
        _UNFAMILIAR_PHRASING_RATE,
        _SHORT_ANSWER_BOUNDS,
    )


def fit_essay_rules(features: FeatureColumns, scale: Scale) -> dict[str, Rule]:
    """Learn the rules for essays that are uneven, brief but strong, or on another question.

    Args:
        features: The held-out features and scores of the training essays.
        scale: The scale of the holistic score.
    """
    strong_quality = float(np.quantile(features["language_quality"], _STRONG_PART_QUANTILE))
    uneven_rule = _build_rule(
        "unevenness",
        preconditions={"stronger_part_quality": strong_quality, "machine_score": scale.min},
    )
    rules = {"uneven": _fit_threshold(uneven_rule, features, _UNEVENNESS_RATE, _UNEVENNESS_BOUNDS)}
    # Weak writing is often brief or vague, so the rules below apply only to fluent writing.
    median_quality = _get_medians(features, "language_quality")
    rules["very_uneven"] = Rule(
        advisory=Advisory.UNUSUAL,
        feature="unevenness",
        threshold=_EXTREME_UNEVENNESS,
        preconditions={"stronger_part_quality": median_quality["language_quality"]},
    )
    concise_rule = _build_rule(
        "language_quality",
        preconditions=median_quality,
        upper_preconditions=_get_medians(features, "words", "unrounded_score"),
    )
    rules |= _fit_standardized_rule(
        "concise", concise_rule, {"unrounded_score": -1}, features, _CONCISE_RATE, _CONCISE_BOUNDS
    )
    subject_rule = Rule(
        advisory=Advisory.OFF_TOPIC,
        feature="core_word_use",
        threshold=0,
        is_lower_bound=True,
        preconditions=median_quality,
    )
    return rules | _fit_standardized_rule(
        "other_subject",
        subject_rule,
        {"subject_keyness": 1},
        features,
        _OTHER_SUBJECT_RATE,
        _OTHER_SUBJECT_BOUNDS,
    )


def _build_rule(
    feature: str,
    preconditions: dict[str, float] | None = None,
    upper_preconditions: dict[str, float] | None = None,
) -> Rule:
    """Return an `unusual` rule on `feature`, whose threshold is yet to be fitted."""
    return Rule(
        advisory=Advisory.UNUSUAL,
        feature=feature,
        threshold=0,
        preconditions=preconditions or {},
        upper_preconditions=upper_preconditions or {},
    )


def _get_medians(features: FeatureColumns, *names: str) -> dict[str, float]:
    return {name: float(np.median(features[name])) for name in names}


def _fit_standardized_rule(
    name: str,
    rule: Rule,
    covariates: dict[str, float],
    features: FeatureColumns,
    rate: float,
    z_bounds: tuple[float, float],
) -> dict[str, Rule]:
    """Fit `rule` to a weighted sum of z scores: those of its feature and of `covariates`.

    `z_bounds` limit the threshold's distance from the mean of that sum. The result is empty if a
    feature is constant, as `core_word_use` is in a pooled model.
    """
    stds = {feature: float(features[feature].std()) for feature in (rule.feature, *covariates)}
    if min(stds.values()) < 1e-6:
        return {}
    unit = stds[rule.feature]
    weights = {feature: weight * unit / stds[feature] for feature, weight in covariates.items()}
    rule = rule.model_copy(update={"covariates": weights})
    mean = float(rule.compute_values(features).mean()) * (-1 if rule.is_lower_bound else 1)
    low, high = (mean + unit * bound for bound in z_bounds)
    return {name: _fit_threshold(rule, features, rate, (low, high))}


def _fit_threshold(
    rule: Rule, features: FeatureColumns, rate: float, bounds: tuple[float, float]
) -> Rule:
    """Return `rule` with the threshold that `rate` of all new responses would violate.

    `bounds` clip the estimate. For a lower bound, they apply to the negated values.
    """
    sign = -1 if rule.is_lower_bound else 1
    values = sign * rule.compute_values(features)
    is_applicable = rule.apply_preconditions(np.ones(len(values), dtype=bool), features)
    threshold = bounds[1]
    if is_applicable.sum() >= _MIN_SAMPLE_SIZE:
        conditional_rate = min(rate / float(is_applicable.mean()), _MAX_CONDITIONAL_RATE)
        threshold = estimate_upper_threshold(values[is_applicable], conditional_rate)
    return rule.model_copy(update={"threshold": sign * float(np.clip(threshold, *bounds))})
