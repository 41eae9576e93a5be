"""How often a bias or agreement alarm diagnoses its cause, on streams of real scores.

Audit essays are assigned at random to raters, each with a constant severity. After 2,000 stable
ratings, one rater, all the raters, the essays or the model change.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.drift_replay import MAX_DELAY_RATINGS, DriftSimulator
from corater.drift.causes import Diagnosis, DriftCause, RatingSample, ValidityGaps, diagnose_drift
from corater.drift.cusum import DriftKind
from corater.drift.raters import compute_severities
from corater.schema.record import Floats, Ints
from corater.schema.scale import Scale

STABLE_RATING_COUNT = 2000
FOLLOW_UP_RATING_COUNT = 100
"""The diagnosis is repeated this many ratings after the alarm."""
_SEVERITY_STD = 0.1
"""The standard deviation of the raters' severities, in standard deviations of the human scores."""
_DRIFTING_RATER = "0"


class DriftScenario(NamedTuple):
    """A change and its true cause. Sizes are in standard deviations of the human scores."""

    cause: DriftCause
    rater_count: int
    one_rater_shift: float = 0
    one_rater_noise: float = 0
    all_raters_shift: float = 0
    ability_shift: float = 0
    machine_shift: float = 0
    """Moves the machine scores but not the ratings, as students' padding would."""
    is_new_model: bool = False
    """Whether a model is activated at the change, so that the drift tests start again there."""
    validity_rate: float = 0
    """Validity ratings for each audit rating. They shift only if the cause is all the raters."""


SCENARIOS = frozendict(
    {
        "1 of 3 by 1 SD": DriftScenario(DriftCause.SOME_RATERS, 3, one_rater_shift=1),
        "1 of 8 by 1.5 SD": DriftScenario(DriftCause.SOME_RATERS, 8, one_rater_shift=1.5),
        "1 of 3 erratic": DriftScenario(DriftCause.SOME_RATERS, 3, one_rater_noise=1),
        "all 3 by 0.4 SD": DriftScenario(DriftCause.ALL_RATERS, 3, all_raters_shift=0.4),
        "all 8 by 0.4 SD": DriftScenario(DriftCause.ALL_RATERS, 8, all_raters_shift=0.4),
        "ability by 1 SD": DriftScenario(DriftCause.STUDENTS, 3, ability_shift=1),
        "engine by 0.4 SD": DriftScenario(DriftCause.STUDENTS, 3, machine_shift=0.4),
    }
)
MODEL_SCENARIOS = frozendict(
    {
        "model by 1 SD": DriftScenario(DriftCause.MODEL, 3, machine_shift=1, is_new_model=True),
        "model by 0.4 SD": DriftScenario(DriftCause.MODEL, 3, machine_shift=0.4, is_new_model=True),
        "all 3, new model": DriftScenario(
            DriftCause.ALL_RATERS, 3, all_raters_shift=0.4, is_new_model=True
        ),
    }
)
VALIDITY_SCENARIOS = frozendict(
    {
        f"{name}, {rate:.0%} validity": DriftScenario(
            cause, 3, all_raters_shift=0.6, validity_rate=rate
        )
        for name, cause in (("all", DriftCause.ALL_RATERS), ("essays", DriftCause.STUDENTS))
        for rate in (0, 0.1, 0.3)
    }
)
"""In the scenarios "essays", the ratings of live essays move and the machine scores do not."""
COLUMNS = (
    *(f"{grade}{suffix}" for suffix in ("", " later") for grade in ("right", "unclear", "wrong")),
    "marked",
    "on all reads",
)
"""The last two mean that the drifting rater is found harsh or lenient: on their ratings since the
estimated onset, and on all their ratings."""


def run_trial(simulator: DriftSimulator, scenario: DriftScenario, sign: int) -> Iterator[str]:
    """Run `scenario` once on `simulator`, in the direction `sign` (1 or -1).

    Yields:
        If an alarm follows the change: "alarms", and the `COLUMNS` that hold for the first one.
    """
    stream = _simulate_ratings(simulator, scenario, sign)
    previous_model_ratings, change_index = None, STABLE_RATING_COUNT
    if scenario.is_new_model:
        previous_model_ratings, change_index = _slice_sample(stream, 0, change_index), 0
        stream = _slice_sample(stream, STABLE_RATING_COUNT, len(stream.raters))
    validity_indices, gaps = _simulate_validity_gaps(simulator, scenario, sign, len(stream.raters))
    reset_indices = Counter[DriftKind]()
    signals = simulator.iter_rating_signals(stream.human / simulator.raters_summed, stream.machine)
    for kind, alarm_index, _ in signals:
        if alarm_index > change_index:
            break
        reset_indices[kind] = alarm_index
    else:
        return
    yield "alarms"
    residuals = (stream.machine - stream.human)[reset_indices[kind] : alarm_index]
    onset = reset_indices[kind] + simulator.rating_tests.estimate_onset(kind, residuals)
    for suffix, end in (("", alarm_index), (" later", alarm_index + FOLLOW_UP_RATING_COUNT)):
        is_recent = (validity_indices >= onset) & (validity_indices < end)
        diagnosis = diagnose_drift(
            _slice_sample(stream, 0, onset),
            _slice_sample(stream, onset, end),
            simulator.reference,
            previous_model_ratings,
            ValidityGaps(gaps[validity_indices < onset], gaps[is_recent]),
        )
        yield _classify_diagnosis(diagnosis, scenario) + suffix
    for column, start in (("marked", onset), ("on all reads", 0)):
        if _is_drifting_rater_flagged(simulator, _slice_sample(stream, start, alarm_index)):
            yield column


