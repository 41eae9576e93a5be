"""The confusion matrix, the drift charts and the duration format of the pages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.agreement.metrics import ConfusionCell
from corater.drift.cusum import DriftKind
from corater.schema.scale import Scale
from corater_services.coordinator.dashboard import charts
from corater_services.coordinator.dashboard.confusion_matrix import bin_confusion_matrix
from corater_services.coordinator.web import formats
from corater_services.schemas.monitoring import BaselineAgreement, DriftHistory, DriftPoint

DRIFT_POINTS = st.builds(
    DriftPoint,
    essays=st.integers(0, 10**7),
    reads=st.integers(0, 10**5),
    qwk=st.none() | st.floats(-1, 1),
    smd=st.none() | st.floats(-20, 20),
    evidence=st.fixed_dictionaries(dict.fromkeys(DriftKind, st.floats(0, 500))),
)


def test_a_scale_with_many_points_is_binned():
    cells = [
        ConfusionCell(human=4, machine=5, n=2),
        ConfusionCell(human=0, machine=9, n=1),
        ConfusionCell(human=60, machine=60, n=7),
    ]
    matrix = bin_confusion_matrix(cells, Scale(min=0, max=60))
    assert (matrix.labels[1], matrix.labels[-1]) == ("5\N{EN DASH}9", "60")
    assert (matrix.counts[0][1], matrix.counts[12][12], matrix.max_count) == (3, 7, 7)


def test_a_summed_scale_is_shown_as_the_single_rater_scale():
    cells = [ConfusionCell(human=6, machine=7, n=1)]
    matrix = bin_confusion_matrix(cells, Scale(min=2, max=12, readers_summed=2))
    assert matrix.labels == list("123456") and matrix.counts[2][3] == 1


@given(st.integers(1, 1000), st.sampled_from([0.1, 0.5, 1]), st.data())
def test_binning_any_scale_gives_at_most_13_bins_and_keeps_every_count(step_count, step, data):
    scale = Scale(min=-1, max=-1 + step_count * step, step=step)
    scores = data.draw(st.lists(st.sampled_from(scale.points.tolist()), max_size=20))
    cells = [ConfusionCell(human=score, machine=score, n=1) for score in scores]
    matrix = bin_confusion_matrix(cells, scale)
    assert len(matrix.labels) <= 13
    assert sum(row[index] for index, row in enumerate(matrix.counts)) == len(scores)


@given(st.lists(DRIFT_POINTS, max_size=6), st.none() | st.just(7), st.none() | st.floats(-1, 1))
def test_every_line_is_within_the_bounds_of_its_chart(points, cursor, baseline_value):
    history = DriftHistory(prompt="p", model_version="v", points=points, before=cursor, alarms=[])
    baseline = BaselineAgreement(n=100, qwk=baseline_value, smd=baseline_value)
    for chart in charts.build_drift_charts(history, baseline):
        if chart.reference_value is not None:
            assert chart.top <= chart.to_y(chart.reference_value) <= chart.bottom
        for count, value in chart.series:
            assert chart.left <= chart.to_x(count) <= chart.right
            assert chart.top <= chart.to_y(value) <= chart.bottom


def test_an_evidence_value_of_one_is_drawn_on_the_alarm_threshold():
    points = [
        DriftPoint(reads=rating_count, evidence=dict.fromkeys(DriftKind, rating_count / 10))
        for rating_count in (5, 10, 20)
    ]
    history = DriftHistory(prompt="p", model_version="v", points=points, before=None, alarms=[])
    bias_chart = charts.build_drift_charts(history, BaselineAgreement(n=100, qwk=0.8, smd=0))[0]
    threshold_y = bias_chart.to_y(bias_chart.reference_value)
    # The series starts with an added point at the origin.
    heights = [threshold_y - bias_chart.to_y(value) for _, value in bias_chart.series]
    assert heights[0] < heights[1] < heights[2] == 0 < heights[3]


@pytest.mark.parametrize(
    ("seconds", "expected"), [(-1, "0 s"), (119, "119 s"), (7199, "119 min"), (200_000, "2 days")]
)
def test_a_duration_uses_the_largest_unit_that_fits_twice(seconds, expected):
    assert formats.format_duration(seconds) == expected
