"""The table files that both the command line and the pages export."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from corater.schema.outcome import Outcome, Status
from corater.tables import write_outcomes, write_table
from corater_services.schemas.candidates import CandidateResult
from corater_services.schemas.models import PromptInfo
from corater_services.schemas.ratings import RatedEssay
from corater_services.schemas.sittings import Sitting

_RATED_ESSAY_COLUMNS = ("id", "prompt", "text", "score", "score2", "purpose")
_CANDIDATE_COLUMNS = ("candidate", "total", "level", "status", "provisional", "reason")


class SittingExportCounts(NamedTuple):
    """The number of rows written, and how many of them are undecided or under appeal."""

    essay_count: int
    undecided_count: int


def write_sitting_results(
    path: Path, sitting: Sitting, prompts: Iterable[PromptInfo], outcomes: Iterable[Outcome]
) -> SittingExportCounts:
    """Write a sitting's results, one row at a time.

    Args:
        path: The file to write, in the format that its suffix names.
        sitting: The sitting, whose prompts determine the trait columns.
        prompts: The service's prompts, which list their traits.
        outcomes: The outcome of each of the sitting's essays.
    """
    traits = dict.fromkeys(
        trait for prompt in prompts if prompt.name in sitting.prompts for trait in prompt.traits
    )
    essay_count = undecided_count = 0
    with write_outcomes(path, traits=list(traits), include_service_fields=True) as write_outcome:
        for outcome in outcomes:
            write_outcome(outcome)
            essay_count += 1
            undecided_count += (
                outcome.decided_by is None or outcome.appeal_open or outcome.status is Status.QUEUED
            )
    return SittingExportCounts(essay_count, undecided_count)


def write_candidate_results(
    path: Path, prompts: Collection[str], results: Iterable[CandidateResult]
) -> tuple[int, int]:
    """Write a row for each of `results` to `path`, with a column for each of the form's `prompts`.

    Returns:
        The number of rows, and how many of them have no total.
    """
    header = [*_CANDIDATE_COLUMNS, *(f"score_{prompt}" for prompt in prompts)]
    row_count = incomplete_count = 0
    with write_table(path, header) as write_row:
        for result in results:
            cells = (getattr(result, column) for column in _CANDIDATE_COLUMNS)
            write_row([*cells, *map(result.scores.get, prompts)])
            row_count += 1
            incomplete_count += result.total is None
    return row_count, incomplete_count


def write_rated_essays(path: Path, essays: Sequence[RatedEssay]) -> None:
    """Write the rated `essays` to `path`, as a file for `corater train`.

    Each group and trait has a column. A name already in use gets the prefix `group_` or `trait_`.
    """
    groups = sorted({name for essay in essays for name in essay.groups})
    traits = list(dict.fromkeys(name for essay in essays for name in essay.traits))
    header = list(_RATED_ESSAY_COLUMNS)
    for prefix, names in (("group", groups), ("trait", traits)):
        used_names = {name.lower() for name in header}
        header += [f"{prefix}_{name}" if name.lower() in used_names else name for name in names]
    with write_table(path, header) as write_row:
        for essay in essays:
            cells = (essay.id, essay.prompt, essay.text, essay.score, essay.score2, essay.purpose)
            write_row([*cells, *map(essay.groups.get, groups), *map(essay.traits.get, traits)])
