"""The regression stage: from features to a score, its confidence and its advisories."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from corater.advisories.rules import Rule, is_unscorable
from corater.advisories.thresholds import fit_rules
from corater.features.counts import CreditedCounts
from corater.features.encoder_names import is_embedding
from corater.features.registry import list_drift_indicators
from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.token_batch import TokenBatch, divide_or_zero
from corater.release import RELEASE
from corater.schema.outcome import Advisory, Status, Verdict
from corater.schema.payload import Payload
from corater.schema.record import Bools, Floats, Ints, Record
from corater.schema.scale import Scale
from corater.serialization.manifest import Method
from corater.stages.discourse.features import compute_discourse_features
from corater.stages.parse.features import compute_parse_features
from corater.stages.regression.adjustments import Adjustment, apply_adjustments, fit_adjustments
from corater.stages.regression.calibration import CalibratedScores, Calibration
from corater.stages.regression.feature_sets import Families
from corater.stages.regression.kernel import KernelRidge
from corater.stages.regression.parameters import RegressionParameters
from corater.stages.regression.prior import BaseEssays, fit_prior
from corater.stages.regression.stepwise import LinearLearner
from corater.stages.regression.verdicts import attach_verdicts
from corater.stages.variants import expand_variants

_MAX_Z_SCORE = 10
_MAX_FEATURES = 10_000
_SHORT_ANSWER_VERDICT = Verdict(
    status=Status.UNSCORABLE,
    advisories=(Advisory.TOO_BRIEF,),
    reason="The response is too short for the base model, which scores only essays. Short answers "
    "need a model that is trained on them.",
    release=RELEASE,
)


class FeatureSet(Record):
    """The learner's inputs, with their means and standard deviations in the training essays."""

    families: Families = Field(max_length=14)
    """Limited in number, since an explanation evaluates every subset of the families."""
    means: Floats
    stds: Floats = Field(alias="spreads")

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        # Scoring allocates a column for each name, so a model file must not list arbitrarily many.
        if (feature_count := len(self.names)) > _MAX_FEATURES:
            raise ValueError(
                f"there are {feature_count} features; expected at most {_MAX_FEATURES}"
            )
        return self

    @property
    def names(self) -> list[str]:
        """The feature names, in column order."""
        return [name for family in self.families.values() for name in family]

    @property
    def is_interpretable(self) -> Bools:
        """Whether each feature is interpretable alone: true for all but embedding dimensions."""
        return np.array([not is_embedding(name) for name in self.names])

    def to_matrix(self, features: dict[str, Floats]) -> Floats:
        """Stack the learner's columns of `features` into an array of shape (essays, features)."""
        return np.column_stack([features[name] for name in self.names])

    def to_columns(self, matrix: Floats) -> dict[str, Floats]:
        """Split `matrix` into columns by feature name. This inverts `to_matrix`."""
        return dict(zip(self.names, matrix.T, strict=True))


class RegressionModel(Record):
    """What the regression stage learned."""

    parameters: RegressionParameters
    feature_set: FeatureSet = Field(alias="variables")
    learner: Annotated[KernelRidge | LinearLearner, Field(discriminator="kind")]
    calibration: Calibration
    rules: dict[str, Rule] = Field(max_length=200)
    """The advisory rules, by name."""
    indicators: tuple[str, ...] = Field(max_length=50)
    """The features that are monitored for population drift."""
    adjustments: tuple[Adjustment, ...] = Field(default=(), max_length=_MAX_FEATURES)
    excluded_essays: Ints | None = None
    """The indices of the training essays that the learner did not receive, as they are unscorable.
    None in a model of an earlier format."""
    min_words: int = 0
    """A response with fewer words gets no score. Only the base model sets it."""

    def predict(self, matrix: Floats) -> Floats:
        """Return uncalibrated predictions for `matrix`, of shape (essays, features).

        The result has a column for the holistic score, then one for each trait.
        """
        return apply_adjustments(
            self.learner.predict(matrix), self.feature_set.to_columns(matrix), self.adjustments
        )


