"""`corater.evaluate`: agreement with human scores, judged by the acceptance criteria."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from corater.agreement.scores import MIN_GROUP_SIZE
from corater.errors import InputError, format_list
from corater.evaluation.alignment import PromptOptions, TraitScores, load_score_column
from corater.evaluation.length import count_words
from corater.evaluation.results import Evaluation, build_evaluation
from corater.evaluation.sources import score_by_cross_validation, score_with_models
from corater.evaluation.traits import evaluate_trait
from corater.model import Model
from corater.schema.prompt import Prompt
from corater.schema.scale import Scale
from corater.training.ratings import (
    RatingColumns,
    parse_score_column,
    require_length,
    validate_readers_summed,
)


def evaluate(
    scores: Sequence[float | None],
    machine: Sequence[float | None] | None = None,
    *,
    texts: Sequence[str] | None = None,
    model: Model | Mapping[str, Model] | None = None,
    scores2: Sequence[float | None] | None = None,
    confidence: Sequence[float | None] | None = None,
    traits: Mapping[str, Sequence[float | None]] | None = None,
    machine_traits: Mapping[str, Sequence[float | None]] | None = None,
    groups: Mapping[str, Sequence[str | None]] | None = None,
    other_columns: Mapping[str, Sequence[str]] | None = None,
    prompt: str | Sequence[str] | None = None,
    prompts: Mapping[str, Prompt] | None = None,
    ids: Sequence[str] | None = None,
    scale: Scale | None = None,
    pool: bool = False,
    readers_summed: int | None = None,
    min_group: int = MIN_GROUP_SIZE,
    progress: Callable[[int], object] = lambda _: None,
    **training_options: Any,
) -> Evaluation:
    """Compare human scores with machine scores, and apply the acceptance criteria.

    The machine scores have one of three sources: the `machine` column; `model`, which scores
    `texts`; or five-fold cross-validation on `texts` alone. Every sequence has one entry per essay.

    Args:
        scores: The first rater's scores, or the sum of several raters' scores.
        machine: Any engine's scores, with None where it gave no score.
        texts: The essays to score.
        model: A model, or one for each prompt's name. A model determines `prompts`, `scale`, `pool`
            and `readers_summed`, so those arguments must be omitted.
        scores2: A second rater's scores, with None where there is none.
        confidence: With `machine`, the engine's confidence in each score, for the routing analysis.
        traits: The human scores for each trait. Each trait must also pass acceptance.
        machine_traits: With `machine`, the engine's scores for each of `traits`.
        groups: Each essay's group, by group column, for the fairness study.
        other_columns: Further columns of the input, by name. If a column shows that the essays
            belong to several undeclared prompts, a passing evaluation raises `InputError` instead.
        prompt: The name of each essay's prompt, or one name for all.
        prompts: The description of each prompt, which may declare its scale.
        ids: The essays' names in error messages. By default, they are numbered from 1.
        scale: The scale of every prompt. If none is declared, it is inferred from the scores.
        pool: Whether all the prompts are trained and judged as one.
        readers_summed: The number of raters whose scores the scale adds up.
        min_group: A group with fewer essays is suppressed, and is not judged.
        progress: Called with the size of each batch of essays that has been scored.
        **training_options: Passed to `corater.train`, in cross-validation only.

    Raises:
        InputError: The arguments conflict, or a score is missing or invalid.

    >>> result = evaluate([1, 2, 3, 4] * 10, [1, 2, 4, 4] * 10)
    >>> round(result.prompts[0].agreement.qwk.value, 3), result.passed
    (0.917, False)
    >>> result.failures
    ['SMD must be within 0.15, but is 0.2208']
    """
    if min_group < 2:
        raise InputError(f"min_group must be >= 2, got {min_group}.")
    validate_readers_summed(readers_summed)
    if (machine is None) == (texts is None) or (machine is not None and model is not None):
        raise InputError(
            "Give either machine scores, or texts: with a model to score them, or alone to be "
            "cross-validated."
        )
    traits, machine_traits = traits or {}, machine_traits or {}
    if machine_traits.keys() != (set() if machine is None else traits.keys()):
        raise InputError("Give machine_traits only beside machine scores, and one for each trait.")
    if confidence is not None and machine is None:
        raise InputError("A model gives its own confidence: leave that column out.")
    if training_options and (texts is None or model is not None):
        raise InputError(f"Only cross-validation trains: leave out {', '.join(training_options)}.")
    if model is not None and (prompts or scale or readers_summed or pool):
        raise InputError(
            "A model records its own prompts and scale: leave out the scale, prompts, pool and "
            "readers summed."
        )
    if model is not None and not isinstance(model, Mapping):
        model = dict.fromkeys(model.manifest.prompts, model)
    # Default `prompt` to the only known prompt, if there is exactly one.
    prompt_names = list(model or prompts or ())
    if prompt is None and len(prompt_names) == 1:
        prompt = prompt_names[0]
    if not len(scores):
        raise InputError("There are no essays to evaluate.")
    essay_ids = range(1, len(scores) + 1) if ids is None else ids
    ratings = RatingColumns.from_columns(
        scores, ids=essay_ids, scores2=scores2, prompt=prompt, groups=groups
    )
    if empty_columns := [name for name, values in ratings.groups.items() if not any(values)]:
        raise InputError(
            f"No essay has a value for {format_list(empty_columns)}. Check the group columns."
        )
    if texts is not None:
        require_length(texts, ratings.ids, "text")
    texts = [] if texts is None else list(texts)
    trait_ratings = {
        name: parse_score_column(column, ratings.ids, f"{name} score")
        for name, column in traits.items()
    }
    options = PromptOptions(prompts or {}, scale, readers_summed, pool)
    if machine is not None:
        machine_scores = load_score_column(ratings, machine, confidence, options)
        for name, column in machine_traits.items():
            trait_scores = machine_scores.traits[name] = TraitScores.create_empty(len(column))
            trait_scores.scores = parse_score_column(column, ratings.ids, f"machine's {name} score")
    elif model is not None:
        machine_scores = score_with_models(ratings, texts, model, traits, progress)
    else:
        machine_scores = score_by_cross_validation(
            ratings, texts, options, trait_ratings, training_options, progress
        )
    word_counts = count_words(texts) if texts else None
    evaluation = build_evaluation(ratings, machine_scores, min_group, other_columns, word_counts)
    return evaluation.with_traits(
        {
            name: evaluate_trait(name, human_scores, ratings, machine_scores, min_group)
            for name, human_scores in trait_ratings.items()
        }
    )
