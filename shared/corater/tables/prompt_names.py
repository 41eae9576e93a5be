"""Name a prompt that a file identifies by its whole question."""

import hashlib

from corater.schema.record import MAX_NAME_LENGTH


def shorten_prompt_name(label: str) -> str:
    """Return `label`, or if it is too long for a name, `question-` and a hash of its words.

    The name quotes none of `label`, which is an essay if the wrong column was chosen. Models store
    the name, so the hash must not change.
    """
    if len(label.strip()) <= MAX_NAME_LENGTH:
        return label
    digest = hashlib.sha256(" ".join(label.split()).encode(errors="replace")).hexdigest()
    return f"question-{digest[:12]}"
