"""Models that earlier releases stored give the same results.

A changed feature needs a new name. A fix that is meant to change a stored result must be recorded:
see `tests/golden/changes.py`.
"""

import json
from collections import defaultdict

import pytest

import corater
from tests.golden import EXPECTATION_PATHS, get_model_path
from tests.golden.changes import compare_results, find_unrecorded_changes

FORMAT_1_ADVISORIES = """blank too_brief too_long not_english gibberish off_topic repetition copied
    stuffing unusual uncertain"""


@pytest.mark.parametrize("path", EXPECTATION_PATHS, ids=lambda path: path.stem)
def test_a_stored_model_keeps_its_version_its_scores_and_its_features(path):
    assert corater.load(get_model_path(path)).version == json.loads(path.read_text())["version"]
    for stored_result, change, current_result in compare_results(path):
        differences = find_unrecorded_changes(stored_result, change, current_result)
        assert differences == {}, f"text {change['text']}"


def test_the_stored_results_raise_every_advisory_and_vary_every_feature():
    advisories, values_by_feature = set(), defaultdict(set)
    for path in EXPECTATION_PATHS:
        for result in json.loads(path.read_text())["results"]:
            advisories.update(result["verdict"]["advisories"])
            for name, value in result["features"].items():
                values_by_feature[name].add(value)
    assert advisories >= set(FORMAT_1_ADVISORIES.split())
    assert [name for name, values in values_by_feature.items() if len(values) == 1] == []
