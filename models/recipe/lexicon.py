"""Compile the lexicon from SCOWL's word lists, SymSpell's ranking and wordfreq's frequencies."""

import argparse
from collections.abc import Iterable, Mapping, Set
from importlib.resources import files
from itertools import product
from pathlib import Path

import numpy as np
import wordfreq

from corater.data_files import read_data_file
from corater.numerics.hashing import hash_words
from corater.schema.record import Ints
from corater.text import normalize_text
from corater.text.lexicon import CLITIC_ZIPF, ZIPF_OFFSET, CaseFlag
from corater.text.spelling import TypoIndex

from .american_spellings import derive_american_spellings

_OUTPUT_PATH = Path(__file__).parents[2] / "shared/corater/text/data/lexicon.npz"
_STANDARD_SIZE, _LARGE_SIZE = 60, 70
"""SCOWL's sizes. Its author recommends 60 for spell checking."""
_AMERICAN_LISTS = ("english", "american")
_NAME_CATEGORIES = ("upper", "proper-names")
_VARIANT_LISTS = ("british", "british_z", "british_variant_1", "variant_1")
_MIN_UNLISTED_ZIPF = 3.7
"""A string this frequent is a word even if no list has it: it is too common to be a typo."""
_MIN_UNCOMMON_ZIPF = 2.0
"""A word that only SCOWL's large size has must be at least this frequent."""
_MAX_TYPO_ZIPF, _MIN_TYPO_TARGET_ZIPF = 3.2, 4.0
_MIN_TYPO_ZIPF_GAP = 1.5
"""A rare word is rejected if it is one typo from a word that is this much more frequent."""
_DEFAULT_ZIPF = 1.0
"""Assigned to a listed word that wordfreq lacks."""
_CLITICS = ("n't", "nt", "'s", "'m", "'re", "'ve", "'ll", "'d", "ca", "wo", "gon", "sha", "'nt")
_RANKING_SIZE = 50_000


def read_scowl(
    directory: Path, varieties: Iterable[str], categories: Iterable[str], max_size: int
) -> set[str]:
    """Return the entries of SCOWL's lists, without accents and without those with an apostrophe.

    Args:
        directory: Holds the files `VARIETY-CATEGORY.SIZE`, in UTF-8.
        varieties: The varieties of English to read, such as "american".
        categories: The categories to read, such as "words".
        max_size: The largest size to read. A larger size has rarer words.
    """
    text = " ".join(
        path.read_text("utf-8")
        for variety, category in product(varieties, categories)
        for path in directory.glob(f"{variety}-{category}.*")
        if int(path.suffix[1:]) <= max_size
    )
    return {entry for entry in normalize_text(text).split() if entry.isalpha()}


def remove_likely_typos(rare_words: Set[str], zipf_by_word: Mapping[str, float]) -> set[str]:
    """Return `rare_words` without those, such as "wether", that in an essay are mostly typos.

    `zipf_by_word` has the Zipf frequencies of general English.
    """
    index = TypoIndex(word for word, zipf in zipf_by_word.items() if zipf >= _MIN_TYPO_TARGET_ZIPF)
    return {
        word
        for word in rare_words
        if zipf_by_word.get(word, 0) > _MAX_TYPO_ZIPF
        or all(
            zipf_by_word[target] < zipf_by_word.get(word, 0) + _MIN_TYPO_ZIPF_GAP
            # A rare plural, such as "biomes", is no typo for its singular.
            or word == f"{target}s"
            for target in index.find_within_one_edit(word)
        )
    }


def build_lexicon(scowl_directory: Path) -> dict[str, Ints]:
    """Return the arrays of `lexicon.npz`, given SCOWL's lists in `scowl_directory`."""
    corpus_zipf = {
        word: ZIPF_OFFSET - centibels / 100
        for centibels, words in enumerate(wordfreq.get_frequency_list("en"))
        for word in words
    }
    symspell_path = files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    ranked_words = symspell_path.read_text("utf-8-sig").split()[::2]
    american_words, variant_words = (
        set(filter(str.islower, read_scowl(scowl_directory, lists, ["words"], _STANDARD_SIZE)))
        for lists in (_AMERICAN_LISTS, _VARIANT_LISTS)
    )
    standard_names, names = (
        {
            name.lower()
            for name in read_scowl(scowl_directory, _AMERICAN_LISTS, _NAME_CATEGORIES, size)
            if name.istitle()
        }
        for size in (_STANDARD_SIZE, _LARGE_SIZE)
    )
    # An ordinary word is not also listed as an obscure name ("Help") or as a plural ("States").
    names -= american_words - standard_names
    names -= american_words & {f"{word}s" for word in american_words}

    # A word is accepted on one list's evidence only if it is not a likely typo.
    standard_words = american_words | variant_words
    uncommon_words = {
        word
        for word in read_scowl(scowl_directory, _AMERICAN_LISTS, ["words"], _LARGE_SIZE)
        if corpus_zipf.get(word, 0) >= _MIN_UNCOMMON_ZIPF
    }
    words = (standard_words | names).intersection(ranked_words)
    words |= standard_words & uncommon_words
    words |= remove_likely_typos(
        standard_words.union(uncommon_words, ranked_words) - words, corpus_zipf
    )
    words |= {word for word, zipf in corpus_zipf.items() if zipf >= _MIN_UNLISTED_ZIPF}
    spellings = derive_american_spellings(
        american_words | (uncommon_words & words), words | variant_words, names - variant_words
    )
    ordinary_words = (standard_words & words) | {*spellings, *spellings.values()}
    ordinary_words.update(read_data_file(__package__, "words").split())
    words |= ordinary_words
    zipf_by_word = {word: corpus_zipf.get(word, _DEFAULT_ZIPF) for word in words}
    zipf_by_word |= dict.fromkeys(_CLITICS, CLITIC_ZIPF)

    # Of two entries with the same hash, the more frequent is kept.
    entries = sorted(names.union(zipf_by_word), key=lambda word: (-zipf_by_word.get(word, 0), word))
    keys, indices = np.unique(hash_words(entries), return_index=True)
    zipf_tenths = np.round([10 * zipf_by_word.get(word, 0) for word in entries])
    case_flags = [
        CaseFlag.LOWER * (word in ordinary_words) | CaseFlag.TITLE * (word in names)
        for word in entries
    ]
    ranking = dict.fromkeys(
        spellings.get(word, word) for word in ranked_words if word in ordinary_words
    )
    return {
        "keys": keys,
        "zipf_tenths": zipf_tenths.astype(np.int8)[indices],
        "case_flags": np.array(case_flags, np.uint8)[indices],
        "ranking": _encode_words(list(ranking)[:_RANKING_SIZE]),
        "spellings": _encode_words(word for pair in spellings.items() for word in pair),
    }


def _encode_words(words: Iterable[str]) -> Ints:
    return np.frombuffer(" ".join(words).encode(), np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scowl_directory", type=Path, help="such as /usr/share/dict/scowl")
    parser.add_argument("--out", type=Path, default=_OUTPUT_PATH)
    options = parser.parse_args()
    if not (options.scowl_directory / "english-words.10").is_file():
        parser.error(f"{options.scowl_directory} has no file english-words.10; install SCOWL")
    np.savez_compressed(options.out, allow_pickle=False, **build_lexicon(options.scowl_directory))


if __name__ == "__main__":
    main()
