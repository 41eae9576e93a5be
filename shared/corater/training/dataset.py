"""Training essays and their human scores, validated before any stage is fitted."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from corater.agreement.rater_scales import check_second_rater, is_single_rater
from corater.errors import InputError, format_list
from corater.schema.payload import MAX_CHARACTERS, Payload, build_payloads, fit_to_length_limit
from corater.schema.prompt import DEFAULT_PROMPT, Prompt
from corater.schema.record import Floats
from corater.schema.scale import Scale
from corater.serialization.manifest import MAX_TRAINING_ESSAYS
from corater.training.ratings import RatingColumns, parse_score_column, validate_readers_summed
from corater.training.scores import extend_scale, get_declared_scale, resolve_scale, snap_to_scale

MIN_TRAINING_ESSAYS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    """Unparsed training essays, with their prompts, scales and human scores."""

    essays: list[Payload]
    prompts: dict[str, Prompt]
    pooled: bool
    scale: Scale
    traits: dict[str, Scale]
    scores: Floats
    """Of shape (essays, scores): the holistic score, then each trait."""
    second_scores: Floats | None
    groups: dict[str, tuple[str | None, ...]]

    @classmethod
    def from_columns(
        cls,
        texts: Iterable[str],
        scores: Iterable[float | None],
        *,
        prompt: str | Iterable[str] | None = None,
        prompts: Mapping[str, Prompt] | None = None,
        scale: Scale | None = None,
        readers_summed: int | None = None,
        ids: Iterable[str] | None = None,
        scores2: Iterable[float | None] | None = None,
        traits: Mapping[str, Iterable[float]] | None = None,
        groups: Mapping[str, Iterable[str | None]] | None = None,
    ) -> Self:
        """Validate the training data, and resolve its scales.

        `texts`, `scores`, `prompt`, `prompts`, `scale`, `readers_summed`, `ids`, `scores2`,
        `traits` and `groups` are as in `corater.train`.

        Raises:
            InputError: If the essays are too few, too many or too long, or a score is invalid.
        """
        prompts, traits = prompts or {}, traits or {}
        if prompt is None:
            prompt = next(iter(prompts)) if len(prompts) == 1 else DEFAULT_PROMPT
        essays = build_payloads(texts, ids, prompt)
        _validate_essays(essays)
        validate_readers_summed(readers_summed)
        ratings = RatingColumns.from_columns(
            scores, ids=(essay.id for essay in essays), scores2=scores2, groups=groups
        )
        ids, holistic_scores = ratings.ids, ratings.human
        used_prompts = {essay.prompt: prompts.get(essay.prompt) or Prompt() for essay in essays}
        if prompts and not used_prompts.keys() & prompts.keys():
            raise InputError(
                f"The prompts described are {format_list(list(prompts))}, but the essays' prompt "
                f"is {format_list(list(used_prompts))}. Use the same names for both."
            )
        declared_scale = scale or get_declared_scale(used_prompts)
        scale = resolve_scale(holistic_scores, ids, "score", declared_scale)
        if readers_summed is not None:
            scale = scale.model_copy(update={"readers_summed": readers_summed})

        second_scores = None if scores2 is None else ratings.human2
        if second_scores is not None and is_single_rater(
            second_scores, holistic_scores, scale.readers_summed
        ):
            log.warning(
                "Warning: the second score is one reader's and the first is a sum, so training "
                "leaves the second out. `corater evaluate` can use it."
            )
            second_scores = None
        if second_scores is not None:
            check_second_rater(format_list(list(used_prompts), 3), holistic_scores, second_scores)
            scale = (
                scale if declared_scale else extend_scale(scale, second_scores, ids, "second score")
            )
            second_scores = snap_to_scale(second_scores, ids, "second score", scale)
        trait_scores = {
            name: parse_score_column(values, ids, f"{name} score")
            for name, values in traits.items()
        }
        declared_trait_scales = {
            name: trait_scale
            for used_prompt in used_prompts.values()
            for name, trait_scale in used_prompt.traits.items()
        }
        return cls(
            essays=essays,
            prompts=used_prompts,
            pooled=not isinstance(prompt, str),
            scale=scale,
            traits={
                name: resolve_scale(values, ids, f"{name} score", declared_trait_scales.get(name))
                for name, values in trait_scores.items()
            },
            scores=np.column_stack([scale.round_to_point(holistic_scores), *trait_scores.values()]),
            second_scores=second_scores,
            groups=ratings.groups,
        )


def _validate_essays(essays: Sequence[Payload]) -> None:
    distinct_count = len({essay.text for essay in essays if essay.text.strip()})
    if distinct_count < MIN_TRAINING_ESSAYS:
        id_list = f" ({format_list([essay.id for essay in essays], 5)})" if essays else ""
        raise InputError(
            f"Too few essays: training needs at least {MIN_TRAINING_ESSAYS} different ones that "
            f"are not blank, and there are {distinct_count}{id_list}. A few hundred give a good "
            "model; many small prompts can share one with --pool."
        )
    if len(essays) > MAX_TRAINING_ESSAYS:
        raise InputError(
            f"Training takes at most {MAX_TRAINING_ESSAYS:,} essays, and there are "
            f"{len(essays):,}. Train on a random sample: accuracy levels off long before that."
        )
    if oversize_ids := [essay.id for essay in essays if fit_to_length_limit(essay.text) is None]:
        raise InputError(
            f"The text is over the limit of {MAX_CHARACTERS:,} characters for "
            f"{format_list(oversize_ids)}. Leave the essay out."
        )
