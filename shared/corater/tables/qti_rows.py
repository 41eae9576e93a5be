"""Present QTI results as a table with one row for each written response."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from corater.documents.archive import ArchiveMember
from corater.errors import InputError, format_list
from corater.qti.results import QtiResults, iter_essays
from corater.tables.raw_table import RawRow, RawTable

_HEADER = ("id", "prompt", "text", "score", "candidate")

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class QtiRawTable(RawTable):
    """A table that also holds its QTI source, so that scores can be written back."""

    results: QtiResults


def read_qti_table(
    members: Sequence[ArchiveMember], item_options: Sequence[str], source_name: str
) -> QtiRawTable:
    """Return the table of the essays in QTI results files.

    Args:
        members: All the files of a directory or zip, or a single results file.
        item_options: The items to read, each as `IDENTIFIER` or `IDENTIFIER=PROMPT`. If empty,
            every item with a written response is read.
        source_name: The input's name in messages.

    Raises:
        InputError: A selected item is absent, or there is no written response.
    """
    prompt_by_item = {
        item.strip(): (prompt or item).strip()
        for item, _, prompt in (option.partition("=") for option in item_options)
    }
    results = QtiResults(members, prompt_by_item)
    results_files = results.list_results_files()
    read_errors: dict[int, str] = {}

    def iter_rows(unpresented_counts: Counter[str] | None = None) -> Iterator[RawRow]:
        essays = iter_essays(results, results_files, unpresented_counts)
        for row_number, essay in enumerate(essays, 1):
            if essay.read_error:
                read_errors[row_number] = essay.read_error
            yield row_number, [essay.id, essay.prompt, essay.text, essay.score, essay.candidate]

    unpresented_counts = Counter[str]()
    answered_item_ids = {cells[0].rpartition("/")[2] for _, cells in iter_rows(unpresented_counts)}
    known_items = answered_item_ids | unpresented_counts.keys()
    if missing_items := [item for item in prompt_by_item if item not in known_items]:
        raise InputError(f"{source_name} has no item {format_list(missing_items)}. Check --item.")
    if not answered_item_ids:
        raise InputError(f"{source_name} has QTI results, but none with a written response.")
    if unpresented_counts:
        log.warning(
            "Warning: %s: %d items were not presented, and are not read.",
            *(source_name, unpresented_counts.total()),
        )
    if skipped_count := len(members) - len(results_files):
        log.warning(
            "Warning: %s: %d other files are not QTI results, and not read.",
            *(source_name, skipped_count),
        )
    return QtiRawTable(_HEADER, iter_rows, read_errors, results=results)
