"""Features for detecting a non-answer: a response that makes no attempt at its task."""

import re

import numpy as np

from corater.numerics.hashing import SortedHashSet, hash_words
from corater.schema.record import Bools, Floats, Ints
from corater.schema.tags import Tag
from corater.schema.token_label import TokenLabel
from corater.screening.evidence import ScreeningEvidence
from corater.screening.prompt_hashes import match_prompt_hashes

_CLAUSE_START, _CLAUSE_END = r"(?:^|(?<=[.,?!]\ ))(?:sorry\ |um\ |well\ )?", r"(?=\ [.,?!]|$)"
_AUXILIARIES = r"(?:(?:be|do|have|can|could|would|really|just|honestly|totally|still|so)\ )*"
_NEGATION = r"(?:not|n't|nt|never)\ (?:\w+\ )?"
_NON_ATTEMPT = r"(?:forget|confused?|lost|lose|skip|pass|give\ up|absent|sick|away)"
_DISCLAIMER_PATTERN = re.compile(
    rf"""(?<!\w)(?:(?:{_CLAUSE_START}|i\ ){_AUXILIARIES}
        (?: {_NEGATION}(?:k?now|no|understand|remember|recall|sure|study|care|answer)(?!\ how\ m)
          | no\ (?:idea|clue|answer|comment|response|knowledge) | run\ out\ of\ time )\b
      | i\ {_AUXILIARIES}(?:{_NON_ATTEMPT}|{_NEGATION}(?:get|read|finish|here|there|do\ this))\b
      | (?:i|we)\ {_AUXILIARIES}{_NEGATION}(?:learn|cover|study|teach|go\ over)\b
      | {_CLAUSE_START}{_NON_ATTEMPT}{_CLAUSE_END}
      | (?:idk|idek|idc|dunno|n\ ?/\ ?a)\b)""",
    re.VERBOSE,
)
"""Matches space-separated lemmas in which the writer says that they cannot or will not answer."""
_DISCLAIMER_TERMINATORS = SortedHashSet.from_hashes(
    hash_words(["but", "though", "however", "maybe", "perhaps", "think", "guess"])
)
"""Lemmas with which an attempt at the task begins after a disclaimer."""


def compute_non_answer_features(evidence: ScreeningEvidence, labels: Ints) -> dict[str, Floats]:
    """Count each essay's task words and disclaimer words.

    A task word occurs in the prompt's texts, or is far more frequent in its responses than in
    English. A task word is not counted in copied prompt text, or in a disclaimer such as "I do not
    know what a ribosome is".

    Args:
        evidence: The batch's keyness and prompt words.
        labels: Each token's `TokenLabel`.
    """
    words, batch, parameters = evidence.words, evidence.words.batch, evidence.parameters.non_answer
    prompts = [evidence.prompt_hashes[payload.prompt] for payload in batch.payloads]
    has_brief_answer = np.array(
        [0 < prompt.answer_words <= parameters.brief_answer_words for prompt in prompts]
    )
    is_task_word = evidence.is_prompt_word | (evidence.keyness > parameters.min_task_keyness)
    # The model answer's numbers are task words too, as are all words of a brief model answer.
    indices = np.flatnonzero(
        words.is_word & (has_brief_answer[batch.essay_index] | batch.match_tags(Tag.CD))
    )
    is_task_word[indices] |= match_prompt_hashes(
        evidence.prompt_hashes,
        lambda prompt: prompt.answer,
        batch,
        batch.stem_hash[indices],
        indices,
    )
    in_disclaimer = _find_disclaimers(evidence) & words.is_word
    return {
        "task_words": batch.count_per_essay(
            is_task_word & ~in_disclaimer & (labels != TokenLabel.PROMPT_TEXT)
        ),
        "disclaimer_words": batch.count_per_essay(in_disclaimer),
    }


def _find_disclaimers(evidence: ScreeningEvidence) -> Bools:
    """Mask the tokens from each disclaimer to the next full stop or terminator such as "but"."""
    batch, max_tokens = evidence.words.batch, evidence.parameters.non_answer.max_disclaimer_tokens
    # Lemmas are space-separated, so the number of spaces before a match is its token offset.
    starts = [
        essay_start + payload.tokens.lemmas.count(" ", 0, match.start())
        for payload, essay_start in zip(batch.payloads, batch.essay_starts.tolist(), strict=True)
        if len(payload.tokens.tags) <= max_tokens
        for match in _DISCLAIMER_PATTERN.finditer(payload.tokens.lemmas)
    ]
    if not starts:
        return np.zeros(len(batch), dtype=bool)
    is_terminator = batch.match_tags(Tag.STOP) | _DISCLAIMER_TERMINATORS.contains(batch.lemma_hash)
    clause_index = batch.compute_segment_indices(np.flatnonzero(is_terminator))
    return batch.mask_spans(
        np.array(starts), np.searchsorted(clause_index, clause_index[starts], side="right")
    )
