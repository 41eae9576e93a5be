"""Drift detection in ratings and in the essay population, and diagnosis of its cause."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.drift.causes import DriftCause, RatingSample, diagnose_drift
from corater.drift.cusum import DriftKind, accumulate_levels
from corater.drift.population import PopulationState, PopulationTests
from corater.drift.raters import compute_severities
from corater.drift.ratings import MAX_GROUPS, RatingDriftState, RatingDriftTests
from corater.drift.reference import DriftReference
from corater.schema.outcome import Advisory
from corater.schema.scale import Scale
from corater.serialization.manifest import Baseline
from tests.support.ratings import SIX_POINT_SCALE, build_baseline, simulate_scores

REFERENCE = DriftReference.from_baseline(build_baseline(), SIX_POINT_SCALE, "p")
RATING_TESTS = RatingDriftTests(REFERENCE)


def detect_drift(human, machine, groups=None, tests=RATING_TESTS):
    """Return the row at which each kind of drift is signalled, starting from an empty state."""
    _, drift_signals = tests.update(
        RatingDriftState(), machine - human, groups or [{}] * len(human)
    )
    return {signal.kind: signal.row for signal in drift_signals}


def build_confusion_cells(human, machine):
    """Return the rows (human, machine, count), with one column per essay."""
    return np.array([human, machine, np.ones(len(human))])


def build_language_groups(essay_count):
    """Assign essays to four language groups, round-robin."""
    return [{"language": "ABCD"[row % 4]} for row in range(essay_count)]


@given(st.floats(0, 5), st.lists(st.floats(-3, 3), min_size=1))
def test_closed_form_cusum_equals_the_recursive_definition(level, steps):
    levels = accumulate_levels([level], np.array(steps)[:, None]).ravel()
    expected = [level := max(0, level + step) for step in steps]
    assert levels == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.integers(1, 79), unique=True).map(sorted))
def test_state_does_not_depend_on_batching_or_serialization(split_indices):
    human, machine = simulate_scores(80, shift=0.4)
    groups = [{}] * 7 + build_language_groups(60) + [{"language": "late", "age": "9"}] * 13
    expected_state, _ = RATING_TESTS.update(RatingDriftState(), machine - human, groups)
    state = RatingDriftState()
    for rows in map(slice, [0, *split_indices], [*split_indices, 80], strict=True):
        state, _ = RATING_TESTS.update(state, (machine - human)[rows], groups[rows])
        state = RatingDriftState.model_validate_json(state.model_dump_json())
    assert state.evidence == pytest.approx(expected_state.evidence)
    late_group = state.groups["language"]["late"]
    assert late_group.levels == pytest.approx(expected_state.groups["language"]["late"].levels)


def test_small_baselines_rarely_cause_false_alarms():
    signals_per_run = [
        detect_drift(
            *simulate_scores(10_000, seed),
            build_language_groups(10_000),
            RatingDriftTests(
                DriftReference.from_baseline(build_baseline(150, seed + 100), SIX_POINT_SCALE, "p")
            ),
        )
        for seed in range(30)
    ]
    assert sum(map(len, signals_per_run)) <= 6


@pytest.mark.parametrize("direction", [1, -1])
def test_shift_of_three_tenths_std_is_detected_within_a_median_of_150_ratings(direction):
    shift = 0.3 * REFERENCE.human.std() * direction
    delays = [
        detect_drift(*simulate_scores(900, seed, shift))[DriftKind.BIAS] for seed in range(25)
    ]
    assert np.median(delays) < 150


def test_each_kind_of_drift_gives_the_matching_signal():
    assert detect_drift(*simulate_scores(1000, noise=0.85), build_language_groups(1000)).keys() == {
        DriftKind.AGREEMENT
    }
    for seed in range(10):
        assert DriftKind.SUBGROUP not in detect_drift(
            *simulate_scores(500, seed, shift=0.9), build_language_groups(500)
        )
    (human, machine), (shifted_human, _) = simulate_scores(1000), simulate_scores(1000, shift=0.45)
    human[::4] = shifted_human[::4]
    assert detect_drift(human, machine, build_language_groups(1000)).keys() == {DriftKind.SUBGROUP}


def test_three_outlier_ratings_give_no_signal():
    human, machine = simulate_scores(300)
    human[100:103], machine[100:103] = 1, 6
    assert detect_drift(human, machine) == {}


def test_group_count_in_the_state_is_bounded():
    state, _ = RATING_TESTS.update(
        RatingDriftState(), np.zeros(300), [{"id": str(index)} for index in range(300)]
    )
    assert len(state.groups["id"]) == MAX_GROUPS


def test_single_rater_noise_against_a_summed_baseline_is_not_drift():
    rng = np.random.default_rng(0)
    true_scores = rng.normal(3.5, 0.8, 6000)
    first, second, engine = (true_scores + rng.normal(0, std, 6000) for std in (0.4, 0.4, 0.25))
    first_ratings = SIX_POINT_SCALE.round_to_point(first)
    summed_ratings = first_ratings + SIX_POINT_SCALE.round_to_point(second)
    machine = np.round(2 * engine)
    baseline = Baseline(
        human=summed_ratings[:1000], machine=machine[:1000], unrounded=machine[:1000]
    )

    def detect_with_scale(readers_summed):
        scale = Scale(min=2, max=12, readers_summed=readers_summed)
        tests = RatingDriftTests(DriftReference.from_baseline(baseline, scale, "p"))
        return detect_drift(2 * first_ratings[1000:], machine[1000:], tests=tests)

    assert DriftKind.AGREEMENT in detect_with_scale(readers_summed=1)
    assert detect_with_scale(readers_summed=2) == {}


@pytest.mark.parametrize(
    ("mean_word_count", "blank_probability", "expected_detail"),
    [
        (300, 0, None),
        (240, 0, "words has fallen."),
        (300, 0.1, "More essays have the advisory blank."),
    ],
)
def test_population_drift_signal_names_what_changed(
    mean_word_count, blank_probability, expected_detail
):
    rng = np.random.default_rng(0)
    baseline = build_baseline(indicators={"words": rng.normal(300, 60, 1000), "fixed": [1] * 1000})
    tests = PopulationTests(baseline, DriftReference.from_baseline(baseline, SIX_POINT_SCALE, "p"))
    essays = [
        (None, {}, [Advisory.BLANK])
        if rng.random() < blank_probability
        else (score, {"words": rng.normal(mean_word_count, 60), "fixed": 1}, [])
        for score in simulate_scores(5000)[1]
    ]
    _, drift_signals = tests.update(
        PopulationState(), tests.build_observations(*zip(*essays, strict=True))
    )
    assert [signal.detail for signal in drift_signals] == (
        [expected_detail] if expected_detail else []
    )


def test_pooled_model_uses_a_per_prompt_reference_if_it_has_enough_essays():
    baseline = build_baseline(prompts=["large"] * 950 + ["small"] * 50)
    large_reference, small_reference = (
        DriftReference.from_baseline(baseline, SIX_POINT_SCALE, prompt)
        for prompt in ("large", "small")
    )
    assert (len(large_reference.rows), large_reference.is_pooled) == (950, False)
    assert (len(small_reference.rows), small_reference.is_pooled) == (1000, True)


def test_harsh_and_lenient_raters_are_identified():
    shifts = {"a": 0, "b": 0, "c": 0, "d": 0, "e": 0, "low": -0.6, "high": 0.6}
    cells_by_rater = {
        name: build_confusion_cells(*simulate_scores(200, seed, shift))
        for seed, (name, shift) in enumerate(shifts.items())
    }
    findings = {
        severity.rater: severity.finding
        for severity in compute_severities(cells_by_rater, REFERENCE)
    }
    assert findings == dict.fromkeys("abcde", "in_line") | {"low": "harsh", "high": "lenient"}


def test_one_harsh_rater_does_not_make_an_honest_one_lenient():
    shifts = {"ann": 0.45, "bob": 0.45, "cy": -0.7}
    cells_by_rater = {
        name: build_confusion_cells(*simulate_scores(300, seed, shift))
        for seed, (name, shift) in enumerate(shifts.items())
    }
    severities = compute_severities(cells_by_rater, REFERENCE)
    assert [severity.finding for severity in severities] == ["in_line", "in_line", "harsh"]


def test_engine_drift_is_not_attributed_to_rater_severity():
    cells_by_rater = {
        str(seed): build_confusion_cells(*simulate_scores(200, seed, -0.5)) for seed in range(4)
    }
    severities = compute_severities(cells_by_rater, REFERENCE)
    assert {severity.finding for severity in severities} == {"in_line"}
    assert all(severity.against_engine.low > 0.2 for severity in severities)


def simulate_rating_sample(rating_count, seed, shifts, noise=0.55, min_machine_score=1):
    """Simulate ratings assigned round-robin to raters. `shifts` holds each rater's bias."""
    raters = np.resize(list(shifts), rating_count)
    rating_shifts = np.array([shifts[rater] for rater in raters])
    human, machine = simulate_scores(rating_count, seed, rating_shifts, noise)
    is_included = machine >= min_machine_score
    return RatingSample(raters[is_included].tolist(), human[is_included], machine[is_included])


