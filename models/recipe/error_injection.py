"""Injects students' errors into clean sentences, and labels each with the edit that corrects it."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from corater.data_files import read_word_pairs
from corater.proofreading.edits import PREPOSITIONS, WORD_FORM_EDITS, Edit, get_confusable_words
from corater.schema import tags
from corater.schema.tags import Tag
from corater.text import inflection
from corater.text.lexicon import is_ordinary_word, list_frequent_words

from .treebank import add_typo


class Token(NamedTuple):
    """A tagged word, with the edit that corrects it."""

    word: str
    tag: str
    edit: Edit = Edit.KEEP


class _Corruption(NamedTuple):
    """An error that could be injected at one position of a sentence."""

    probability: float
    replaced_count: int
    """How many tokens `replacement` replaces."""
    replacement: list[Token]


type TaggedSentence = list[Token]

_ERROR_RATE_FACTORS = (0, 0.5, 1, 2, 3)
"""Each sentence's error probabilities are multiplied by one randomly chosen factor."""
_MAX_JOINED_TOKENS = 70
_JOIN_PROBABILITY = 0.22
_JOIN_BEFORE_PRONOUN_PROBABILITY = 0.6
_DROP_CONJUNCTION_PROBABILITY = 0.2
_LOWERCASE_START_PROBABILITY = 0.04
_RELATED_VOCABULARY_SIZE = 12_000
_MIN_STEM_LENGTH = 5

_PRONOUNS = ("i", "you", "he", "she", "it", "we", "they", "that", "this", "there", "some")
"""Words that start the second clause of most run-on sentences by students."""
_MISSPELLED_CONTRACTIONS = frozendict(it="its", that="thats", you="your", they="their")
"""What students write for each pronoun followed by "is" or "are"."""
_CONNECTIVES = (", and", ", but", "and", "but", "because", ", so", ";", "when", ", because", "so")
_WRONG_PREPOSITIONS = frozendict(
    {
        "to": "for in at with on of",
        "of": "for in from about on to",
        "in": "on at to of for by",
        "on": "in at of for to from",
        "for": "to of in on",
        "with": "to by of in for",
        "at": "in on to",
        "from": "of in to",
        "by": "with on from in",
        "about": "of on for",
    }
)
_FREQUENT_WORDS = ("the", "and", "to", "of", "is", "that", "it", "you", "for", "with", "on", "not")
_NOUN_PHRASE_TAGS = tags.NOUN + tags.ADJECTIVE


def inject_errors(
    sentences: Sequence[TaggedSentence], rng: random.Random
) -> Iterator[TaggedSentence]:
    """Yield `sentences` with errors drawn from `rng`, and some joined, correctly or as run-ons."""
    pending: TaggedSentence = []
    for sentence in sentences:
        can_join = (
            pending
            and len(pending) + len(sentence) < _MAX_JOINED_TOKENS
            and pending[-1].word == "."
        )
        has_pronoun_start = sentence[0].word.lower() in _PRONOUNS
        probability = _JOIN_BEFORE_PRONOUN_PROBABILITY if has_pronoun_start else _JOIN_PROBABILITY
        sentence = _drop_conjunction(sentence, rng)
        if can_join and sentence[0].tag in tags.WORD and rng.random() < probability:
            pending = _join_sentences(pending, sentence, rng)
            continue
        if pending:
            yield _inject_token_errors(pending, rng)
        pending = sentence
    yield _inject_token_errors(pending, rng)


