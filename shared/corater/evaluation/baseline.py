"""The routing signals of a model's training essays, from its stored cross-validation."""

from collections.abc import Collection

import numpy as np

from corater.agreement.routing import RoutingSignals
from corater.model import Model
from corater.schema.outcome import Advisory
from corater.schema.stage import Stage
from corater.stages import regression


def is_always_routed(advisories: Collection[Advisory]) -> bool:
    """Return whether `advisories` route an essay to a rater at any review share."""
    return any(advisory is not Advisory.UNCERTAIN for advisory in advisories)


def compute_baseline_signals(model: Model) -> RoutingSignals:
    """Return the routing signals of each essay in the baseline of `model`."""
    baseline, scale = model.manifest.baseline, model.manifest.scale
    calibration = model.file.load_part(Stage.REGRESSION, regression.RegressionModel).calibration
    unrounded_scores = np.array(baseline.unrounded)
    is_flagged = np.array([is_always_routed(advisories) for advisories in baseline.advisories])
    # The baseline stores the scale's minimum for an essay that got no score.
    is_unscorable = is_flagged & (unrounded_scores == scale.min)
    p_exact = calibration.confidence.predict_p_exact(unrounded_scores, scale)
    return RoutingSignals(is_flagged, np.where(is_unscorable, np.nan, p_exact))
