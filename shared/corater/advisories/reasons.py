"""The sentences of an outcome's `reason`: one for each advisory, and optional details."""

from corater.schema.outcome import Advisory
from corater.schema.payload import MAX_CHARACTERS

REASONS = frozendict(
    {
        Advisory.BLANK: "The response has no words.",
        Advisory.TOO_BRIEF: "The response is far shorter than those that the model learned from.",
        Advisory.TOO_LONG: "The response is far longer than those that the model learned from.",
        Advisory.NOT_ENGLISH: "Much of the response is not in English.",
        Advisory.GIBBERISH: "Some of the response does not read as connected English.",
        Advisory.OFF_TOPIC: (
            "Some of the response seems to be about something other than the prompt."
        ),
        Advisory.REPETITION: "Some of the response repeats itself.",
        Advisory.COPIED: "Some of the response is taken from the prompt or from other essays.",
        Advisory.STUFFING: "The response is padded with cue words, keywords or empty phrases.",
        Advisory.UNUSUAL: "The response is unlike those that the model learned from.",
        Advisory.UNCERTAIN: "The response is among those whose score the model is least sure of.",
        Advisory.NON_ANSWER: "The response shows no attempt at the task.",
        Advisory.UNCLEAR_TEXT: "It is unclear which text is the student's visible work.",
        Advisory.UNVALIDATED: "The model has not been shown to agree with readers on this prompt.",
    }
)
OVERSIZE_REASON = f"The response is over the limit of {MAX_CHARACTERS:,} characters."
SUSPECT_TEXT_EXCLUDED = "It would score higher if that text counted."
SUSPECT_TEXT_COUNTED = "That text was counted, and it would score lower without it."
DETAILS_BY_FEATURE = frozendict(
    {
        "negation": "It seems to deny what the right answers say.",
        "opposite_words": "It seems to say the opposite of what the right answers say.",
        "swapped_terms": "It seems to have two terms the wrong way round.",
        "unfamiliar_words": (
            "Few of those answers use its words, so it may be right although it scored low."
        ),
        "unfamiliar_phrasing": (
            "It scored high, but has few of those answers' phrases, so check what it says."
        ),
        "unevenness": (
            "One part is written much better than another, so one score may not suit the whole."
        ),
        "language_quality": (
            "It is brief but well written, and the model may have scored it low for its length."
        ),
        "core_word_use": (
            "It says little about what other essays on the prompt discuss, so check that it "
            "answers this question."
        ),
    }
)
"""Keyed by the feature of a rule that the response violates."""