def _join_sentences(
    first: TaggedSentence, second: TaggedSentence, rng: random.Random
) -> TaggedSentence:
    """Join two sentences with a comma splice, as a run-on, or with a correct connective."""
    head = second[0]
    if head.tag not in tags.PROPER_NOUN and head.word != "I":
        head = head._replace(word=head.word.lower())
    tail, draw = second[1:], rng.random()
    if head.word in _MISSPELLED_CONTRACTIONS and tail[0].word in ("is", "'s", "are", "'re"):
        if rng.random() < 0.3:
            head, tail = head._replace(word=_MISSPELLED_CONTRACTIONS[head.word]), tail[1:]
    elif head.word == "I" and rng.random() < 0.3:
        head = head._replace(word="i")
    if head.tag == Tag.CC or head.word in ("so", "because", "yet"):
        connective = [Token(",", Tag.COMMA)] if draw < 0.6 else []
    elif draw < 0.25:
        connective = [Token(",", Tag.COMMA, Edit.SPLICE)]
    elif draw < 0.5:
        connective, head = [], head._replace(edit=Edit.RUN_ON)
    else:  # so that length alone does not predict an error
        connective = [Token(word, Tag.OTHER) for word in rng.choice(_CONNECTIVES).split()]
    return [*first[:-1], *connective, head, *tail]


def _drop_conjunction(sentence: TaggedSentence, rng: random.Random) -> TaggedSentence:
    """Sometimes remove the conjunction between two main clauses.

    Unlike two adjacent sentences, such clauses are as closely related as those of a real run-on.
    """
    if sentence[0].tag in Tag.IN + Tag.WRB:
        return sentence
    for index in range(4, len(sentence) - 3):
        conjunction, subject, verb = sentence[index : index + 3]
        if (
            conjunction.word in ("and", "but", "so", "because", ";")
            and subject.word.lower() in _PRONOUNS
            and verb.tag in tags.FINITE_VERB + Tag.MD
            and any(token.tag in tags.FINITE_VERB + Tag.MD for token in sentence[:index])
            and rng.random() < _DROP_CONJUNCTION_PROBABILITY
        ):
            first_clause = sentence[: index - 1 if sentence[index - 1].word == "," else index]
            if rng.random() < 0.5:
                return [*first_clause, Token(",", Tag.COMMA, Edit.SPLICE), *sentence[index + 1 :]]
            return [*first_clause, subject._replace(edit=Edit.RUN_ON), *sentence[index + 2 :]]
    return sentence


def _inject_token_errors(sentence: TaggedSentence, rng: random.Random) -> TaggedSentence:
    rate_factor, index = rng.choice(_ERROR_RATE_FACTORS), 0
    output: TaggedSentence = []
    while index < len(sentence):
        replaced_count, replacement, draw = 1, [sentence[index]], rng.random()
        has_error = any(token.edit for token in sentence[index : index + 2])
        if rate_factor and index + 1 < len(sentence) and not has_error:
            for candidate in _iter_corruptions(sentence, index, rng):
                draw -= rate_factor * candidate.probability
                if draw < 0:
                    replaced_count, replacement = candidate.replaced_count, candidate.replacement
                    break
        output += replacement
        index += replaced_count
    if sentence[0].word[0].isupper() and rng.random() > _LOWERCASE_START_PROBABILITY:
        output[0] = output[0]._replace(word=output[0].word[0].upper() + output[0].word[1:])
    return output


