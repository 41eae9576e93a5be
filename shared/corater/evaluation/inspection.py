"""Summarize a trained model: its settings, agreement, feature weights and advisory thresholds."""

import numpy as np
from pydantic import Field

from corater.agreement import statistics
from corater.agreement.acceptance import Acceptance, evaluate_model_acceptance
from corater.agreement.routing import RoutingAnalysis, analyze_routing
from corater.agreement.scores import PairedScores
from corater.evaluation.baseline import compute_baseline_signals
from corater.features.encoder_names import is_embedding
from corater.model import Model
from corater.schema.outcome import Advisory
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater.schema.stage import Stage
from corater.serialization.manifest import Method, SamplingMethod, SpacyPipeline, Trait
from corater.stages import content, encoder, regression
from corater.stages.encoder.checkpoint import Checkpoint
from corater.stages.regression.stepwise import LinearLearner


class FeatureWeight(Record):
    """The effect of one feature on the holistic score."""

    feature: str
    family: str
    weight: float
    """The points that one standard deviation of the feature adds, at an average essay."""
    coefficient: float | None
    """For a linear method, the points that one unit of the feature adds."""


class Inspection(Record):
    """The summary of a model that `corater inspect` prints."""

    version: str
    method: Method
    prompts: tuple[str, ...]
    scale: Scale
    essay_count: int = Field(alias="essays")
    """The number of training essays."""
    base_version: str | None = Field(alias="base")
    """The version of the base model that it builds on, if any."""
    sample: SamplingMethod
    pipeline: SpacyPipeline
    encoder: Checkpoint | None
    fine_tuned: bool
    release: str
    """The release of corater that trained the model."""
    stages: tuple[Stage, ...]
    screening: bool
    rescaling: bool
    held_out_count: int = Field(alias="held_out")
    """The number of essays that the metrics are computed on: all the essays, cross-validated, or
    the essays outside a flat sample."""
    qwk: float | None
    r: float | None
    exact: float | None
    adjacent: float | None
    """The fraction within one step of the scale, including exact matches."""
    held_fraction: float = Field(alias="held")
    """The fraction of the held-out essays that had an advisory."""
    advisory_rates: dict[Advisory, float] = Field(alias="advisories")
    """The fraction of the held-out essays with each advisory. Rates of zero are omitted."""
    traits: dict[str, Trait]
    acceptance: Acceptance
    routing: RoutingAnalysis | None
    """None unless training had independent second ratings."""
    intercept: float | None
    """For a linear method, the constant that, with the coefficients, gives the unrounded score."""
    weights: tuple[FeatureWeight, ...]
    """The selected features, by decreasing absolute weight."""
    thresholds: dict[str, float] = Field(alias="limits")
    """The threshold of each advisory rule."""


def inspect_model(model: Model) -> Inspection:
    """Summarize `model` from its stored parameters and baseline, without scoring any essay."""
    manifest, baseline = model.manifest, model.manifest.baseline
    regression_model = model.file.load_part(Stage.REGRESSION, regression.RegressionModel)
    pair = baseline.human, baseline.machine
    advisory_rates = {
        advisory: np.mean([advisory in advisories for advisories in baseline.advisories])
        for advisory in Advisory
    }
    intercept = None
    if isinstance(regression_model.learner, LinearLearner):
        rescaling = regression_model.calibration.holistic
        intercept = rescaling.slope * regression_model.learner.intercepts[0] + rescaling.intercept
    content_model = model.file.load_part(Stage.CONTENT, content.ContentModel)
    has_encoder = Stage.ENCODER in manifest.stages
    encoder_model = (
        model.file.load_part(Stage.ENCODER, encoder.EncoderModel) if has_encoder else None
    )
    return Inspection(
        version=model.version,
        method=manifest.method,
        prompts=tuple(manifest.prompts),
        scale=manifest.scale,
        essay_count=manifest.essays,
        base_version=manifest.base_version,
        sample=manifest.sample,
        pipeline=manifest.pipeline,
        encoder=encoder_model.checkpoint if encoder_model else None,
        fine_tuned=bool(encoder_model and encoder_model.fine_tuned),
        release=manifest.release,
        stages=manifest.stages,
        screening=content_model.screening.parameters.enabled,
        rescaling=regression_model.parameters.rescale,
        held_out_count=len(baseline.human),
        qwk=statistics.compute_qwk(*pair),
        r=statistics.compute_pearson_r(*pair),
        exact=statistics.compute_exact_agreement(*pair),
        adjacent=statistics.compute_adjacent_agreement(*pair, step=manifest.scale.step),
        held_fraction=np.mean([bool(advisories) for advisories in baseline.advisories]),
        advisory_rates={advisory: rate for advisory, rate in advisory_rates.items() if rate},
        traits=manifest.traits,
        acceptance=evaluate_model_acceptance(manifest),
        routing=analyze_routing(
            PairedScores.from_baseline(baseline), compute_baseline_signals(model)
        ),
        intercept=intercept,
        weights=_compute_feature_weights(regression_model),
        thresholds={name: rule.threshold for name, rule in regression_model.rules.items()},
    )


def _compute_feature_weights(
    regression_model: regression.RegressionModel,
) -> tuple[FeatureWeight, ...]:
    """Measure each feature's effect by a central difference of one std about the mean essay."""
    feature_set = regression_model.feature_set
    is_linear = isinstance(regression_model.learner, LinearLearner)
    half_steps = np.diag(feature_set.stds) / 2
    upper_scores, lower_scores = (
        regression_model.predict(feature_set.means + sign * half_steps)[:, 0] for sign in (1, -1)
    )
    effects = regression_model.calibration.holistic.slope * (upper_scores - lower_scores)
    labels = [(name, family) for family, names in feature_set.families.items() for name in names]
    weights = [
        FeatureWeight(
            feature=name,
            family=family,
            weight=effect,
            coefficient=effect / std if is_linear else None,
        )
        for (name, family), effect, std in zip(labels, effects, feature_set.stds, strict=True)
        if abs(effect) > 1e-9 and not is_embedding(name)
    ]
    return tuple(sorted(weights, key=lambda feature_weight: -abs(feature_weight.weight)))
