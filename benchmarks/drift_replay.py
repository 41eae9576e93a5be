"""Streams of real scores, with and without simulated drift, run through the drift tests."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import brentq

from corater.agreement import statistics
from corater.agreement.rater_scales import to_single_rater_scale
from corater.drift.cusum import DriftKind, DriftSignal
from corater.drift.population import PopulationState, PopulationTests
from corater.drift.ratings import RatingDriftState, RatingDriftTests
from corater.drift.reference import DriftReference
from corater.schema.record import Floats, Ints, Record
from corater.serialization.manifest import Baseline, Manifest

AUDIT_RATE = 0.05
MAX_DELAY_RATINGS = 3000
"""Drift is simulated for this many audit ratings, or for the essays that would yield them."""
_CHUNK_SIZE = 1000


class ReplayData(Record):
    """A prompt's model, and its scores on essays that are in neither its training nor baseline."""

    name: str
    manifest: Manifest
    test_scores: Baseline
    ratings: tuple[tuple[float, ...], ...]
    """For each test essay, the possible ratings: either rater's if the score is their sum."""
    rating_pairs: tuple[tuple[float, ...], ...]
    """Both ratings of each test essay. Empty if the data set has only one."""


class DriftSimulator:
    """Draws streams from the test essays in `data` with `rng`, and runs the drift tests on them.

    Every `shift` is in standard deviations of the human scores. A delay is the number of
    observations up to the first signal of the expected kind, or infinity if there is none.
    """

    def __init__(self, data: ReplayData, rng: np.random.Generator) -> None:
        manifest, test_scores = data.manifest, data.test_scores
        self.data = data
        self.rng = rng
        self.reference = DriftReference.from_baseline(manifest.baseline, manifest.scale, data.name)
        self.rating_tests = RatingDriftTests(self.reference)
        self.rater_scale = to_single_rater_scale(manifest.scale)
        self.raters_summed = manifest.scale.readers_summed
        self.human_std = float(np.std(test_scores.human))
        self._population_tests = PopulationTests(manifest.baseline, self.reference)
        self._machine_scores = np.array(test_scores.machine)
        self._ratings = np.array(data.ratings)
        indicators = [test_scores.indicators[name] for name in manifest.baseline.indicators]
        self._observations = self._population_tests.build_observations(
            self._machine_scores, np.array(indicators).T, test_scores.advisories
        )

    def count_false_alarms(self, rating_count: int) -> Counter[DriftKind]:
        """Count the alarms in a stream with no drift and `rating_count` audit ratings.

        Each alarm is acknowledged at once, so an inaccurate baseline raises repeated alarms.
        """
        essay_count = round(rating_count / AUDIT_RATE)
        essay_indices = self.rng.integers(len(self._machine_scores), size=essay_count)
        ratings, machine_scores = self.draw_audit(essay_indices[:: round(1 / AUDIT_RATE)])
        signals = [
            *self.iter_rating_signals(ratings, machine_scores, self._draw_groups(rating_count)),
            *self._iter_population_signals(essay_indices),
        ]
        return Counter(signal.kind for signal in signals)

    def measure_bias_delay(self, shift: float) -> float:
        """Return the delay, in ratings, when the mean rating moves by `shift`."""
        ratings, machine_scores = self.draw_audit()
        signals = self.iter_rating_signals(self._shift_ratings(ratings, shift), machine_scores)
        return _find_delay(signals, DriftKind.BIAS)

    def measure_agreement_delay(self, qwk_drop: float) -> float:
        """Return the delay, in ratings, when Gaussian noise lowers their QWK by `qwk_drop`."""
        ratings, machine_scores = self.draw_audit()
        noise = self.rng.normal(size=len(ratings))

        def add_noise(std: float) -> Floats:
            return self.rater_scale.round_to_point(ratings + std * noise)

        def compute_qwk(std: float) -> float:
            return statistics.compute_qwk(add_noise(std) * self.raters_summed, machine_scores) or 0

        max_std, initial_qwk = 3 * self.human_std, compute_qwk(0)
        std = brentq(lambda std: initial_qwk - compute_qwk(std) - qwk_drop, 0, max_std, xtol=1e-3)
        signals = self.iter_rating_signals(add_noise(std), machine_scores)
        return _find_delay(signals, DriftKind.AGREEMENT)

    def measure_subgroup_delay(self, shift: float) -> float:
        """Return the delay, in ratings of all groups, when one group of four moves by `shift`."""
        ratings, machine_scores = self.draw_audit()
        groups = self._draw_groups(MAX_DELAY_RATINGS)
        is_member = np.array([essay_groups["language"] == "0" for essay_groups in groups])
        ratings[is_member] = self._shift_ratings(ratings[is_member], shift)
        signals = self.iter_rating_signals(ratings, machine_scores, groups)
        return _find_delay(signals, DriftKind.SUBGROUP)

    def measure_population_delay(self, shift: float) -> float:
        """Return the delay, in essays, when the students' mean ability moves by `shift`."""
        essay_indices = self.draw_essay_indices(round(MAX_DELAY_RATINGS / AUDIT_RATE), shift)
        return _find_delay(self._iter_population_signals(essay_indices), DriftKind.POPULATION)

    def draw_essay_indices(self, count: int, shift: float = 0) -> Ints:
        """Draw `count` essays, exponentially tilted so that their mean score moves by `shift`."""
        human_scores = self.data.test_scores.human
        z_scores = (np.array(human_scores) - np.mean(human_scores)) / self.human_std

        def compute_shift_error(tilt: float) -> float:
            return np.average(z_scores, weights=np.exp(tilt * z_scores)) - shift

        weights = np.exp(brentq(compute_shift_error, -9, 9) * z_scores)
        return self.rng.choice(len(z_scores), count, p=weights / weights.sum())

    def draw_audit(self, essay_indices: Ints | None = None) -> tuple[Floats, Floats]:
        """Return a random rater's rating and the machine score for each of `essay_indices`.

        By default, `MAX_DELAY_RATINGS` essays are drawn uniformly.
        """
        if essay_indices is None:
            essay_indices = self.rng.integers(len(self._machine_scores), size=MAX_DELAY_RATINGS)
        rater_indices = self.rng.integers(self._ratings.shape[1], size=len(essay_indices))
        return self._ratings[essay_indices, rater_indices], self._machine_scores[essay_indices]

    def iter_rating_signals(
        self, ratings: Floats, machine_scores: Floats, groups: list[dict[str, str]] | None = None
    ) -> Iterator[DriftSignal]:
        """Yield the signals of the rating tests on a stream of audit essays.

        Args:
            ratings: One rating for each essay, on a single rater's scale.
            machine_scores: Each essay's machine score, on the model's scale.
            groups: Each essay's demographic groups, if any.
        """
        residuals = machine_scores - ratings * self.raters_summed
        groups = groups or [{}] * len(ratings)
        return _iter_signals(
            len(residuals),
            RatingDriftState(),
            lambda state, chunk: self.rating_tests.update(state, residuals[chunk], groups[chunk]),
            RatingDriftState.with_reset_levels,
        )

    def _iter_population_signals(self, essay_indices: Ints) -> Iterator[DriftSignal]:
        tests, observations = self._population_tests, self._observations
        return _iter_signals(
            len(essay_indices),
            PopulationState(),
            lambda state, chunk: tests.update(state, observations[essay_indices[chunk]]),
            lambda state, _kind: state.with_reset_levels(),
        )

    def _draw_groups(self, count: int) -> list[dict[str, str]]:
        """Assign two genders and four languages at random, since neither data set has groups."""
        labels = self.rng.integers([2, 4], size=(count, 2)).astype(str).tolist()
        return [{"gender": gender, "language": language} for gender, language in labels]

    def _shift_ratings(self, ratings: Floats, shift: float) -> Floats:
        """Move ratings by whole steps within the scale, so that their mean moves by `shift`."""
        dither = self.rng.uniform(-0.5, 0.5, len(ratings)) * self.rater_scale.step

        def add_offset(offset: float) -> Floats:
            return self.rater_scale.round_to_point(ratings + offset + dither)

        def compute_mean_error(offset: float) -> float:
            return add_offset(offset).mean() - target_mean

        target_mean = ratings.mean() + shift * self.human_std / self.raters_summed
        max_offset = 3 * self.human_std
        return add_offset(brentq(compute_mean_error, -max_offset, max_offset, xtol=1e-3))


def _iter_signals[State](
    observation_count: int,
    state: State,
    update: Callable[[State, slice], tuple[State, list[DriftSignal]]],
    reset: Callable[[State, DriftKind], State],
) -> Iterator[DriftSignal]:
    """Yield every signal in a stream, resetting its test after each.

    A signal's `row` is replaced by the number of observations up to and including it.
    """
    start = 0
    while start < observation_count:
        end = min(start + _CHUNK_SIZE, observation_count)
        next_state, signals = update(state, slice(start, end))
        if signals:  # Repeat the chunk only as far as its first signal.
            end = start + min(signal.row for signal in signals) + 1
            next_state, signals = update(state, slice(start, end))
        state, start = next_state, end
        for signal in signals:
            state = reset(state, signal.kind)
            yield signal._replace(row=end)


def _find_delay(signals: Iterator[DriftSignal], kind: DriftKind) -> float:
    return next((signal.row for signal in signals if signal.kind is kind), np.inf)
