"""Boilerplate removal: headers, titles, signatures, bibliographies, section titles, list markers.

Boilerplate is removed before wrapped lines are joined, so the result is exactly the text that the
essay would have had without it. A line that is ambiguous, or over a `_MAX_*` limit, is kept.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import ne
from typing import NamedTuple

from corater.text import boilerplate_patterns as patterns
from corater.text import citations
from corater.text.line_unwrapping import MAX_TITLE_LENGTH, has_final_punctuation, unwrap_lines

_MAX_LINE_LENGTH = 160
"""In characters, for any boilerplate other than a bibliography entry."""
_MAX_HEADER_OR_FOOTER_LINES = 14
_MAX_HEADER_PHRASES = 3
_MAX_SIGNATURE_LINES = 4
_MAX_SIGNATURE_WORDS = 8
_MAX_REFERENCES = 25
_MAX_SECTION_TITLES = 20
_MAX_NESTED_LIST_MARKERS = 3
_MAX_SALUTATION_WORDS = 10
_MAX_UNPUNCTUATED_NON_PROSE_WORDS = 10
_MIN_WRAPPED_LINE_LENGTH = 50
"""A line of at least this many characters, without final punctuation, may be hard-wrapped."""
_FIRST_ITEM_OR_SYMBOL = re.compile(r" *(?:1\D|\W)")
"""Matches a line that starts with the number 1, or a non-word character such as a bullet."""
_MIN_PROSE_WORDS = 40
"""With less prose than this, a line that looks like a title may be the answer itself."""
_MIN_PROSE_WORDS_WITH_LIST = 120
"""The same threshold for a line that may be a list item."""


class _LogicalLine(NamedTuple):
    text: str
    physical_indices: range
    """The indices of the physical lines that `text` was joined from."""
    is_list_item: bool
    """Whether `_strip_labels` changed the first physical line."""


def strip_boilerplate(lines: Sequence[str]) -> list[str | None]:
    """Return each of `lines` without its labels, or None for a line that is boilerplate."""
    unlabelled_lines = list(_strip_labels(lines))
    is_list_item = list(map(ne, lines, unlabelled_lines, strict=True))
    logical_lines = [
        _LogicalLine(text, indices, is_list_item[indices[0]])
        for text, indices in unwrap_lines(unlabelled_lines)
    ]
    remaining_lines: list[str | None] = list(unlabelled_lines)
    if not any(map(_can_be_boilerplate, logical_lines)):
        return remaining_lines
    for find_boilerplate in (
        _find_page_boilerplate,
        _find_references,
        _find_footer,
        _find_header,
        _find_section_titles,
    ):
        line_count = len(logical_lines)
        if line_count > 1 and 0 < len(boilerplate := find_boilerplate(logical_lines)) < line_count:
            for line in boilerplate:
                for index in line.physical_indices:
                    remaining_lines[index] = None
            logical_lines = _build_logical_lines(remaining_lines, is_list_item)
    return remaining_lines


def _can_be_boilerplate(line: _LogicalLine) -> bool:
    """Return whether `line` is short enough to be boilerplate, or may be a citation.

    This is a cheap prefilter: most essays have only long paragraphs, and so skip every search.
    """
    if len(line.text) <= _MAX_LINE_LENGTH:
        return True
    return citations.has_citation_hint(line.text)


def _build_logical_lines(
    remaining_lines: Sequence[str | None], is_list_item: Sequence[bool]
) -> list[_LogicalLine]:
    original_indices = [index for index, line in enumerate(remaining_lines) if line is not None]
    logical_lines = []
    for text, indices in unwrap_lines([line for line in remaining_lines if line is not None]):
        first, last = original_indices[indices[0]], original_indices[indices[-1]]
        logical_lines.append(_LogicalLine(text, range(first, last + 1), is_list_item[first]))
    return logical_lines


def _strip_labels(lines: Sequence[str]) -> Iterator[str]:
    """Yield each line without a leading list marker or section label, or a trailing word count."""
    previous_line, in_list = "", False
    has_lettered_list = sum(line[1:3] == ". " and line[0] in "aAbB" for line in lines) > 1
    for line in lines:
        original_line = line
        if not line:
            previous_line = line
            yield line
            continue
        # After a hard-wrapped line, "12. " may be the end of a sentence rather than a list marker.
        if (
            in_list
            or len(previous_line) < _MIN_WRAPPED_LINE_LENGTH
            or has_final_punctuation(previous_line)
            or _FIRST_ITEM_OR_SYMBOL.match(line)
        ):
            for _ in range(_MAX_NESTED_LIST_MARKERS):
                marker = patterns.LIST_MARKER.match(line)
                if not marker or (
                    marker["initial"] not in (None, "I", "i") and not has_lettered_list
                ):
                    break
                line, in_list = line[marker.end() :], True
        if label := patterns.SECTION_AT_START.match(line):
            line = line[label.end() :]
        # For speed, search only the end of the line, and only if "word" occurs there.
        if "word" in line[-40:].lower() and (
            word_count := patterns.WORD_COUNT_AT_END.search(line[-50:])
        ):
            line = line[: -len(word_count[0])]
        yield line
        previous_line = original_line


def _get_short_text(line: _LogicalLine) -> str:
    """Return the text without Markdown emphasis, or "" if it is too long to be boilerplate."""
    return line.text.strip("*_") or line.text if len(line.text) <= _MAX_LINE_LENGTH else ""


def _count_prose_words(lines: Sequence[_LogicalLine]) -> int:
    """Count the words of the lines that are long or end a sentence."""
    return sum(
        word_count
        for line in lines
        if (word_count := line.text.count(" ") + 1) > _MAX_UNPUNCTUATED_NON_PROSE_WORDS
        or has_final_punctuation(line.text)
    )


def _get_min_prose_words(*, is_list: bool) -> int:
    return _MIN_PROSE_WORDS_WITH_LIST if is_list else _MIN_PROSE_WORDS


def _has_enough_prose(lines: Sequence[_LogicalLine], *, is_list: bool = False) -> bool:
    """Return whether `lines` have enough prose for an adjacent short line to be boilerplate."""
    return _count_prose_words(lines) >= _get_min_prose_words(is_list=is_list)


def _find_page_boilerplate(lines: Sequence[_LogicalLine]) -> list[_LogicalLine]:
    """Find word counts, page numbers, horizontal rules and conventional section names."""
    line_patterns = patterns.PAGE_BOILERPLATE, patterns.SECTION
    matches = [
        line
        for line in lines
        if (text := _get_short_text(line))
        and any(pattern.fullmatch(text) for pattern in line_patterns)
    ]
    return matches if len(matches) <= 2 * _MAX_SECTION_TITLES else []


def _find_references(lines: Sequence[_LogicalLine]) -> list[_LogicalLine]:
    """Find the bibliography: entries under a heading such as "Works Cited", or at the end."""
    references: list[_LogicalLine] = []
    under_heading = False
    for line in lines[1:]:
        heading, _, entry = line.text.partition(":")
        if citations.HEADING.fullmatch(heading.strip("*_ .")):
            under_heading = True
            if not (entry := entry.strip("*_ ")):
                references.append(line)
                continue
        else:
            entry = line.text
        if under_heading and citations.is_citation(entry, under_heading=True):
            references.append(line)
        else:
            under_heading = False
    if not references:
        for line in reversed(lines[1 : len(lines) - len(_find_footer(lines))]):
            if not citations.is_citation(line.text, under_heading=False):
                break
            references.append(line)
    if not references or len(references) > _MAX_REFERENCES + 1:
        return []
    # After a short answer, "Sources:" may introduce the answer's own list.
    if any(citations.has_citation_hint(line.text) for line in references):
        return references
    other_lines = [line for line in lines if line not in references]
    return references if _has_enough_prose(other_lines) else []


def _is_metadata(text: str) -> bool:
    """Return whether `text` is a labelled field, or a title-case line with an unlabelled value.

    Such a value is a date, an email address or a course name, as in "English 101" or "Period 3".
    """
    if patterns.FIELD.match(text):
        return len(text.split()) <= patterns.MAX_TITLE_WORDS + 2 * text.count(":")
    masked_text = patterns.DETAIL.sub("X", text)
    return masked_text != text and patterns.is_title_case(masked_text)


def _is_name_or_title(text: str) -> bool:
    """Return whether `text` is in title case, after any "by", and is not an upper-case sentence."""
    if byline := patterns.BYLINE.match(text):
        text = text[byline.end() :]
    is_sentence = text.endswith((".", "!", "?")) and text.isupper() and text.count(" ") > 2
    return patterns.is_title_case(text) and not is_sentence


def _find_footer(lines: Sequence[_LogicalLine]) -> list[_LogicalLine]:
    """Find final names and dates, and a sign-off such as "Sincerely," with the lines after it."""
    footer_start = len(lines)
    # Unrecognized short lines are part of the footer only if a sign-off precedes them.
    unrecognized_count = 0
    last_index = len(lines) - 1
    for index in range(last_index, max(last_index - _MAX_HEADER_OR_FOOTER_LINES, 0), -1):
        text = _get_short_text(lines[index])
        sign_off = patterns.SIGN_OFF.match(text)
        signature = text[sign_off.end() :] if sign_off else text
        if not text or signature.count(" ") >= _MAX_SIGNATURE_WORDS:
            break
        if sign_off and (
            not has_final_punctuation(signature)
            or _is_name_or_title(signature)
            or signature.count(" ") < 3
        ):
            footer_start, unrecognized_count = index, 0
        elif not unrecognized_count and (
            patterns.FIELD.match(text)
            or (
                (_is_metadata(text) or _is_name_or_title(text))
                and _has_enough_prose(
                    lines[:index],
                    is_list=lines[index].is_list_item and lines[index - 1].is_list_item,
                )
            )
        ):
            footer_start = index
        elif (unrecognized_count := unrecognized_count + 1) > _MAX_SIGNATURE_LINES:
            break
    footer = list(lines[footer_start:])
    return footer if len(footer) < _MAX_HEADER_OR_FOOTER_LINES else []


def _find_header(lines: Sequence[_LogicalLine]) -> list[_LogicalLine]:
    """Find the leading metadata, title and salutation."""
    # Both ends are exclusive indices. `lines[:header_end]` is removed only if enough prose follows.
    # `lines[:unambiguous_end]` ends at the last salutation or metadata, and needs no prose.
    header_end, unambiguous_end, phrase_count = 0, 0, 0
    for index, line in enumerate(lines[: min(_MAX_HEADER_OR_FOOTER_LINES, len(lines) - 1)]):
        text = _get_short_text(line)
        is_salutation = (
            patterns.SALUTATION.fullmatch(text) and text.count(" ") < _MAX_SALUTATION_WORDS
        )
        if is_salutation or (patterns.FIELD.match(text) and _is_metadata(text)):
            unambiguous_end = index + 1
        elif _is_metadata(text):
            # An unlabelled first line, such as a date, is ambiguous: it may be the answer itself.
            unambiguous_end = index + 1 if index else 0
        elif not _is_name_or_title(text):
            if not _is_header_phrase(text, lines[index + 1 : index + 3]):
                break
            phrase_count += 1
            if phrase_count > _MAX_HEADER_PHRASES:  # the phrases are a list, not titles
                return list(lines[:unambiguous_end])
        header_end = index + 1
    if header_end == _MAX_HEADER_OR_FOOTER_LINES:
        return []
    is_list = phrase_count > 1 or (
        any(line.is_list_item for line in lines[:header_end]) and lines[header_end].is_list_item
    )
    if header_end and _has_enough_prose(lines[header_end:], is_list=is_list):
        return list(lines[:header_end])
    return list(lines[:unambiguous_end])


def _is_header_phrase(text: str, next_lines: Sequence[_LogicalLine]) -> bool:
    """Return whether `text` is a title in sentence case, or a lower-case name above metadata."""
    if patterns.is_title_phrase(text) or patterns.is_question_title(text):
        return not _is_split_sentence(text, next_lines[0].text)
    is_short = 0 < len(text.split()) <= 4 and not has_final_punctuation(text)
    return is_short and any(_is_metadata(_get_short_text(line)) for line in next_lines)


def _is_split_sentence(text: str, next_text: str) -> bool:
    """Return whether a stray line break has split one sentence into `text` and `next_text`."""
    return len(text) > MAX_TITLE_LENGTH and next_text[:1].islower()


def _find_section_titles(lines: Sequence[_LogicalLine]) -> list[_LogicalLine]:
    """Find the titles between paragraphs. Three or more short lines in a row are a list instead."""
    prose_word_count = _count_prose_words(lines)

    def matches_title_rule(index: int, predicate: Callable[[str], bool]) -> bool:
        text = _get_short_text(lines[index])
        is_exclamation = text.endswith(("?", "!")) and text.count(" ") < 2
        is_prose = is_exclamation or text.endswith((".", ",", '."'))
        return bool(text) and not is_prose and predicate(text)

    def is_title_candidate(index: int) -> bool:
        next_text = lines[index + 1].text if index + 1 < len(lines) else ""
        return (
            matches_title_rule(index, _is_section_phrase)
            and not _is_split_sentence(lines[index].text, next_text)
        ) or matches_title_rule(index, _is_name_or_title)

    titles: list[_LogicalLine] = []
    for is_candidate, group in groupby(range(len(lines)), is_title_candidate):
        indices = list(group)
        if is_candidate and len(indices) <= 2 and indices[0] > 0 and indices[-1] < len(lines) - 1:
            is_list = len(indices) > 1 or lines[indices[0]].is_list_item
            if prose_word_count >= _get_min_prose_words(is_list=is_list):
                titles += [lines[index] for index in indices]
    return titles if len(titles) <= _MAX_SECTION_TITLES else []


def _is_section_phrase(text: str) -> bool:
    # A long phrase that ends with a colon introduces a list or a quotation.
    return patterns.is_title_phrase(text) and not (text.endswith(":") and text.count(" ") > 3)
