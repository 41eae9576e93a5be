"""The advisory rules of a new model, and the estimation of their thresholds from training data."""

from typing import NamedTuple

import numpy as np

from corater.advisories.estimation import estimate_conditional_threshold, estimate_upper_threshold
from corater.advisories.rules import SCREENING_ADVISORIES, FeatureColumns, Rule
from corater.advisories.scope import fit_essay_rules, fit_short_answer_rules
from corater.schema.outcome import Advisory
from corater.schema.scale import Scale


class ThresholdSpec(NamedTuple):
    """How to learn an upper threshold, which `exceedance_rate` of genuine essays should exceed.

    The bounds clip the estimate, in case the training essays are few or include cheating.
    """

    advisory: Advisory
    exceedance_rate: float
    minimum: float
    maximum: float = np.inf


UPPER_THRESHOLDS = frozendict(
    words=ThresholdSpec(Advisory.TOO_LONG, 0.0005, 100),
    foreign_share=ThresholdSpec(Advisory.NOT_ENGLISH, 0.001, 0.2, 0.3),
    unknown_share=ThresholdSpec(Advisory.GIBBERISH, 0.001, 0.35, 0.5),
    gibberish_share=ThresholdSpec(Advisory.GIBBERISH, 0.002, 0.15, 0.4),
    babble_score=ThresholdSpec(Advisory.UNUSUAL, 0.0055, 0.4),
    off_topic_score=ThresholdSpec(Advisory.OFF_TOPIC, 0.002, 0.3),
    digression_share=ThresholdSpec(Advisory.OFF_TOPIC, 0.001, 0.3, 0.5),
    ending_change_point=ThresholdSpec(Advisory.OFF_TOPIC, 0.001, -3),
    opening_change_point=ThresholdSpec(Advisory.OFF_TOPIC, 0.001, -3),
    interleaving=ThresholdSpec(Advisory.OFF_TOPIC, 0.001, 0.2),
    unrelated_words=ThresholdSpec(Advisory.OFF_TOPIC, 0.002, 40),
    unrelated_topical_words=ThresholdSpec(Advisory.OFF_TOPIC, 0.01, 4),
    repeated_share=ThresholdSpec(Advisory.REPETITION, 0.001, 0.25, 0.45),
    copied_share=ThresholdSpec(Advisory.COPIED, 0.001, 0.3, 0.8),
    borrowed_share=ThresholdSpec(Advisory.COPIED, 0.001, 0.6, 1),
    longest_borrowing=ThresholdSpec(Advisory.COPIED, 0.001, 50),
    stuffed_share=ThresholdSpec(Advisory.STUFFING, 0.001, 0.08, 0.4),
    filler_evidence=ThresholdSpec(Advisory.STUFFING, 0.002, 6),
    linked_share=ThresholdSpec(Advisory.STUFFING, 0.001, 0.5, 0.8),
    rare_share=ThresholdSpec(Advisory.UNUSUAL, 0.001, 0.015),
    outlier_distance=ThresholdSpec(Advisory.UNUSUAL, 0.001, 3),
)
"""Keyed by the feature that the threshold applies to."""

THRESHOLDS_IF_LOWERED = frozendict(
    digression_share=ThresholdSpec(Advisory.OFF_TOPIC, 0.001, 0.1),
    ending_change_point=ThresholdSpec(Advisory.OFF_TOPIC, 0.002, -10),
    opening_change_point=ThresholdSpec(Advisory.OFF_TOPIC, 0.002, -10),
    stray_evidence=ThresholdSpec(Advisory.OFF_TOPIC, 0.007, 0),
    filler_evidence=ThresholdSpec(Advisory.STUFFING, 0.001, 3),
    restated_evidence=ThresholdSpec(Advisory.REPETITION, 0.001, 0),
    copied_words=ThresholdSpec(Advisory.COPIED, 0.002, 25),
    stuffed_words=ThresholdSpec(Advisory.STUFFING, 0.001, 6),
    gibberish_words=ThresholdSpec(Advisory.GIBBERISH, 0.001, 6),
)
"""Stricter thresholds, for an essay that would score lower without its suspect text. An essay that
exceeds such a threshold is held. The suspect text is counted in either case."""

_WORD_COUNT_FEATURES = frozendict(
    unknown_share="unknown_words", gibberish_share="gibberish_words", stuffed_share="stuffed_words"
)
"""A fraction of a few words is weak evidence: a correct answer may be a list of terms. So a rule on
one of these fractions also requires the matching word count to exceed what is usual in training
essays that have a high fraction."""
_WORD_COUNT_EXCEEDANCE_RATE = 0.002
_WORD_COUNT_BOUNDS = (6, 20)

