"""The registry of stages: where each stage's code is, and whether the stage is optional.

To add a stage, write its package, add a member to `Stage`, add an entry to `STAGES`, and fit it
in `training.trainer`. Every stage is imported lazily, so a worker loads only the stages it runs.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from corater.schema.stage import Stage
lazy from corater.schema.payload import Payload
lazy from corater.schema.record import Record
lazy from corater.stages import concept, content, discourse, encoder, parse, regression
lazy from corater.stages.parse import parser, tagger

type StageFunction[M] = Callable[[Sequence[Payload], M], list[Payload]]
"""Maps a batch and a stage model to one new payload for each payload of the batch."""


class StageCode[M: Record](NamedTuple):
    """The record type that holds what a stage learned, and the function that runs the stage."""

    model_class: type[M]
    run: StageFunction[M]


class StageEntry(NamedTuple):
    """How to import one stage, and whether every model has it."""

    import_code: Callable[[], StageCode[Any]]
    """Imports the stage's package."""
    import_dependencies: Callable[[], object] = lambda: None
    """Imports slow libraries that the stage would otherwise import during its first batch."""
    is_optional: bool = False
    """Whether only some methods use the stage, so that a deployment may have no worker for it."""


STAGES: frozendict[Stage, StageEntry] = frozendict(
    {
        Stage.PARSE: StageEntry(
            lambda: StageCode(parse.ParseModel, parse.run),
            import_dependencies=lambda: (parser, tagger),
        ),
        Stage.DISCOURSE: StageEntry(lambda: StageCode(discourse.DiscourseModel, discourse.run)),
        Stage.CONTENT: StageEntry(lambda: StageCode(content.ContentModel, content.run)),
        Stage.CONCEPT: StageEntry(lambda: StageCode(concept.ConceptModel, concept.run)),
        Stage.ENCODER: StageEntry(
            lambda: StageCode(encoder.EncoderModel, encoder.run), is_optional=True
        ),
        Stage.REGRESSION: StageEntry(lambda: StageCode(regression.RegressionModel, regression.run)),
    }
)

CORE_STAGES = tuple(stage for stage in Stage if not STAGES[stage].is_optional)
"""The stages that every method uses, in pipeline order."""


def import_stages(stages: Iterable[Stage]) -> None:
    """Import the code and libraries of `stages` now, so that the first batch does not wait."""
    for stage in stages:
        STAGES[stage].import_code()
        STAGES[stage].import_dependencies()
