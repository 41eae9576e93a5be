"""Presents a score as a sum that a layperson can follow.

The sum starts from an average essay's score, and has a row for each topic that raised or lowered
the score. Each row has a reason that is consistent with its sign.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from corater.explanation.feature_values import PERCENTILE, format_value
from corater.explanation.records import Breakdown, BreakdownRow, FeatureAttribution
from corater.features.registry import Direction, FeatureSpec, get_feature
from corater.schema.scale import Scale

_MIN_ROW_FRACTION = 0.004
"""A topic that moves the score by less than this fraction of the scale gets no row."""
_MIN_CORRELATION = 0.1
"""A feature whose direction is learned is not cited if its correlation is weaker than this."""

_PERCENTILE_PENALTY = 2
"""Divides the attribution of a feature shown as a percentile, when choosing which to cite."""


class FeatureEvidence(NamedTuple):
    """A feature's attribution, with the data that determines whether a reason can cite it."""

    feature: FeatureAttribution
    score_correlation: float
    """The feature's correlation with the score in the training essays."""

    @property
    def spec(self) -> FeatureSpec:
        return get_feature(self.feature.name)

    @property
    def expected_sign(self) -> int:
        """1 if the value should raise the score, -1 if it should lower it, and 0 if unknown."""
        return _compare_with_average(self.feature) * self._direction_sign

    @property
    def _direction_sign(self) -> int:
        match self.spec.direction:
            case Direction.POSITIVE:
                return 1
            case Direction.NEGATIVE:
                return -1
            case Direction.LEARNED if abs(self.score_correlation) >= _MIN_CORRELATION:
                return int(np.sign(self.score_correlation))
            case _:
                return 0


def build_breakdown(
    typical_score: float,
    evidence: Iterable[FeatureEvidence],
    embedding_points: float,
    computed_score: float,
    recorded_score: float,
    scale: Scale,
) -> Breakdown:
    """Build the rows that lead from an average essay's score to this essay's.

    Args:
        typical_score: The unrounded score of an average essay.
        evidence: The attribution of each displayed feature.
        embedding_points: The total attribution of the embedding's dimensions.
        computed_score: The unrounded score that the attributions add up to.
        recorded_score: The unrounded score in the outcome. It differs from `computed_score` only if
            another release computed it.
        scale: The scale of the holistic score.
    """
    evidence_by_topic: defaultdict[str, list[FeatureEvidence]] = defaultdict(list)
    for item in evidence:
        evidence_by_topic[item.spec.topic].append(item)
    rows = [
        row for topic, items in evidence_by_topic.items() if (row := _build_topic_row(topic, items))
    ]
    rows.append(_build_embedding_row(embedding_points))
    rows = [row for row in rows if abs(row.points) >= _MIN_ROW_FRACTION * (scale.max - scale.min)]
    rows.sort(key=lambda row: -row.points)

    remainder_index = len(rows)
    beyond_scale = f"above {scale.max:g}" if recorded_score > scale.max else f"below {scale.min:g}"
    rows += [
        BreakdownRow(
            topic="Everything else",
            points=computed_score - typical_score - sum(row.points for row in rows),
            sentence="Small effects, and those that no one figure accounts for.",
        ),
        BreakdownRow(
            topic="Earlier release",
            points=recorded_score - computed_score,
            sentence="An earlier release of the engine gave the score.",
        ),
        BreakdownRow(
            topic="End of the scale",
            points=_clip_to_scale(recorded_score, scale) - recorded_score,
            sentence=f"No score is {beyond_scale}.",
        ),
    ]
    decimals = 2 if scale.step >= 0.1 else 4
    start, total = round(typical_score, decimals), round_total(recorded_score, scale, decimals)
    points = [round(row.points, decimals) for row in rows]
    # The remainder row absorbs the rounding error, so that the displayed rows add up exactly.
    points[remainder_index] = round(points[remainder_index] + total - start - sum(points), decimals)
    rounded_rows = tuple(
        row.model_copy(update={"points": row_points})
        for row, row_points in zip(rows, points, strict=True)
        if row_points
    )
    return Breakdown(start=start, reasons=rounded_rows, total=total)


def round_total(unrounded_score: float, scale: Scale, decimals: int) -> float:
    """Clip `unrounded_score` to `scale` and round it to `decimals`, keeping its nearest point.

    >>> [round_total(score, Scale(min=1, max=6), 2) for score in (4.4998, 4.5, 6.4998)]
    [4.49, 4.5, 6.0]
    """
    total = round(_clip_to_scale(unrounded_score, scale), decimals)
    if scale.to_index(total) != scale.to_index(unrounded_score):
        total = round(total + float(np.sign(unrounded_score - total)) * 10**-decimals, decimals)
    return total


def _clip_to_scale(score: float, scale: Scale) -> float:
    return float(min(max(score, scale.min), scale.max))


def _build_embedding_row(points: float) -> BreakdownRow:
    degree = "more" if points > 0 else "less"
    sentence = (
        f"Read as a whole, it is {degree} like the high-scoring essays than the average one is."
    )
    return BreakdownRow(topic="The language model's reading", points=points, sentence=sentence)


def _build_topic_row(topic: str, evidence: Sequence[FeatureEvidence]) -> BreakdownRow | None:
    """Build a topic's row, or return None if no feature gives a consistent reason for it.

    The reason cites the feature with the largest attribution, among those whose attribution and
    expected effect both have the topic's sign. A feature with a real unit is preferred to one that
    is shown as a percentile.
    """
    points = sum(item.feature.points for item in evidence)
    candidates = [
        item.feature
        for item in evidence
        if np.sign(item.feature.points) == np.sign(points) == item.expected_sign
    ]
    # If the topic's main feature counts errors, the row's sign must agree with that count.
    main_item = min(evidence, key=lambda item: (not item.spec.leads_topic, item.spec.position))
    contradicts_main_feature = (
        main_item.spec.direction is Direction.NEGATIVE and main_item.expected_sign * points < 0
    )
    if not points or not candidates or contradicts_main_feature:
        return None
    cited_feature = max(
        candidates,
        key=lambda feature: (
            abs(feature.points) / (_PERCENTILE_PENALTY if feature.figure.unit == PERCENTILE else 1)
        ),
    )
    sentence = _format_reason(cited_feature, points)
    return BreakdownRow(topic=topic, points=points, sentence=sentence, figure=cited_feature.figure)


def _format_reason(feature: FeatureAttribution, topic_points: float) -> str:
    spec, comparison = get_feature(feature.name), feature.figure
    if _compare_with_average(feature) > 0:
        phrase = spec.higher_phrase or f"More {spec.description}"
    else:
        phrase = spec.lower_phrase or f"Fewer {spec.description}"
    value = f"{format_value(comparison.value, comparison)} {comparison.unit.strip('%')}".strip()
    if comparison.unit == PERCENTILE:
        sentence = f"{phrase}: at the {value}."
    else:
        average = format_value(comparison.average, comparison)
        sentence = f"{phrase}: {value}, against an average of {average}."
    if spec.direction is Direction.LEARNED:
        effect = "higher" if topic_points > 0 else "lower"
        sentence += f" In the scored essays, that goes with {effect} scores."
    return sentence


def _compare_with_average(feature: FeatureAttribution) -> int:
    """Return 1 if above average and -1 if below, or 0 if the raw and displayed values disagree."""
    raw_sign, displayed_sign = np.sign(
        [feature.value - feature.typical, feature.figure.value - feature.figure.average]
    )
    return int(raw_sign) if raw_sign == displayed_sign else 0
