"""Referrals: welfare concerns and shared text, in essays that no rater may ever see.

`attach_referrals` checks each essay independently. `similar.EssayComparator` compares essays with
each other.
"""

from collections.abc import Sequence

from corater.referrals.similar import find_training_copies
from corater.referrals.similar.index import FingerprintTable
from corater.referrals.welfare import get_detector
from corater.referrals.words import (
    SentenceWords,
    build_readings,
    build_unparsed_document,
    fold_sentences,
    read_document,
    to_spaced_words,
)
from corater.schema.document import Document
from corater.schema.payload import Payload
from corater.schema.referral import Checks, Referral


def attach_referrals(
    payloads: Sequence[Payload], training_fingerprints: FingerprintTable | None, checks: Checks
) -> list[Payload]:
    """Return the payloads with their welfare and similarity referrals appended.

    Args:
        payloads: Essays that were parsed in this process, or whose `text` is still set.
        training_fingerprints: From `similar.load_training_fingerprints`. With None, copies of
            training essays are not detected.
        checks: Which checks to run, and any custom welfare phrases.
    """
    results = list(payloads)

    def append_referral(index: int, referral: Referral) -> None:
        referrals = (*results[index].referrals, referral)
        results[index] = results[index].model_copy(update={"referrals": referrals})

    training_fingerprints = training_fingerprints if checks.similar else None
    if not (checks.welfare or training_fingerprints):
        return results
    documents = [
        payload.document
        if payload.document and not payload.text
        else read_document(payload.source_text)
        for payload in payloads
    ]
    if checks.welfare:
        texts = list(map(_collect_sentences, documents))
        for index, disclosures in enumerate(get_detector(checks.phrases).find_disclosures(texts)):
            if disclosures:
                append_referral(index, Referral.WELFARE)
    if training_fingerprints:
        matches = find_training_copies(
            [to_spaced_words(document.text) for document in documents], training_fingerprints
        )
        for index in {match.essay for match in matches}:
            append_referral(index, Referral.SIMILAR)
    return results


def _collect_sentences(document: Document) -> list[SentenceWords]:
    """Return the visible sentences, then the sentences that differ with excluded text restored."""
    visible_sentences, *other_readings = map(fold_sentences, build_readings(document))
    if not other_readings:
        return visible_sentences
    visible_set = set(map(tuple, visible_sentences))
    return visible_sentences + [
        words for words in other_readings[0] if tuple(words) not in visible_set
    ]


def check_unscored_text(text: str, checks: Checks) -> tuple[Referral, ...]:
    """Run the welfare check, if `checks` enables it, on a `text` that no model has scored.

    The HTML parser is not used, since it may be the reason that scoring failed.
    """
    if not checks.welfare:
        return ()
    (disclosures,) = get_detector(checks.phrases).find_disclosures(
        [fold_sentences(build_unparsed_document(text))]
    )
    return (Referral.WELFARE,) if disclosures else ()
