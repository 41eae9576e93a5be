"""An essay's sentences, each with what the stages and the proofreader found in it."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import NamedTuple

from corater.feedback.records import Quote
from corater.proofreading import ErrorAnnotation, ProofreadResult
from corater.schema import tags
from corater.schema.cues import CueRole, Relation, decode_cue
from corater.schema.payload import Payload
from corater.schema.token_label import PROVEN_LABELS, TokenLabel

_MAX_QUOTE_CHARACTERS = 280
_CONTEXT_CHARACTERS = 70
"""How much of a longer sentence is quoted on each side of the offset of interest."""


class SentenceCue(NamedTuple):
    """A discourse cue, such as "for example", in a sentence."""

    relation: Relation
    role: CueRole
    phrase: str
    """In lower case."""


class AnnotatedSentence(NamedTuple):
    """One sentence, with the evidence from which comments are chosen."""

    start: int
    """The character offset in `Feedback.text`, also used as the sentence's key."""
    text: str
    words: list[str]
    """In lower case, without punctuation."""
    paragraph_index: int
    token_label: TokenLabel
    """The most frequent screening label of the tokens, even if the score finally counted them."""
    cues: list[SentenceCue]
    errors: list[ErrorAnnotation]
    expected_error_count: float
    """The number of detected errors, plus each token's probability of being an error."""

    def has_relation(self, *relations: Relation) -> bool:
        """Return whether a cue in the sentence signals any of `relations`."""
        return any(cue.relation in relations for cue in self.cues)

    @property
    def has_initial_cue(self) -> bool:
        """Whether a cue in the sentence opens a new argument."""
        return any(cue.role is CueRole.INITIAL for cue in self.cues)

    def to_quote(self, essay_offset: int | None = None) -> Quote:
        """Quote the sentence, truncating a long one around `essay_offset` (default: its start)."""
        start, end = 0, len(self.text)
        if end > _MAX_QUOTE_CHARACTERS:
            offset = 0 if essay_offset is None else essay_offset - self.start
            spaces = [-1, *(space.start() for space in re.finditer(" ", self.text)), end]
            context_start = offset - _CONTEXT_CHARACTERS
            context_end = max(offset, _CONTEXT_CHARACTERS) + _CONTEXT_CHARACTERS
            start = spaces[max(bisect_left(spaces, context_start) - 1, 0)] + 1
            end = spaces[min(bisect_left(spaces, context_end), len(spaces) - 1)]
        return Quote(
            start=self.start + start,
            end=self.start + end,
            text=self.text[start:end],
            cut_before=start > 0,
            cut_after=end < len(self.text),
        )


def annotate_sentences(payload: Payload, proofreading: ProofreadResult) -> list[AnnotatedSentence]:
    """Return the sentences of `payload`, with its cues and the errors from `proofreading`."""
    text, tokens = proofreading.text, payload.tokens
    cue_kinds, cue_starts, cue_ends = (
        payload.cue_spans.kinds,
        payload.cue_spans.starts,
        payload.cue_spans.ends,
    )
    error_starts = [error.start for error in proofreading.errors]
    token_labels = payload.screened_token_labels or payload.token_labels
    sentences = []
    for sentence_index, (token_start, token_end) in enumerate(tags.get_sentence_spans(tokens)):
        start, end = text.get_character_span(token_start, token_end)
        cues = []
        for index in range(
            bisect_left(cue_starts, token_start), bisect_left(cue_starts, token_end)
        ):
            relation, role = decode_cue(cue_kinds[index])
            phrase = " ".join(text.scored_words[cue_starts[index] : cue_ends[index]]).lower()
            cues.append(SentenceCue(Relation(relation), CueRole(role), phrase))
        label_counts = Counter(token_labels[token_start:token_end].encode())
        token_label = TokenLabel(label_counts.most_common(1)[0][0])
        first_error, end_error = bisect_left(error_starts, start), bisect_left(error_starts, end)
        errors = proofreading.errors[first_error:end_error]
        error_probability_sum = float(proofreading.error_probabilities[token_start:token_end].sum())
        sentences.append(
            AnnotatedSentence(
                start=start,
                text=text.document.text[start:end],
                words=[
                    text.scored_words[index].lower()
                    for index in range(token_start, token_end)
                    if tokens.tags[index] in tags.WORD
                ],
                paragraph_index=bisect_right(tokens.paragraphs, sentence_index) - 1,
                token_label=PROVEN_LABELS.get(token_label, token_label),
                cues=cues,
                errors=errors,
                expected_error_count=error_probability_sum + len(errors),
            )
        )
    return sentences
