"""The essays, models and baseline that all the speed benchmarks share."""

import csv
import random
import sys
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from uuid import uuid4

from spacy.language import Language

from benchmarks import baseline, datasets
from benchmarks.datasets import DatasetEssay, Split
from benchmarks.speed import processes
from benchmarks.speed.processes import ResourceUsage

ESSAY_COUNT = 3000
"""The number of essays that `corater score` is timed on."""
TRAINING_ESSAY_COUNT = 400
"""The size of a single-prompt model's training set."""
_POOLED_ESSAYS_PER_PROMPT = 20
_BASELINE_SAMPLE_SIZE = 50


@dataclass
class Workload:
    """Loads each data set, and trains each model, on first use."""

    data_directory: Path
    baseline_pipeline: Language
    scratch_directory: Path
    cache_directory: Path
    """Where trained models are stored. It may persist between runs."""
    interpreters: Sequence[str] = (sys.executable,)
    """This interpreter, and then those of any releases to compare with."""

    @cached_property
    def persuade(self) -> list[Split]:
        return datasets.load_persuade(self.data_directory)

    @cached_property
    def ellipse(self) -> Split:
        """ELLIPSE with its prompt names prefixed, because PERSUADE has one of the same titles."""
        split = datasets.load_ellipse(self.data_directory)
        prompts = {f"ELLIPSE {name}": prompt for name, prompt in split.prompts.items()}
        train, test = (
            [replace(essay, prompt=f"ELLIPSE {essay.prompt}") for essay in essays]
            for essays in (split.train, split.test)
        )
        return Split(split.name, prompts, train, test)

    @cached_property
    def test_essays(self) -> list[DatasetEssay]:
        """The test essays of PERSUADE and ELLIPSE, shuffled so that their prompts are mixed."""
        return _shuffle(essay for split in (*self.persuade, self.ellipse) for essay in split.test)

    @cached_property
    def all_essays(self) -> list[DatasetEssay]:
        """`test_essays` followed by the training essays, so that a long run has no repeats."""
        splits = (*self.persuade, self.ellipse)
        return self.test_essays + _shuffle(essay for split in splits for essay in split.train)

    @cached_property
    def model_directory(self) -> Path:
        """The models of `ensure_mixed_models`, for this release."""
        return self.ensure_mixed_models(sys.executable)

    def ensure_mixed_models(self, python: str) -> Path:
        """Return the models of interpreter `python`: one per PERSUADE prompt, one for ELLIPSE."""
        pooled_essays = [
            essay
            for essays in datasets.group_by_prompt(self.ellipse.train).values()
            for essay in essays[:_POOLED_ESSAYS_PER_PROMPT]
        ]
        splits = [
            replace(self.ellipse, train=pooled_essays),
            *(replace(split, train=split.train[:TRAINING_ESSAY_COUNT]) for split in self.persuade),
        ]
        return self.ensure_models("models", splits, python)

    def ensure_models(self, name: str, splits: Sequence[Split], python: str) -> Path:
        """Return cache subdirectory `name`, with a model for each of `splits` from `python`."""
        directory = self.cache_directory / f"{zlib.crc32(python.encode()):08x}" / name

        def train_model(split: Split) -> None:
            processes.call_probe(
                python,
                "train_model",
                texts=[essay.text for essay in split.train],
                scores=[essay.score for essay in split.train],
                prompt=[essay.prompt for essay in split.train] if split.is_pooled else split.name,
                prompts={
                    key: prompt.model_dump(mode="json", exclude_defaults=True)
                    for key, prompt in split.prompts.items()
                },
                out=str(directory),
            )

        if len([*directory.glob("*.corater")]) != len(splits):
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(train_model, splits))
        return directory

    def run_score_command(
        self,
        model_directory: Path,
        essays: Sequence[DatasetEssay],
        *options: object,
        python: str = sys.executable,
    ) -> ResourceUsage:
        """Measure `corater score` on `essays`, with `model_directory`, `options` and `python`."""
        paths = "--models", model_directory, "--out", self.scratch_directory / "scores.csv"
        return processes.run_command(
            "score", self.write_csv(essays), *paths, *options, python=python
        )

    def write_csv(self, essays: Iterable[DatasetEssay]) -> Path:
        """Write `essays` to a new CSV file with random ids, the worst case for a database index."""
        path = self.scratch_directory / f"{uuid4().hex}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = ((uuid4().hex, essay.prompt, essay.text, essay.score) for essay in essays)
            csv.writer(file).writerows([("id", "prompt", "text", "score"), *rows])
        return path

    def estimate_baseline_seconds(self, essays: Sequence[DatasetEssay]) -> float:
        """Estimate the baseline's CPU time for `essays`: time a sample, and scale it by length."""
        stride = max(1, len(essays) // _BASELINE_SAMPLE_SIZE)
        texts = [essay.text for essay in essays[::stride]]
        sampled_fraction = sum(map(len, texts)) / sum(len(essay.text) for essay in essays)
        self.baseline_pipeline(texts[0])  # Warm it up.
        return baseline.measure_parse_seconds(self.baseline_pipeline, texts) / sampled_fraction


def repeat_essays(essays: Sequence[DatasetEssay], count: int) -> list[DatasetEssay]:
    """Cycle through `essays` until there are `count` of them."""
    return list(islice(cycle(essays), count))


def concatenate_essays(essays: Sequence[DatasetEssay]) -> DatasetEssay:
    """Join the texts of `essays` into one essay, which has the first one's other fields."""
    return replace(essays[0], text="\n\n".join(essay.text for essay in essays))


def _shuffle(essays: Iterable[DatasetEssay]) -> list[DatasetEssay]:
    population = list(essays)
    return random.Random(0).sample(population, len(population))
