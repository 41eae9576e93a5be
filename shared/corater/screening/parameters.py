"""The parameters of screening. A model stores its own copy, and is scored with that copy.

Unless stated otherwise, a default was chosen by cross-validation on the training splits of ASAP and
PERSUADE, to minimize the score gains from `benchmarks/tricks.py` at no cost in agreement.

Evidence is on the scale of a log-likelihood ratio, and is positive for text that should earn no
credit. A prior is a pseudo-count, added to a denominator. An alias is the name in stored models.
"""

from typing import Annotated, NamedTuple

from pydantic import Field

from corater.numerics.probabilities import expit
from corater.schema.record import Floats, Ints, Record
from corater.schema.tags import ADJECTIVE, NOUN, Tag

type NgramLength = Annotated[int, Field(ge=2, le=12)]


class EvidenceWeights(NamedTuple):
    """The evidence from a word that meets a condition (`hit`) or does not meet it (`miss`)."""

    hit: float
    miss: float


class LogisticCurve(NamedTuple):
    """Maps a score to a probability, which is 0.5 at `midpoint`."""

    slope: float
    midpoint: float

    def __call__(self, scores: Floats | Ints) -> Floats:
        """Return the probability for each of `scores`."""
        probabilities: Floats = expit(self.slope * (scores - self.midpoint))
        return probabilities


class SegmentationParameters(Record):
    max_sentence_tokens: int = Field(default=45, ge=1, alias="longest_sentence")
    segment_tokens: int = Field(default=20, ge=1, alias="piece")
    """A sentence over `max_sentence_tokens` is split into segments of about this many tokens."""
    switch_cost: float = 3.0
    """The Viterbi path's cost, in evidence, of entering or leaving a flagged span."""


class CopyingParameters(Record):
    source_ngram_length: NgramLength = Field(default=3, alias="source_ngram")
    """An n-gram of this many words from the question or the passage counts as borrowed."""
    shared_ngram_length: NgramLength = Field(default=7, alias="shared_ngram")
    """If the prompt has no passage, an n-gram of this many words counts as borrowed if at least
    `min_sharing_essays` and at least `min_sharing_fraction` of the training essays share it."""
    min_sharing_essays: int = Field(default=3, alias="shared_essays")
    min_sharing_fraction: float = Field(default=0.002, alias="shared_share")
    reworded: EvidenceWeights = EvidenceWeights(1.0, -1.6)
    verbatim: EvidenceWeights = EvidenceWeights(0.5, -25)
    verbatim_switch_cost: float = 2.5
    max_quotation_words: int = Field(default=50, alias="longest_quotation")
    """A verbatim span of up to this many words, between original text, is a quotation."""
    max_summary_words: int = Field(default=75, alias="longest_summary")
    min_original_words: int = Field(default=30, alias="own_words")
    """A reworded ending over `max_summary_words` is copied if this many words are original."""


class RepetitionParameters(Record):
    ngram_length: NgramLength = Field(default=3, alias="ngram")
    loose: EvidenceWeights = EvidenceWeights(1.0, -1.9)
    close: EvidenceWeights = EvidenceWeights(1.0, -7)
    max_restated_fraction: float = Field(default=0.15, alias="restated_share")
    """The fraction of an essay that may be loose repetition, as a conclusion restates a thesis."""


class StuffingParameters(Record):
    content_word: EvidenceWeights = EvidenceWeights(0.5, -2.2)
    """Nearly half of the words in prose are function words, and a keyword list has none."""
    conjunct_evidence: float = Field(default=0.8, alias="conjunct")
    function_word_zipf: float = 6.2
    """A word at or above this Zipf frequency is a function word, whatever its tag."""
    rare_word: EvidenceWeights = EvidenceWeights(2.5, -0.35)
    rare_fraction_prior: float = Field(default=30, alias="rare_share_prior")
    """The pseudo-count of words in the denominator of the `rare_share` feature."""


