"""The description of a prompt: its texts, rubric and scales."""

from typing import Annotated

from pydantic import Field

from corater.schema.payload import MAX_CHARACTERS
from corater.schema.record import Record
from corater.schema.scale import Scale

DEFAULT_PROMPT = "default"
"""The name of the one prompt of a file that has no prompt column."""


class Prompt(Record):
    question: str = ""
    passage: str = ""
    model_answer: str = ""
    known_texts: tuple[Annotated[str, Field(max_length=MAX_CHARACTERS)], ...] = ()
    """Templates and other memorized texts, which earn no credit in a response."""
    rubric: str = ""
    """Shown to raters. The engine does not use it."""
    scale: Scale | None = None
    traits: dict[str, Scale] = Field(default_factory=dict)
    """The scale of each trait."""
