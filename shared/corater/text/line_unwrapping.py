"""Line unwrapping: join hard-wrapped physical lines into logical lines and paragraphs."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

MAX_TITLE_LENGTH = 40
"""An unpunctuated line of at most this many characters is not joined to a lower-case line."""
_MIN_WRAP_WIDTH = 20
_MAX_WRAP_WIDTH = 200
_MIN_RAGGED_FILL_FRACTION = 0.7
"""In hard-wrapped text, an unpunctuated line longer than this fraction of the width is wrapped.

Text copied from a page was wrapped by printed width, so its lines vary in character count.
"""
_MAX_PUNCTUATED_FRACTION = 0.6
"""Text is hard-wrapped if less than this fraction of its full-width lines end a sentence."""
_FINAL_PUNCTUATION = re.compile(r"""[.?!:]["')\]]{0,3}$""")
_WIDE_GAP = re.compile(r"(?<=\S) {2,10}(?=\S)")


def join_paragraphs(lines: Sequence[str]) -> str:
    """Join physical `lines` into paragraphs that are separated by a blank line.

    A line break ends a paragraph, unless it is a hard wrap or falls in the middle of a sentence.
    """
    paragraph_texts: list[str] = []
    pending_lines: list[str] = []
    for line, next_line in pairwise([*(text for text, _ in unwrap_lines(lines)), ""]):
        pending_lines.append(line)
        # A lower-case start continues a sentence only if the writer uses capitals.
        is_mid_sentence = (
            next_line[:1].islower()
            and pending_lines[0][0].isupper()
            and not has_final_punctuation(line)
        )
        if not is_mid_sentence or len(pending_lines[0]) <= MAX_TITLE_LENGTH:
            paragraph_texts.append(" ".join(pending_lines))
            pending_lines = []
    return "\n\n".join(paragraph_texts)


def unwrap_lines(lines: Sequence[str]) -> Iterator[tuple[str, range]]:
    """Yield each non-blank logical line, with the indices in `lines` that it was joined from."""
    fragments, first_index = [], 0
    for index, (line, is_wrapped) in enumerate(zip(lines, _detect_wraps(lines), strict=True)):
        fragments.append(line)
        if not is_wrapped:
            if text := "".join(fragments).strip():
                # The substring test is much cheaper than splitting, and rarely succeeds.
                text = " ".join(text.split()) if "  " in text else text
                yield text, range(first_index, index + 1)
            fragments, first_index = [], index + 1
        elif not (line[-1] == "-" and line[-2:-1].isalnum()):
            fragments.append(" ")


def _detect_wraps(lines: Sequence[str]) -> list[bool]:
    """Return whether each line ends in a hard wrap, and so continues on the next line."""
    width = max((len(line) for line in lines if " " in line), default=0)
    if not _MIN_WRAP_WIDTH <= width <= _MAX_WRAP_WIDTH:
        return [False] * len(lines)
    max_gap = max(map(len, _WIDE_GAP.findall("\n".join(lines))), default=2)

    def is_full(line: str, next_line: str) -> bool:
        """Return whether the first word of `next_line` would not have fitted on `line`."""
        return len(line) + max_gap + len(next_line.split(maxsplit=1)[0]) > width

    def is_continued(line: str, next_line: str) -> bool:
        if has_final_punctuation(line):
            return is_full(line, next_line) and not next_line.startswith("  ")
        return (
            is_full(line, next_line)
            or len(line) > _MIN_RAGGED_FILL_FRACTION * width
            or next_line[0].islower()
        )

    # The full lines of wrapped text stop in mid-sentence, which whole paragraphs seldom do.
    pairs = list(pairwise([*lines, ""]))
    is_punctuated = [
        has_final_punctuation(pair[0]) for pair in pairs if all(pair) and is_full(*pair)
    ]
    is_hard_wrapped = sum(is_punctuated) < _MAX_PUNCTUATED_FRACTION * len(is_punctuated)
    return [is_hard_wrapped and all(pair) and is_continued(*pair) for pair in pairs]


def has_final_punctuation(line: str) -> bool:
    """Return whether `line` ends with one of `.?!:`, before any closing quotes or brackets."""
    return bool(_FINAL_PUNCTUATION.search(line[-4:]))
