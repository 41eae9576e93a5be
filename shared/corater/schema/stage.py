"""The names of the stages. `stages.registry` maps each name to its code."""

from enum import StrEnum


class Stage(StrEnum):
    """The stages in pipeline order. A model's manifest lists those that it uses."""

    PARSE = "parse"
    DISCOURSE = "discourse"
    CONTENT = "content"
    CONCEPT = "concept"
    ENCODER = "encoder"
    REGRESSION = "regression"
