"""Patterns for the boilerplate lines around an essay: headings, titles, signatures and labels."""

import re

_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|[ey]|ust|t|t?ember|ober)?"
    r"\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_ORDINAL = "first|second|third|fourth|fifth|last|final"
_NUMBER = r"(?:\#?[ ]?\d\d?|one|two|three|four|five|six|[ivx]{1,4}|[a-e])"
_FLAGS = re.IGNORECASE | re.VERBOSE

DETAIL = re.compile(
    rf"""\b(?: (?:{_DAY}[ ](?:of[ ])?)?{_MONTH},?[ ](?:{_DAY},?[ ])?\d{{4}}
    | {_DAY}[ ](?:of[ ])?{_MONTH} | {_MONTH}[ ]{_DAY}
    | \d{{1,4}}[/.-](?:\d\d?|{_MONTH})[/.-]\d{{2,4}}
    | (?:period|per\.|block|hour|grade|year|class|form|room|section|english|ela|id)[ ]\#?\d+[a-z]?
    | {_DAY}[ ](?:period|block|hour|grade) | [\w.]+@[\w.]+ )(?!\w)""",
    _FLAGS,
)
"""A date, an email address, or a course name or id such as "English 101" or "3rd period"."""
FIELD = re.compile(
    r"""(?:(?:full|student|pupil|candidate|teacher|course|class|essay|due|cent(?:re|er))(?:'s)?[ ])?
    (?:name|date|class|period|teacher|instructor|professor|tutor|course|subject|grade|school|id
    |number|no\.|student|candidate|author|title|topic|assignment|section|block|form|year|e-?mail
    |phone|to|from|re|by|submitted[ ](?:to|by)) [ ]?(?::|\#|-[ ]|_)""",
    _FLAGS,
)
"""The label of a header field, such as "Name:" or "Student ID #"."""
_WORD_COUNT = r"""[(\[]?(?: (?:(?:total|final|essay|approx\w*\.?)[ ])?
    (?:word[ -]?count|words|wc|length|total|number[ ]of[ ]words)(?:[ ]\([\w ]{1,30}\)|[ ]is)?
    [ :=~-]{1,4}(?:about[ ]|approx\w*\.?[ ])?[\d,]{1,6}(?:[ ]words)?
    | (?:this|my)[ ]essay[ ](?:is|has)[ ][\d,]{1,6}[ ]words(?:[ ]long)?
    | (?:~|about[ ]|approx\w*\.?[ ])?[\d,]{1,6}[ ]words(?:[ ](?:in[ ])?total)? )\.?[)\]]?\.?"""
WORD_COUNT_AT_END = re.compile(rf"""[ ]+(?=[(\[]|word[ ]count:){_WORD_COUNT}$""", _FLAGS)
PAGE_BOILERPLATE = re.compile(
    rf"{_WORD_COUNT} | page[ ]\d\d?(?:[ ]of[ ]\d\d?)? | [-_*=~\#][-_*=~\# ]{{2,}} | the[ ]end[.!]*",
    _FLAGS,
)
"""A word count, a page number, a horizontal rule, or "The End"."""
_SECTION = rf"""(?:(?:{_ORDINAL}|main|opening|closing|concluding|introductory)[ ])?
    (?:intro(?:duction)?|conclusion|body(?:[ ]paragraphs?)?|paragraph|thesis(?:[ ]statement)?
    |counter[ -]?(?:argument|claim)s?|rebuttal|summary|background|discussion
    |(?:reason|point|argument|part|section)(?=[ ]{_NUMBER}\b))(?:[ ]{_NUMBER}\b)?"""
