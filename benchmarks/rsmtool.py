"""Recompute every value in rsmtool_reference.json with corater. Exits with 1 on a difference."""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benchmarks import datasets
from corater.agreement import statistics
from corater.schema.record import Floats

TOLERANCE = 1e-6
"""The reference values are rounded to six decimal places."""
_METADATA_KEYS = "versions", "inputs", "functions"


def main() -> None:
    data_directory = datasets.create_argument_parser(__doc__).parse_args().data
    reference = json.loads((data_directory / "rsmtool_reference.json").read_text(encoding="utf-8"))
    essays = [essay for essay in datasets.load_asap_essays(data_directory) if essay.prompt == "1"]
    expected = {key: value for key, value in reference.items() if key not in _METADATA_KEYS}
    errors = dict(_iter_absolute_errors(expected, _compute_reference_values(essays)))
    for path, error in errors.items():
        if error > TOLERANCE:
            print(f"{path} differs by {error:.2g}")
    match_count = sum(error <= TOLERANCE for error in errors.values())
    max_error = max(errors.values())
    print(f"{match_count} of {len(errors)} figures match; the largest gap is {max_error:.1e}.")
    sys.exit(0 if match_count == len(errors) else 1)


def _compute_reference_values(essays: list[datasets.DatasetEssay]) -> dict[str, Any]:
    """Mirror the reference file, whose machine scores come from length and groups from ids."""
    human, second_human = np.array([essay.ratings for essay in essays]).T
    machine = np.clip([1.5 + len(essay.text.split()) / 130 for essay in essays], 0.5002, 6.4998)
    has_odd_id = np.array([int(essay.id) % 2 == 1 for essay in essays])
    group_masks = {"even": ~has_odd_id, "odd": has_odd_id}
    true_scores = statistics.estimate_true_scores(human, second_human, machine)
    assert true_scores is not None
    unpooled_smd = statistics.compute_smd(human, machine)
    pooled_smd = statistics.compute_smd(human, machine, pooled=True)
    human_smd = statistics.compute_smd(human, second_human, pooled=True)
    rounded_half_up = datasets.ASAP_SCALES["2"].round_to_point(machine)

    def compute_metrics(scores: Floats) -> dict[str, Any]:
        return _compute_metrics(human, second_human, scores, group_masks)

    return {
        "continuous": compute_metrics(machine),
        "rounded": compute_metrics(np.rint(machine)),
        "rounded_half_up_not_rsmtool_default": compute_metrics(rounded_half_up),
        "human_human": compute_metrics(second_human) | {"SMD": human_smd},
        "true_score": {"variance_of_errors": true_scores[0], "true_score_variance": true_scores[1]},
        # On the whole population, Williamson's SMD is the pooled one and Johnson's the unpooled.
        "SMD_continuous_by_method": {
            "williamson": pooled_smd,
            "pooled": pooled_smd,
            "johnson": unpooled_smd,
            "unpooled": unpooled_smd,
        },
    }


def _compute_metrics(
    human: Floats, second_human: Floats, machine: Floats, group_masks: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Compute the agreement metrics, keyed by RSMTool's names for them."""
    moments = statistics.compute_moments(human, machine)
    mse = statistics.compute_mse(human, machine) or 0
    true_scores = statistics.estimate_true_scores(human, second_human, machine)
    return {
        "kappa": statistics.compute_kappa(human, machine),
        "wtkappa": statistics.compute_qwk(human, machine),
        "exact_agr": 100 * (statistics.compute_exact_agreement(human, machine) or 0),
        "adj_agr": 100 * (statistics.compute_adjacent_agreement(human, machine) or 0),
        "SMD": statistics.compute_smd(human, machine),
        "corr": statistics.compute_pearson_r(human, machine),
        "R2": statistics.compute_r2(human, machine),
        "MSE": mse,
        "RMSE": math.sqrt(mse),
        "sys_min": machine.min(),
        "sys_max": machine.max(),
        "sys_mean": moments.machine_mean,
        "sys_sd": moments.machine_std,
        "h_min": human.min(),
        "h_max": human.max(),
        "h_mean": moments.human_mean,
        "h_sd": moments.human_std,
        "N": moments.essay_count,
        "PRMSE": statistics.compute_prmse(human, second_human, machine),
        "MSE_true": true_scores and true_scores.mse,
        "DSM": {
            name: statistics.compute_dsm(human[mask], machine[mask], population=moments)
            for name, mask in group_masks.items()
        },
    }


def _iter_absolute_errors(
    expected: Any, actual: Any, path: str = ""
) -> Iterator[tuple[str, float]]:
    """Yield the path of each number in the nested dict `expected`, and its error in `actual`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            yield from _iter_absolute_errors(value, actual[key], f"{path}/{key}")
    else:
        yield path, abs(expected - actual)


if __name__ == "__main__":
    main()