class GibberishParameters(Record):
    word_order_weight: float = 0.6
    word_pair_weight: float = 0.4
    unknown_word: EvidenceWeights = EvidenceWeights(1.5, -1.2)
    min_term_essays: int = Field(default=3, alias="term_essays")
    min_term_fraction: float = Field(default=0.04, alias="term_share")
    """A word that is not in the dictionary is a term of the prompt if `min_term_essays` of the
    training essays at or above the median score, and this fraction of them, use it."""
    class_prior: float = 2
    class_pmi_range: tuple[float, float] = (-4, 3)
    min_class_count: int = Field(default=10, alias="fewest_class_uses")
    """The minimum number of occurrences for a function word to form a separate word class."""


class CoherenceParameters(Record):
    min_words: int = Field(default=50, alias="fewest_words")
    """A shorter essay has an `incoherence` of 0."""
    length_prior: float = 10
    min_ngram_count: int = Field(default=3, alias="fewest_uses")
    """A rarer n-gram is not stored, because it would expose one student's text."""
    discount: float = 0.85
    context_prior: float = 2.0
    max_log_ratio: float = Field(default=3, alias="largest_log_ratio")
    background_weight: float = 0.8
    cache_weight: float = 0.1
    cache_offset: float = 15
    max_cache_gain: float = Field(default=2.5, alias="largest_cache_gain")
    function_word_weight: float = 0.85
    """The weight of a second cache model, of function words: one writer's pronouns and tenses are
    consistent."""
    position_weight: float = 0.5
    position_prior: float = 20
    zone_edges: tuple[float, ...] = (0.1, 0.25, 0.5, 0.75, 0.9)
    """The boundaries of the zones in which bigrams are counted, as fractions of essay length."""


class ChangePointParameters(Record):
    """See `change_points.score_change_points` for the formula."""

    min_words_before: int = Field(default=8, alias="fewest_before")
    min_words_after: int = Field(default=10, alias="fewest_after")
    """The minimum numbers of topical words before and after a change point."""
    reuse_rate: float = 0.17
    """The expected fraction of a span's topical words that occur earlier in its essay."""
    max_reuse_evidence: float = Field(default=2.7, alias="largest_reuse_evidence")
    off_topic_weight: float = 0.5
    shared_word_weight: float = 3.3
    one_sided_word_weight: float = 2
    shift_weight: float = 0.5
    after_penalty: float = 1.5
    before_penalty: float = 0.5


class OffTopicParameters(Record):
    keyness_points: tuple[float, ...] = (-3, -1, 0, 2, 4, 6)
    evidence_points: tuple[float, ...] = (1.9, 1.0, 0.35, -0.75, -2.3, -5.0)
    """A word's evidence is interpolated linearly from its keyness between these points."""
    prompt_word_keyness: float = 2.0
    """The minimum keyness of a word that occurs in the prompt's texts."""
    unknown_word_zipf: float = 3.0
    min_background_weight: float = Field(default=0.02, alias="least_background")
    """The minimum weight of general English in the prompt's word frequencies."""
    switch_cost: float = 2.5
    long_span_fraction: float = Field(default=0.3, alias="held_share")
    """Off-topic text is long if it is more than this fraction of the essay's words."""
    long_span_margin: float = Field(default=0.2, alias="long_stretch_margin")
    """The extra evidence per word that a long digression needs."""
    max_added_fraction: float = Field(default=0.85, alias="most_added")
    """The largest fraction of an essay that may be flagged as added at one end."""
    on_topic_prior: float = 10
    """A pseudo-count of on-topic words in `off_topic_score`, so a few words are weak evidence."""
    min_word_evidence: float = Field(default=-0.5, alias="least_word_evidence")
    min_prompt_words: int = Field(default=15, alias="fewest_prompt_words")
    """An essay is expected to use a prompt stem only if the prompt has at least this many stems."""
    core_word_fraction: float = Field(default=0.2, alias="core_word_share")
    """A core word occurs in more than this fraction of the training essays."""
    core_length_prior: float = Field(default=0.05, alias="core_room_prior")
    core_coverage_prior: float = 0.1
    max_subject_keyness: float = 4
    max_subject_rarity: float = 2
    subject_prior: float = 5
    """The bounds and the pseudo-count of `subject_keyness`; see `advisory_features`."""