NO_SHIFTS = {"ann": 0, "bob": 0, "cy": 0}


@pytest.mark.parametrize(
    ("earlier_shifts", "recent_options", "cause", "raters"),
    [
        (NO_SHIFTS, {"shifts": NO_SHIFTS | {"cy": -1}}, DriftCause.SOME_RATERS, ("cy",)),
        (NO_SHIFTS, {"shifts": NO_SHIFTS | {"new": 1.2}}, DriftCause.SOME_RATERS, ("new",)),
        (
            NO_SHIFTS,
            {"shifts": {"ann": -1, "bob": 0, "cy": -1}},
            DriftCause.SOME_RATERS,
            ("ann", "cy"),
        ),
        (
            NO_SHIFTS,
            {"shifts": NO_SHIFTS, "noise": np.resize([1.5, 0.55, 0.55], 210)},
            "some_readers",
            ("ann",),
        ),
        (NO_SHIFTS, {"shifts": dict.fromkeys(NO_SHIFTS, 0.5)}, DriftCause.ALL_RATERS, ()),
        (
            NO_SHIFTS,
            {"shifts": dict.fromkeys(NO_SHIFTS, 0.4), "min_machine_score": 4},
            DriftCause.STUDENTS,
            (),
        ),
        (NO_SHIFTS, {"shifts": {"bob": -0.5}}, DriftCause.UNCLEAR, ("bob",)),
        # A rater who was already harsh is not singled out when all raters shift.
        (
            NO_SHIFTS | {"cy": -0.6},
            {"shifts": {"ann": -0.5, "bob": -0.5, "cy": -1.1}},
            "all_readers",
            (),
        ),
    ],
)
def test_diagnosis_identifies_the_cause_and_the_raters_who_shifted(
    earlier_shifts, recent_options, cause, raters
):
    diagnoses = [
        diagnose_drift(
            simulate_rating_sample(900, seed, earlier_shifts),
            simulate_rating_sample(210, seed + 50, **recent_options),
            REFERENCE,
        )
        for seed in range(20)
    ]
    conclusions = [(diagnosis.cause, diagnosis.raters) for diagnosis in diagnoses]
    assert conclusions.count((cause, raters)) >= 16


