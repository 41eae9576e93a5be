"""The class report: scores, traits and the commonest errors, for a class and for each group in it.

Errors by group are the feedback by language group that Burstein and Chodorow (1999) propose. The
records' field names are the keys of the report's JSON.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from corater.feedback.records import Feedback
from corater.proofreading import get_error_label
from corater.schema.record import Record
from corater.schema.scale import Scale

_MAX_EXAMPLES = 3
_MISSING_GROUP_NAME = "not given"


class ErrorKindSummary(Record):
    """How often one kind of error occurs in a set of essays."""

    kind: str
    label: str
    marks: int
    """The number of occurrences."""
    per_100_words: float
    essays: int
    """The number of essays with at least one occurrence."""
    examples: tuple[tuple[str, str], ...]
    """The mistakes that occur in the most essays, each as its text and its correction."""


class EssaySetSummary(Record):
    """The scores and errors of a class, or of one group in it."""

    essays: int
    scores: dict[str, int]
    """The number of essays with each final score. Essays without one are not counted."""
    mean_score: float | None
    traits: dict[str, float]
    """The mean score of each trait."""
    errors: tuple[ErrorKindSummary, ...]
    """Sorted by descending number of occurrences."""


class StudentSummary(Record):
    """One essay's row in the report."""

    id: str
    final_score: float | None
    next_steps: tuple[str, ...]
    """The title of each next step."""
    page: str | None
    """The file name of the student's feedback page."""


class ClassPromptReport(Record):
    """The section of the report on one prompt."""

    scale: Scale
    whole: EssaySetSummary
    """The summary of the whole class."""
    groups: dict[str, dict[str, EssaySetSummary]]
    """By the name of the grouping, and then of the group."""
    students: tuple[StudentSummary, ...]


class ClassReport(Record):
    """A section for each prompt, by name."""

    prompts: dict[str, ClassPromptReport]


@dataclass
class _SummaryAccumulator:
    essay_count: int = 0
    word_count: int = 0
    final_scores: list[float] = field(default_factory=list)
    trait_scores: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    error_counts: Counter[str] = field(default_factory=Counter)
    essay_counts_by_kind: Counter[str] = field(default_factory=Counter)
    essay_counts_by_example: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """By the error's kind, its text and its correction."""

    def add_feedback(self, feedback: Feedback) -> None:
        """Count the score, traits and errors in `feedback`."""
        self.essay_count += 1
        self.word_count += len(feedback.text.split())
        if feedback.final_score is not None:
            self.final_scores.append(feedback.final_score)
        for name, trait in feedback.traits.items():
            self.trait_scores[name].append(trait.score)
        errors = [error for error in feedback.marks if error.kind != "wording"]
        self.error_counts.update(error.kind for error in errors)
        self.essay_counts_by_kind.update({error.kind for error in errors})
        examples = {
            (error.kind, feedback.text[error.start : error.end], error.correction)
            for error in errors
            if error.correction
        }
        self.essay_counts_by_example.update(sorted(examples))  # so that ties have a fixed order

    def build_summary(self) -> EssaySetSummary:
        """Summarize the feedback that has been added."""
        examples_by_kind = defaultdict(list)
        for (kind, text, correction), _ in self.essay_counts_by_example.most_common():
            examples_by_kind[kind].append((text, correction))
        score_counts = sorted(Counter(self.final_scores).items())
        return EssaySetSummary(
            essays=self.essay_count,
            scores={f"{score:g}": count for score, count in score_counts},
            mean_score=round(fmean(self.final_scores), 2) if self.final_scores else None,
            traits={name: round(fmean(scores), 2) for name, scores in self.trait_scores.items()},
            errors=tuple(
                ErrorKindSummary(
                    kind=kind,
                    label=get_error_label(kind),
                    marks=error_count,
                    per_100_words=round(100 * error_count / self.word_count, 2),
                    essays=self.essay_counts_by_kind[kind],
                    examples=tuple(examples_by_kind[kind][:_MAX_EXAMPLES]),
                )
                for kind, error_count in self.error_counts.most_common()
            ),
        )


class ClassReportBuilder:
    """Accumulates a class's feedback one essay at a time, without keeping the essays."""

    def __init__(self) -> None:
        self._scales: dict[str, Scale] = {}
        self._students: defaultdict[str, list[StudentSummary]] = defaultdict(list)
        self._class_totals = defaultdict[str, _SummaryAccumulator](_SummaryAccumulator)
        self._group_totals = defaultdict[tuple[str, str, str], _SummaryAccumulator](
            _SummaryAccumulator
        )
        """By prompt, grouping and group."""

    def add_feedback(
        self,
        feedback: Feedback,
        groups: Mapping[str, str] = frozendict(),
        page_name: str | None = None,
    ) -> None:
        """Add one student to the report.

        Args:
            feedback: The feedback on the student's essay.
            groups: The student's group in each grouping, or "" where it is unknown.
            page_name: The file name of the student's page, for the report to link to.
        """
        prompt = feedback.prompt
        self._scales[prompt] = feedback.scale
        self._students[prompt].append(
            StudentSummary(
                id=feedback.id,
                final_score=feedback.final_score,
                next_steps=tuple(step.title for step in feedback.next_steps),
                page=page_name,
            )
        )
        self._class_totals[prompt].add_feedback(feedback)
        for grouping, group in groups.items():
            group_name = group or _MISSING_GROUP_NAME
            self._group_totals[prompt, grouping, group_name].add_feedback(feedback)

    def build_report(self) -> ClassReport:
        """Return the report on all the feedback that has been added."""
        group_summaries: dict[str, dict[str, dict[str, EssaySetSummary]]] = {
            prompt: {} for prompt in self._scales
        }
        for (prompt, grouping, group), totals in sorted(self._group_totals.items()):
            group_summaries[prompt].setdefault(grouping, {})[group] = totals.build_summary()
        return ClassReport(
            prompts={
                prompt: ClassPromptReport(
                    scale=scale,
                    whole=self._class_totals[prompt].build_summary(),
                    groups=group_summaries[prompt],
                    students=tuple(self._students[prompt]),
                )
                for prompt, scale in self._scales.items()
            }
        )
