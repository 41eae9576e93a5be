"""Recovers a base model's training essays, as features and scores, for a new model to build on."""

from collections.abc import Iterable

import numpy as np

from corater.errors import InputError
from corater.model import Model
from corater.schema.record import Ints
from corater.schema.stage import Stage
from corater.serialization.manifest import SamplingMethod, hash_essay_by_prompt
from corater.stages.regression import RegressionModel
from corater.stages.regression.prior import BaseEssays
from corater.training.dataset import MIN_TRAINING_ESSAYS


def validate_base(base: Model) -> None:
    """Raise an InputError unless the model `base` stores its training essays' features."""
    if not (base.manifest.baseline.digests and base.manifest.baseline.advisories):
        raise InputError(f"Model {base.version} is too old to be a base. Train it again.")
    if not base.manifest.method.is_ensemble or base.manifest.sample is SamplingMethod.FLAT:
        raise InputError(
            f"Model {base.version} cannot be a base: it has the method {base.manifest.method} and "
            f"the sample {base.manifest.sample}. Train it as `ensemble` or `neural`, on all essays."
        )


def extract_base_essays(base: Model, training_texts: Iterable[str]) -> BaseEssays | None:
    """Return the essays that `base` learned from, or None if too few remain.

    Those among `training_texts` are excluded. A prior that knew their scores would inflate the new
    model's cross-validated agreement.

    Raises:
        InputError: If the stored features cannot be matched with the stored scores.
    """
    manifest, baseline = base.manifest, base.manifest.baseline
    regression_model = base.file.load_part(Stage.REGRESSION, RegressionModel)
    baseline_rows = _find_learned_rows(base, regression_model)
    prompts = set(baseline.prompts or manifest.prompts)
    digests = [digest for text in training_texts for digest in hash_essay_by_prompt(prompts, text)]
    learner_rows = np.flatnonzero(~np.isin(baseline.digests, digests)[baseline_rows])
    if len(learner_rows) < MIN_TRAINING_ESSAYS:
        return None
    matrix = regression_model.learner.get_training_features()[learner_rows]
    return BaseEssays(
        features=regression_model.feature_set.to_columns(matrix),
        scores=np.array(baseline.human)[baseline_rows[learner_rows]],
    )


def _find_learned_rows(base: Model, regression_model: RegressionModel) -> Ints:
    """Return the baseline's row for each of the learner's genuine rows, which come first."""
    baseline = base.manifest.baseline
    scores, rows = np.array(baseline.human), np.arange(len(baseline.human))
    if regression_model.excluded_essays is not None:
        return np.setdiff1d(rows, regression_model.excluded_essays)
    # An essay without a score may have been excluded. The intercept, which is the mean score of
    # the learner's essays, confirms a guess.
    is_unscored = np.equal(baseline.unrounded, base.manifest.scale.min)
    is_unscored &= list(map(bool, baseline.advisories))
    for candidate_rows in (rows[~is_unscored], rows):
        if abs(scores[candidate_rows].mean() - regression_model.learner.intercepts[0]) < 1e-9:
            return candidate_rows
    raise InputError(
        f"Model {base.version} cannot be a base, since it does not record which essays it learned "
        "from. Train it again."
    )
