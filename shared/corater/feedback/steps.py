"""Next steps for a student. Each rule proposes steps with priorities, and the top three are shown.

The priorities of steps about errors come from the weights in `data/comments.toml`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import sqrt
from operator import attrgetter
from typing import NamedTuple

from corater.feedback.comments import build_comment, load_comment_templates
from corater.feedback.records import FeedbackComment, Quote
from corater.feedback.sentences import AnnotatedSentence
from corater.schema.cues import Relation
from corater.schema.token_label import TokenLabel

_MAX_STEPS, _MAX_ERROR_STEPS, _MAX_QUOTES = 3, 2, 2
_UNCERTAIN_ERROR_WEIGHT = 0.5
"""The weight of an error that is not `sure`. A sure error has 1; a step needs a total of 1."""
_MIN_UNCREDITED_FRACTION = 0.1
"""The fraction of sentences that must share a label, since screening may mislabel one or two."""
_MIN_LONG_SENTENCE_WORDS = 50
_MIN_LONG_PARAGRAPH_WORDS = 180
_MIN_DEVELOPED_PARAGRAPH_WORDS = 35
_MIN_CLAIM_WORDS = 7
_MIN_SAME_OPENINGS = 3
_MIN_VAGUE_COUNT, _MIN_VAGUE_FRACTION = 4, 0.01

_UNCREDITED_BASE_PRIORITY, _UNCREDITED_FRACTION_PRIORITY = 2, 20
_ONE_PARAGRAPH_PRIORITY = 4
_LONG_SENTENCE_PRIORITY = 2.5
_UNSUPPORTED_PRIORITY = 2.4
_VAGUE_PRIORITY = 1.8
_SAME_OPENING_PRIORITY = 1.6
_SWEEPING_PRIORITY = 1.1

_UNCREDITED_COMMENT_KINDS = frozendict(
    {
        TokenLabel.COPIED: "copied",
        TokenLabel.REPEATED: "repeated",
        TokenLabel.OFF_TOPIC: "off_topic",
        TokenLabel.FILLER: "filler",
    }
)
_SUPPORTING_RELATIONS = (
    Relation.CAUSE,
    Relation.EXAMPLE,
    Relation.EVIDENCE,
    Relation.RESULT,
    Relation.CONDITION,
)
_CLAIM = re.compile(r"\b(?:I (?:think|believe|feel)|in my opinion|should|must)\b", re.IGNORECASE)
_VAGUE_WORD = re.compile(r"\b(?:things|stuff|a ?lot|good|bad|nice|really)\b", re.IGNORECASE)
# An absolute claim, such as "everyone knows" or "will never", unless it is negated or hedged
# ("not everyone", "almost everyone") or in the first person ("I will always").
_SWEEPING_CLAIM = re.compile(
    r"(?<!not )(?<!almost )(?<!nearly )(?<!n't )\b(?:(?:everyone|everybody|nobody|no one"
    r"|all students|all people)"
    r"(?= (?:is|are|has|have|will|can|wants?|likes?|knows?|loves?|needs?)\b)"
    r"|(?<=will )(?<!\bI will )(?<!\bwe will )(?:always|never))\b",
    re.IGNORECASE,
)


class _ProposedStep(NamedTuple):
    priority: float
    comment: FeedbackComment


def select_next_steps(
    sentences: Sequence[AnnotatedSentence], expects_paragraphs: bool
) -> tuple[FeedbackComment, ...]:
    """Return up to three next steps, the most useful first.

    At most two are about errors, unless no other rule proposes a step.

    Args:
        sentences: The essay's sentences that may be commented on.
        expects_paragraphs: Whether essays on this prompt usually have several paragraphs.
    """
    credited_sentences = [
        sentence for sentence in sentences if sentence.token_label is TokenLabel.EARNED
    ]
    error_steps = list(_propose_error_steps(credited_sentences))
    other_steps = [
        *_propose_uncredited_steps(sentences),
        *_propose_long_sentence_step(credited_sentences),
        *_propose_same_opening_step(credited_sentences),
        *_propose_vague_word_step(credited_sentences),
        *_propose_unsupported_claim_step(credited_sentences),
        *_propose_sweeping_claim_step(credited_sentences),
    ]
    if expects_paragraphs:
        other_steps += _propose_paragraph_step(sentences)
    if any(step.comment.kind == "sentence_ends" for step in error_steps[:_MAX_ERROR_STEPS]):
        # Missing full stops already explain a long sentence.
        other_steps = [step for step in other_steps if step.comment.kind != "long_sentence"]
    if credited_sentences and not error_steps and not other_steps:
        weakest_sentence = max(credited_sentences, key=attrgetter("expected_error_count"))
        other_steps = [_ProposedStep(0, build_comment("reread", [weakest_sentence.to_quote()]))]
    steps = error_steps[: _MAX_ERROR_STEPS if other_steps else _MAX_STEPS] + other_steps
    steps.sort(key=lambda step: -step.priority)
    return tuple(step.comment for step in steps[:_MAX_STEPS])


def _propose_error_steps(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    """Yield steps about errors by descending priority, preferring sentences not yet quoted."""
    proposals = []
    for kind, template in load_comment_templates().items():
        matches = [
            (sentence, error)
            for sentence in sentences
            for error in sentence.errors
            if error.kind in template.error_kinds
        ]
        weighted_count = sum(1 if error.sure else _UNCERTAIN_ERROR_WEIGHT for _, error in matches)
        if weighted_count >= 1:
            certain_matches = [(sentence, error) for sentence, error in matches if error.sure]
            priority = template.weight * sqrt(weighted_count)
            proposals.append((priority, kind, certain_matches or matches))
    quoted_starts: set[int] = set()
    for priority, kind, matches in sorted(proposals, key=lambda proposal: -proposal[0]):
        unquoted_matches = [
            (sentence, error) for sentence, error in matches if sentence.start not in quoted_starts
        ]
        # The clearest example has a correction, in a sentence with few other errors.
        ranked_matches = sorted(
            unquoted_matches or matches,
            key=lambda match: (match[1].correction is None, match[0].expected_error_count),
        )
        quotes: dict[int, Quote] = {}
        for sentence, error in ranked_matches:
            if sentence.start not in quotes and len(quotes) < _MAX_QUOTES:
                quotes[sentence.start] = sentence.to_quote(error.start)
        quoted_starts.update(quotes)
        quotes_in_order = [quotes[start] for start in sorted(quotes)]
        yield _ProposedStep(priority, build_comment(kind, quotes_in_order))


def _propose_uncredited_steps(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    for token_label, kind in _UNCREDITED_COMMENT_KINDS.items():
        matches = [
            sentence
            for sentence in sentences
            if sentence.token_label is token_label and '"' not in sentence.text
        ]
        if matches and len(matches) >= _MIN_UNCREDITED_FRACTION * len(sentences):
            bonus = _UNCREDITED_FRACTION_PRIORITY * len(matches) / len(sentences)
            comment = build_comment(kind, [_quote_longest(matches)])
            yield _ProposedStep(_UNCREDITED_BASE_PRIORITY + bonus, comment)


def _propose_paragraph_step(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    """Propose splitting a long one-paragraph essay, quoting sentences that open an argument."""
    if _count_words(sentences) >= _MIN_LONG_PARAGRAPH_WORDS and sentences[-1].paragraph_index == 0:
        transitions = [sentence for sentence in sentences[2:] if sentence.has_initial_cue]
        if transitions:
            quotes = [sentence.to_quote() for sentence in transitions[:_MAX_QUOTES]]
            yield _ProposedStep(_ONE_PARAGRAPH_PRIORITY, build_comment("one_paragraph", quotes))


def _propose_long_sentence_step(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    long_sentences = [
        sentence
        for sentence in sentences
        if len(sentence.words) >= _MIN_LONG_SENTENCE_WORDS and not _contains_any(sentence, ';"')
    ]
    if long_sentences:
        comment = build_comment("long_sentence", [_quote_longest(long_sentences)])
        yield _ProposedStep(_LONG_SENTENCE_PRIORITY * sqrt(len(long_sentences)), comment)


def _propose_same_opening_step(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    """Propose a step if consecutive sentences of a paragraph start with the same two words."""
    groups = groupby(sentences, lambda sentence: (sentence.paragraph_index, sentence.words[:2]))
    for (_, opening_words), group in groups:
        if len(run := list(group)) >= _MIN_SAME_OPENINGS and opening_words:
            quotes = [sentence.to_quote() for sentence in run[:_MIN_SAME_OPENINGS]]
            yield _ProposedStep(_SAME_OPENING_PRIORITY, build_comment("same_opening", quotes))
            return


def _propose_vague_word_step(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    occurrences = [
        (match[0].lower(), sentence, match.start())
        for sentence in sentences
        for match in _VAGUE_WORD.finditer(sentence.text)
    ]
    min_count = max(_MIN_VAGUE_COUNT, _MIN_VAGUE_FRACTION * _count_words(sentences))
    for commonest_word, count in Counter(word for word, _, _ in occurrences).most_common(1):
        if count >= min_count:
            quotes = {
                sentence.start: sentence.to_quote(sentence.start + offset)
                for word, sentence, offset in occurrences
                if word == commonest_word
            }
            comment = build_comment("vague", list(quotes.values())[:_MAX_QUOTES], commonest_word)
            yield _ProposedStep(_VAGUE_PRIORITY, comment)


def _propose_unsupported_claim_step(
    sentences: Sequence[AnnotatedSentence],
) -> Iterator[_ProposedStep]:
    paragraphs = [list(group) for _, group in groupby(sentences, attrgetter("paragraph_index"))]
    # An introduction or a conclusion may rightly state a claim that the body supports.
    for paragraph in paragraphs if len(paragraphs) == 1 else paragraphs[1:-1]:
        # A short paragraph of one or two sentences is a claim, whatever its wording.
        is_undeveloped = (
            len(paragraphs) > 1
            and len(paragraph) <= 2
            and _count_words(paragraph) < _MIN_DEVELOPED_PARAGRAPH_WORDS
        )
        claims = [
            sentence
            for sentence in paragraph
            if is_undeveloped or _CLAIM.search(sentence.text)
            if len(sentence.words) >= _MIN_CLAIM_WORDS and not _contains_any(sentence, '?"')
        ]
        has_support = any(sentence.has_relation(*_SUPPORTING_RELATIONS) for sentence in paragraph)
        if claims and not has_support:
            comment = build_comment("unsupported", [claims[0].to_quote()])
            yield _ProposedStep(_UNSUPPORTED_PRIORITY, comment)
            return


def _propose_sweeping_claim_step(sentences: Sequence[AnnotatedSentence]) -> Iterator[_ProposedStep]:
    for sentence in sentences:
        if (match := _SWEEPING_CLAIM.search(sentence.text)) and not _contains_any(sentence, '?"'):
            quote = sentence.to_quote(sentence.start + match.start())
            comment = build_comment("sweeping", [quote], match[0].lower())
            yield _ProposedStep(_SWEEPING_PRIORITY, comment)
            return


def _count_words(sentences: Sequence[AnnotatedSentence]) -> int:
    return sum(len(sentence.words) for sentence in sentences)


def _contains_any(sentence: AnnotatedSentence, characters: str) -> bool:
    return any(character in sentence.text for character in characters)


def _quote_longest(sentences: Sequence[AnnotatedSentence]) -> Quote:
    return max(sentences, key=lambda sentence: len(sentence.words)).to_quote()