def run(payloads: Sequence[Payload], stage_model: RegressionModel) -> list[Payload]:
    """Score `payloads` with `stage_model`, and return each with its verdict."""
    if not payloads:
        return []
    variants, suspect_essay_indices = expand_variants(payloads)
    features = compute_features(variants)
    feature_set = stage_model.feature_set
    matrix = feature_set.to_matrix(features)
    scores = stage_model.calibration.calibrate(stage_model.predict(matrix))
    features |= _derive_advisory_features(
        features, matrix, scores, suspect_essay_indices, feature_set
    )
    scored_payloads = attach_verdicts(
        variants, suspect_essay_indices, features, scores, stage_model.rules, stage_model.indicators
    )
    for index in np.flatnonzero(features["words"][: len(payloads)] < stage_model.min_words):
        if (verdict := scored_payloads[index].verdict) and verdict.machine_score is not None:
            update = {"verdict": _SHORT_ANSWER_VERDICT}
            scored_payloads[index] = scored_payloads[index].model_copy(update=update)
    return scored_payloads


def compute_features(payloads: Sequence[Payload]) -> dict[str, Floats]:
    """Return every feature of `payloads` as a column, by name.

    This gathers the features that earlier stages stored, and computes the syntactic and discourse
    features, which count only the tokens that earn credit.
    """
    names = list(payloads[0].features)
    rows = map(itemgetter(*names), (payload.features for payload in payloads))
    values = np.fromiter(rows, (float, len(names)))
    counts = CreditedCounts(TokenBatch(payloads))
    return (
        dict(zip(names, values.T, strict=True))
        | compute_parse_features(counts)
        | compute_discourse_features(counts)
    )


def fit(
    payloads: Sequence[Payload],
    targets: TrainingTargets,
    human_scores: Floats,
    *,
    method: Method,
    families: Families,
    scale: Scale,
    trait_scales: dict[str, Scale],
    review_share: float,
    parameters: RegressionParameters,
    base_essays: BaseEssays | None = None,
) -> tuple[RegressionModel, list[Payload]]:
    """Fit the learner, its adjustments, the calibration and the advisory rules.

    Args:
        payloads: First the rows that `targets` describes, then any essays that a flat sample left
            out. The learner sees only the former; the rest of the stage is fitted to both.
        targets: The scores and folds of the learner's rows.
        human_scores: The scores of the genuine essays in `payloads`, which are not augmented
            copies, of shape (essays, scores).
        method: Selects the learner.
        families: The names of the learner's inputs.
        scale: The scale of the holistic score.
        trait_scales: The scale of each trait, in column order.
        review_share: The fraction of essays, the least certain, to hold for review.
        parameters: The hyperparameters, which the stage model stores.
        base_essays: The essays of a base model, on which an ensemble method builds.

    Returns:
        The stage model, and each genuine essay with the verdict that it gets when held out.
    """
    variants, suspect_essay_indices = expand_variants(payloads)
    features = compute_features(variants)
    matrix = np.column_stack([features[name] for names in families.values() for name in names])
    is_scorable = ~is_unscorable(features)
    genuine_rows = np.append(
        np.flatnonzero(targets.is_genuine), np.arange(len(targets), len(payloads))
    )
    usable_rows = genuine_rows[is_scorable[genuine_rows]]
    human_scores = human_scores[is_scorable[genuine_rows]]
    feature_set = FeatureSet(
        families=families,
        means=matrix[usable_rows].mean(axis=0),
        stds=np.round(matrix[usable_rows].std(axis=0), 9),
    )

    learner_rows, targets = _select_learner_rows(targets, suspect_essay_indices, is_scorable)
    learner: KernelRidge | LinearLearner
    if method.is_ensemble:
        prior = (
            fit_prior(base_essays, feature_set.names, parameters.kernel) if base_essays else None
        )
        learner, held_out_predictions = KernelRidge.fit(
            matrix[learner_rows], targets, feature_set.names, parameters.kernel, prior
        )
    else:
        selection = parameters.stepwise if method is Method.CLASSIC else None
        learner, held_out_predictions = LinearLearner.fit(
            matrix[learner_rows], targets, selection=selection
        )
    predictions: Floats = np.zeros((len(variants), human_scores.shape[1]))
    predictions[learner_rows] = held_out_predictions
    is_left_out = np.ones(len(variants), bool)
    is_left_out[learner_rows] = False
    predictions[is_left_out] = learner.predict(matrix[is_left_out])

    adjustments = fit_adjustments(
        predictions[usable_rows],
        feature_set.to_columns(matrix[usable_rows]),
        human_scores,
        parameters,
    )
    predictions = apply_adjustments(predictions, features, adjustments)
    calibration = Calibration.fit(
        predictions[usable_rows], human_scores, scale, trait_scales, parameters
    )
    scores = calibration.calibrate(predictions)
    features |= _derive_advisory_features(
        features, matrix, scores, suspect_essay_indices, feature_set
    )
    usable_features = {name: values[usable_rows] for name, values in features.items()}
    stage_model = RegressionModel(
        parameters=parameters,
        feature_set=feature_set,
        learner=learner,
        calibration=calibration,
        rules=fit_rules(usable_features, scale, review_share),
        indicators=list_drift_indicators(),
        adjustments=adjustments,
        excluded_essays=np.flatnonzero(~is_scorable[genuine_rows]),
    )
    scored_payloads = attach_verdicts(
        variants, suspect_essay_indices, features, scores, stage_model.rules, stage_model.indicators
    )
    return stage_model, [scored_payloads[row] for row in genuine_rows]


