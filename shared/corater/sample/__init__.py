"""A sample of 120 essays on one prompt, model-written and model-labelled.

It is for demonstration and tests only, and says nothing of accuracy on real students' work.
The README beside this file holds the rubric.
"""

import csv
from pathlib import Path
from typing import Final, NamedTuple

from corater.schema.prompt import Prompt
from corater.tables.prompts import read_prompts

PROMPT_NAME: Final = "garden"
ESSAYS: Final = Path(__file__).with_name("essays.csv")
PROMPTS: Final = Path(__file__).with_name("prompts.toml")


class SampleEssay(NamedTuple):
    id: str
    text: str
    score: int


def prompt() -> Prompt:
    """Return the sample's prompt: its question, a model answer and the 1 to 6 scale."""
    return read_prompts(PROMPTS)[PROMPT_NAME]


def essays() -> list[SampleEssay]:
    """Return every essay, in a fixed shuffled order that distributes each score evenly."""
    with ESSAYS.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        return [SampleEssay(row["id"], row["text"], int(row["score"])) for row in rows]
