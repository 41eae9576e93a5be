"""Agreement with human scores on essays that the model was not trained on.

An essay that the engine leaves unscored counts as the lowest score. One that it holds for review
counts with its machine score.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.training import fit_trainer, get_machine_scores, score_essays, train_for_all_prompts
from corater.agreement import statistics
from corater.evaluation.inspection import inspect_model
from corater.schema.outcome import Verdict
from corater.schema.payload import build_payloads
from corater.schema.scale import Scale
from corater.schema.stage import Stage
from corater.serialization.manifest import Method
from corater.stages import regression
from corater.stages.runner import iter_batches, load_stage, run_stages

type MetricValues = dict[str, float]
"""The values in one column of a table, by row label."""

EXPERIMENTS = ("asap", "train-only", "persuade", "classic", "curve", "traits", "families")
PAPER_FEATURES = (
    "score_by_argument",
    "score_by_essay",
    "subjunctive_auxiliaries",
    "subjunctive_auxiliaries_per_word",
    "development_terms",
)
"""The five features from the classic method's paper, to compare with those selected here."""
_TRAINING_SET_SIZES = 50, 100, 200, 400, 800


def predict_from_length(split: Split, scale: Scale, trait: str | None = None) -> np.ndarray:
    """Predict the test scores of `split` linearly from the square root of the word count.

    Like the engine's, the predictions are rescaled to the mean and standard deviation of the human
    scores and rounded to `scale`. They are of the holistic score unless `trait` names a trait.
    """
    train_lengths, test_lengths = (
        np.sqrt([len(essay.text.split()) for essay in essays])
        for essays in (split.train, split.test)
    )
    scores = np.array([essay.traits[trait] if trait else essay.score for essay in split.train])
    z_scores = (test_lengths - train_lengths.mean()) / train_lengths.std()
    return scale.round_to_point(z_scores * scores.std() + scores.mean())


def compute_test_qwk(split: Split, verdicts: Iterable[Verdict]) -> float:
    """Compute the QWK between the human scores of the test essays of `split` and `verdicts`."""
    human_scores = [essay.score for essay in split.test]
    return statistics.compute_qwk(human_scores, get_machine_scores(verdicts, split.scale))


def compute_length_qwk(split: Split) -> float:
    """Compute the QWK of `predict_from_length` on the test essays of `split`."""
    human_scores = [essay.score for essay in split.test]
    return statistics.compute_qwk(human_scores, predict_from_length(split, split.scale))


def compute_held_fraction(verdicts: Iterable[Verdict]) -> float:
    """Compute the fraction of `verdicts` that have no final score."""
    return float(np.mean([verdict.final_score is None for verdict in verdicts]))


def measure_methods(split: Split, *, ablate: bool = False) -> MetricValues:
    """Measure all four methods on `split`. They share the stages before regression.

    With `ablate`, measure instead how the ensemble's QWK changes without each feature family.
    """
    trainer = fit_trainer(split).with_base() if split.may_use_base else fit_trainer(split)
    model = trainer.build_model(Method.ENSEMBLE)
    stages = [load_stage(stage, model.file) for stage in model.manifest.stages[:-1]]
    batches = iter_batches(build_payloads([essay.text for essay in split.test], None, split.name))
    payloads = [payload for batch in batches for payload in run_stages(batch, stages)]

    def compute_method_qwk(method: Method, excluded_family: str = "") -> float:
        families = {
            family: feature_names
            for family, feature_names in trainer.select_families(method).items()
            if family != excluded_family
        }
        scored_payloads = regression.run(payloads, trainer.fit_regression(method, families)[0])
        return compute_test_qwk(split, (payload.verdict for payload in scored_payloads))

    verdicts = [payload.verdict for payload in load_stage(Stage.REGRESSION, model.file)(payloads)]
    ensemble_qwk = compute_test_qwk(split, verdicts)
    if ablate:
        return {
            f"without {family}": compute_method_qwk(Method.ENSEMBLE, family) - ensemble_qwk
            for family in trainer.select_families(Method.ENSEMBLE)
        }
    human_scores = np.array([essay.score for essay in split.test])
    is_exact = human_scores == get_machine_scores(verdicts, split.scale)
    p_exact = np.array([verdict.p_exact or 0 for verdict in verdicts])
    is_confident = p_exact > np.median(p_exact)
    other_methods = Method.LSA, Method.CONCEPT, Method.CLASSIC
    return {
        "length alone": compute_length_qwk(split),
        **{str(method): compute_method_qwk(method) for method in other_methods},
        "ensemble": ensemble_qwk,
        "held for review": compute_held_fraction(verdicts),
        "surer half: p_exact": p_exact[is_confident].mean(),
        "surer half: exact": is_exact[is_confident].mean(),
        "other half: p_exact": p_exact[~is_confident].mean(),
        "other half: exact": is_exact[~is_confident].mean(),
    }


