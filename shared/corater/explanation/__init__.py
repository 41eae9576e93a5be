"""Explains why one essay gets its score."""

import numpy as np

from corater.explanation.annotations import build_annotations
from corater.explanation.breakdown import FeatureEvidence, build_breakdown
from corater.explanation.concepts import find_key_concepts
from corater.explanation.feature_values import FeatureBaselines
from corater.explanation.records import (
    Contribution,
    Explanation,
    FeatureAttribution,
    FeatureComparison,
)
from corater.explanation.shapley import Attributions, compute_attributions
from corater.numerics.token_batch import divide_or_zero
from corater.proofreading import proofread_essay
from corater.schema.outcome import Outcome
from corater.schema.payload import Payload
from corater.schema.record import Floats
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import concept, regression

__all__ = ["Explanation", "FeatureBaselines", "explain"]

HEADLINE_FEATURES = (
    "misspelling_rate",
    "grammar_errors",
    "mechanics_errors",
    "distinct_words",
    "sentence_length",
    "developed_paragraphs",
)
"""The features of `Explanation.figures`, in display order."""


def explain(
    model_file: ModelFile,
    baselines: FeatureBaselines,
    scored_payload: Payload,
    outcome: Outcome,
) -> Explanation:
    """Build the explanation of one essay's score.

    Args:
        model_file: The model that scored the essay.
        baselines: The feature statistics of that model's training essays.
        scored_payload: The essay after the model's stages.
        outcome: The essay's recorded outcome, whose scores the explanation shows.
    """
    regression_model = model_file.load_part(Stage.REGRESSION, regression.RegressionModel)
    feature_set, scale = regression_model.feature_set, model_file.manifest.scale
    proofreading = proofread_essay(model_file, scored_payload)
    values = feature_set.to_matrix(regression.compute_features([scored_payload]))[0]
    attributions = compute_attributions(values, regression_model)

    score, next_score, breakdown = outcome.machine_score, None, None
    features: dict[int, FeatureAttribution] = {}
    if score is not None and outcome.unrounded_score is not None:
        next_score = float(scale.round_to_point(score + scale.step)) if score < scale.max else None
        names = feature_set.names
        features = {
            column: FeatureAttribution(
                name=names[column],
                value=round(float(values[column]), 3),
                typical=round(float(feature_set.means[column]), 3),
                points=round(float(attributions.points[column]), 4),
                figure=baselines.compare_value(column, values[column], score, next_score),
            )
            for column in _rank_columns(values, feature_set)
        }
        breakdown = build_breakdown(
            attributions.typical_score,
            (
                FeatureEvidence(feature, baselines.score_correlations[column])
                for column, feature in features.items()
            ),
            float(attributions.points[~feature_set.is_interpretable].sum()),
            attributions.typical_score + float(attributions.points.sum()),
            outcome.unrounded_score,
            scale,
        )
    has_model_answer = (
        Stage.CONCEPT in model_file.manifest.stages
        and scored_payload.prompt
        in model_file.load_part(Stage.CONCEPT, concept.ConceptModel).supplied_answers
    )
    return Explanation(
        outcome=outcome,
        scale=scale,
        breakdown=breakdown,
        next_score=next_score,
        figures=_select_headline_comparisons(features),
        typical_score=attributions.typical_score,
        contributions=_group_by_family(features, attributions, feature_set),
        text=proofreading.text.document.text,
        marks=build_annotations(scored_payload, proofreading),
        model_answer_given=has_model_answer,
        concepts=find_key_concepts(model_file, scored_payload, proofreading) if breakdown else (),
    )


def _rank_columns(values: Floats, feature_set: regression.FeatureSet) -> list[int]:
    """Return the columns of the features to display, by descending absolute z-score."""
    is_displayed = feature_set.is_interpretable & (feature_set.stds > 0)
    z_scores = divide_or_zero(values - feature_set.means, feature_set.stds)
    order = np.argsort(-np.abs(z_scores), kind="stable")
    columns: list[int] = order[is_displayed[order]].tolist()
    return columns


def _group_by_family(
    features: dict[int, FeatureAttribution],
    attributions: Attributions,
    feature_set: regression.FeatureSet,
) -> tuple[Contribution, ...]:
    """Return the contribution of each family that has a displayed feature, the largest first."""
    family_by_column = attributions.family_indices.tolist()
    contributions = [
        Contribution(
            family=family,
            points=round(attributions.points[attributions.family_indices == index].sum(), 4),
            features=tuple(
                feature for column, feature in features.items() if family_by_column[column] == index
            ),
        )
        for index, family in enumerate(feature_set.families)
    ]
    contributions.sort(key=lambda contribution: -contribution.points)
    return tuple(contribution for contribution in contributions if contribution.features)


def _select_headline_comparisons(
    features: dict[int, FeatureAttribution],
) -> tuple[FeatureComparison, ...]:
    """Return the headline features' comparisons, except those whose values are all equal."""
    comparisons_by_name = {feature.name: feature.figure for feature in features.values()}
    return tuple(
        comparison
        for name in HEADLINE_FEATURES
        if (comparison := comparisons_by_name.get(name))
        and len({comparison.value, comparison.at_score, comparison.at_next_score}) > 1
    )