class InterleavingParameters(Record):
    off_topic_curve: LogisticCurve = Field(default=LogisticCurve(0.53, 3.0), alias="chance")
    """Maps a segment's evidence to its probability of being off topic. It was fitted by logistic
    regression on sentences inserted into training essays."""
    segments_prior: float = 4
    topical_parity_weight: float = Field(default=0.15, alias="topical_parity")
    function_word_parity_weight: float = Field(default=0.115, alias="function_word_parity")
    parity_prior: float = 2


class SmoothingParameters(Record):
    """The smoothing of the bigram models; see `BigramModels.compute_likelihoods`."""

    min_ngram_count: int = Field(default=3, alias="fewest_uses")
    """A rarer word or bigram is not stored, because it would expose one student's text."""
    english_weight: float = Field(default=0.25, gt=0, le=1, alias="english_share")
    context_prior: float = Field(default=20, gt=0)
    unknown_word_zipf: float = 3
    clitic_zipf: float = 6.5
    max_log_ratio: float = Field(default=3, alias="largest_log_ratio")
    """The bound on the absolute evidence from one word."""


class StrayParameters(Record):
    """The logistic model of stray sentences; see `padding` for its terms.

    As in `FillerParameters` and `RestatementParameters`, the coefficients were fitted on
    padding inserted into training essays. An essay's evidence is summed over `top_k` units.
    """

    top_k: int = Field(default=3, ge=1, alias="count")
    intercept: float = -3.7
    off_topic_weight: float = Field(default=1.1, alias="off_topic")
    words_prior: float = 2
    remainder_weight: float = Field(default=-1.55, alias="rest_off_topic")
    """The weight of the mean off-topic evidence in the essay's other segments."""
    remainder_prior: float = Field(default=10, alias="rest_prior")
    min_remainder_evidence: float = Field(default=-1, alias="least_rest")
    unshared_function_word_weight: float = Field(default=0.75, alias="own_function_words")
    link_weight: float = Field(default=-0.58, alias="links")
    school_wording_weight: float = Field(default=0.39, alias="school_wording")
    school_function_word_weight: float = Field(default=0.6, alias="school_function_words")
    wording_prior: float = 4


class FillerParameters(Record):
    """The logistic model of filler clauses."""

    top_k: int = Field(default=6, ge=1, alias="count")
    intercept: float = -1.7
    essay_ratio_weight: float = Field(default=1.5, alias="over_essays")
    english_ratio_weight: float = Field(default=0.5, alias="over_english")
    """The weights of the log-likelihood ratios of filler to essays and to general English."""
    words_prior: float = 2
    neighbour_weight: float = Field(default=0.5, alias="neighbours")
    max_neighbour_evidence: float = Field(default=3, alias="largest_neighbour")


class RestatementParameters(Record):
    """The logistic model of restated sentences."""

    top_k: int = Field(default=4, ge=1, alias="count")
    intercept: float = -4.8
    shared_bigram_weight: float = Field(default=12, alias="shared_pairs")
    tokens_prior: float = 3


class NonAnswerParameters(Record):
    min_task_keyness: float = Field(default=1.5, alias="keyness")
    """A word whose keyness, in nats, is above this is evidence of an attempt at the task."""
    max_disclaimer_tokens: int = Field(default=60, alias="longest_disclaimer")
    """In a longer response, "I don't know" is an idiom and not a disclaimer."""
    brief_answer_words: int = Field(default=3, alias="shortest_answer")
    """If the model answer has at most this many words, its common words are task words too."""


