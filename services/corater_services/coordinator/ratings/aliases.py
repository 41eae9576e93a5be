"""Essay ids for validity essays, in the format of a live essay's id."""

import random
import re
import string

_MAX_ID_LENGTH = 200
_HEX_TOKEN = re.compile(r"[0-9a-f]{8}[0-9a-f-]*+|[0-9A-F]{8}[0-9A-F-]*+")
"""A UUID or a hash, or a long number."""
_LAST_NUMBER = re.compile(r"[0-9]++(?=[^0-9]*+$)")
_LAST_LETTERS = re.compile(r"[a-zA-Z]{1,4}$|$")


def generate_alias(live_id: str, rng: random.Random, attempt: int) -> str:
    """Return an id like `live_id`, with its hash, last number or last letters drawn by `rng`.

    Each `attempt` after attempt 0 draws from a range that is ten times as wide.

    >>> alias = generate_alias("spring/00417.docx", random.Random(0), 0)
    >>> re.fullmatch(r"spring/004[0-9][0-9][.]docx", alias) is not None
    True
    """
    match = _HEX_TOKEN.search(live_id)
    if match and re.search("[a-fA-F]", match[0]):
        alphabet = "0123456789ABCDEF" if match[0].isupper() else "0123456789abcdef"
        is_uuid = match[0].count("-") == 4
        # The characters after a UUID's dashes include its version and its variant.
        pattern = "(?<!-)[^-]" if is_uuid else "[^-]"
        replacement = re.sub(pattern, lambda _: rng.choice(alphabet), match[0])
    elif match := _LAST_NUMBER.search(live_id):
        span = 10 ** (attempt + 2)
        replacement = str(int(match[0]) // span * span + rng.randrange(span)).zfill(len(match[0]))
    else:
        match = next(_LAST_LETTERS.finditer(live_id))
        alphabet = string.ascii_uppercase if match[0].isupper() else string.ascii_lowercase
        replacement = "".join(rng.choices(alphabet, k=max(len(match[0]), 1) + attempt))
    return (live_id[: match.start()] + replacement + live_id[match.end() :])[-_MAX_ID_LENGTH:]
