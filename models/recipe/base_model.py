"""Trains the base model on a sample of ASAP 2.0's training part."""

import argparse
import csv
import gzip
import random
from collections import defaultdict
from pathlib import Path

from threadpoolctl import threadpool_limits

from corater import Advisory, Model, Prompt, Scale
from corater.advisories.rules import Rule
from corater.features.registry import get_feature
from corater.schema.prompt import DEFAULT_PROMPT
from corater.schema.stage import Stage
from corater.screening.parameters import ScreeningParameters
from corater.serialization.manifest import Method
from corater.serialization.model_file import ModelFile
from corater.stages.concept.thesaurus import load_roget_thesaurus
from corater.stages.regression import RegressionModel
from corater.stages.regression.feature_sets import Families, is_transferable
from corater.training.dataset import TrainingSet
from corater.training.trainer import Trainer

_ESSAYS_PER_PROMPT = 500
_MIN_ESSAY_WORDS = 120
"""A shorter response is held. ASAP 2.0 has no essay of under 150 words."""
_TOPIC_RULES = ("off_topic_score", "task_words")
"""These rules compare an essay with the training essays' subjects, which a new prompt lacks."""


class _BaseTrainer(Trainer):
    def select_families(self, method: Method) -> Families:
        """Return the features that depend neither on the subject nor on the prompt's texts."""
        families = {
            family: tuple(
                name for name in names if is_transferable(name) or get_feature(name).detects_padding
            )
            for family, names in super().select_families(method).items()
            if family != "source"
        }
        return {family: names for family, names in families.items() if names}


def read_training_set(path: Path) -> TrainingSet:
    """Draw the same number of essays for each prompt from `path`, ASAP 2.0's train.csv.gz."""
    rows_by_prompt = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rows_by_prompt[row["prompt_name"]].append(row)
    rng = random.Random(0)
    rows = [
        row
        for _, prompt_rows in sorted(rows_by_prompt.items())
        for row in rng.sample(prompt_rows, _ESSAYS_PER_PROMPT)
    ]
    return TrainingSet.from_columns(
        [row["full_text"] for row in rows],
        [float(row["score"]) for row in rows],
        # The prefix keeps a user's prompt of the same name from counting as validated.
        prompt=[f"ASAP 2.0: {row['prompt_name']}" for row in rows],
        scale=Scale(min=1, max=6),
    )


def train_base_model(training_set: TrainingSet) -> Model:
    """Train a pooled model on `training_set`, and leave it only the unrated default prompt."""
    trainer = _BaseTrainer.fit(training_set, thesaurus=load_roget_thesaurus())
    model_file = trainer.build_model(Method.ENSEMBLE).with_prompts({DEFAULT_PROMPT: Prompt()}).file
    regression_model = model_file.load_part(Stage.REGRESSION, RegressionModel)
    rules = {
        name: rule for name, rule in regression_model.rules.items() if name not in _TOPIC_RULES
    }
    rules["fewest_words"] = Rule(
        advisory=Advisory.TOO_BRIEF,
        feature="words",
        threshold=_MIN_ESSAY_WORDS,
        is_lower_bound=True,
    )
    min_words = ScreeningParameters().short_answer_words + 1
    regression_model = regression_model.model_copy(update={"rules": rules, "min_words": min_words})
    manifest = model_file.manifest.model_copy(
        update={
            "prompts": {DEFAULT_PROMPT: ""},
            "stages": tuple(
                stage for stage in model_file.manifest.stages if stage != Stage.CONCEPT
            ),
            "has_fingerprints": False,
        }
    )
    return Model(ModelFile.build(manifest, {Stage.REGRESSION: regression_model}, base=model_file))


def main() -> None:
    """Write the base model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("asap2", type=Path, help="the directory that holds train.csv.gz")
    parser.add_argument("--out", type=Path, default=Path("models/corater_en/base.corater"))
    arguments = parser.parse_args()
    with threadpool_limits(limits=1):
        model = train_base_model(read_training_set(arguments.asap2 / "train.csv.gz"))
    model.save(arguments.out)


if __name__ == "__main__":
    main()
