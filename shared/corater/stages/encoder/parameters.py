"""The parameters of the encoder stage. A model stores its own copy, and is scored with that copy.

Unless stated otherwise, a default was chosen by cross-validation on the training splits of ASAP,
PERSUADE, ASAP-SAS and ELLIPSE. An alias is the name in stored models.
"""

from pydantic import Field

from corater.schema.record import Record


class OffTopicSentenceParameters(Record):
    """The parameters of `OffTopicSentenceDetector`.

    They were chosen on training essays of ASAP and PERSUADE, with other prompts' sentences
    inserted.
    """

    english_weight: float = Field(default=0.2, alias="english_share")
    """The weight of English in the smoothed token frequencies of the prompt."""
    insertions_per_essay: int = Field(default=4, alias="woven")
    """The number of off-topic sentences inserted into each essay, to encode them in context."""
    shrinkage: float = 1.0
    """Added to the diagonal of the discriminant's covariance, in units of the mean variance."""
    neighbour_count: int = Field(default=2, le=10, alias="neighbours")
    """The number of sentences on each side with which a sentence is compared."""
    weights: tuple[float, float, float] = (-1.57, 0.85, -0.68)
    """The coefficients of a logistic regression on the z-scores of keyness, the discriminant, and
    the cosine with the neighbours."""
    intercept: float = -4.77
    length_prior: int = Field(default=20, alias="added_tokens")
    """A pseudo-count added to an essay's token count, which limits the rate of a short answer."""


class TuningParameters(Record):
    """The size of a `RegressionHead`, and the settings of its optimizer."""

    layer_count: int = Field(default=0, ge=0, le=4, alias="layers")
    """The number of pretrained layers that are fine-tuned. They follow the frozen layers."""
    unit_count: int = Field(default=256, ge=1, le=1024, alias="units")
    """The number of hidden units in each fold's head."""
    epochs: int = 6
    batch_size: int = Field(default=16, alias="batch_essays")
    min_batches_per_epoch: int = Field(default=30, alias="fewest_batches")
    """A small training set gets smaller batches, so that it has enough steps."""
    layer_learning_rate: float = Field(default=1e-4, alias="layer_rate")
    head_learning_rate: float = Field(default=1e-3, alias="head_rate")
    warmup_fraction: float = Field(default=0.1, alias="warm_up_share")
    initial_bias: float = -1.0
    """Negative, so that each ReLU unit starts inactive on most tokens."""


class EncoderParameters(Record):
    """All parameters of the encoder stage."""

    depth: float = Field(default=2 / 3, gt=0, le=1)
    """The fraction of the encoder's layers that is run: four of the default encoder's six."""
    window_tokens: int = Field(default=510, ge=16, le=510, alias="window")
    """The maximum length of one input sequence. A longer essay is split into equal windows."""
    max_tokens: int = Field(default=32_000, le=32_000, alias="most_tokens")
    """An essay is truncated to this length, which bounds the time that random characters can take.
    The longest English text that is scored has about 24,000 tokens."""
    sample_tokens: int = 1_500_000
    """The stage is fitted to a sample of essays with at most this many tokens. This bounds memory,
    since each token's cached state takes 1.5 kB."""
    off_topic: OffTopicSentenceParameters = Field(
        default=OffTopicSentenceParameters(), alias="strays"
    )
    head: TuningParameters = TuningParameters()
    """For short answers, when the whole encoder is frozen."""
    fine_tuning: TuningParameters = TuningParameters(layer_count=2, epochs=4)

    def get_tuning_parameters(self, fine_tune: bool) -> TuningParameters:
        """Return `fine_tuning` if `fine_tune` is true, and otherwise `head`."""
        return self.fine_tuning if fine_tune else self.head
