"""Derivation of the lexicon's map from British to American spellings.

A word is respelled if it is a correct word that the American list lacks, and the regular
differences between the two spellings turn it into a word that the list has. So a misspelling such
as "untill" or "doctour" is left unchanged.
"""

import re
from collections.abc import Iterator, Set

from corater.data_files import parse_word_lists, read_data_file

_ISE_SUFFIX = re.compile(
    r"(?<=\w{3}[iy])s(?=(?:e[ds]?|ers?|ing(?:ly)?|ations?|ational(?:ly)?|able)$)"
)
_REGULAR_DIFFERENCES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (_ISE_SUFFIX.pattern, "z"),  # organise
        (r"(?<=\w\w)our", "or"),  # colour
        (r"(?<=[tbghv])re(?=s?$|[b-z]\w{2})", "er"),  # centre
        (r"(?<=[tbv])r(?=ed$|ing$)", "er"),  # centred
        (r"(?<=[fct]en)c(?=e|ing)", "s"),  # defence
        (r"(?<=\w{3}og)ue(?=s?$)", ""),  # catalogue
        (r"(?<=\w{3}og)u(?=ed$|ing$)", ""),  # catalogued
        (r"(?<=\w[aeiou]l)l(?=(?:ed|ing|[eo]rs?|ous(?:ly)?|ists?|en|i[sz]\w+)$)", ""),  # travelled
        (r"[ao](?=e\w\w)", ""),  # anaemia
        (r"(?<=[gkz])e(?=ments?$|mental$|ing$|able$)", ""),  # judgement
        (r"(?<=gram)me(?=s?$)", ""),  # programme
        (r"(?<=[ou]s)s(?=e[ds]$|ing$)", ""),  # focussed
    )
]


def derive_american_spellings(
    american_words: Set[str], other_words: Set[str], names: Set[str]
) -> dict[str, str]:
    """Return the American spelling of each British spelling, in alphabetical order.

    Args:
        american_words: The words of American English.
        other_words: Correct words of any variety of English.
        names: Names in lower case, such as "moore", to which no regular difference applies.
    """
    lists = parse_word_lists(read_data_file(__package__, "spellings"))
    irregular_words, stems = (
        dict(pair.split("=") for pair in lists[name]) for name in ("words", "stems")
    )
    stem_pattern = re.compile("|".join(stems))
    # Any verb in -ize may be spelled with -ise.
    ise_forms = {re.sub("(?<=[iy])z", "s", word): word for word in american_words}
    spellings = {
        ise_form: word
        for ise_form, word in ise_forms.items()
        if ise_form not in american_words and _ISE_SUFFIX.sub("z", ise_form) == word
    }
    for word in other_words - american_words:
        candidate = stem_pattern.sub(lambda stem: stems[stem[0]], word)
        if word in names and candidate == word:
            continue
        respellings = (form for form in _generate_respellings(candidate) if form in american_words)
        ize_form = _ISE_SUFFIX.sub("z", word)
        spellings[word] = next(respellings, ize_form if ize_form in other_words else word)
    spellings |= irregular_words
    return {word: spellings[word] for word in sorted(spellings) if spellings[word] != word}


def _generate_respellings(word: str) -> Iterator[str]:
    """Yield `word` with none, then one, then two of the regular differences applied."""
    yield word
    variants = [
        pattern.sub(replacement, word)
        for pattern, replacement in _REGULAR_DIFFERENCES
        if pattern.search(word)
    ]
    yield from variants
    for variant in variants:
        for pattern, replacement in _REGULAR_DIFFERENCES:
            yield pattern.sub(replacement, variant)