def measure_ensemble(split: Split) -> MetricValues:
    """Measure the default method's QWK on `split`."""
    outcomes = score_essays(train_for_all_prompts(split), split.test)
    return {"ensemble": compute_test_qwk(split, outcomes)}


def measure_classic(split: Split) -> tuple[MetricValues, list[str]]:
    """Compare the classic method, trained on a flat sample of `split`, with simpler predictors.

    Returns:
        Each predictor's adjacent agreement and QWK, and the features that the method selected.
    """
    train = partial(train_for_all_prompts, split)
    train_as_published = partial(train, screening=False, rescaling=False)
    models = {
        "classic": train(method="classic", sample="flat"),
        "classic as published": train_as_published(method="classic", sample="flat"),
        "concept as published": train_as_published(method="concept"),
    }
    human_scores = [essay.score for essay in split.test]
    modal_score = statistics.find_modal_score([essay.score for essay in split.train])
    predictions = {
        **{
            name: get_machine_scores(score_essays(model, split.test), split.scale)
            for name, model in models.items()
        },
        "length alone": predict_from_length(split, split.scale),
        "commonest score": [modal_score] * len(human_scores),
    }
    metrics = {
        f"{name}: {metric_name}": compute_metric(human_scores, predicted_scores)
        for metric_name, compute_metric in (
            ("adjacent", statistics.compute_adjacent_agreement),
            ("QWK", statistics.compute_qwk),
        )
        for name, predicted_scores in predictions.items()
    }
    return metrics, [weight.feature for weight in inspect_model(models["classic"]).weights]


def measure_learning_curve(split: Split) -> MetricValues:
    """Measure the QWK and the held fraction when training on growing samples of `split`."""
    shuffled_essays = random.Random(0).sample(split.train, len(split.train))
    metrics = {}
    for size in _TRAINING_SET_SIZES:
        model = train_for_all_prompts(replace(split, train=shuffled_essays[:size]))
        outcomes = score_essays(model, split.test)
        metrics[f"{size} essays"] = compute_test_qwk(split, outcomes)
        metrics[f"{size} essays, held"] = compute_held_fraction(outcomes)
    return metrics


def measure_traits(split: Split) -> MetricValues:
    """Measure the QWK of the holistic score and each trait of `split`, beside length alone.

    If only some essays have trait scores, only those are used.
    """
    train, test = (
        [essay for essay in essays if essay.traits] or essays
        for essays in (split.train, split.test)
    )
    split = replace(split, train=train, test=test)
    trait_scores = {name: [essay.traits[name] for essay in train] for name in train[0].traits}
    model = train_for_all_prompts(split, traits=trait_scores)
    outcomes = score_essays(model, test)
    metrics = {
        "holistic": compute_test_qwk(split, outcomes),
        "holistic, by length": compute_length_qwk(split),
    }
    for name, trait in model.manifest.traits.items():
        human_scores = [essay.traits[name] for essay in test]
        machine_scores = [outcome.traits.get(name, trait.scale.min) for outcome in outcomes]
        length_scores = predict_from_length(split, trait.scale, name)
        metrics[name] = statistics.compute_qwk(human_scores, machine_scores)
        metrics[f"{name}, by length"] = statistics.compute_qwk(human_scores, length_scores)
    return metrics | {"held for review": compute_held_fraction(outcomes)}


