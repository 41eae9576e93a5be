"""The records of an explanation. Their field names are its JSON keys."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from corater.schema.outcome import Outcome
from corater.schema.record import Record
from corater.schema.scale import Scale

# A `type` statement would turn this into a separate component of the API's OpenAPI schema.
Layer = Literal["argument", "cue", "clause", "error", "uncredited", "suspected", "unscored"]


class FeatureComparison(Record):
    """A feature's value in display units, with its means in the training essays."""

    label: str
    unit: str
    value: float
    average: float
    at_score: float | None
    """The mean in essays with this essay's machine score. None if there are too few of them."""
    at_next_score: float | None
    """The mean in essays with the next higher score. None if there are too few such essays."""


class FeatureAttribution(Record):
    """One feature's value and its effect on the score."""

    name: str
    value: float
    """The value as the learner receives it, which is often a square root."""
    typical: float
    """The mean of `value` over the training essays."""
    points: float
    """The feature's portion of its family's points."""
    figure: FeatureComparison


class BreakdownRow(Record):
    """One topic's effect on the score, with a sentence that gives the reason."""

    topic: str
    points: float
    sentence: str
    figure: FeatureComparison | None = None
    """The feature that the sentence cites, if any."""


class Breakdown(Record):
    """The score as displayed: `start` and the points of `reasons` add up to `total` exactly."""

    start: float
    reasons: tuple[BreakdownRow, ...]
    total: float
    """Lies within the scale, and rounds to the machine score."""


class Contribution(Record):
    """One feature family's effect on the score."""

    family: str
    points: float
    """The family's Shapley value. All families' values sum to the unrounded minus typical score."""
    features: tuple[FeatureAttribution, ...]
    """Sorted by descending absolute z-score."""


class Annotation(Record):
    """A labelled span of the explanation's text."""

    layer: Layer
    label: str
    start: int
    end: int
    """Exclusive. Both offsets are in code points."""
    # Only the `error` layer sets the remaining fields, from the proofreader's error.
    kind: str | None = None
    message: str | None = None
    correction: str | None = None
    sure: bool | None = None


class ConceptCoverage(Record):
    """A key concept of the prompt, and whether the essay covers it."""

    word: str
    """The model answer's word for the concept."""
    name: str
    """The concept's name in the thesaurus."""
    covered: bool


class Explanation(Record):
    """Why one essay gets its score."""

    outcome: Outcome
    scale: Scale
    breakdown: Breakdown | None
    """None for an unscorable essay."""
    next_score: float | None
    """The point above the machine score, if there is one."""
    figures: tuple[FeatureComparison, ...]
    """The few features that users ask about most, such as the misspelling rate."""
    typical_score: float
    """The unrounded score of an essay that is average in every feature."""
    contributions: tuple[Contribution, ...]
    """Sorted by descending points. Empty for an unscorable essay."""
    text: str
    """The essay in the student's own words, without markup and with normalized whitespace."""
    marks: tuple[Annotation, ...]
    model_answer_given: bool
    """If false, `concepts` come from what the best training essays have in common."""
    concepts: tuple[ConceptCoverage, ...]
    """A few specific concepts that the essay covers, and a few that it misses. May be empty."""

    def iter_segments(
        self,
    ) -> Iterator[tuple[str, list[Annotation], list[Annotation], list[Annotation]]]:
        """Split the text wherever an annotation starts or ends.

        Yields:
            Each segment's text, the annotations that cover the segment, the annotations that start
            at its start, and the annotations that end at its end.
        """
        boundaries = {0, len(self.text)}
        boundaries |= {offset for span in self.marks for offset in (span.start, span.end)}
        pending_spans = sorted(self.marks, key=lambda span: -span.start)
        active_spans: list[Annotation] = []
        for start, end in pairwise(sorted(boundaries)):
            while pending_spans and pending_spans[-1].start <= start:
                active_spans.append(pending_spans.pop())
            active_spans = [span for span in active_spans if span.end > start]
            yield (
                self.text[start:end],
                active_spans[:],
                [span for span in active_spans if span.start == start],
                [span for span in active_spans if span.end == end],
            )
