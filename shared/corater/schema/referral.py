"""A referral asks a person to look at an essay. It never changes a score or a status."""

from enum import StrEnum

from pydantic import Field

from corater.schema.record import Record


class Referral(StrEnum):
    WELFARE = "welfare"
    """The writer seems to disclose a risk to themselves or to others."""
    SIMILAR = "similar"
    """The essay shares much of its text with a training essay, or with another candidate's."""


class Checks(Record):
    """Which kinds of referral to check for."""

    welfare: bool = True
    similar: bool = True
    phrases: tuple[str, ...] = ()
    """Custom phrases, each of which also raises a welfare referral."""


ALL_CHECKS = Checks()


class Highlight(Record):
    """A span of text that caused a referral."""

    start: int
    end: int
    """Exclusive. Both offsets are in characters of the text."""
    label: str
    """`shared`; or the concern: `suicide`, `self-harm`, `abuse`, `neglect`, `threat`, `phrase`."""


class HighlightedText(Record):
    """An essay with the spans that caused its referral."""

    text: str = Field(repr=False)
    """The essay without its markup."""
    marks: list[Highlight]
    """Sorted by offset, and not overlapping."""
