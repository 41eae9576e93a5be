"""Produce the machine scores for an evaluation: with trained models, or by cross-validation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from corater.agreement.scores import group_rows_by_label
from corater.errors import InputError, format_list
from corater.evaluation.alignment import (
    MachineScores,
    PromptOptions,
    TraitScores,
    infer_human_scale,
)
from corater.evaluation.baseline import compute_baseline_signals, is_always_routed
from corater.model import Model
from corater.numerics.cross_validation import FOLD_COUNT, assign_folds, iter_splits
from corater.schema.outcome import Status
from corater.schema.prompt import Prompt
from corater.schema.record import Floats, Ints
from corater.serialization.manifest import hash_essay
from corater.training import train
from corater.training.ratings import RatingColumns
from corater.training.scores import resolve_scale

type _ProgressCallback = Callable[[int], object]

_BATCH_SIZE = 200


def score_with_models(
    ratings: RatingColumns,
    texts: Sequence[str],
    models: Mapping[str, Model],
    trait_names: Collection[str],
    progress: _ProgressCallback,
) -> MachineScores:
    """Score each essay with its prompt's model. A training essay gets its cross-validated score.

    Args:
        ratings: Gives each essay's prompt.
        texts: Each essay's text.
        models: The model for each prompt's name.
        trait_names: The traits whose scores to collect.
        progress: Called with the size of each batch that has been scored.

    Raises:
        InputError: A prompt has no model.
    """
    rows_by_prompt = group_rows_by_label(ratings.prompts)
    if unknown_prompts := [repr(prompt) for prompt in rows_by_prompt if prompt not in models]:
        raise InputError(
            f"There is no model for the prompts {format_list(unknown_prompts)}, only for "
            f"{format_list([repr(prompt) for prompt in models])}. Check the prompt column; a "
            "pooled model takes on new prompts from --prompts FILE."
        )
    machine = MachineScores.create_empty("model", len(texts))
    machine.traits = {trait: TraitScores.create_empty(len(texts)) for trait in trait_names}
    for prompt, rows in rows_by_prompt.items():
        model = models[prompt]
        machine.scales[prompt], machine.model_versions[prompt] = model.manifest.scale, model.version
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE]
            _score_rows(machine, model, prompt, texts, batch_rows)
            progress(len(batch_rows))
    machine.is_pooled = len(set(machine.model_versions.values())) == 1
    model_traits = {trait for prompt in rows_by_prompt for trait in models[prompt].manifest.traits}
    if skipped_traits := model_traits - {*trait_names}:
        machine.notes.append(
            f"Traits not evaluated: {format_list(sorted(skipped_traits))}. See --trait-column."
        )
    for model in {models[prompt].version: models[prompt] for prompt in rows_by_prompt}.values():
        _substitute_out_of_fold_scores(machine, ratings, texts, model)
    return machine


def score_by_cross_validation(
    ratings: RatingColumns,
    texts: Sequence[str],
    options: PromptOptions,
    trait_ratings: Mapping[str, Floats],
    training_options: Mapping[str, Any],
    progress: _ProgressCallback,
) -> MachineScores:
    """Score each fold with a model trained from scratch on the other folds.

    Args:
        ratings: The human scores to train on, with each essay's prompt and id.
        texts: Each essay's text.
        options: The scales and pooling.
        trait_ratings: The human scores for each trait, with NaN where there is none.
        training_options: Keyword arguments for `corater.train`. Its `seed` also assigns the folds.
        progress: Called with the size of each fold that has been scored.
    """
    machine = MachineScores.create_empty("cross-validation", len(texts))
    machine.is_pooled = options.pool
    machine.traits = {trait: TraitScores.create_empty(len(texts)) for trait in trait_ratings}
    for prompt_names, rows, declared_scale in options.iter_partitions(ratings):
        # Inferred from all the scores, so that a fold without the top score keeps the whole scale.
        scale = declared_scale or options.apply_readers_summed(
            infer_human_scale(ratings, rows, options.readers_summed or 1)
        )
        machine.scales |= dict.fromkeys(prompt_names, scale)
        declared_trait_scales = {
            trait: trait_scale
            for name in prompt_names
            for trait, trait_scale in options.prompts.get(name, Prompt()).traits.items()
        }
        trait_scales = {
            trait: resolve_scale(
                scores[rows],
                ratings.get_ids(rows),
                f"{trait} score",
                declared_trait_scales.get(trait),
            )
            for trait, scores in trait_ratings.items()
            if not np.isnan(scores[rows]).all()
        }
        seed = training_options.get("seed", 0)
        folds = assign_folds([texts[row] for row in rows.tolist()], ratings.human[rows], seed)
        for train_indices, test_indices in iter_splits(folds):
            train_rows, test_rows = rows[train_indices], rows[test_indices]
            train_prompts = [ratings.prompts[row] for row in train_rows]
            train_traits = {
                trait: trait_ratings[trait][train_rows].tolist() for trait in trait_scales
            }
            try:
                model = train(
                    [texts[row] for row in train_rows],
                    ratings.human[train_rows].tolist(),
                    prompt=train_prompts if options.pool else prompt_names[0],
                    prompts=options.prompts,
                    scale=scale,
                    ids=[ratings.ids[row] for row in train_rows],
                    traits=train_traits,
                    **training_options,
                )
            except InputError as error:
                raise InputError(
                    f"Cross-validation trains on {FOLD_COUNT - 1} in {FOLD_COUNT} essays of prompt "
                    f"{format_list(prompt_names, 3)}. {error}"
                ) from None
            _score_fold(machine, model, ratings, texts, test_rows, options.prompts)
            progress(len(test_rows))
        for trait, trait_scale in trait_scales.items():
            machine.traits[trait].scales |= dict.fromkeys(prompt_names, trait_scale)
    return machine


def _score_fold(
    machine: MachineScores,
    model: Model,
    ratings: RatingColumns,
    texts: Sequence[str],
    test_rows: Ints,
    prompts: Mapping[str, Prompt],
) -> None:
    indices_by_prompt = group_rows_by_label(ratings.prompts[row] for row in test_rows)
    # A pooled model has not been trained on a prompt whose essays are all in this fold.
    if new_prompts := indices_by_prompt.keys() - model.manifest.prompts.keys():
        model = model.with_prompts(
            {name: prompts.get(name, Prompt()) for name in sorted(new_prompts)}
        )
    for prompt, indices in indices_by_prompt.items():
        _score_rows(machine, model, prompt, texts, test_rows[indices])


def _score_rows(
    machine: MachineScores, model: Model, prompt: str, texts: Sequence[str], rows: Ints
) -> None:
    """Score the texts at `rows`, and store the outcomes in `machine`."""
    # Forced, since an evaluation measures the holds that would remain once the model is validated.
    outcomes = model.score([texts[row] for row in rows], prompt=prompt, force=True)
    signals = machine.routing_signals
    machine.rounded[rows] = _to_floats([outcome.machine_score for outcome in outcomes])
    machine.unrounded[rows] = _to_floats([outcome.unrounded_score for outcome in outcomes])
    machine.is_held[rows] = [outcome.status is Status.NEEDS_REVIEW for outcome in outcomes]
    signals.confidence[rows] = _to_floats([outcome.p_exact for outcome in outcomes])
    signals.is_flagged[rows] = [is_always_routed(outcome.advisories) for outcome in outcomes]
    for name in machine.traits.keys() & model.manifest.traits.keys():
        trait = machine.traits[name]
        trait.scores[rows] = _to_floats([outcome.traits.get(name) for outcome in outcomes])
        trait.scales[prompt] = model.manifest.traits[name].scale


def _to_floats(values: Sequence[float | None]) -> Floats:
    """Convert to an array, with NaN for None."""
    return np.array(values, dtype=float)


def _substitute_out_of_fold_scores(
    machine: MachineScores, ratings: RatingColumns, texts: Sequence[str], model: Model
) -> None:
    """Overwrite the scores of `model`'s training essays in `machine` with out-of-fold scores."""
    baseline = model.manifest.baseline
    index_by_digest = {digest: index for index, digest in enumerate(baseline.digests)}
    baseline_signals, substituted_count = compute_baseline_signals(model), 0
    for row, prompt in enumerate(ratings.prompts):
        index = index_by_digest.get(hash_essay(prompt, texts[row]))
        if index is not None and machine.model_versions[prompt] == model.version:
            machine.rounded[row] = baseline.machine[index]
            machine.unrounded[row] = baseline.unrounded[index]
            machine.is_held[row] = bool(baseline.advisories[index])
            machine.routing_signals.is_flagged[row] = baseline_signals.is_flagged[index]
            machine.routing_signals.confidence[row] = baseline_signals.confidence[index]
            for name, trait in machine.traits.items():
                if name in baseline.traits:
                    trait.scores[row] = baseline.traits[name][index]
                else:
                    trait.is_overfit[row] = True
            substituted_count += 1
    if substituted_count:
        machine.notes.append(
            f"Model {model.version} was trained on {substituted_count:,} of these essays. Its "
            "cross-validated scores are used for those."
        )
