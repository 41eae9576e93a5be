"""The error for a document that cannot be read, and the limits and messages that formats share."""

MAX_TEXT_BYTES = 2**25
MAX_MARKUP_COUNT = 1_000_000
"""The limit on the XML tags or RTF tokens of a document."""
ONLY_PICTURES_MESSAGE = "holds pictures in place of text, as a scan does. A reader must score it."


class UnreadableDocumentError(Exception):
    """One document cannot be read. Only its essay fails, and it is never treated as blank.

    The message is the rest of a sentence that starts with the file's name.
    """


def check_size(size_bytes: int, max_bytes: int) -> None:
    """Raise `UnreadableDocumentError` if `size_bytes` exceeds `max_bytes`."""
    if size_bytes > max_bytes:
        raise UnreadableDocumentError(f"is over the limit of {max_bytes >> 20} MB.")
