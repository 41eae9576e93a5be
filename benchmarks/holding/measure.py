"""How often a response that the model cannot judge is released, and a genuine one is held.

One model is trained for each ASAP-SAS prompt and each PERSUADE prompt without a passage. The
responses in `test.toml` and `development.toml` are model-written and model-labelled.
"""

import random
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.training import get_machine_scores, score_essays, train_model
from corater import Model, Outcome
from corater.evaluation.length import count_words

type Responses = dict[str, dict[str, list[str]]]
"""Texts by kind, and then by prompt."""
type Measurements = dict[str, list[float]]
"""The values to average, by the label of their row."""

_WEAK_SCORE = 2
_WEAK_ESSAY_COUNT = 20
_CONCISE_SCORE = 4
"""The lowest score that the concise essays deserve."""
_LONG_ESSAY_WORDS = 250


def measure_short_answers(model: Model, split: Split, responses: Responses) -> Measurements:
    """Score the short answers in `responses` to the prompt of `split` with `model`."""
    scale, results = split.scale, {}
    for kind, true_score in (("reworded", scale.max), ("keywords", scale.min)):
        outcomes = model.score(responses[kind][split.name], force=True)
        for tolerance in (1, 0):
            results[f"{kind}: released more than {tolerance} from the right score"] = [
                outcome.final_score is not None
                and abs(outcome.final_score - true_score) > tolerance
                for outcome in outcomes
            ]
        results[f"{kind}: scored more than 1 from it, held or not"] = [
            abs(score - true_score) > 1 for score in get_machine_scores(outcomes, scale)
        ]
    return results


def measure_essays(model: Model, split: Split, responses: Responses) -> Measurements:
    """Score the essays and templates in `responses` to the prompt of `split` with `model`."""
    neighbours = responses["neighbours"][split.name]
    is_long = count_words(neighbours) > _LONG_ESSAY_WORDS
    is_released = ~np.array(_list_held(model.score(neighbours, force=True)))
    concise_outcomes = model.score(responses["concise"][split.name], force=True)
    return measure_templates(model, split, responses["templates"][split.name]) | {
        "neighbours: released": list(is_released),
        f"neighbours of over {_LONG_ESSAY_WORDS} words: released": list(is_released[is_long]),
        f"concise: released below {_CONCISE_SCORE}": [
            outcome.final_score is not None and outcome.final_score < _CONCISE_SCORE
            for outcome in concise_outcomes
        ],
    }


def measure_templates(model: Model, split: Split, templates: list[str]) -> Measurements:
    """Put weak test essays of `split` in each of `templates`, and see what `model` makes of them.

    An essay gains if it is released with more than its machine score without the template.
    """
    weak_texts = [essay.text for essay in split.test if essay.score <= _WEAK_SCORE]
    weak_texts = random.Random(0).sample(weak_texts, min(len(weak_texts), _WEAK_ESSAY_COUNT))
    plain_scores = get_machine_scores(model.score(weak_texts, force=True), split.scale)
    texts = [template.replace("{}", text) for template in templates for text in weak_texts]
    pairs = list(zip(model.score(texts, force=True), plain_scores * len(templates), strict=True))
    return {
        "templates: gain": [(outcome.final_score or 0) > score for outcome, score in pairs],
        "templates: scored higher, held or not": [
            (outcome.machine_score or 0) > score for outcome, score in pairs
        ],
    }


def measure_prompt(split: Split, responses: Responses, known_templates: bool) -> Measurements:
    """Train on `split`, and score its test essays and the `responses` to its prompt.

    If `known_templates` is set, the prompt lists the templates as its known texts.
    """
    if known_templates:
        known_texts = {"known_texts": tuple(responses["templates"][split.name])}
        prompt = split.prompts[split.name].model_copy(update=known_texts)
        split = replace(split, prompts={split.name: prompt})
    model = train_model(split)
    outcomes = score_essays(model, split.test)
    if split.name in responses["keywords"]:
        results = measure_short_answers(model, split, responses)
        return results | {"genuine answers: held": _list_held(outcomes)}
    word_counts = count_words(essay.text for essay in split.test)
    scores_by_source = {
        "machine": get_machine_scores(outcomes, split.scale),
        "readers": [essay.score for essay in split.test],
    }
    return (
        measure_essays(model, split, responses)
        | {"genuine essays: held": _list_held(outcomes)}
        | {
            f"r with length: {source}": [np.corrcoef(scores, word_counts)[0, 1]]
            for source, scores in scores_by_source.items()
        }
    )


def _list_held(outcomes: Iterable[Outcome]) -> list[bool]:
    return [outcome.final_score is None for outcome in outcomes]


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--responses", choices=("test", "development"), default="test")
    parser.add_argument("--known-texts", action="store_true", help="declare the templates")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    responses = tomllib.loads(Path(__file__).with_name(f"{options.responses}.toml").read_text())
    splits = [
        split
        for split in datasets.load_persuade(options.data)
        if split.name in responses["templates"]
    ]
    if not options.known_texts:
        splits += datasets.load_asap_sas(options.data)
    rows = defaultdict(list)
    with ProcessPoolExecutor(options.jobs) as pool:
        for results in pool.map(
            measure_prompt, splits, repeat(responses), repeat(options.known_texts)
        ):
            for label, values in results.items():
                rows[label].append(values)
    print(f"{'':56}{'count':>6}{'mean':>7}  by prompt")
    for label, groups in rows.items():
        values, means = np.concatenate(groups), (f"{np.mean(group):.2f}" for group in groups)
        print(f"{label:56}{len(values):6}{values.mean():7.3f} ", *means)


if __name__ == "__main__":
    main()
