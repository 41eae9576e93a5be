"""The learners' hyperparameters. Each model stores its own copy, and is scored with that copy.

Unless stated otherwise, a value was chosen by cross-validation on the training splits of ASAP and
PERSUADE.
"""

from pydantic import Field

from corater.schema.record import Record


class KernelParameters(Record):
    """k(x, y) = exp(-|x - y|^2) + linear_weight * x.y, on clipped and weighted features."""

    total_variance: float = 0.2
    """The summed variance of the weighted features, which sets the Gaussian kernel's width."""
    linear_weight: float = 0.5
    penalties: tuple[float, ...] = (0.35, 1.2)
    """Candidate ridge penalties. Leave-one-out cross-validation selects the penalty."""
    clip_quantiles: tuple[float, float] = (0.002, 0.998)
    relevance_floor: float = 0.1
    relevance_power: float = 1.5
    """A feature's weight is (|its correlation with the score| + floor) ** power."""
    padding_quantile: float = 0.8
    """A padding feature has an effect only above this quantile of the genuine essays."""
    padding_relevance: float = 0.25
    """Replaces the correlation and the floor in a padding feature's weight."""
    augmented_weight: float = Field(default=0.3, alias="tie_weight")
    """The weight of an augmented copy's squared error, relative to a genuine essay's."""
    augmented_margin: float = Field(default=0.2, alias="tie_margin")
    """An augmented copy should score this many standard deviations below its original."""
    embedding_weight: float = 0.25
    embedding_variance: float = 1.0
    """A neural model adds a second kernel of the same form, times `embedding_weight`, on the
    embedding, which is scaled to this total variance. Chosen on ASAP-SAS and ELLIPSE too."""
    refit_essay_threshold: int = Field(default=400, alias="refit_below")
    """With fewer essays, one essay's score affects the feature weights enough to bias its own
    held-out prediction. The whole learner is then refitted for each fold."""
    prior_trust: float = 0.4
    prior_trust_variance: float = 0.1
    """With a base model, the mean and variance of the normal prior on the weight of its prediction.
    The prediction and the human scores are both in standard deviations."""
    prior_essay_count: float = 12
    """A feature's correlation in the base model's essays counts as this many training essays."""
    reliable_essay_count: float = 100
    """With a base model, what is noisy in a small sample has half of its weight at this many
    essays: the features that are fitted to them, augmented copies, and the held-out spread."""
    min_essays_to_select_penalty: int = 100
    """With a base model and fewer essays, the largest penalty is used."""

    def compute_reliability(self, essay_count: int) -> float:
        """Return the weight, from 0 to 1, of what is estimated from `essay_count` essays alone."""
        return essay_count / (essay_count + self.reliable_essay_count)


class StepwiseParameters(Record):
    """The significance levels of stepwise selection.

    The paper gives none, so these are the usual defaults of statistical packages.
    """

    p_to_enter: float = 0.05
    p_to_remove: float = 0.10


class RegressionParameters(Record):
    """All parameters of the regression stage."""

    kernel: KernelParameters = KernelParameters()
    stepwise: StepwiseParameters = StepwiseParameters()
    tree_weight: float = 0.5
    """The weight of the boosted trees' score when averaged with the kernel's, for short answers."""
    max_tuned_weight: float = Field(default=0.7, alias="largest_tuned_weight")
    """The cap on the weight of a fine-tuned encoder's score in its average with the prediction. The
    weight is fitted to held-out predictions."""
    stray_deduction: float = 0.25
    """A neural model's deduction for each unit of `stray_rate`, in human standard deviations."""
    max_deduction_std: float = Field(default=0.05, alias="largest_deduction_spread")
    """The cap on the standard deviation of genuine essays' deductions, in human standard
    deviations. The cap reduces the deduction on prompts where genuine essays digress."""
    rescale: bool = True
    """If false, a prediction is only rounded, as in the papers."""
    max_slope: float = Field(default=2.5, alias="largest_slope")
    """The cap on the rescaling's slope. Predictions that hardly vary are mostly noise, and should
    not be stretched over the whole scale."""