def print_table(
    title: str, splits: Sequence[Split], split_metrics: Iterable[Mapping[str, float]]
) -> None:
    """Print a row for each metric, with a column for each prompt and one for their mean.

    Args:
        title: The line above the table.
        splits: Those with the same name are folds of one prompt, and are averaged.
        split_metrics: The metrics of each split, by row label.
    """
    results = list(zip(splits, split_metrics, strict=True))
    prompts = list(dict.fromkeys(split.name for split in splits))
    print(f"\n{title}\n{'':32}", *(f"{name[:6]:>6}" for name in prompts), "  mean", flush=True)
    for label in dict.fromkeys(label for _, metrics in results for label in metrics):
        columns: dict[str, list[float]] = {prompt: [] for prompt in prompts}
        for split, metrics in results:
            if label in metrics:
                columns[split.name].append(metrics[label])
        cells = [f"{np.mean(values):6.3f}" if values else " " * 6 for values in columns.values()]
        mean = np.mean([np.mean(values) for values in columns.values() if values])
        print(f"{label:32}", *cells, f"{mean:7.4f}", flush=True)


def _report_classic(splits: Sequence[Split], pool: Executor) -> None:
    split_metrics, split_features = zip(*pool.map(measure_classic, splits), strict=True)
    print_table("classic on a flat sample, PERSUADE test rows", splits, split_metrics)
    counts = Counter(name for feature_names in split_features for name in feature_names)
    top_features = (f"{name} {count}" for name, count in counts.most_common(8))
    print("Most often selected:", ", ".join(top_features))
    print("The paper's five:", ", ".join(f"{name} {counts[name]}" for name in PAPER_FEATURES))


def run_experiment(name: str, data_directory: Path, pool: Executor) -> None:
    """Run experiment `name` on the data in `data_directory`, a split per task in `pool`."""

    def report(title: str, measure: Callable[[Split], MetricValues], splits: list[Split]) -> None:
        print_table(title, splits, pool.map(measure, splits))

    load_asap = partial(datasets.load_asap, data_directory)
    load_persuade = partial(datasets.load_persuade, data_directory)

    def load_all_folds(*subsets: str) -> list[Split]:
        return [split for fold in range(datasets.FOLD_COUNT) for split in load_asap(fold, subsets)]

    match name:
        case "asap":
            splits = load_all_folds("train", "dev")
            report("ASAP, five folds, fitted on train + dev", measure_methods, splits)
        case "train-only":
            report("ASAP, five folds, fitted on train", measure_ensemble, load_all_folds("train"))
        case "persuade":
            report("PERSUADE test rows", measure_methods, load_persuade())
        case "families":
            measure_ablations = partial(measure_methods, ablate=True)
            report("ASAP, first fold: change in QWK", measure_ablations, load_asap())
            report("PERSUADE: change in QWK", measure_ablations, load_persuade())
        case "classic":
            _report_classic(load_persuade(), pool)
        case "curve":
            title = "PERSUADE test rows, by the size of the training set"
            report(title, measure_learning_curve, load_persuade())
        case "traits":
            report("ASAP traits, fold 0", measure_traits, load_asap())
            report("ELLIPSE, pooled", measure_traits, [datasets.load_ellipse(data_directory)])
            mohler = datasets.load_mohler(data_directory)
            report("Mohler, pooled, on unseen questions", measure_traits, [mohler])


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in options.only:
            run_experiment(name, options.data, pool)


if __name__ == "__main__":
    main()
