"""Decoding: from an edit tagger's probabilities to findings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corater.proofreading.bilstm import EditProbabilities
from corater.proofreading.corrections import build_finding
from corater.proofreading.edits import WORD_FORM_EDITS, Edit
from corater.proofreading.exceptions import remove_exceptions
from corater.proofreading.types import Finding, ProofreadText
from corater.schema.record import Floats
from corater.schema.tags import CONTENT


class DecodingThresholds(NamedTuple):
    """The probabilities at which a token is flagged.

    They were tuned on the held-out end of REALEC's training set, and on the first half of JFLEG.
    """

    min_error_probability: float
    """A token is flagged if a weighted mean of two probabilities reaches this: that a teacher
    would annotate the token, and that the token needs an edit other than of punctuation."""
    teacher_weight: float
    """The weight of the teacher's annotation probability in that mean."""
    min_edit_probability: float
    """A token is also flagged if the probability of its most likely edit reaches this."""
    min_run_on_probability: float
    """Replaces `min_edit_probability` for a run-on, which REALEC's teachers seldom annotate."""
    min_certain_probability: float = 0.8
    """The minimum edit probability at which a finding is certain and keeps its correction."""
    min_specific_probability: float = 0.3
    """Below this probability for the most likely edit, the finding's kind is only `wording`."""
    prior_error_rate: float = 0.08
    """The mean probability that a token needs an edit, in learners' sentences."""


BILSTM_THRESHOLDS = DecodingThresholds(
    min_error_probability=0.6,
    teacher_weight=0.5,
    min_edit_probability=0.7,
    min_run_on_probability=0.55,
)
TRANSFORMER_THRESHOLDS = DecodingThresholds(
    min_error_probability=0.65,
    teacher_weight=0.6,
    min_edit_probability=0.9,
    min_run_on_probability=0.45,
)
_PRIOR_TOKEN_COUNT = 60
"""An essay's error rate is smoothed as if it had this many more tokens at the prior rate."""
_DETERMINERS = ("a", "an", "the", "my", "your", "his", "her", "its", "our", "their", "'s")
_RUN_ON_EDITS = [Edit.SPLICE, Edit.RUN_ON]


def decode_findings(
    text: ProofreadText, probabilities: EditProbabilities, thresholds: DecodingThresholds
) -> Iterator[Finding]:
    """Return a finding for each token of `text` whose `probabilities` reach the `thresholds`."""
    return remove_exceptions(_iter_findings(text, probabilities, thresholds), text)


def _iter_findings(
    text: ProofreadText, probabilities: EditProbabilities, thresholds: DecodingThresholds
) -> Iterator[Finding]:
    posteriors = _adjust_for_prior(probabilities.edits, thresholds.prior_error_rate)
    best_edits = posteriors[:, 1:].argmax(axis=1) + 1  # other than KEEP
    best_probabilities = posteriors[np.arange(len(best_edits)), best_edits]
    non_word_edits = [Edit.KEEP, Edit.COMMA_AFTER, *_RUN_ON_EDITS]
    word_edit_probabilities = 1 - posteriors[:, non_word_edits].sum(axis=1)
    weight = thresholds.teacher_weight
    error_probabilities = weight * probabilities.annotation + (1 - weight) * word_edit_probabilities
    is_flagged = error_probabilities >= thresholds.min_error_probability
    is_flagged |= best_probabilities >= np.where(
        np.isin(best_edits, _RUN_ON_EDITS),
        thresholds.min_run_on_probability,
        thresholds.min_edit_probability,
    )
    for index in np.flatnonzero(is_flagged).tolist():
        probability = best_probabilities[index]
        is_specific = probability >= thresholds.min_specific_probability
        edit = Edit(best_edits[index]) if is_specific else Edit.REWORD
        if _is_false_positive(edit, text, index):
            continue
        finding = build_finding(edit, text, index)
        if finding.kind == "spelling":  # the word is misspelled, and not misinflected
            yield finding
            continue
        if edit in WORD_FORM_EDITS and edit != Edit.CONFUSED and finding.correction is None:
            edit = Edit.REWORD  # the word has no such form
            finding = build_finding(edit, text, index)
        if probability >= thresholds.min_certain_probability and not _is_unreliable(
            edit, text, index
        ):
            yield finding
        else:
            yield finding._replace(correction=None, is_certain=False)


def _adjust_for_prior(edit_probabilities: Floats, prior_error_rate: float) -> Floats:
    """Lower the probabilities, by Bayes' rule, in an essay with fewer errors than the prior.

    The taggers were trained on text with many errors. Run-ons are not adjusted, since fluent
    writers make run-ons too.
    """
    expected_errors = (1 - edit_probabilities[:, Edit.KEEP]).sum()
    token_count = len(edit_probabilities) + _PRIOR_TOKEN_COUNT
    error_rate = (expected_errors + prior_error_rate * _PRIOR_TOKEN_COUNT) / token_count
    prior_ratios = np.full(len(Edit), min(error_rate / prior_error_rate, 1))
    prior_ratios[[Edit.KEEP, *_RUN_ON_EDITS]] = 1
    posteriors: Floats = (
        edit_probabilities * prior_ratios / (edit_probabilities @ prior_ratios)[:, None]
    )
    return posteriors


def _is_false_positive(edit: Edit, text: ProofreadText, index: int) -> bool:
    """Return whether the context rules out `edit`."""
    words = text.scored_words
    if edit in (Edit.ADD_THE, Edit.ADD_A):
        return words[index] == "Dear" or (index > 0 and words[index - 1].lower() in _DETERMINERS)
    if edit == Edit.ADVERB:
        return text.tokens.tags[index] not in CONTENT
    return edit == Edit.RUN_ON and (
        index in text.sentence_starts or text.tokens.tags[index - 1] in ".,:"
    )


def _is_unreliable(edit: Edit, text: ProofreadText, index: int) -> bool:
    """Return whether `edit` at `index` is too often wrong for its finding to be certain.

    The taggers often choose the wrong replacement word, and wrongly flag "used to speaking".
    """
    words = text.scored_words
    is_gerund_after_to = words[index - 1] == "to" and words[index].endswith("ing")
    return edit in (Edit.REWORD, Edit.CONFUSED) or edit >= Edit.USE_TO or is_gerund_after_to