_WEAK_SCORE_QUANTILE = 0.2
"""Weak writing is unusual too. An essay that scores below this quantile of the training essays
gains little by being unusual, so it is not held as `unusual`, nor for digressing."""

_STRONG_LANGUAGE_QUANTILE = 0.9
_STRONG_WRITING_FEATURES = ("babble_score", "outlier_distance")
"""Strong writing is unusual by these features, while babble is as well written as the essays that
it is stitched from. So their rules exempt language above `_STRONG_LANGUAGE_QUANTILE`."""

_COVARIATES = frozendict(
    babble_score={"verb_chunks_per_sentence": -0.2},
    off_topic_score={"language_quality": 1.0},
)
"""Corrections for what a feature measures by accident, which would hold weak writers more often:
run-on sentences vary more in length, and misspelled or vague words do not match the topic's."""

_CONTRADICTION_THRESHOLDS = frozendict(
    negation=ThresholdSpec(Advisory.UNUSUAL, 0.012, 0.5, 0.6),
    opposite_words=ThresholdSpec(Advisory.UNUSUAL, 0.005, 2, 7),
    swapped_terms=ThresholdSpec(Advisory.UNUSUAL, 0.006, 2.5, 14),
)
"""For short answers. The maximums apply only if there is a model answer: one edit to that answer
produces about that much evidence, and always merits review."""
_CONTRADICTION_MIN_SCORE_FRACTION = 0.75
"""A contradicting answer is held only if its score is above this fraction of the scale."""
_SHORT_ANSWER_RATE_MULTIPLIER = 0.4
"""Short answers have little room for padding, so the other rules' exceedance rates are reduced."""
_ESSAY_ONLY_FEATURES = (
    "digression_share",
    "interleaving",
    "ending_change_point",
    "opening_change_point",
    "stray_evidence",
    "babble_score",
)
"""These features compare parts of a text with each other, and a short answer has too few parts."""
_DIGRESSION_FEATURES = ("digression_share", "interleaving")
"""A genuine essay with a long example can exceed these thresholds, so they exclude no text."""

_MIN_TASK_WORDS_WITH_DISCLAIMER = 3
"""The task words required of a response whose writer also says that they cannot answer."""
_MAX_FRACTION_WITHOUT_TASK_WORDS = 0.2
"""If more of the training answers score without task words, as numbers do, none are required."""

# An essay is held for its length only beyond these multiples of the median word count. Between the
# two brief multiples, it is held only if it scores above `_WEAK_SCORE_QUANTILE`.
_LONG_MULTIPLE = 2
_BRIEF_MULTIPLE = 1 / 8
_VERY_BRIEF_MULTIPLE = 1 / 16
# A brevity threshold is capped at this multiple of this quantile of the word counts.
_SHORT_LENGTH_MULTIPLE = 0.8
_SHORT_LENGTH_QUANTILE = 0.005


def fit_rules(features: FeatureColumns, scale: Scale, review_share: float) -> dict[str, Rule]:
    """Learn a model's advisory rules, keyed by rule name.

    Args:
        features: The held-out features and scores of the training essays.
        scale: The scale of the holistic score.
        review_share: The fraction of essays, those with the lowest `p_exact`, to hold as well.
    """
    is_short_answer = _CONTRADICTION_THRESHOLDS.keys() <= features.keys()
    skipped_features = _ESSAY_ONLY_FEATURES if is_short_answer else ()
    rules = {
        name: _fit_upper_rule(name, spec, features, is_essay=not is_short_answer)
        for name, spec in UPPER_THRESHOLDS.items()
        if name not in skipped_features
    }
    rules |= {
        f"{name}_if_lowered": _fit_if_lowered_rule(
            name, spec, features, is_essay=not is_short_answer
        )
        for name, spec in THRESHOLDS_IF_LOWERED.items()
        if name not in skipped_features
    }
    rules |= _fit_brevity_rules(features)
    rules |= _fit_non_answer_rules(features, scale)
    rules |= _fit_contradiction_rules(features, scale)
    rules |= (fit_short_answer_rules if is_short_answer else fit_essay_rules)(features, scale)
    if review_share:
        rules["p_exact"] = Rule(
            advisory=Advisory.UNCERTAIN,
            feature="p_exact",
            threshold=np.quantile(features["p_exact"], review_share),
            is_lower_bound=True,
        )
    return rules


def _get_exceedance_rate(spec: ThresholdSpec, is_essay: bool) -> float:
    return spec.exceedance_rate * (1 if is_essay else _SHORT_ANSWER_RATE_MULTIPLIER)


