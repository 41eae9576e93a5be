"""The baseline for speed and parsing accuracy: spaCy's `en_core_web_sm` without NER."""

import argparse
import time
from collections.abc import Callable, Sequence

import spacy
from spacy.language import Language
from threadpoolctl import threadpool_limits

PIPELINE_NAME = "en_core_web_sm"
_BATCH_SIZE = 16
"""The pipeline runs faster with this than with its default of 256."""


def add_option(parser: argparse.ArgumentParser) -> None:
    """Add `--baseline` to `parser`."""
    parser.add_argument(
        "--baseline", default=PIPELINE_NAME, help=f"{PIPELINE_NAME}'s package name or its directory"
    )


def load_pipeline(name_or_directory: str) -> Language:
    """Load the pipeline `name_or_directory`, or exit with instructions for installing it."""
    try:
        return spacy.load(name_or_directory, exclude=["ner"])
    except OSError:
        raise SystemExit(
            f"spaCy cannot load {name_or_directory!r}. Install it (`python -m spacy download "
            f"{PIPELINE_NAME}`, or conda-forge's spacy-model-{PIPELINE_NAME}), or set --baseline "
            "to the directory that holds its config.cfg."
        ) from None


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the CPU time of one call to `function`, with native libraries on one thread."""
    with threadpool_limits(1):
        start_time = time.process_time()
        function()
        return time.process_time() - start_time


def measure_parse_seconds(pipeline: Language, texts: Sequence[str]) -> float:
    """Return the CPU time that `pipeline` takes to parse `texts`."""
    return measure_cpu_seconds(
        lambda: sum(len(doc) for doc in pipeline.pipe(texts, batch_size=_BATCH_SIZE))
    )
