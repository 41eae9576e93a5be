"""The label that says whether a token counts towards the score."""

from enum import IntEnum


class TokenLabel(IntEnum):
    """`EARNED`, or why the token earns no credit. `Payload.token_labels` stores these."""

    EARNED = ord(".")
    REPEATED = ord("r")
    COPIED = ord("c")
    OFF_TOPIC = ord("o")
    GIBBERISH = ord("g")
    STUFFED = ord("s")
    FILLER = ord("f")
    DUPLICATE = ord("R")
    PROMPT_TEXT = ord("C")

    @property
    def label(self) -> str:
        """The display name. A label in `PROVEN_LABELS` uses its general category's name."""
        return PROVEN_LABELS.get(self, self).name.lower().replace("_", " ")


PROVEN_LABELS = frozendict(
    {TokenLabel.DUPLICATE: TokenLabel.REPEATED, TokenLabel.PROMPT_TEXT: TokenLabel.COPIED}
)
"""The labels based on exact matches, each mapped to its general category: a sentence repeated
verbatim, and the prompt's own text."""

SUSPECT_LABELS = bytes(
    label for label in TokenLabel if label != TokenLabel.EARNED and label not in PROVEN_LABELS
)
"""The labels based on statistical estimates, which can be false positives."""
_SUSPECT_TO_EARNED = bytes.maketrans(
    SUSPECT_LABELS, bytes([TokenLabel.EARNED]) * len(SUSPECT_LABELS)
)


def credit_suspect_tokens(token_labels: bytes) -> bytes:
    """Return `token_labels` with every suspect label replaced by `EARNED`."""
    return token_labels.translate(_SUSPECT_TO_EARNED)