def _select_learner_rows(
    targets: TrainingTargets, suspect_essay_indices: Ints, is_scorable: Bools
) -> tuple[Ints, TrainingTargets]:
    """Return the indices of the variants that the learner receives, and their targets.

    The variants are the rows of `targets` and their screened variants. A variant is excluded if it
    or its original is unscorable. `is_scorable` has one entry for each variant.
    """
    payload_count = len(is_scorable) - len(suspect_essay_indices)
    screened_offsets = np.flatnonzero(suspect_essay_indices < len(targets))
    rows = np.append(np.arange(len(targets)), payload_count + screened_offsets)
    targets = targets.with_copies(suspect_essay_indices[screened_offsets])
    scorable_indices = np.flatnonzero(is_scorable[rows] & is_scorable[targets.original_rows])
    return rows[scorable_indices], targets.select_rows(scorable_indices)


def _derive_advisory_features(
    features: dict[str, Floats],
    matrix: Floats,
    scores: CalibratedScores,
    suspect_essay_indices: Ints,
    feature_set: FeatureSet,
) -> dict[str, Floats]:
    """Compute the inputs of advisory rules that depend on the learner's inputs or on the scores.

    `lowered` is 1 for both variants of an essay if the screened variant has a lower holistic or
    trait score, or no score. `raised` is 1 for a screened variant that has a higher score and no
    lower score. `lowered_chance` estimates the probability of `lowered` from the fraction of a step
    that each unrounded score loses.
    """
    z_scores = divide_or_zero(matrix - feature_set.means, feature_set.stds)
    z_scores = z_scores[:, feature_set.is_interpretable]
    incoherence, length_variation = features["incoherence"], features["sentence_length_spread"]

    variant_count = len(matrix)
    screened_rows = np.arange(variant_count - len(suspect_essay_indices), variant_count)
    compared_scores = np.column_stack(
        [~is_unscorable(features), scores.holistic, *scores.traits.values()]
    )
    has_lower_score = (compared_scores[screened_rows] < compared_scores[suspect_essay_indices]).any(
        axis=1
    )
    has_higher_score = (
        compared_scores[screened_rows] > compared_scores[suspect_essay_indices]
    ).any(axis=1)
    is_lowered, is_raised, lowered_probability = np.zeros((3, variant_count))
    is_lowered[suspect_essay_indices] = is_lowered[screened_rows] = has_lower_score
    is_raised[screened_rows] = has_higher_score & ~has_lower_score
    steps = scores.unrounded_steps
    lost_steps = np.clip(steps[suspect_essay_indices] - steps[screened_rows], 0, 1)
    lowered_probability[suspect_essay_indices] = 1 - np.prod(1 - lost_steps, axis=1)
    return {
        "outlier_distance": np.minimum(z_scores**2, _MAX_Z_SCORE**2).mean(axis=1),
        "babble_score": incoherence + length_variation * (incoherence != 0),
        "unrounded_score": scores.unrounded,
        "p_exact": scores.p_exact,
        "machine_score": scores.holistic,
        "lowered": is_lowered,
        "raised": is_raised,
        "lowered_chance": lowered_probability,
    }
