"""Reading of an operator's file of custom phrases for welfare referrals."""

from pathlib import Path

from corater.documents.encoding import detect_encoding, read_lines
from corater.errors import InputError
from corater.referrals.words import split_words
from corater.text.characters import normalize_characters

_MAX_PHRASES, _MAX_PHRASE_WORDS = 1000, 20


def read_phrases(path: Path) -> tuple[str, ...]:
    """Read one phrase from each line of `path`, skipping blank lines and `#` comments.

    Raises:
        InputError: A phrase has no words or too many, or the file has too many phrases.
    """
    phrases = []
    for line_number, line in enumerate(read_lines(path, detect_encoding(path), str(path)), 1):
        if (phrase := normalize_characters(line).strip()) and not phrase.startswith("#"):
            if not 0 < len(split_words(phrase)) <= _MAX_PHRASE_WORDS:
                raise InputError(
                    f"{path}, line {line_number}: a phrase needs 1 to {_MAX_PHRASE_WORDS} words in "
                    "the Latin alphabet. Put one phrase on each line."
                )
            phrases.append(phrase)
    if len(phrases) > _MAX_PHRASES:
        raise InputError(f"{path} has more than {_MAX_PHRASES:,} phrases. Keep the likeliest.")
    return tuple(phrases)
