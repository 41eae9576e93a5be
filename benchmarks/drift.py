"""The drift tests' false alarms, detection delays and diagnoses, replaying ASAP and PERSUADE.

Each model's baseline is its own cross-validation. The stream is drawn with replacement from the
test essays, with their real human scores and the model's scores, indicators and advisories.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product
from pathlib import Path

import numpy as np

import corater
from benchmarks import datasets, drift_causes, drift_ledger, drift_raters
from benchmarks.drift_replay import AUDIT_RATE, DriftSimulator, ReplayData
from benchmarks.training import get_machine_scores
from corater.drift.cusum import DriftKind
from corater.model import Model, load_models_by_prompt
from corater.schema.payload import build_payloads
from corater.serialization.manifest import Baseline
from corater.stages.runner import iter_batches

AUDIT_RATING_COUNT = 10_000
DELAY_SCENARIOS: Mapping[str, Callable[[DriftSimulator, int], float]] = frozendict(
    {
        "bias 0.3 SD": lambda simulator, sign: simulator.measure_bias_delay(0.3 * sign),
        "QWK -.10": lambda simulator, _sign: simulator.measure_agreement_delay(0.1),
        "group 0.3 SD": lambda simulator, sign: simulator.measure_subgroup_delay(0.3 * sign),
        "group 0.5 SD": lambda simulator, sign: simulator.measure_subgroup_delay(0.5 * sign),
        "essays 0.5 SD": lambda simulator, sign: simulator.measure_population_delay(0.5 * sign),
        "essays 1 SD": lambda simulator, sign: simulator.measure_population_delay(sign),
    }
)
"""Each function takes the direction of the drift, 1 or -1, and returns the detection delay."""


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument(
        "--models", type=Path, help="a directory with asap/ and persuade/, instead of training"
    )
    parser.add_argument("--runs", type=int, default=20, help="for each prompt and scenario")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--prompts", nargs="+", help="the names of the only prompts to replay")
    parser.add_argument(
        "--only-raters", action="store_true", help="report only on raters, models and validity"
    )
    options = parser.parse_args()
    prompts = list(iter_replay_data(options.data, options.models, options.prompts))
    if not options.only_raters:
        rng = np.random.default_rng(options.seed)
        report_detection(prompts, options.runs, rng)
        report_causes(prompts, drift_causes.SCENARIOS, options.runs, rng)
        report_ledger_replay(prompts, rng)
    rng = np.random.default_rng(options.seed)
    double_rated_prompts = [data for data in prompts if data.rating_pairs]
    report_causes(prompts, drift_causes.MODEL_SCENARIOS, options.runs, rng)
    report_causes(double_rated_prompts, drift_causes.VALIDITY_SCENARIOS, options.runs, rng)
    report_naming_delays(double_rated_prompts, options.runs, rng)


def iter_replay_data(
    data_directory: Path, model_directory: Path | None, names: Collection[str] | None
) -> Iterator[ReplayData]:
    """Score the test essays of each ASAP and PERSUADE prompt in `data_directory`.

    A prompt that has no model under `model_directory` is trained first. If `names` is given, the
    other prompts are skipped.
    """
    for name, splits in (
        ("asap", datasets.load_asap(data_directory)),
        ("persuade", datasets.load_persuade(data_directory)),
    ):
        models = load_models_by_prompt(model_directory / name) if model_directory else {}
        for split in splits:
            if names is not None and split.name not in names:
                continue
            texts = [essay.text for essay in split.train]
            scores = [essay.score for essay in split.train]
            model = models.get(split.name) or corater.train(texts, scores, prompts=split.prompts)
            yield _build_replay_data(split, model)


def report_detection(prompts: list[ReplayData], run_count: int, rng: np.random.Generator) -> None:
    """Print the false alarms and delays for `prompts`, over `run_count` runs drawn with `rng`."""
    essay_count = AUDIT_RATING_COUNT / AUDIT_RATE
    print(f"False alarms in {AUDIT_RATING_COUNT:,} audit reads and {essay_count:,.0f} essays.")
    print("Median delays: in audit reads, and in the last two columns, in essays.")
    _print_row("prompt", "false alarms", *DELAY_SCENARIOS)
    all_alarms, all_delays = Counter[DriftKind](), list[list[float]]()
    for data in prompts:
        simulator, alarms = DriftSimulator(data, rng), Counter[DriftKind]()
        for _ in range(run_count):
            alarms += simulator.count_false_alarms(AUDIT_RATING_COUNT)
        delays = [
            [measure_delay(simulator, (-1) ** run) for measure_delay in DELAY_SCENARIOS.values()]
            for run in range(run_count)
        ]
        _print_row(data.name, f"{alarms.total() / run_count:.2f}", *_format_medians(delays))
        all_alarms += alarms
        all_delays += delays
    total_runs = len(all_delays)
    _print_row("all", f"{all_alarms.total() / total_runs:.2f}", *_format_medians(all_delays))
    cells = (f"{kind} {all_alarms[kind] / total_runs:.2f}" for kind in DriftKind)
    print("False alarms by kind:", *cells)


def report_causes(
    prompts: list[ReplayData],
    scenarios: Mapping[str, drift_causes.DriftScenario],
    run_count: int,
    rng: np.random.Generator,
) -> None:
    """Print how often `scenarios` are diagnosed, in `run_count` runs of `prompts` with `rng`."""
    follow_up_count = drift_causes.FOLLOW_UP_RATING_COUNT
    print(f"\nThe cause that an alarm names: when raised, and {follow_up_count} reads later.")
    _print_row("change", "alarms", *drift_causes.COLUMNS)
    simulators = [DriftSimulator(data, rng) for data in prompts]
    for name, scenario in scenarios.items():
        counts = Counter(
            column
            for simulator in simulators
            for run in range(run_count)
            for column in drift_causes.run_trial(simulator, scenario, (-1) ** run)
        )
        alarm_count = counts["alarms"]
        cells = (f"{counts[column] / max(alarm_count, 1):.0%}" for column in drift_causes.COLUMNS)
        _print_row(name, str(alarm_count), *cells)


def report_naming_delays(
    prompts: list[ReplayData], run_count: int, rng: np.random.Generator
) -> None:
    """Print the ratings needed to name a harsh rater, in `run_count` runs of `prompts` by `rng`."""
    print(f"\nReads by one harsh reader of {drift_raters.RATER_COUNT} until they are named.")
    _print_row("harsh by", "model", "validity", "median", "90% within", "another named")
    simulators = [DriftSimulator(data, rng) for data in prompts]
    for shift, has_model, validity_rate in product((1, 0.5), (True, False), (0, 0.1, 0.3)):
        scenario = drift_raters.RaterScenario(shift, has_model, validity_rate)
        delays, has_false_finding = np.transpose(
            [
                drift_raters.measure_naming_delay(simulator, scenario)
                for simulator in simulators
                for _ in range(run_count)
            ]
        )
        quantiles = np.quantile(delays, [0.5, 0.9], method="inverted_cdf")
        settings = "yes" if has_model else "no", f"{validity_rate:.0%}"
        cells = *(f"{delay:,.0f}" for delay in quantiles), f"{has_false_finding.mean():.0%}"
        _print_row(f"{shift} SD", *settings, *cells)


def report_ledger_replay(prompts: list[ReplayData], rng: np.random.Generator) -> None:
    """Print the result of replaying each of `prompts` through a ledger, drawing with `rng`."""
    routed_fraction = drift_ledger.ROUTED_FRACTION
    print(f"\nThrough the ledger, with {routed_fraction:.0%} of essays routed to readers too.")
    count_labels = "audits", "reviews", "false alarms"
    _print_row("prompt", *count_labels, "true QWK", "reported", "all reads", "cost")
    totals = np.zeros(len(count_labels), int)
    for data in prompts:
        result = drift_ledger.replay_essays(data, round(AUDIT_RATING_COUNT / AUDIT_RATE), rng)
        counts = result.audit_count, result.review_count, result.alarm_count
        values = result.true_qwk, result.reported_qwk, result.all_ratings_qwk, result.relative_cost
        _print_row(data.name, *map(str, counts), *(f"{value:.3f}" for value in values))
        totals += counts
    _print_row("all", *map(str, totals))


def _build_replay_data(split: datasets.Split, model: Model) -> ReplayData:
    batches = iter_batches(build_payloads([essay.text for essay in split.test], None, split.name))
    payloads = [payload for batch in batches for payload in model.run(batch)]
    scale, outcomes = model.manifest.scale, [model.build_outcome(payload) for payload in payloads]
    test_scores = Baseline(
        human=[essay.score for essay in split.test],
        machine=get_machine_scores(outcomes, scale),
        unrounded=[
            scale.min if outcome.unrounded_score is None else outcome.unrounded_score
            for outcome in outcomes
        ],
        advisories=[outcome.advisories for outcome in outcomes],
        indicators={
            name: [payload.indicators[name] for payload in payloads]
            for name in payloads[0].indicators
        },
    )
    ratings = tuple(
        essay.ratings if scale.readers_summed > 1 else (essay.score,) for essay in split.test
    )
    return ReplayData(
        name=split.name,
        manifest=model.manifest,
        test_scores=test_scores,
        ratings=ratings,
        rating_pairs=tuple(essay.ratings for essay in split.test if len(essay.ratings) == 2),
    )


def _format_medians(delays: list[list[float]]) -> list[str]:
    return ["never" if np.isinf(delay) else f"{delay:,.0f}" for delay in np.median(delays, axis=0)]


def _print_row(label: str, *cells: str) -> None:
    print(f"{label[:20]:20}", *(f"{cell:>13}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
