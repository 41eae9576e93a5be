"""The discourse stage: finds cue terms, and segments the essay into arguments."""

from collections.abc import Sequence
from functools import lru_cache

from pydantic import Field

from corater.data_files import read_data_file
from corater.schema.payload import Payload, SpanArray
from corater.schema.record import Record
from corater.stages.discourse.arguments import segment_arguments
from corater.stages.discourse.cues import CueFinder


class DiscourseModel(Record):
    """What a model stores for the discourse stage."""

    lexicon: str = Field(repr=False, max_length=200_000)
    """The contents of `data/cues.txt` at training time, without its comments."""


def fit() -> DiscourseModel:
    """Pin the packaged cue lexicon. Nothing is learned from essays."""
    return DiscourseModel(lexicon=read_data_file(__name__, "cues"))


def run(payloads: Sequence[Payload], stage_model: DiscourseModel) -> list[Payload]:
    """Return copies of the parsed `payloads` with cues and arguments, as `stage_model` defines."""
    find_cues = _get_cue_finder(stage_model.lexicon)
    results = []
    for payload in payloads:
        cues = list(find_cues(payload.tokens))
        update = {
            "cue_spans": SpanArray.from_spans(cues),
            "arguments": segment_arguments(payload.tokens, cues),
        }
        results.append(payload.model_copy(update=update))
    return results


_get_cue_finder = lru_cache(maxsize=4)(CueFinder)