@pytest.mark.parametrize(
    ("previous_count", "previous_shift", "rater_shift", "machine_shift", "expected_cause"),
    [
        (600, 0, 0, 1, DriftCause.MODEL),
        (600, 0, -1, 0, DriftCause.ALL_RATERS),
        (600, -1, -1, 0, DriftCause.ALL_RATERS),  # the raters had shifted under the old model
        (0, 0, -1, 0, DriftCause.UNCLEAR),
    ],
)
def test_a_drift_from_a_models_first_rating_is_compared_with_the_previous_model(
    previous_count, previous_shift, rater_shift, machine_shift, expected_cause
):
    causes = []
    for seed in range(20):
        previous = simulate_rating_sample(
            previous_count, seed, dict.fromkeys("abc", previous_shift)
        )
        recent = simulate_rating_sample(90, seed + 50, dict.fromkeys("abc", rater_shift))
        recent = recent._replace(machine=recent.machine + machine_shift)
        earlier = simulate_rating_sample(0, seed, NO_SHIFTS)
        causes.append(diagnose_drift(earlier, recent, REFERENCE, previous).cause)
    assert causes.count(expected_cause) >= 16


@given(
    st.lists(st.tuples(st.sampled_from("abcd"), st.integers(1, 6), st.integers(1, 6)), min_size=1),
    st.integers(0, 20),
)
def test_diagnosis_of_any_ratings_is_finite_and_names_only_recent_raters(ratings, split_index):
    raters = [rating[0] for rating in ratings]
    human, machine = np.array([rating[1:] for rating in ratings], float).T
    split_index = min(split_index, len(ratings) - 1)
    earlier, recent = (
        RatingSample(raters[rows], human[rows], machine[rows])
        for rows in (slice(split_index), slice(split_index, None))
    )
    diagnosis = diagnose_drift(earlier, recent, REFERENCE)
    assert set(diagnosis.raters) <= set(recent.raters) and np.isfinite(diagnosis.score_shift)


@pytest.mark.parametrize("kind", [DriftKind.BIAS, DriftKind.AGREEMENT])
def test_onset_is_the_row_where_the_evidence_began_to_rise(kind):
    assert RATING_TESTS.estimate_onset(kind, np.repeat([0.0, 1, 0, -2], [300, 3, 200, 100])) == 503


def test_state_serializes_with_its_stored_keys():
    state, _ = RATING_TESTS.update(RatingDriftState(), np.zeros(3), build_language_groups(3))
    serialized = state.model_dump()
    assert (serialized["reads"], serialized["groups"]["language"]["A"]["reads"]) == (3, 1)
    assert RatingDriftState.model_validate(serialized) == state
