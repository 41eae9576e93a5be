"""Read QTI Results Reporting 2.1 to 3.0, in which each item's written response is an essay."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

lazy from lxml import etree

from corater.documents.archive import ZIP_ERRORS, ArchiveMember
from corater.documents.errors import UnreadableDocumentError
from corater.qti.responses import (
    FILE_BASE_TYPES,
    extract_text,
    find_non_text_type,
    find_text_responses,
    get_outcome_value,
    get_score_statuses,
    is_presented,
    is_zero,
)
from corater.qti.xml_parsing import parse_xml

_NAMESPACE_PATTERN = re.compile(rb"imsglobal\.org/xsd/imsqti_result_v")


class QtiResults(NamedTuple):
    """The files of a directory or a zip that holds QTI results, and the items to read in them."""

    members: Sequence[ArchiveMember]
    """Every file, including those that are not results."""
    prompt_by_item: Mapping[str, str]
    """The prompt of each selected item. If empty, each written item is read as its own prompt."""

    def list_results_files(self) -> list[ArchiveMember]:
        """List the results files, and any unparsable XML file, which may be damaged results."""
        return [
            member for member in self.members if is_results_file(member) or _is_damaged_xml(member)
        ]

    def find_essay_items(self, root: etree._Element) -> list[etree._Element]:
        """Return the presented `itemResult`s under `root` that are read as essays."""
        return [
            item
            for item in root.iterfind("{*}itemResult")
            if self._is_included(item) and is_presented(item)
        ]

    def list_unpresented_items(self, root: etree._Element) -> list[str]:
        """List the identifiers of the items under `root` that would be essays if presented."""
        return [
            item.get("identifier", "")
            for item in root.iterfind("{*}itemResult")
            if self._is_included(item) and not is_presented(item)
        ]

    def _is_included(self, item: etree._Element) -> bool:
        """Return whether `item` is selected or, with no selection, has a text response."""
        if self.prompt_by_item:
            return item.get("identifier") in self.prompt_by_item
        return bool(find_text_responses(item, is_selected=False))


class QtiEssay(NamedTuple):
    """One candidate's response to one item, or a placeholder for a file that cannot be parsed."""

    id: str
    """The candidate (or else the file's stem) and the item: `ann/essay`, then `ann#2/essay`."""
    prompt: str = ""
    text: str = ""
    score: str = ""
    """The item's SCORE, if its session is final and it is not a 0 marked `notscored`."""
    candidate: str = ""
    read_error: str | None = None


def is_results_file(member: ArchiveMember) -> bool:
    """Return whether `member` starts with a QTI `assessmentResult` and its namespace."""
    try:
        # Removing NUL bytes lets UTF-16 match too.
        head = member.read_head().replace(b"\0", b"") if member.suffix in (".xml", "") else b""
    except (OSError, *ZIP_ERRORS):
        return False
    return b"assessmentResult" in head and _NAMESPACE_PATTERN.search(head) is not None


def iter_essays(
    results: QtiResults,
    results_files: Sequence[ArchiveMember],
    unpresented_counts: Counter[str] | None = None,
) -> Iterator[QtiEssay]:
    """Yield the essays that `results` selects in `results_files`, from `list_results_files`.

    Items skipped as `notpresented` are counted by identifier in `unpresented_counts`, if given.
    """
    essay_ids: set[str] = set()
    repeat_counts = Counter[str]()

    def allocate_id(author: str, identifier: str) -> str:
        essay_id = first_id = f"{author}/{identifier}"
        while essay_id in essay_ids:
            repeat_counts[first_id] += 1
            essay_id = f"{author}#{repeat_counts[first_id] + 1}/{identifier}"
        essay_ids.add(essay_id)
        return essay_id

    for member in results_files:
        stem = str(member.path.with_suffix(""))
        try:
            root = parse_xml(member)
        except UnreadableDocumentError as error:
            yield QtiEssay(allocate_id(stem, ""), read_error=f"{member.path.name} {error}")
            continue
        if unpresented_counts is not None:
            unpresented_counts.update(results.list_unpresented_items(root))
        candidate = root.xpath("string(*[local-name() = 'context']/@sourcedId)").strip()
        for item in results.find_essay_items(root):
            identifier = item.get("identifier", "")
            responses = find_text_responses(item, is_selected=bool(results.prompt_by_item))
            text = extract_text(responses)
            base_type = None if text.strip() else find_non_text_type(item)
            yield QtiEssay(
                id=allocate_id(candidate or stem, identifier),
                prompt=results.prompt_by_item.get(identifier, identifier),
                text=text,
                score=_read_final_score(item, responses),
                candidate=candidate,
                read_error=base_type and _format_non_text_error(member.path.name, base_type),
            )


def _read_final_score(item: etree._Element, responses: Sequence[etree._Element]) -> str:
    score = get_outcome_value(item, "SCORE")
    is_placeholder = is_zero(score) and "notscored" in get_score_statuses(responses)
    return score if item.get("sessionStatus") == "final" and not is_placeholder else ""


def _format_non_text_error(file_name: str, base_type: str) -> str:
    if base_type in FILE_BASE_TYPES:
        return f"The response in {file_name} is a {base_type}, not text. A reader must score it."
    return f"The response in {file_name} has baseType {base_type:.20}, not string. Check --item."


def _is_damaged_xml(member: ArchiveMember) -> bool:
    try:
        if member.suffix == ".xml":
            parse_xml(member)
    except UnreadableDocumentError:
        return True
    return False
