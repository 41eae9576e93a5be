"""The library's exceptions. A message states the cause and the remedy, and has no essay text."""

from collections.abc import Sequence


class CoraterError(Exception):
    """An error that the user can correct. The command line prints it without a traceback."""


class InputError(CoraterError, ValueError):
    """Invalid essays, scores, files or options."""


class ModelError(CoraterError):
    """A model file that is corrupt, or that this installation cannot run."""


def format_list(items: Sequence[object], max_items: int = 8) -> str:
    """Format the first `max_items` of `items` for a message, with a count of the rest.

    >>> format_list([2, 5, 9], max_items=2)
    '2, 5 and 1 more'
    """
    text = ", ".join(str(item) for item in items[:max_items])
    return text if len(items) <= max_items else f"{text} and {len(items) - max_items} more"
