"""Write scores into a copy of the QTI results that the essays were read from."""

import re
import shutil
import zipfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

lazy from lxml import etree

from corater.atomic_write import make_temporary_path, open_atomic, translate_disk_full_error
from corater.documents.archive import ZIP_ERRORS
from corater.documents.errors import UnreadableDocumentError
from corater.errors import InputError
from corater.numerics.score_parsing import parse_score
from corater.qti.responses import (
    FILE_BASE_TYPES,
    find_non_text_type,
    find_text_responses,
    get_outcome_value,
    get_score_statuses,
    is_zero,
    set_score_status,
)
from corater.qti.results import QtiResults
from corater.qti.xml_parsing import parse_xml
from corater.schema.outcome import DecidedBy, Outcome, Status

type _SaveFile = Callable[[PurePosixPath, bytes], object]

_VARIABLE_PREFIX = "CORATER_"
"""Starts the identifier of every outcome variable that corater adds, except SCORE."""
_STATUS_VARIABLE = f"{_VARIABLE_PREFIX}STATUS"
_MACHINE_SCORE_VARIABLE = f"{_VARIABLE_PREFIX}MACHINE_SCORE"
"""Repeats a SCORE that the engine set, so that a later run can tell it from a rater's."""
_UNSUBMITTED_SESSION_STATUSES = ("initial", "pendingSubmission")


@contextmanager
def open_results_writer(path: Path, results: QtiResults) -> Iterator[Callable[[Outcome], None]]:
    """Yield a function to call with each essay's outcome, in the order of `iter_essays`.

    Args:
        path: The output: a .xml file for a single input file, a .zip, or else a directory.
        results: The input to copy.
    """
    openers = {".xml": _open_file_output, ".zip": _open_zip_output}
    open_output = openers.get(path.suffix.lower(), _open_directory_output)
    if open_output is _open_file_output and len(results.members) > 1:
        raise InputError(
            f"{path} cannot hold several results. Give --out a .zip or a new directory."
        )
    with open_output(path) as save_file:
        copier = _copy_results(results, save_file)
        next(copier)

        def write_outcome(outcome: Outcome) -> None:
            with suppress(StopIteration):  # raised after the last essay
                copier.send(outcome)

        yield write_outcome


def _copy_results(results: QtiResults, save_file: _SaveFile) -> Generator[None, Outcome]:
    """Copy every file, suspending to receive an outcome wherever `iter_essays` yields an essay.

    Files that are not results, or cannot be parsed, are copied unchanged.
    """
    results_files = set(results.list_results_files())
    is_selected = bool(results.prompt_by_item)
    for member in results.members:
        if member in results_files:
            try:
                root = parse_xml(member)
            except UnreadableDocumentError:
                yield
            else:
                for item in results.find_essay_items(root):
                    outcome = yield
                    responses = find_text_responses(item, is_selected=is_selected)
                    if _is_essay(item, outcome, is_selected=is_selected):
                        _record_outcome(item, responses, outcome)
                save_file(
                    member.path,
                    etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True),
                )
                continue
        with suppress(*ZIP_ERRORS):
            save_file(member.path, member.read())


def _is_essay(item: etree._Element, outcome: Outcome, *, is_selected: bool) -> bool:
    """Return False for a selected non-text item (a choice), or an unselected item with no model."""
    if is_selected:
        return find_non_text_type(item) in (None, *FILE_BASE_TYPES)
    return bool(outcome.model_version) or outcome.status is not Status.FAILED


def _record_outcome(
    item: etree._Element, responses: Sequence[etree._Element], outcome: Outcome
) -> None:
    """Set the variables and statuses of `item`, whose text is in `responses`."""
    is_scored_by_corater = get_outcome_value(item, _STATUS_VARIABLE) == Status.SCORED
    has_ambiguous_zero = not is_scored_by_corater and _has_ambiguous_zero(item, responses)
    if is_scored_by_corater and not _supersedes_earlier_outcome(item, outcome):
        return
    for stale_variable in item.xpath(f"*[starts-with(@identifier, '{_VARIABLE_PREFIX}')]"):
        item.remove(stale_variable)
    if outcome.final_score is not None:
        _record_score(item, outcome, outcome.final_score)
        set_score_status(responses, "scored")
    elif is_scored_by_corater or not _has_score(item, responses):
        _mark_pending(item, keep_score=has_ambiguous_zero)
        set_score_status(responses, "notscored")
    _set_variable(item, _STATUS_VARIABLE, outcome.status)
    if outcome.condition_code:
        _set_variable(item, f"{_VARIABLE_PREFIX}CODE", outcome.condition_code)


def _supersedes_earlier_outcome(item: etree._Element, outcome: Outcome) -> bool:
    """Return whether `outcome` replaces the score that an earlier run wrote into `item`.

    A final score or condition code replaces any score. Other outcomes replace only the engine's.
    """
    if outcome.final_score is not None or outcome.decided_by:
        return True
    score = get_outcome_value(item, "SCORE")
    machine_score = get_outcome_value(item, _MACHINE_SCORE_VARIABLE)
    is_machine_score = bool(machine_score) and parse_score(score) == parse_score(machine_score)
    return not score or (is_machine_score and not _is_human_scored(item))