def _simulate_ratings(
    simulator: DriftSimulator, scenario: DriftScenario, sign: int
) -> RatingSample:
    rng, count = simulator.rng, STABLE_RATING_COUNT + MAX_DELAY_RATINGS
    stable_indices = simulator.draw_essay_indices(STABLE_RATING_COUNT)
    changed_indices = simulator.draw_essay_indices(MAX_DELAY_RATINGS, sign * scenario.ability_shift)
    ratings, machine_scores = simulator.draw_audit(
        np.concatenate([stable_indices, changed_indices])
    )
    raters = rng.integers(scenario.rater_count, size=count)
    is_after_change = np.arange(count) >= STABLE_RATING_COUNT
    severities = rng.normal(0, _SEVERITY_STD, scenario.rater_count)
    noise = scenario.one_rater_noise * rng.normal(size=count)
    one_rater_drift = (sign * scenario.one_rater_shift + noise) * (raters == int(_DRIFTING_RATER))
    drift = is_after_change * (sign * scenario.all_raters_shift + one_rater_drift)
    standardized_offsets = (severities - severities.mean())[raters] + drift
    rating_offsets = standardized_offsets * simulator.human_std / simulator.raters_summed
    machine_offsets = is_after_change * sign * scenario.machine_shift * simulator.human_std

    def shift_with_dither(scores: Floats, offsets: Floats, scale: Scale) -> Floats:
        return scale.round_to_point(scores + offsets + rng.uniform(-0.5, 0.5, count) * scale.step)

    return RatingSample(
        raters.astype(str).tolist(),
        shift_with_dither(ratings, rating_offsets, simulator.rater_scale) * simulator.raters_summed,
        shift_with_dither(machine_scores, machine_offsets, simulator.data.manifest.scale),
    )


def _simulate_validity_gaps(
    simulator: DriftSimulator, scenario: DriftScenario, sign: int, audit_count: int
) -> tuple[Ints, Floats]:
    """Return the validity ratings' indices among the audit ratings, and agreed score - rating."""
    if not scenario.validity_rate:
        return np.zeros(0, int), np.zeros(0)
    rng, scale = simulator.rng, simulator.rater_scale
    indices = np.flatnonzero(rng.random(audit_count) < scenario.validity_rate)
    pairs = rng.choice(simulator.data.rating_pairs, len(indices))
    ratings, agreed_scores = rng.permuted(pairs, axis=1).T
    is_shifted = (indices >= STABLE_RATING_COUNT) & (scenario.cause is DriftCause.ALL_RATERS)
    shift = sign * scenario.all_raters_shift * simulator.human_std / simulator.raters_summed
    dither = rng.uniform(-0.5, 0.5, len(indices)) * scale.step
    ratings = scale.round_to_point(ratings + is_shifted * shift + dither)
    return indices, (agreed_scores - ratings) * simulator.raters_summed


def _slice_sample(sample: RatingSample, start: int, end: int) -> RatingSample:
    return RatingSample(
        sample.raters[start:end], sample.human[start:end], sample.machine[start:end]
    )


def _classify_diagnosis(diagnosis: Diagnosis, scenario: DriftScenario) -> str:
    if diagnosis.cause is DriftCause.UNCLEAR:
        return "unclear"
    expected_raters = (_DRIFTING_RATER,) if scenario.cause is DriftCause.SOME_RATERS else ()
    is_correct = (diagnosis.cause, diagnosis.raters) == (scenario.cause, expected_raters)
    return "right" if is_correct else "wrong"


def _is_drifting_rater_flagged(simulator: DriftSimulator, sample: RatingSample) -> bool:
    raters = np.array(sample.raters)
    cells = np.array([sample.human, sample.machine, np.ones(len(raters))])  # Each has a count of 1.
    severities = compute_severities(
        {rater: cells[:, raters == rater] for rater in set(sample.raters)}, simulator.reference
    )
    return any(
        severity.rater == _DRIFTING_RATER and severity.finding in ("harsh", "lenient")
        for severity in severities
    )