def _fit_upper_rule(
    name: str, spec: ThresholdSpec, features: FeatureColumns, *, is_essay: bool
) -> Rule:
    covariates = _COVARIATES.get(name, {}) if is_essay else {}
    correction = sum((weight * features[key] for key, weight in covariates.items()), np.zeros(1))
    rate = _get_exceedance_rate(spec, is_essay)
    estimate = estimate_upper_threshold(features[name] + correction, rate)
    offset = correction.mean()
    threshold = float(np.clip(estimate, spec.minimum + offset, spec.maximum + offset))
    preconditions, upper_preconditions = {}, {}
    if is_essay and name in _STRONG_WRITING_FEATURES:
        strong_quality = np.quantile(features["language_quality"], _STRONG_LANGUAGE_QUANTILE)
        upper_preconditions = {"language_quality": float(strong_quality)}
    if spec.advisory is Advisory.TOO_LONG:
        threshold = max(threshold, _LONG_MULTIPLE * float(np.median(features[name])))
    if spec.advisory is Advisory.UNUSUAL or name in _DIGRESSION_FEATURES:
        preconditions = _build_score_precondition(features)
    if count_feature := _WORD_COUNT_FEATURES.get(name):
        word_counts = features[count_feature] * (features[name] > threshold)
        count_threshold = estimate_upper_threshold(word_counts, _WORD_COUNT_EXCEEDANCE_RATE)
        preconditions[count_feature] = float(np.clip(count_threshold, *_WORD_COUNT_BOUNDS))
    return Rule(
        advisory=spec.advisory,
        feature=name,
        threshold=threshold,
        preconditions=preconditions,
        upper_preconditions=upper_preconditions,
        covariates=covariates,
        excludes_suspect_text=(
            spec.advisory in SCREENING_ADVISORIES and name not in _DIGRESSION_FEATURES
        ),
    )


def _fit_if_lowered_rule(
    name: str, spec: ThresholdSpec, features: FeatureColumns, *, is_essay: bool
) -> Rule:
    # Few essays are lowered, so the probability gives a more stable estimate than the 0/1 flag.
    estimate = estimate_conditional_threshold(
        features[name], features["lowered_chance"], _get_exceedance_rate(spec, is_essay)
    )
    return Rule(
        advisory=spec.advisory,
        feature=name,
        threshold=max(estimate, spec.minimum),
        preconditions={"lowered": 0},
    )


def _fit_brevity_rules(features: FeatureColumns) -> dict[str, Rule]:
    word_counts = features["words"]
    max_threshold = _SHORT_LENGTH_MULTIPLE * np.quantile(word_counts, _SHORT_LENGTH_QUANTILE)
    return {
        name: Rule(
            advisory=Advisory.TOO_BRIEF,
            feature="words",
            threshold=min(max_threshold, multiple * np.median(word_counts)),
            is_lower_bound=True,
            preconditions=preconditions,
        )
        for name, multiple, preconditions in (
            ("fewest_words", _VERY_BRIEF_MULTIPLE, {}),
            ("few_words", _BRIEF_MULTIPLE, _build_score_precondition(features)),
        )
    }


def _fit_non_answer_rules(features: FeatureColumns, scale: Scale) -> dict[str, Rule]:
    def build_rule(min_task_words: int, **preconditions: float) -> Rule:
        return Rule(
            advisory=Advisory.NON_ANSWER,
            feature="task_words",
            threshold=min_task_words,
            is_lower_bound=True,
            preconditions=preconditions,
        )

    rules = {"disclaimer": build_rule(_MIN_TASK_WORDS_WITH_DISCLAIMER, disclaimer_words=0)}
    task_words_rule = build_rule(1, machine_score=scale.min)
    if task_words_rule.is_violated(features).mean() <= _MAX_FRACTION_WITHOUT_TASK_WORDS:
        rules["task_words"] = task_words_rule
    return rules


def _fit_contradiction_rules(features: FeatureColumns, scale: Scale) -> dict[str, Rule]:
    min_score = scale.min + _CONTRADICTION_MIN_SCORE_FRACTION * (scale.max - scale.min)
    rules = {}
    for name, spec in _CONTRADICTION_THRESHOLDS.items():
        if name in features:
            values = features[name] * (features["machine_score"] > min_score)
            estimate = estimate_upper_threshold(values, spec.exceedance_rate)
            has_model_answers = features["answer_size"].all()
            maximum = spec.maximum if has_model_answers else np.inf
            rules[name] = Rule(
                advisory=spec.advisory,
                feature=name,
                threshold=np.clip(estimate, spec.minimum, maximum),
                preconditions={"machine_score": min_score},
            )
    return rules


def _build_score_precondition(features: FeatureColumns) -> dict[str, float]:
    """Return a precondition that exempts weak essays from a rule."""
    weak_score = np.quantile(features["unrounded_score"], _WEAK_SCORE_QUANTILE)
    return {"unrounded_score": float(weak_score)}
