"""Detection of bibliography entries in styles such as MLA, APA, Chicago, Harvard and IEEE."""

import re

HEADING = re.compile(
    r"(?:(?:my|selected|annotated|list of) )?(?:works? (?:cited|consulted)|references?(?: list)?"
    r"|bibliography|sources?|citations?|resources|(?:foot|end)notes|notes|literature cited"
    r"|further reading)(?: (?:used|cited|consulted|page))?",
    re.IGNORECASE,
)

_MAX_WORDS = 70
_MAX_CHARACTERS = 840
_MAX_LOWER_CASE_WORDS = 25
"""This is high because APA and Harvard write titles in sentence case."""
_MAX_CLAUSE_WORDS = 4
_NAME = r"(?:[a-z]{1,3}[ '-]){0,2}[^\W\d_a-z][\w'.-]{0,40}+"
"""A capitalized name, after any particles such as "van der"."""
_AUTHORS = rf"{_NAME}(?:,? (?:(?:and|&|of|for|the|on) ){{0,2}}{_NAME}){{0,24}}+(?:,? et al\.?)?"
_YEAR = r"(?:1[5-9]|20)\d\d[a-z]?"
_AUTHOR_AND_DATE = re.compile(rf"{_AUTHORS},? (?:\((?:{_YEAR}|n\.d\.)|{_YEAR}[.,] [\"'A-Z])")
_AUTHOR_AND_TITLE = re.compile(rf"""{_AUTHORS}(?:(?<=\.) |[,:]? ["'(]|[,:] | -+ )|["']""")
_URL = re.compile(r"https?://|www\.|\bdoi[:.]|\w\.(?:com|org|edu|gov|net|[ac][co]\.uk)\b")
_DIGIT_OR_SLASH = re.compile(r"[0-9/]")
_PUBLICATION_HINT = re.compile(
    rf"\b(?:{_YEAR}[.,;)]|{_YEAR}$|pp?\. ?\d|[Vv]ol\.|n\.d\.|Retrieved|Accessed|Available|Ibid"
    r"|(?:Print|Web)\.)"
)
"""Weak evidence, such as a year or a page number, that is accepted only under a heading."""
_PUBLICATION_DETAILS = re.compile(
    r"\d ?\(\d+\)|\bpp\. ?\d|\b[Vv]ol\. ?\d|\b(?:Press|Books|Publish\w+|Retrieved|Accessed)\b"
    rf"|(?:, |\. |\(){_YEAR}\)?\.?$|\b(?:Print|Web)\."
)
"""Stronger evidence: a volume and issue, pages, a publisher, an access note or a final year."""
_QUOTATION_OR_URL = re.compile(r"""(?:https?://|www\.)\S++|"[^"]*+"|(?<!\w)'[^']*+'""")
_LOWER_CASE_WORD = re.compile(r"(?<!\S)[a-z]{4,}+(?![.:/]\S)")
_CLAUSE_WORD = re.compile(
    r"\b(?:I|we|you|he|she|it|they|is|are|was|were|has|have|had|will|would|can|could|should|that"
    r"|because|said|says)\b"
)
"""Words that are evidence of prose."""


def has_citation_hint(line: str) -> bool:
    """Return whether `line` is short enough to be a citation, and has a digit or a slash.

    This is a cheap prefilter: a full citation has a date or a URL.
    """
    return len(line) <= _MAX_CHARACTERS and _DIGIT_OR_SLASH.search(line) is not None


def is_citation(line: str, *, under_heading: bool) -> bool:
    """Return whether `line` is a bibliography entry.

    If `under_heading`, the line follows a heading such as "References", and may be less complete.
    """
    if line.count(" ") > _MAX_WORDS or len(line) > _MAX_CHARACTERS:
        return False
    unquoted_text = _QUOTATION_OR_URL.sub("", line)
    lower_case_count = len(_LOWER_CASE_WORD.findall(unquoted_text))
    clause_word_count = len(_CLAUSE_WORD.findall(unquoted_text))
    if lower_case_count > _MAX_LOWER_CASE_WORDS or clause_word_count > _MAX_CLAUSE_WORDS:
        return False
    if author_and_date := _AUTHOR_AND_DATE.match(line):
        # "Smith (2019) found that..." is prose.
        return not re.match(r"[^)]{0,20}\),? [a-z]", line[author_and_date.end() :])
    url, author_and_title = _URL.search(line), _AUTHOR_AND_TITLE.match(line)
    if not under_heading:
        is_complete = author_and_title and (url or _PUBLICATION_DETAILS.search(line))
        return not clause_word_count and bool(is_complete or (url and not lower_case_count))
    if url or _PUBLICATION_HINT.search(line):
        return clause_word_count <= (_MAX_CLAUSE_WORDS if author_and_title else 0)
    # With no URL or publication details, accept only a line that resembles a title or a name.
    if line[-1] in ".?!":
        return not clause_word_count and lower_case_count <= 1
    return clause_word_count <= 1 and lower_case_count <= 6 and line.count(" ") < 12
