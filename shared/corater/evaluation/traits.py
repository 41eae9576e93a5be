"""Evaluate a trait as if it were the only score."""

import numpy as np

from corater.errors import InputError, format_list
from corater.evaluation.alignment import MachineScores, PromptOptions, load_score_column
from corater.evaluation.results import Evaluation, build_evaluation
from corater.schema.prompt import Prompt
from corater.schema.record import Floats
from corater.training.ratings import RatingColumns


def evaluate_trait(
    name: str,
    human_scores: Floats,
    ratings: RatingColumns,
    machine: MachineScores,
    min_group_size: int,
) -> Evaluation:
    """Evaluate one trait on the essays that have a human score for it.

    An essay with no machine score counts as the scale's minimum. A training essay with no stored
    cross-validated trait score is excluded.

    Args:
        name: The trait's key in `machine.traits`.
        human_scores: The human score for the trait, or NaN, shape (essay_count,).
        ratings: Gives each essay's id, prompt and groups.
        machine: The machine scores of all the essays.
        min_group_size: A group with fewer essays is suppressed.

    Raises:
        InputError: No essay remains, a model lacks the trait, or its scores are invalid.
    """
    trait, is_rated = machine.traits[name], ~np.isnan(human_scores)
    rows = np.flatnonzero(is_rated & ~trait.is_overfit)
    if not len(rows):
        qualifier = "that the model was not trained on " if is_rated.any() else ""
        raise InputError(f"No essay {qualifier}has a score for {name}. Give other essays.")
    trait_ratings = RatingColumns.from_columns(
        human_scores[rows],
        ids=ratings.get_ids(rows),
        prompt=[ratings.prompts[row] for row in rows],
        groups={column: [labels[row] for row in rows] for column, labels in ratings.groups.items()},
    )
    unsupported_prompts = {*trait_ratings.prompts} - trait.scales.keys()
    if machine.source != "columns" and unsupported_prompts:
        raise InputError(
            f"The model for {format_list(sorted(unsupported_prompts))} gives no trait {name!r}. "
            "Use the name that it was trained with."
        )
    prompts = {prompt: Prompt(scale=scale) for prompt, scale in trait.scales.items()}
    options = PromptOptions(prompts, scale=None, readers_summed=None, pool=machine.is_pooled)
    try:
        trait_machine = load_score_column(trait_ratings, trait.scores[rows].tolist(), None, options)
        trait_machine.source, trait_machine.model_versions = machine.source, machine.model_versions
        if excluded_count := int((is_rated & trait.is_overfit).sum()):
            trait_machine.notes.append(
                f"{excluded_count:,} essays that the model was trained on are left out."
            )
        return build_evaluation(trait_ratings, trait_machine, min_group_size)
    except InputError as error:
        raise InputError(f"Trait {name}: {error}") from None
