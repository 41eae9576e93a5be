"""Repair the words that a PDF garbles: those with ligatures, and those split at a line's end."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

lazy from wordfreq import zipf_frequency

from corater.schema.source_text import SpanKind, TextRun

_LIGATURES = ("ti", "tt", "ft", "tf", "tti", "ttf", "fi", "fl", "ff", "ffi", "ffl", "Th")
_CALIBRI_LIGATURES = {
    "\u019f": "ti",
    "\u01a9": "tt",
    "\u014c": "ft",
    "\u019e": "tf",
    "\u01ab": "tti",
}
"""Windows maps each of these ligatures to the code point that equals its glyph number."""
_CALIBRI_LIGATURE = re.compile(
    "(?<=[A-Za-z])[\u019f\u01a9\u014c\u019e\u01ab]|[\u019f\u01a9\u019e\u01ab](?=[a-z])"
)
_UNMAPPED = "\ufffd\ue000-\uf8ff"
_UNMAPPED_GLYPH = re.compile(f"[{_UNMAPPED}]")
_WORD_WITH_UNMAPPED_GLYPH = re.compile(rf"(?<![\w{_UNMAPPED}])(\w*+[{_UNMAPPED}][\w{_UNMAPPED}]*+)")
_MAX_UNMAPPED_GLYPHS_PER_WORD = 2
_INTRUDER = re.compile(r"(?<![A-Za-z])([A-Za-z][a-z]*+)([^a-z\s'\u2019\xad\ufffd-])(?=([a-z]++))")
"""Matches a digit, symbol or capital inside a word, with the letters before and after it."""
_MIN_INTRUDED_WORDS = 2
_MAX_COMPLETED_WORDS = 500
"""Bounds the dictionary look-ups for one file."""
_MIN_WORD_ZIPF = 2.5
_HYPHENATED_WORD = re.compile(r"(\w{0,40})\xad(\w*)")
_MIN_UNHYPHENATED_ZIPF = 3
"""Above this Zipf frequency, a word is assumed to be spelled without a hyphen."""


def repair_words(runs: Sequence[TextRun]) -> Iterator[TextRun]:
    """Yield `runs` with their words repaired. A word that cannot be is doubtful and unreadable."""
    ligatures = _infer_ligatures(" ".join(run.text for run in runs))
    completed_count = 0
    for run in runs:
        text = _CALIBRI_LIGATURE.sub(lambda glyph: _CALIBRI_LIGATURES[glyph[0]], run.text)
        for glyph, ligature in ligatures.items():
            text = _replace_glyph(text, glyph, ligature)
        if "\xad" in text:
            text = _HYPHENATED_WORD.sub(_join_hyphenated_word, text)
        if run.kind or not _UNMAPPED_GLYPH.search(text):
            yield run._replace(text=text)
            continue
        for index, part in enumerate(_WORD_WITH_UNMAPPED_GLYPH.split(text)):
            if index % 2 == 0 or len(part) == 1:  # a lone glyph is a bullet or another symbol
                yield TextRun(part)
            elif completed_count < _MAX_COMPLETED_WORDS and (word := _complete_word(part)):
                yield TextRun(word)
            else:
                yield TextRun(part, SpanKind.UNREADABLE, is_doubtful=True)
            completed_count += index % 2


def _is_word(word: str) -> bool:
    return zipf_frequency(word, "en") >= _MIN_WORD_ZIPF


def _infer_ligatures(text: str) -> dict[str, str]:
    """Return the ligature that each wrongly mapped glyph stands for, as `8` does in `ac8on`."""
    contexts = defaultdict(set)
    for prefix, glyph, suffix in _INTRUDER.findall(text):
        contexts[glyph].add((prefix, suffix))
    ligatures = {}
    for glyph, pairs in contexts.items():
        if len(pairs) >= _MIN_INTRUDED_WORDS:
            word_count, ligature = max(
                (sum(_is_word(ligature.join(pair)) for pair in pairs), ligature)
                for ligature in _LIGATURES
            )
            if word_count >= max(_MIN_INTRUDED_WORDS, 2 / 3 * len(pairs)):
                ligatures[glyph] = ligature
    return ligatures


def _replace_glyph(text: str, glyph: str, ligature: str) -> str:
    """Replace `glyph` by `ligature` wherever that turns something else into a word."""

    def replace_word(match: re.Match[str]) -> str:
        word = match[0]
        if glyph not in word or (word.isalpha() and word.istitle() and _is_word(word)):
            return word
        repaired_word = re.sub(rf"{re.escape(glyph)}(?=[a-z])", ligature, word)
        return repaired_word if _is_word(repaired_word) else word

    return re.sub(rf"[A-Za-z{re.escape(glyph)}]+", replace_word, text)


def _complete_word(word: str) -> str | None:
    """Return the commonest word that has a ligature for each unmapped glyph of `word`, if any."""
    template, glyph_count = _UNMAPPED_GLYPH.subn("{}", word)
    if glyph_count > _MAX_UNMAPPED_GLYPHS_PER_WORD:
        return None
    candidates = (template.format(*parts) for parts in product(_LIGATURES, repeat=glyph_count))
    best_word = max(candidates, key=lambda candidate: zipf_frequency(candidate, "en"))
    return best_word if _is_word(best_word) else None


def _join_hyphenated_word(match: re.Match[str]) -> str:
    """Join a word split at a line end. `gar-den` loses its hyphen, and `well-known` keeps it."""
    first_half, second_half = match.groups()
    joined_word = first_half + second_half
    joined_zipf = zipf_frequency(joined_word, "en")
    rarer_half_zipf = min(zipf_frequency(first_half, "en"), zipf_frequency(second_half, "en"))
    is_one_word = joined_zipf > _MIN_UNHYPHENATED_ZIPF or rarer_half_zipf < joined_zipf
    return joined_word if is_one_word else f"{first_half}-{second_half}"
