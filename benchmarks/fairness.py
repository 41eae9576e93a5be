"""What screening and the advisories cost honest students.

Test essays are scored by a model, and again by the same model with screening disabled. An essay is
"lowered" if its released score is below the second score. It is "marked down" if its released score
is below the score that it would get with every padding feature at its lower bound.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import DatasetEssay, Split
from benchmarks.training import score_essays, train_for_all_prompts
from corater.features.registry import list_padding_features
from corater.model import Model
from corater.schema.outcome import Outcome
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import content, regression

_LOW_PROFICIENCY_THRESHOLD = 2.5
"""ELLIPSE's least proficient learners have an overall score below this."""
_MIN_GROUP_SIZE = 30


class ScreeningEffect(NamedTuple):
    essay: DatasetEssay
    is_held: bool
    is_lowered: bool
    is_lowered_by_padding: bool


def disable_screening(model: Model) -> Model:
    """Return a copy of `model` with screening disabled."""
    content_model = model.file.load_part(Stage.CONTENT, content.ContentModel)
    parameters = content_model.screening.parameters.model_copy(update={"enabled": False})
    screening = content_model.screening.model_copy(update={"parameters": parameters})
    stage_models = {Stage.CONTENT: content_model.model_copy(update={"screening": screening})}
    return Model(ModelFile.build(model.manifest, stage_models, base=model.file))


def clip_padding_features(model: Model) -> Model:
    """Return a copy of the ensemble `model` that clips each padding feature to its lower bound."""
    regression_model = model.file.load_part(Stage.REGRESSION, regression.RegressionModel)
    learner = regression_model.learner
    is_padding = np.isin(regression_model.feature_set.names, list_padding_features())
    upper_bounds = np.where(is_padding, learner.lower_bounds, learner.upper_bounds)
    learner = learner.model_copy(update={"upper_bounds": upper_bounds})
    stage_models = {Stage.REGRESSION: regression_model.model_copy(update={"learner": learner})}
    return Model(ModelFile.build(model.manifest, stage_models, base=model.file))


def measure_effects(split: Split) -> list[ScreeningEffect]:
    """Train a model on `split`, and return the effect of screening on each test essay."""
    model = train_for_all_prompts(split)
    variants = model, disable_screening(model), clip_padding_features(model)
    variant_outcomes = (score_essays(variant, split.test) for variant in variants)
    return [
        ScreeningEffect(
            essay,
            is_held=outcome.final_score is None,
            is_lowered=_is_released_below(outcome, unscreened_outcome),
            is_lowered_by_padding=_is_released_below(outcome, unpenalized_outcome),
        )
        for essay, outcome, unscreened_outcome, unpenalized_outcome in zip(
            split.test, *variant_outcomes, strict=True
        )
    ]


def _is_released_below(outcome: Outcome, reference: Outcome) -> bool:
    return outcome.final_score is not None and outcome.final_score < reference.machine_score


def _compute_fractions(effects: Sequence[ScreeningEffect]) -> np.ndarray:
    """Return the fractions of essays that are held, lowered and marked down."""
    flags = [
        (effect.is_held, effect.is_lowered, effect.is_lowered_by_padding) for effect in effects
    ]
    return np.mean(flags, axis=0)


def _print_row(
    label: str,
    effects: Sequence[ScreeningEffect],
    prompt_effects: Sequence[Sequence[ScreeningEffect]] = (),
) -> None:
    fractions = list(_compute_fractions(effects))
    if prompt_effects:
        max_held, max_lowered, _ = np.max(list(map(_compute_fractions, prompt_effects)), axis=0)
        fractions += [max_held, max_lowered]
    cells = (f"{fraction:9.1%}" for fraction in fractions)
    print(f"{label:32}{len(effects):7}", *cells, flush=True)


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    splits_by_dataset = {
        "ASAP, first fold": datasets.load_asap(options.data),
        "PERSUADE": datasets.load_persuade(options.data),
        "ASAP-SAS": datasets.load_asap_sas(options.data),
        "Mohler, unseen questions": [datasets.load_mohler(options.data)],
    }
    print(f"{'':32} essays      held   lowered  marked down; worst prompt: held, lowered")
    with ProcessPoolExecutor(options.jobs) as pool:
        for name, splits in splits_by_dataset.items():
            prompt_effects = list(pool.map(measure_effects, splits))
            _print_row(name, list(chain.from_iterable(prompt_effects)), prompt_effects)
        folds = [datasets.load_ellipse(options.data, fold) for fold in range(datasets.FOLD_COUNT)]
        effects_by_group = defaultdict(list)
        for effect in chain.from_iterable(pool.map(measure_effects, folds)):
            relation = "below" if effect.essay.score < _LOW_PROFICIENCY_THRESHOLD else "at least"
            proficiency_group = f"overall {relation} {_LOW_PROFICIENCY_THRESHOLD}"
            for group in ("all", proficiency_group, *effect.essay.groups.values()):
                effects_by_group[group].append(effect)
    print("ELLIPSE, each fifth held out in turn:")
    for group, effects in sorted(effects_by_group.items()):
        if len(effects) >= _MIN_GROUP_SIZE:
            _print_row(group, effects)


if __name__ == "__main__":
    main()
