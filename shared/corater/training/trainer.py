"""Fits the stages in pipeline order, each to the output of the stages before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from corater.agreement.statistics import compute_qwk
from corater.errors import InputError
from corater.features.encoder_names import is_from_encoder
from corater.model import Model, load_base_model
from corater.numerics.cross_validation import FOLD_COUNT, TrainingTargets
from corater.referrals import similar
from corater.schema import tags
from corater.schema.payload import Payload
from corater.schema.record import Ints, Record
from corater.schema.stage import Stage
from corater.screening.parameters import ScreeningParameters
from corater.serialization.manifest import (
    FINGERPRINTS,
    Baseline,
    Manifest,
    Method,
    SamplingMethod,
    SpacyPipeline,
    Trait,
    hash_essay,
)
from corater.serialization.model_file import ModelFile
from corater.stages import concept, content, discourse, encoder, parse, regression
from corater.stages.concept.thesaurus import Thesaurus
from corater.stages.pooled_models import parse_prompts
from corater.stages.regression.feature_sets import TREE_SCORE, Families, select_feature_families
from corater.stages.regression.parameters import RegressionParameters
from corater.stages.regression.prior import BaseEssays
from corater.stages.runner import bind_stage, iter_batches, run_stages
from corater.training.augmentation import build_augmented_copies, load_off_topic_sentences
from corater.training.base import extract_base_essays
from corater.training.dataset import MIN_TRAINING_ESSAYS, TrainingSet
from corater.training.scores import draw_flat_sample

type ProgressCallback = Callable[[float], object]
"""Receives each additional fraction of the work as it completes."""

_MIN_USABLE_ESSAYS = MIN_TRAINING_ESSAYS * 3 // 4
_MAX_UNKNOWN_FRACTION = 0.5
"""An essay counts as English only if its `unknown_share` is below this value."""


@dataclass(frozen=True)
class Trainer:
    """A model with every stage fitted except the regression.

    Methods differ only in the regression and the encoder, so one trainer can build several models.
    """

    training_set: TrainingSet
    pipeline: SpacyPipeline
    stage_models: dict[str, Record]
    targets: TrainingTargets
    payloads: list[Payload]
    """Essays with features: first the rows of `targets`, then the essays outside a flat sample."""
    essay_indices: Ints
    """The index in `training_set` of each payload that is not an augmented copy."""
    base_version: str | None = None
    base_essays: BaseEssays | None = None

    @classmethod
    def fit(
        cls,
        training_set: TrainingSet,
        *,
        thesaurus: Thesaurus,
        sample: SamplingMethod = SamplingMethod.ALL,
        ensemble: bool = True,
        screening: bool = True,
        pipeline: str = parse.DEFAULT_PIPELINE,
        seed: int = 0,
        progress: ProgressCallback = lambda fraction: None,
    ) -> Self:
        """Fit the parse, discourse, content and concept stages.

        Args:
            training_set: The validated essays and their scores.
            thesaurus: The source of concepts and synonyms.
            sample: Whether to train on all the essays or on a flat sample.
            ensemble: Whether to add augmented copies and fit n-gram models, as the ensemble needs.
            screening: False lets all text earn credit.
            pipeline: The name or directory of a spaCy pipeline.
            seed: Seeds the sample, the folds and the augmentation.
            progress: Receives fractions that sum to 0.9. The rest is for `build_model`.
        """
        parse_model = parse.fit(pipeline, training_set.essays).with_prompts(training_set.prompts)
        discourse_model = discourse.fit()
        parsing_stages = [
            bind_stage(parse.run, parse_model),
            bind_stage(discourse.run, discourse_model),
        ]

        def parse_essays(essays: Sequence[Payload], work_fraction: float) -> list[Payload]:
            results: list[Payload] = []
            for batch in iter_batches(essays):
                results += run_stages(batch, parsing_stages)
                progress(work_fraction * len(batch) / len(essays))
            return results

        parsed_essays = parse_essays(training_set.essays, 0.3 if ensemble else 0.4)
        prompt_texts = parse_prompts(training_set.prompts, parsing_stages)

        # Ranks count from 1, so `ranks > 0` selects every essay.
        ranks = training_set.scale.to_index(training_set.scores[:, 0]) + 1
        is_sampled = draw_flat_sample(ranks, seed) if sample is SamplingMethod.FLAT else ranks > 0
        train_indices, test_indices = np.flatnonzero(is_sampled), np.flatnonzero(~is_sampled)
        payloads = [parsed_essays[index] for index in train_indices]
        _require_usable_essays(_count_distinct_texts(payloads))
        # A pooled model is validated on unseen prompts, if it has enough of them. Otherwise only
        # identical texts are held out together.
        groups_by_prompt = len(training_set.prompts) >= FOLD_COUNT
        fold_groups = [
            payload.prompt if groups_by_prompt else payload.tokens.words for payload in payloads
        ]
        targets = TrainingTargets.from_scores(
            training_set.scores[train_indices], ranks[train_indices], fold_groups, seed
        )
        if ensemble:
            copies, original_indices = build_augmented_copies(payloads, thesaurus, seed)
            payloads = payloads + parse_essays(copies, 0.1)
            targets = targets.with_copies(original_indices, is_augmented=True)

        content_model, payloads = content.fit(
            payloads,
            targets,
            prompt_texts,
            ScreeningParameters(enabled=screening),
            use_ngrams=ensemble,
        )
        _require_usable_essays(sum(map(_has_credited_english, payloads[: len(train_indices)])))
        progress(0.4)
        model_answers = {name: texts.model_answer for name, texts in prompt_texts.items()}
        concept_model, payloads = concept.fit(payloads, targets, model_answers, thesaurus)
        for batch in iter_batches(parsed_essays[index] for index in test_indices):
            payloads += concept.run(content.run(batch, content_model), concept_model)
        progress(0.1)
        stage_models: dict[str, Record] = {
            Stage.PARSE: parse_model,
            Stage.DISCOURSE: discourse_model,
            Stage.CONTENT: content_model,
            Stage.CONCEPT: concept_model,
        }
        essay_indices = np.append(train_indices, test_indices)
        return cls(
            training_set, parse_model.pipeline, stage_models, targets, payloads, essay_indices
        )

    @property
    def has_short_answers(self) -> bool:
        screening = cast(content.ContentModel, self.stage_models[Stage.CONTENT]).screening
        return screening.statistics.has_short_answers(screening.parameters)

    def with_base(self, base: Model | None = None) -> Self:
        """Return a copy whose ensemble methods build on `base`.

        The default is the bundled base model for essays, and no base for short answers.
        """
        if base is None and self.has_short_answers:
            return self
        base = base or load_base_model()
        essays = extract_base_essays(base, (essay.text for essay in self.training_set.essays))
        return replace(self, base_version=base.version, base_essays=essays) if essays else self

    def with_encoder(
        self, options: encoder.EncoderOptions, progress: ProgressCallback = lambda fraction: None
    ) -> Self:
        """Return a copy with an encoder fitted by `options`, reporting to `progress`."""
        screening = cast(content.ContentModel, self.stage_models[Stage.CONTENT]).screening
        is_short_answer, is_pooled = self.has_short_answers, self.training_set.pooled
        # A pooled model has no single topic, and a short answer has too few sentences to compare.
        detects_off_topic = screening.parameters.enabled and not (is_pooled or is_short_answer)
        encoder_model, payloads = encoder.fit(
            self.payloads,
            self.targets,
            options,
            progress,
            off_topic_sentences=load_off_topic_sentences() if detects_off_topic else [],
            use_head=is_short_answer and not is_pooled,
        )
        stage_models = self.stage_models | {Stage.ENCODER: encoder_model}
        return replace(self, stage_models=stage_models, payloads=payloads)

    def select_families(self, method: Method) -> Families:
        """Return the learner's inputs for `method`, given the features that the stages computed."""
        feature_names = self.payloads[0].features
        return select_feature_families(
            method,
            pooled=self.training_set.pooled,
            trait_count=len(self.training_set.traits),
            has_trees=TREE_SCORE in feature_names,
            encoder_features=tuple(filter(is_from_encoder, feature_names)),
        )

    def fit_regression(
        self, method: Method, families: Families, review_share: float = 0.0, rescaling: bool = True
    ) -> tuple[regression.RegressionModel, list[Payload]]:
        """Fit the regression stage for `method` to the features in `families`.

        `review_share` and `rescaling` are as in `corater.train`.

        Returns:
            The stage model, and each genuine essay with its held-out verdict.
        """
        return regression.fit(
            self.payloads,
            self.targets,
            self.training_set.scores[self.essay_indices],
            method=method,
            families=families,
            scale=self.training_set.scale,
            trait_scales=self.training_set.traits,
            review_share=review_share,
            parameters=RegressionParameters(rescale=rescaling),
            base_essays=self.base_essays,
        )

    def build_model(
        self, method: Method, review_share: float = 0.0, rescaling: bool = True
    ) -> Model:
        """Fit the regression stage, and assemble the model.

        `method`, `review_share` and `rescaling` are as in `corater.train`.
        """
        training_set, prompts = self.training_set, self.training_set.prompts
        regression_model, scored_payloads = self.fit_regression(
            method, self.select_families(method), review_share, rescaling
        )
        train_count = int(self.targets.is_genuine.sum())
        is_flat_sample = train_count < len(scored_payloads)
        # A flat sample would inflate agreement, so the baseline uses the unsampled essays.
        baseline_start = train_count if is_flat_sample else 0
        baseline_indices = self.essay_indices[baseline_start:]
        baseline = _build_baseline(
            training_set,
            baseline_indices,
            scored_payloads[baseline_start:],
            regression_model.indicators,
        )
        stored_parts = self.stage_models | {Stage.REGRESSION: regression_model}
        manifest = Manifest(
            stages=tuple(stage for stage in Stage if stage in stored_parts),
            method=method,
            prompts={name: prompt.question for name, prompt in prompts.items()},
            passages={name: prompt.passage for name, prompt in prompts.items() if prompt.passage},
            rubrics={name: prompt.rubric for name, prompt in prompts.items() if prompt.rubric},
            pooled=training_set.pooled,
            scale=training_set.scale,
            traits=_evaluate_traits(training_set, baseline_indices, baseline),
            pipeline=self.pipeline,
            essays=train_count,
            base_version=self.base_version if method.is_ensemble else None,
            sample=SamplingMethod.FLAT if is_flat_sample else SamplingMethod.ALL,
            seed=self.targets.seed,
            baseline=baseline,
            has_fingerprints=True,
        )
        texts = (essay.text for essay in training_set.essays)
        stored_parts[FINGERPRINTS] = similar.fingerprint_training_essays(texts, prompts.values())
        return Model(ModelFile.build(manifest, stored_parts))


