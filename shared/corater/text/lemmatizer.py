"""Lemmatization by a table of irregular forms, and then by English spelling rules."""

import re
from collections.abc import Sequence

from corater.data_files import parse_word_lists
from corater.schema.tags import Tag

KNOWN_WORD_COUNT = 30_000
"""The number of `known_words` for which the rules were chosen."""

_S_FORM_TAGS = Tag.NNS + Tag.NNPS + Tag.VBZ
_SUFFIX_BY_TAG: dict[str, str] = {
    **dict.fromkeys((Tag.VBD, Tag.VBN, Tag.VBP, Tag.VB), "ed"),
    **dict.fromkeys((Tag.JJR, Tag.RBR), "er"),
    **dict.fromkeys((Tag.JJS, Tag.RBS), "est"),
    Tag.VBG: "ing",
}
_SIBILANT_PLURAL = re.compile(r"(?:ss|x|zz|ch|sh)es$")
_DROPPED_E = re.compile(
    r"^(?:[^aeiou]*|s?qu)[aeiou][^aeiouwxy]$|(?:[cuv]|[^aeiourw]l|z|s|[^n]g|ang|th)$"
    r"|(?:[^aeo]at|[^aeiou](?:ut|ul|in|ir|ur|id|ud|am|um|ib|il))$"
)
"""A stem whose lemma probably has a final "e", as "hop" in "hoping" has."""


class Lemmatizer:
    """Finds lemmas.

    Args:
        irregular_forms: A table in the format of `data/lemmas.txt`.
        known_words: Common words by descending frequency, which are preferred as lemmas.
    """

    def __init__(self, irregular_forms: str, known_words: Sequence[str]) -> None:
        self._frequency_ranks = {word: rank for rank, word in enumerate(known_words)}
        self._irregular_lemmas = {
            (form, tag): entry.split("=")[0]
            for tags, entries in parse_word_lists(irregular_forms).items()
            for entry in entries
            for form in entry.split("=")[-1].split(",")
            for tag in tags
        }

    def __call__(self, word: str, tag: str) -> str:
        """Return the lemma of the lower-case `word`, whose part of speech is `tag`."""
        if lemma := self._irregular_lemmas.get((word, tag)):
            return lemma
        if tag in _S_FORM_TAGS and len(word) > 2 and word[-1] == "s" and word[-2] not in "s'":
            return self._choose_known_word(_generate_singulars(word))
        suffix = _SUFFIX_BY_TAG.get(tag)
        if suffix and word.endswith(suffix) and len(word) > len(suffix) + 1:
            stem = word.removesuffix(suffix)
            if re.search("[aeiouy]", stem) and not word.endswith("eed"):
                return self._choose_known_word(self._generate_base_forms(stem, suffix))
        return word

    def _generate_base_forms(self, stem: str, suffix: str) -> list[str]:
        """Return the possible lemmas of `stem + suffix`, most likely first."""
        if stem[-1] == "i" and suffix != "ing":
            return [stem[:-1] + "y", stem + "e"] if len(stem) > 2 else [stem + "e"]
        if stem[-1] == stem[-2] and stem[-1] not in "aeiou":
            # "passed", "added" and "called" keep the double consonant; "stopped" does not.
            keeps_double_consonant = (
                stem[-1] in "sfz" or len(stem) == 3 or re.search("[aiou]ll$|[sdpwmy]ell$", stem)
            )
            return [stem] if keeps_double_consonant else [stem[:-1], stem]
        if not _DROPPED_E.search(stem):
            candidates = [stem, stem + "e"]
            return sorted(
                candidates,
                key=lambda base: self._frequency_ranks.get(base, len(self._frequency_ranks)),
            )
        return [stem + "e", stem]

    def _choose_known_word(self, candidates: list[str]) -> str:
        """Return the first candidate that is a known word, or else `candidates[0]`."""
        return next((word for word in candidates if word in self._frequency_ranks), candidates[0])


def _generate_singulars(word: str) -> list[str]:
    """Return the possible lemmas of a word that ends in "s", most likely first."""
    if word.endswith("ies") and len(word) > 4:
        return [word[:-3] + "y", word[:-1]]
    if _SIBILANT_PLURAL.search(word):
        return [word[:-2], word[:-1]]
    if word.endswith(("oes", "ses")):
        return [word[:-1], word[:-2]]
    return [word, word[:-1]] if word.endswith(("us", "is")) else [word[:-1]]