def _has_score(item: etree._Element, responses: Sequence[etree._Element]) -> bool:
    """Return whether `item` has a SCORE other than the placeholder 0 of an unscored response."""
    score = get_outcome_value(item, "SCORE")
    if not is_zero(score):
        return bool(score)
    score_statuses = get_score_statuses(responses)
    is_final_human_score = _is_human_scored(item) and item.get("sessionStatus") == "final"
    return "notscored" not in score_statuses and (
        "scored" in score_statuses or is_final_human_score
    )


def _has_ambiguous_zero(item: etree._Element, responses: Sequence[etree._Element]) -> bool:
    """Return whether `item` has a SCORE of 0 that may be either a rater's or a placeholder."""
    # An earlier run that kept the 0 has made the session pending.
    was_final = item.get("sessionStatus") == "final" or get_outcome_value(item, _STATUS_VARIABLE)
    is_unscored = "notscored" in get_score_statuses(responses)
    return is_zero(get_outcome_value(item, "SCORE")) and bool(was_final) and not is_unscored


def _is_human_scored(item: etree._Element) -> bool:
    path = "{*}outcomeVariable[@identifier='SCORE'][@external-scored='human']"
    return item.find(path) is not None


def _is_version_3(item: etree._Element) -> bool:
    return "v3p0" in (etree.QName(item).namespace or "")


def _mark_pending(item: etree._Element, *, keep_score: bool) -> None:
    """Make a submitted session pending, and clear its SCORE unless `keep_score` is set."""
    if item.get("sessionStatus") not in _UNSUBMITTED_SESSION_STATUSES:
        if not keep_score:
            _set_variable(item, "SCORE", None)
        status = "pendingExternalScoring" if _is_version_3(item) else "pendingResponseProcessing"
        item.set("sessionStatus", status)


def _record_score(item: etree._Element, outcome: Outcome, score: float) -> None:
    score_variable = _set_variable(item, "SCORE", score)
    _check_max_score(item, score_variable, outcome.id, score)
    item.set("sessionStatus", "final")
    is_machine_score = outcome.decided_by in (None, DecidedBy.ENGINE)
    if is_machine_score:
        _set_variable(item, _MACHINE_SCORE_VARIABLE, score)
    if _is_version_3(item):
        score_variable.set("external-scored", "externalMachine" if is_machine_score else "human")
    for trait, trait_score in outcome.traits.items():
        identifier = f"{_VARIABLE_PREFIX}TRAIT_" + re.sub("[^A-Za-z0-9_.-]", "_", trait)
        _set_variable(item, identifier, trait_score)


def _set_variable(
    item: etree._Element, identifier: str, value: float | str | None
) -> etree._Element:
    """Replace the value of an item's `outcomeVariable`, creating it if needed, and return it."""
    namespace = etree.QName(item).namespace
    variable = item.find(f"{{*}}outcomeVariable[@identifier='{identifier}']")
    if variable is None:
        tag = etree.QName(namespace, "outcomeVariable")
        variable = item.makeelement(tag, identifier=identifier)
        variables = [child for child in item.iterfind("*") if child.tag.endswith("Variable")]
        item.insert(item.index(variables[-1]) + 1 if variables else 0, variable)
    for stale_value in variable.findall("{*}value"):
        variable.remove(stale_value)
    variable.set("cardinality", "single")
    is_integer = variable.get("baseType") == "integer" and float(value or 0).is_integer()
    base_type = "identifier" if isinstance(value, str) else "integer" if is_integer else "float"
    variable.set("baseType", base_type)
    if value is not None:
        variable.insert(0, item.makeelement(etree.QName(namespace, "value")))
        variable[0].text = str(value) if isinstance(value, str) else f"{value:.10g}"
    return variable


def _check_max_score(
    item: etree._Element, score_variable: etree._Element, essay_id: str, score: float
) -> None:
    max_score_text = get_outcome_value(item, "MAXSCORE")
    max_score = parse_score(max_score_text or score_variable.get("normalMaximum", ""))
    if max_score and score > max_score:
        raise InputError(
            f"Essay {essay_id} scores {score:g}, but its item has a maximum of {max_score:g}. Use "
            "a model on the item's scale, or write a table."
        )


@contextmanager
def _open_file_output(path: Path) -> Iterator[_SaveFile]:
    with open_atomic(path) as file:
        yield lambda _, data: file.write(data)


@contextmanager
def _open_zip_output(path: Path) -> Iterator[_SaveFile]:
    with open_atomic(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        yield lambda member_path, data: archive.writestr(str(member_path), data)


@contextmanager
def _open_directory_output(path: Path) -> Iterator[_SaveFile]:
    """Write to a temporary directory, and rename it to `path` only on success."""
    if path.exists() and any(path.iterdir()):
        raise InputError(f"{path} is not empty. Give --out a new directory, or a .zip.")
    temporary_directory = make_temporary_path(path.resolve())

    def save_file(member_path: PurePosixPath, data: bytes) -> None:
        target = temporary_directory / member_path
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.write(data)

    try:
        with translate_disk_full_error(path):
            yield save_file
        if path.exists():
            path.rmdir()
        temporary_directory.rename(path)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