def _count_distinct_texts(payloads: Sequence[Payload]) -> int:
    """Count the distinct token sequences that contain at least one word."""
    word_tags = set(tags.WORD)
    return len(
        {payload.tokens.words for payload in payloads if word_tags & set(payload.tokens.tags)}
    )


def _has_credited_english(payload: Payload) -> bool:
    return (
        payload.features["unknown_share"] < _MAX_UNKNOWN_FRACTION
        and payload.features["credited_words"] > 0.5
    )


def _require_usable_essays(usable_count: int) -> None:
    if usable_count < _MIN_USABLE_ESSAYS:
        raise InputError(
            f"Only {usable_count} of the essays hold English text of their own. Check that the "
            "text column is the right one, and that the essays are not copies of each other."
        )


def _evaluate_traits(
    training_set: TrainingSet, essay_indices: Ints, baseline: Baseline
) -> dict[str, Trait]:
    scores = training_set.scores
    return {
        name: Trait(
            scale=scale, qwk=compute_qwk(scores[essay_indices, column], baseline.traits[name])
        )
        for column, (name, scale) in enumerate(training_set.traits.items(), 1)
    }


def _build_baseline(
    training_set: TrainingSet,
    essay_indices: Ints,
    scored_payloads: Sequence[Payload],
    indicator_names: Sequence[str],
) -> Baseline:
    """Tabulate the held-out verdicts of the essays at `essay_indices` in `training_set`."""

    def fill_missing(score: float | None) -> float:
        return training_set.scale.min if score is None else score

    verdicts = [payload.verdict for payload in scored_payloads if payload.verdict]
    essays = [training_set.essays[index] for index in essay_indices]
    second_scores = (
        () if training_set.second_scores is None else training_set.second_scores[essay_indices]
    )
    return Baseline(
        human=tuple(training_set.scores[essay_indices, 0]),
        machine=tuple(fill_missing(verdict.machine_score) for verdict in verdicts),
        unrounded=tuple(fill_missing(verdict.unrounded_score) for verdict in verdicts),
        human2=tuple(None if np.isnan(score) else score for score in second_scores),
        prompts=tuple(essay.prompt for essay in essays) if training_set.pooled else (),
        groups={
            name: tuple(values[index] for index in essay_indices)
            for name, values in training_set.groups.items()
        },
        digests=tuple(hash_essay(essay.prompt, essay.text) for essay in essays),
        advisories=tuple(verdict.advisories for verdict in verdicts),
        indicators={
            name: tuple(payload.indicators[name] for payload in scored_payloads)
            for name in indicator_names
        },
        traits={
            name: tuple(verdict.traits.get(name, scale.min) for verdict in verdicts)
            for name, scale in training_set.traits.items()
        },
    )