SECTION = re.compile(rf"(?:{_SECTION}|(?:{_ORDINAL})[ ](?:reason|point|argument))[ :.-]*", _FLAGS)
"""A conventional section name, such as "Conclusion" or "Body Paragraph 2"."""
SECTION_AT_START = re.compile(rf"[ ]*\**{_SECTION}(?::|[ ]-+)\**[ ]+(?=\S)", _FLAGS)
SALUTATION = re.compile(
    r"(?:dear|to[ ]whom|to[ ](?:the|my|our)(?=.*[,:]$)|hello|hi|greetings)\b[^,:?!]{0,80}[,:!]?",
    _FLAGS,
)
SIGN_OFF = re.compile(
    r"""(?: (?:(?:yours?|very|most)[ ]){0,2}(?:s[ie]n[cs]\w{2,6}y|respectfully|faithfully|truly
        |cordially)(?:[ ](?:yours|submitted))?
    | (?:(?:with[ ])?(?:best|kind|kindest|warm|warmest)[ ])?(?:regards|wishes)
    | (?:yours|(?:all[ ]the[ ])?best|love|from|signed|warmly|cheers|(?:many[ ])?thanks|thank[ ]you
        |with[ ]\w+|your[ ](?:\w+[ ])?(?:friend|student|pupil|neighbou?r|classmate))
        (?=[ ]?(?:[,:]|$))
    )\b[ ,:;.!-]*""",
    _FLAGS,
)
"""A letter's closing, such as "Best regards," or "Sincerely", which is often misspelled."""
BYLINE = re.compile(r"(?:(?:written|submitted|prepared|essay)[ ])?by\b:?[ ]|[-~]+[ ]?", _FLAGS)
"""The prefix of an author's name: "by", "written by" or a dash."""
LIST_MARKER = re.compile(
    r"""[ ]*(?: (?:[-*+>\u2022\u2023\u2043\u25a0-\u25ff\u2713\u2714\u27a2\u27a4]|--|\#{1,6})[ ]+
    | [\u2022\u00b7][ ]* | -(?=[A-Za-z])
    | (?:\d\d?(?:\.\)|[.):]|[ ]-)|\(\d\d?\)|\[\d\d?\]|\#\d\d?[.:]?)(?:[ ]+|(?=[A-Z]))
    | (?:\(?(?:[A-Za-z]|[ivx]{2,4}|[IVX]{2,4})\)|(?P<initial>[A-Za-z])\.|[ivx]{2,4}\.|[IVX]{2,4}\.
        |\d\.\d\.?(?=[ ][A-Z]))[ ]+ )(?=\S)""",
    re.VERBOSE,
)
"""A bullet, or a list item's number or letter. The group `initial` may be part of a name."""

_MINOR_WORD = re.compile(
    "a|an|the|and|or|but|nor|of|in|on|at|to|for|by|with|from|as|vs|is|be|into|about"
    "|en|d[aeiou]s?|de[lnr]|della|l[aeo]s?|v[ao]n|te[nr]|zu|bint?|binti|ibn|ben|[ae]l|y|e|ap|s/o|d/o"
)
"""A word that stays in lower case in a title or a personal name, such as "of" or "van"."""
_UNFINISHED_SENTENCE = re.compile(
    r"[,;]|\bbecause\b|\([^)]*$|-$|\b(?:the|an?|and|or|but|of|to|at|in|on|for|from|by|that|is|are|was"
    r"|were|my|their|with|as|said|says|states)$"
)
_SENTENCE_OPENER = re.compile(
    r"(?:I|We|You|He|She|They|It|This|There|These|So|And|But|Then|Also)\b"
)
_QUESTION = re.compile(r"(?:Should|Is|Are|Can|Do|Does|Will|Why|What|Which|How) [^.?!]+\?")
MAX_TITLE_WORDS = 16
_MAX_PHRASE_WORDS = 10


def is_title_case(line: str) -> bool:
    """Return whether `line` is short, and only minor words such as "of" are in lower case."""
    words = [word.strip("\"'()[]*_,.:;?!") for word in line.split(maxsplit=MAX_TITLE_WORDS)]
    major_words = [word for word in words if not _MINOR_WORD.fullmatch(word)]
    has_lower_case_word = any(word.islower() for word in major_words)
    return (
        len(words) <= MAX_TITLE_WORDS
        and any(map(str.isalpha, "".join(major_words)))
        and not has_lower_case_word
    )


def is_question_title(line: str) -> bool:
    """Return whether `line` is a short question that can be a title.

    A question with "I", "you" or "your" is taken to be the essay's opening instead.
    """
    is_short_question = (
        line.count(" ") < _MAX_PHRASE_WORDS and _QUESTION.fullmatch(line) is not None
    )
    return is_short_question and not re.search(r"\b(?:I|you|your)\b", line)


def is_title_phrase(line: str) -> bool:
    """Return whether `line` is a title in sentence case: short, and not (part of) a sentence."""
    line = line.strip("\"'*_")
    return (
        line.count(" ") < _MAX_PHRASE_WORDS
        and line[:1].isupper()
        and not re.search(r"""(?<!\bM[rs])(?<!\bMrs)(?<!\bDr)(?<!\bvs)[.?!]["')]*(?: |$)""", line)
        and not _UNFINISHED_SENTENCE.search(line)
        and not _SENTENCE_OPENER.match(line)
    )
