"""A reader for the UD English-EWT treebank, and noise that imitates students' typing errors."""

import random
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Word(NamedTuple):
    """A token of the treebank, with its gold annotations."""

    form: str
    has_space_after: bool
    lemma: str
    tag: str
    """The Penn Treebank tag."""
    number: int
    """The 1-based index in the sentence."""
    head: int
    """The `number` of the dependency head, or 0 for the root."""
    relation: str


type Sentence = list[Word]


def read_split(directory: Path, split: str) -> list[Sentence]:
    """Read the sentences of `split` (train, dev or test) from the CoNLL-U file in `directory`."""
    text = (directory / f"en_ewt-ud-{split}.conllu").read_text(encoding="utf-8")
    return [list(_parse_words(block)) for block in text.strip().split("\n\n")]


def _parse_words(block: str) -> Iterator[Word]:
    contraction_end, is_spaced = 0, True
    for line in block.split("\n"):
        if line.startswith("#"):
            continue
        number, form, lemma, _, tag, _, head, relation, _, misc = line.split("\t")
        if "-" in number:  # a contraction: its parts follow, and this row has its spacing
            contraction_end, is_spaced = int(number.split("-")[1]), "SpaceAfter=No" not in misc
        elif number.isdigit():
            if int(number) > contraction_end:
                is_spaced = "SpaceAfter=No" not in misc
            has_space_after = is_spaced and int(number) >= contraction_end
            yield Word(form, has_space_after, lemma.lower(), tag, int(number), int(head), relation)


def to_text(sentence: Sentence) -> str:
    """Join the words of `sentence` with their original spacing."""
    return "".join(word.form + " " * word.has_space_after for word in sentence).strip()


def with_noise(sentence: Sentence, probability: float, rng: random.Random) -> Sentence:
    """Return a copy of a sentence with typing errors.

    Args:
        sentence: The words to copy. Those that remain keep their annotations.
        probability: The probability of lowercasing the sentence, and of dropping each full stop,
            comma, space after either, and apostrophe of "n't". A word is misspelled with a third
            of this probability.
        rng: The source of randomness.
    """
    should_lowercase = rng.random() < probability
    noisy_words: Sentence = []
    for word in sentence:
        form, has_space_after = word.form, word.has_space_after
        if form in (".", ",") and noisy_words and rng.random() < probability:
            noisy_words[-1] = noisy_words[-1]._replace(has_space_after=True)
            continue
        if form in (".", ",") and rng.random() < probability:
            has_space_after = False
        if should_lowercase:
            form = form.lower()
        if form == "n't" and rng.random() < probability:
            form = "nt"
        if len(form) > 3 and form.isalpha() and rng.random() < probability / 3:
            form = add_typo(form, rng)
        noisy_words.append(word._replace(form=form, has_space_after=has_space_after))
    return noisy_words


def add_typo(form: str, rng: random.Random) -> str:
    """Delete, double, replace or transpose one inner letter of `form`, chosen with `rng`."""
    index = rng.randrange(1, len(form) - 1)
    prefix, letter, suffix = form[:index], form[index], form[index + 1 :]
    substitute = rng.choice("aeiou" if letter in "aeiou" else string.ascii_lowercase)
    return prefix + rng.choice(
        [suffix, letter * 2 + suffix, substitute + suffix, suffix[0] + letter + suffix[1:]]
    )