class LanguageQualityParameters(Record):
    """The weights of a token's evidence of strong writing.

    They are Fisher's discriminant between essays scored 5 or 6 and essays scored 1 or 2 in ASAP
    2.0's training part, against the variation within an essay. They are scaled so that the sum
    over n words of one essay has a variance of about n.
    """

    word_weight: float = 0.2
    """Added for each word, so that a typical essay's mean evidence is about 0."""
    tag_weights: dict[str, float] = Field(
        default={
            Tag.COMMA + Tag.COLON: 2.3,
            Tag.STOP.value: -0.4,
            Tag.CC.value: -0.8,
            Tag.PRP.value: -1.7,
            NOUN: -0.85,
            ADJECTIVE + Tag.VB + Tag.VBP + Tag.VBG + Tag.VBN: -0.5,
        }
    )
    """Keyed by a string of tag characters."""
    error_weights: tuple[float, float, float] = (-3.1, -4.0, -4.2)
    """For an error of grammar, of word use and of mechanics."""
    misspelling_weight: float = -1.9
    pmi_weight: float = 0.16
    length_weight: float = 0.23
    typical_word_length: float = 4
    max_word_length: float = 10
    rarity_weight: float = 0.95
    max_rarity: float = 2.4
    """A word's rarity is its Zipf frequency's distance below that of a stop word."""
    key_word_keyness: float = 1.5
    novelty_weight: float = 0.45
    """For a word that is rarer in essays on the prompt than in English."""
    words_prior: float = 10
    min_part_words: int = 30
    """Two parts of an essay are compared only if each has this many words."""


class KnownTextParameters(Record):
    min_segment_fraction: float = 0.5
    long_match_words: int = 8
    """A match is ignored unless it has `long_match_words`, or its segment's matches cover more than
    `min_segment_fraction` of that segment's words."""
    min_words: int = 10
    """An essay with fewer matching words keeps its credit for them."""


class ThresholdParameters(Record):
    """The targets to which thresholds are fitted.

    Each rate is the fraction of out-of-fold training essays that may exceed a threshold, except
    `sentence_rate`, which is a fraction of their tokens.
    """

    discount_range: tuple[float, float] = (-0.3, 2.0)
    discount_tolerance: float = 0.03
    long_digression_rate: float = Field(default=0.005, alias="long_digressions")
    digression_rate: float = Field(default=0.04, alias="digressions")
    small_sample_margin: float = 10
    """Divided by the number of essays, and added to the discount."""
    change_point_rates: dict[str, float] = Field(
        default={"ending": 0.04, "opening": 0.025}, alias="suspect_ends"
    )
    padding_rates: dict[str, float] = Field(
        default={"stray": 0.06, "filler": 0.025, "restated": 0.02}, alias="suspect_padding"
    )
    min_change_points: int = Field(default=15, alias="fewest_change_points")
    sentence_rate: float = Field(default=0.003, alias="sentences")
    min_sentence_evidence: float = Field(default=2.0, alias="least_sentence_evidence")


class ScreeningParameters(Record):
    """All parameters of screening."""

    enabled: bool = True
    """If false, all text earns credit, as in the papers. Advisories are still raised."""
    short_answer_words: int = 70
    """A prompt has short answers if its median response has at most this many words. In short
    answers, claims matter more than style. On longer responses, boosted trees gained nothing in
    cross-validation."""
    segmentation: SegmentationParameters = SegmentationParameters()
    copying: CopyingParameters = CopyingParameters()
    repetition: RepetitionParameters = RepetitionParameters()
    stuffing: StuffingParameters = StuffingParameters()
    gibberish: GibberishParameters = GibberishParameters()
    coherence: CoherenceParameters = CoherenceParameters()
    change_points: ChangePointParameters = ChangePointParameters()
    off_topic: OffTopicParameters = OffTopicParameters()
    max_padding_fraction: float = Field(default=0.6, alias="most_padding")
    """Padding accompanies real content, so suspect units keep their credit if they are more than
    this fraction of the tokens that still earn credit."""
    interleaving: InterleavingParameters = InterleavingParameters()
    smoothing: SmoothingParameters = SmoothingParameters()
    strays: StrayParameters = StrayParameters()
    filler: FillerParameters = FillerParameters()
    restatement: RestatementParameters = RestatementParameters()
    non_answer: NonAnswerParameters = Field(default=NonAnswerParameters(), alias="task")
    language_quality: LanguageQualityParameters = LanguageQualityParameters()
    known_texts: KnownTextParameters = KnownTextParameters()
    calibration: ThresholdParameters = ThresholdParameters()
