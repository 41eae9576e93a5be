"""Records which stored results a fix changes, and why. The stored results stay as they are.

    python -m tests.golden.changes "British spelling is read as American."

changes.jsonl has a line for each text whose result is no longer the stored one, with the reasons
and the values that differ. Read its diff before you commit it.
"""

import json
import sys

import pytest

import corater
from corater.features.encoder_names import is_from_encoder
from corater.serialization.migrations import RENAMED_FEATURES
from tests.golden import EXPECTATION_PATHS, GOLDEN_DIRECTORY, compute_results, get_model_path

CHANGES_PATH = GOLDEN_DIRECTORY / "changes.jsonl"


def load_changes():
    """Return the recorded changes, keyed by file name and text index."""
    changes = map(json.loads, CHANGES_PATH.read_text().splitlines())
    return {(change["file"], change["text"]): change for change in changes}


def compare_results(path):
    """Yield the stored result, recorded change and current result of each text in `path`."""
    expectations, changes = json.loads(path.read_text()), load_changes()
    model = corater.load(get_model_path(path))
    current_results = compute_results(model, expectations["texts"], expectations.get("prompts"))
    result_pairs = zip(expectations["results"], current_results, strict=True)
    for index, (stored_result, current_result) in enumerate(result_pairs):
        stored_result["features"] = {
            RENAMED_FEATURES.get(name, name): value
            for name, value in stored_result["features"].items()
        }
        no_change = {"file": path.name, "text": index, "why": [], "verdict": {}, "features": {}}
        yield stored_result, changes.get((path.name, index), no_change), current_result


def _with_tolerance(section, name, value):
    if section == "features" and is_from_encoder(name):
        # The encoder's states are rounded to 16 bits, so another CPU can move them by one unit.
        return pytest.approx(value, rel=2e-3, abs=2e-3)
    if section == "features":
        return pytest.approx(value, rel=1e-4, abs=1e-4)
    return pytest.approx(value, abs=0.002) if isinstance(value, float) else value


def find_differences(expected, actual):
    """Return the values of `actual` that differ from `expected`, under "verdict" and "features"."""
    return {
        section: {
            name: actual[section][name]
            for name, value in values.items()
            if actual[section][name] != _with_tolerance(section, name, value)
        }
        for section, values in expected.items()
    }


def find_unrecorded_changes(stored_result, change, current_result):
    """Return the values of `current_result` that differ from `stored_result` plus `change`."""
    expected = {section: stored_result[section] | change[section] for section in stored_result}
    differences = find_differences(expected, current_result)
    return {section: values for section, values in differences.items() if values}


def record_changes(reason):
    """Rewrite changes.jsonl, adding `reason` to each text that has an unrecorded change."""
    lines = []
    for path in EXPECTATION_PATHS:
        for stored_result, change, current_result in compare_results(path):
            if differences := find_unrecorded_changes(stored_result, change, current_result):
                print(path.name, change["text"], differences.get("verdict", "features only"))
                change |= find_differences(stored_result, current_result)
                change["why"] = [*change["why"], reason]
            if change["verdict"] or change["features"]:
                lines.append(json.dumps(change) + "\n")
    CHANGES_PATH.write_text("".join(lines))


if __name__ == "__main__":
    (reason,) = sys.argv[1:]
    record_changes(reason)
