"""The records of one essay's feedback. Their field names are the keys of its JSON."""

from collections.abc import Iterator

from corater.proofreading import ErrorAnnotation
from corater.schema.record import Record
from corater.schema.scale import Scale


class Quote(Record):
    """A sentence of the student's, or the relevant part of a long one."""

    start: int
    end: int
    """With `start`, a slice of the feedback's text, in code points."""
    text: str
    cut_before: bool
    """Whether the sentence begins before `start`."""
    cut_after: bool
    """Whether the sentence continues after `end`."""


class FeedbackComment(Record):
    """A strength or a next step, with the sentences that show it."""

    kind: str
    title: str
    message: str
    quotes: tuple[Quote, ...]


class FeedbackTraitScore(Record):
    """A trait's score, and the scale that it is on."""

    score: float
    scale: Scale


class Feedback(Record):
    """Everything that a student is told about one essay."""

    id: str
    prompt: str
    question: str
    final_score: float | None
    """None until the score is final."""
    scale: Scale
    traits: dict[str, FeedbackTraitScore]
    """Empty until the score is final."""
    strengths: tuple[FeedbackComment, ...]
    """One or two; none if no sentence earns credit."""
    next_steps: tuple[FeedbackComment, ...]
    """At most three, the most useful first."""
    text: str
    """The essay in the student's words, without markup and with normalized spacing."""
    marks: tuple[ErrorAnnotation, ...]
    """The errors in `text`, in order."""

    def split_at_errors(self, start: int, end: int) -> Iterator[tuple[str, ErrorAnnotation | None]]:
        """Split the text from `start` to `end` at the errors that lie wholly inside it.

        Yields:
            Each substring with its error, or with None if it lies between errors.
        """
        for error in self.marks:
            if start <= error.start and error.end <= end:
                yield self.text[start : error.start], None
                yield self.text[error.start : error.end], error
                start = error.end
        yield self.text[start:end], None