def _iter_corruptions(
    sentence: TaggedSentence, index: int, rng: random.Random
) -> Iterator[_Corruption]:
    token, next_token = sentence[index], sentence[index + 1]
    previous_token = sentence[index - 1] if index else Token("", Tag.STOP)
    word, tag = token.word.lower(), token.tag

    def replace_word(probability: float, new_word: str | None, edit: Edit) -> Iterator[_Corruption]:
        precedes_clitic = next_token.word.startswith(("n'", "'"))
        if new_word and new_word != word and word.isalpha() and not precedes_clitic:
            yield _Corruption(probability, 1, [Token(new_word, tag, edit)])

    def delete_word(probability: float, edit: Edit) -> _Corruption:
        return _Corruption(probability, 2, [next_token._replace(edit=edit)])

    def insert_word(probability: float, new_word: str) -> _Corruption:
        return _Corruption(probability, 1, [Token(new_word, Tag.OTHER, Edit.DROP), token])

    # Wrong inflections, wrong words and wrong word order.
    for probability, inflect, edit in _WRONG_INFLECTIONS_BY_TAG.get(tag, ()):
        if edit != Edit.PARTICIPLE or previous_token.tag in tags.VERB + tags.ADVERB:
            yield from replace_word(probability, inflect(word), edit)
    if word in ("was", "were"):
        yield from replace_word(0.1, inflection.swap_verb_number(word), Edit.AGREE)
    for wrong_word in _index_confusions_by_intended_word().get(word, ()):
        probability = 0.003 if word in _FREQUENT_WORDS else 0.02
        yield from replace_word(probability, wrong_word, Edit.CONFUSED)
    if len(word) > 3 and word.isalpha():
        typo = add_typo(token.word, rng)
        if is_ordinary_word(typo):
            yield from replace_word(0.08, typo, Edit.REWORD)
        else:  # a non-word gets no edit label, because the spell checker detects it
            yield _Corruption(0.015, 1, [token._replace(word=typo)])
        if related_words := _find_related_words(word):
            yield from replace_word(0.015, rng.choice(related_words), Edit.REWORD)
        yield from replace_word(0.003, rng.choice(sentence).word.lower(), Edit.REWORD)
    if tag in tags.WORD and next_token.tag in tags.WORD and index:
        swapped_tokens = [next_token._replace(edit=Edit.REWORD), token._replace(edit=Edit.REWORD)]
        yield _Corruption(0.002, 2, swapped_tokens)

    # Missing, extra and wrong function words.
    if word in ("the", "a", "an"):
        yield delete_word(0.08, Edit.ADD_THE if word == "the" else Edit.ADD_A)
    if tag in _NOUN_PHRASE_TAGS and previous_token.tag in tags.VERB + Tag.IN + Tag.STOP:
        yield insert_word(0.04, rng.choice(("the", "the", "an" if word[0] in "aeiou" else "a")))
    if word in PREPOSITIONS:
        add_edit = {"to": Edit.ADD_TO, "of": Edit.ADD_OF}.get(word, Edit.ADD_PREPOSITION)
        yield delete_word(0.04 if tag == Tag.TO else 0.02, add_edit)
        wrong_word = "for" if tag == Tag.TO else rng.choice(_WRONG_PREPOSITIONS[word].split())
        use_edit = Edit[f"USE_{word.upper()}"]
        yield from replace_word(0.01 if tag == Tag.TO else 0.06, wrong_word, use_edit)
    if previous_token.tag in tags.VERB and tag in tags.DETERMINER + tags.PRONOUN + tags.NOUN:
        yield insert_word(0.015, rng.choice(("to", "to", "of", "about", "on", "for", "with", "in")))
    if tag == Tag.VB and previous_token.tag in Tag.MD + tags.PRONOUN:
        yield insert_word(0.02, "to")
    if word in ("is", "are", "be", "was", "were") and next_token.tag in tags.WORD:
        yield delete_word(0.03, Edit.ADD_BE)
    if tag in tags.FINITE_VERB and inflection.to_base_form(word) != "be":
        yield insert_word(0.015, {Tag.VBZ.value: "is", Tag.VBP.value: "are"}.get(tag, "was"))
    if word in ("it", "they", "there") and next_token.tag in tags.FINITE_VERB + Tag.MD:
        yield delete_word(0.05, Edit.ADD_SUBJECT)
    if tag in tags.FINITE_VERB + Tag.MD and previous_token.tag in tags.COMMON_NOUN:
        yield insert_word(0.015, "they" if previous_token.tag == Tag.NNS else "it")
        yield insert_word(0.015, ",")

    # Punctuation.
    if word == "that" and tag == Tag.IN and previous_token.tag in tags.VERB:
        yield insert_word(0.06, ",")
    if next_token.tag == Tag.POS and tag in tags.COMMON_NOUN:
        without_apostrophe = word + next_token.word.strip("'")
        yield _Corruption(0.3, 2, [Token(without_apostrophe, tag, Edit.POSSESSIVE)])
    if next_token.word == "," and index + 2 < len(sentence):
        edit = Edit.COMMA_AFTER if _is_introductory_comma(sentence, index + 1) else Edit.KEEP
        yield _Corruption(0.2, 2, [token._replace(edit=edit)])


