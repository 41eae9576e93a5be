"""English inflection of lower-case words.

Each `to_` function returns a word of the lexicon, or None if there is no such form.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from corater.data_files import parse_word_lists, read_data_file, read_word_pairs
from corater.schema.tags import Tag
from corater.text.lemmatizer import KNOWN_WORD_COUNT, Lemmatizer
from corater.text.lexicon import is_ordinary_word, list_frequent_words

_SHORT_LAST_SYLLABLE = re.compile(r"(?:[^aeiou]|qu)[aeiou][b-df-hj-np-tvz]$")
"""Matches a stem whose final consonant may double before a suffix, as in "stopped"."""
_CONSONANT_Y = re.compile("[^aeiou]y$")
# Headings in `data/lemmas.txt`.
_VERB_TAGS, _PLURAL_TAGS = "vuzegh", "sS"


def generate_inflections(word: str) -> set[str]:
    """Return the verb or noun `word` with all its inflections, including non-words.

    The regular forms are included even for an irregular word, since learners produce them.

    >>> sorted(generate_inflections("run"))
    ['ran', 'run', 'runned', 'running', 'runs']
    """
    regular_forms = (_spell_with_suffix(word, suffix) for suffix in ("s", "ed", "ing"))
    return {
        word,
        *(_find_first_word(spellings) or spellings[0] for spellings in regular_forms),
        *_load_irregular_forms(_VERB_TAGS).get(word, ()),
        *_load_irregular_forms(_PLURAL_TAGS).get(word, ()),
    }


@lru_cache(maxsize=1000)
def to_base_form(verb: str) -> str:
    """Return the base form of `verb`, or `verb` itself if it is not inflected.

    >>> to_base_form("went"), to_base_form("tries"), to_base_form("making")
    ('go', 'try', 'make')
    """
    lemmatize = _load_lemmatizer()
    lemmas = (lemmatize(verb, tag.value) for tag in (Tag.VBZ, Tag.VBD, Tag.VBG))
    return next((lemma for lemma in lemmas if lemma != verb and _is_word(lemma)), verb)


def swap_verb_number(verb: str) -> str | None:
    """Convert `verb` between its singular-subject and plural-subject forms."""
    if irregular_form := read_word_pairs(__package__, "forms", "agreeing").get(verb):
        return irregular_form
    if to_base_form(verb) == verb:
        return _add_suffix(verb, "s")
    return to_base_form(verb) if verb.endswith("s") else None


def to_ing_form(verb: str) -> str | None:
    """Return the -ing form of `verb`, which may itself be inflected."""
    return _add_suffix(to_base_form(verb), "ing")


def to_past_participle(verb: str) -> str | None:
    """Return the past participle of `verb`, which may itself be inflected."""
    stem = to_base_form(verb)
    if participle := read_word_pairs(__package__, "forms", "participles").get(stem):
        return participle
    irregular_forms = _load_irregular_forms(_VERB_TAGS).get(stem, ())
    past_forms = [form for form in irregular_forms if not form.endswith(("ing", "es"))]
    return past_forms[-1] if past_forms else _add_suffix(stem, "ed")


def to_singular(noun: str) -> str | None:
    """Return the singular of `noun`, or None if it is not a plural."""
    lemma = _load_lemmatizer()(noun, Tag.NNS.value)
    return lemma if lemma != noun and _is_word(lemma) else None


def to_plural(noun: str) -> str | None:
    """Return the plural of `noun`, or None if it is already plural."""
    if to_singular(noun):
        return None
    if plural := read_word_pairs(__package__, "forms", "plurals").get(noun):
        return plural
    irregular_forms = _load_irregular_forms(_PLURAL_TAGS).get(noun)
    return irregular_forms[0] if irregular_forms else _add_suffix(noun, "s")


def to_adverb(word: str) -> str | None:
    """Return the adverb that is derived from the adjective `word`."""
    if word == "good":
        return "well"
    suffix = {"y": "ily", "e": "y"}.get(word[-1]) if word.endswith(("y", "le")) else None
    return _find_first_word([word[:-1] + suffix if suffix else word + "ly", word + "ally"])


def to_adjective(word: str) -> str | None:
    """Return the adjective from which the -ly adverb `word` is derived."""
    stems = (word[:-2], word[:-3] + "y", word[:-1] + "e") if word.endswith("ly") else ()
    return next((stem for stem in stems if _is_word(stem) and to_adverb(stem) == word), None)


def _add_suffix(stem: str, suffix: str) -> str | None:
    return _find_first_word(_spell_with_suffix(stem, suffix))


def _spell_with_suffix(stem: str, suffix: str) -> list[str]:
    """Return the possible spellings of `stem` with "s", "ed" or "ing", most likely first."""
    if suffix != "ing" and _CONSONANT_Y.search(stem):
        return [stem[:-1] + ("ies" if suffix == "s" else "ied")]
    if suffix == "s":
        is_sibilant = stem.endswith(("s", "x", "z", "ch", "sh"))
        return [stem + "es"] if is_sibilant else [stem + "s", stem + "es"]
    if suffix == "ing" and stem.endswith("ie"):
        return [stem[:-2] + "ying"]
    if stem.endswith("e") and stem != "be" and not (suffix == "ing" and stem.endswith("ee")):
        return [stem[:-1] + suffix]
    doubled_forms = [stem + stem[-1] + suffix] if _SHORT_LAST_SYLLABLE.search(stem) else []
    return [*doubled_forms, stem + suffix]


def _find_first_word(candidates: Iterable[str]) -> str | None:
    return next(filter(_is_word, candidates), None)


def _is_word(word: str) -> bool:
    return len(word) > 1 and is_ordinary_word(word)


@cache
def _load_lemmatizer() -> Lemmatizer:
    return Lemmatizer(read_data_file(__package__, "lemmas"), list_frequent_words(KNOWN_WORD_COUNT))


@cache
def _load_irregular_forms(tags: str) -> dict[str, list[str]]:
    """Return the forms of each lemma under the heading `tags` of `data/lemmas.txt`."""
    entries = parse_word_lists(read_data_file(__package__, "lemmas"))[tags]
    pairs = (entry.split("=") for entry in entries if "=" in entry)
    return {lemma: forms.split(",") for lemma, forms in pairs}