def _is_introductory_comma(sentence: TaggedSentence, comma_index: int) -> bool:
    """Return whether a comma separates an opening phrase or clause from the main subject."""
    is_first_comma = all(token.word != "," for token in sentence[:comma_index])
    has_introduction = sentence[0].tag in Tag.IN + Tag.WRB + Tag.RB + Tag.TO + Tag.VBG
    subject_tags = tags.PRONOUN + tags.DETERMINER + _NOUN_PHRASE_TAGS + Tag.EX
    precedes_subject = sentence[comma_index + 1].tag in subject_tags
    return is_first_comma and has_introduction and precedes_subject


def _to_third_person(verb: str) -> str | None:
    return "is" if verb == "be" else inflection.swap_verb_number(verb)


def _to_ing_form_unless_be(verb: str) -> str | None:
    return None if inflection.to_base_form(verb) == "be" else inflection.to_ing_form(verb)


_WRONG_INFLECTIONS_BY_TAG: dict[str, list[tuple[float, Callable[[str], str | None], Edit]]] = {
    Tag.VBZ: [(0.08, inflection.swap_verb_number, Edit.AGREE)],
    Tag.VBP: [
        (0.08, inflection.swap_verb_number, Edit.AGREE),
        (0.01, _to_ing_form_unless_be, Edit.BASE),
    ],
    Tag.VB: [
        (0.02, _to_third_person, Edit.BASE),
        (0.025, inflection.to_ing_form, Edit.BASE),
        (0.025, inflection.to_past_participle, Edit.BASE),
    ],
    Tag.VBG: [(0.08, inflection.to_base_form, Edit.ING)],
    Tag.VBN: [
        (0.08, inflection.to_base_form, Edit.PARTICIPLE),
        (0.015, inflection.to_ing_form, Edit.PARTICIPLE),
    ],
    Tag.NN: [(0.015, inflection.to_plural, Edit.SINGULAR)],
    Tag.NNS: [(0.07, inflection.to_singular, Edit.PLURAL)],
    Tag.RB: [(0.1, inflection.to_adjective, Edit.ADVERB)],
    Tag.JJ: [(0.015, inflection.to_adverb, Edit.ADJECTIVE)],
}
"""Each entry is a probability, a function that gives the wrong form, and the correcting edit."""


@cache
def _index_confusions_by_intended_word() -> dict[str, list[str]]:
    confusions: dict[str, list[str]] = {}
    for wrong_word in read_word_pairs("corater.proofreading", "forms", "confused"):
        for intended_word in get_confusable_words(wrong_word):
            confusions.setdefault(intended_word, []).append(wrong_word)
    return confusions


@cache
def _find_related_words(word: str) -> list[str]:
    """Find common words with the same stem and another suffix: "different" for "difference"."""
    stem = word[: max(len(word) - 3, _MIN_STEM_LENGTH)]
    inflected_forms = [inflect(word) for inflect in WORD_FORM_EDITS.values()]
    return [
        candidate
        for candidate in _index_words_by_prefix().get(word[:_MIN_STEM_LENGTH], ())
        if candidate.startswith(stem) and abs(len(candidate) - len(word)) <= 3
        if candidate not in (word, *inflected_forms) and not candidate.endswith(("s", "ed", "ing"))
    ]


@cache
def _index_words_by_prefix() -> dict[str, list[str]]:
    words = sorted(list_frequent_words(_RELATED_VOCABULARY_SIZE))
    groups = groupby(words, lambda word: word[:_MIN_STEM_LENGTH])
    return {prefix: list(group) for prefix, group in groups}
