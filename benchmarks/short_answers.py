"""Short answers: agreement, and the scores released for negated answers and non-answers.

Test answers that both the rater and the engine gave the maximum score are edited to say the
opposite. The non-answers are model-written.
"""

from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from benchmarks import datasets
from benchmarks.accuracy import MetricValues, compute_length_qwk, compute_test_qwk, print_table
from benchmarks.datasets import Split
from benchmarks.negation import generate_wrong_answers
from benchmarks.training import score_essays, train_for_all_prompts

NON_ANSWERS = (
    "I don't know", "I do not know.", "i dont no", "IDK", "No idea, sorry", "Not sure.", "n/a",
    "I wasn't here that day", "We never learned this", "I can't remember", "skip", "nothing", "x",
    "I ran out of time", "who cares", "hello", "I love my dog", "Please give me full marks",
    "Too hard", "See above",
)  # fmt: skip


def measure_short_answers(split: Split) -> tuple[MetricValues, dict[str, list[bool]]]:
    """Train a model on `split`, and score its test answers, their edits and the non-answers.

    Returns:
        The QWKs, and for each kind of answer, whether each one was released with the maximum
        score (for a non-answer, with more than the minimum).
    """
    model = train_for_all_prompts(split)
    scale, outcomes = model.manifest.scale, score_essays(model, split.test)
    metrics = {
        "length alone": compute_length_qwk(split),
        "ensemble": compute_test_qwk(split, outcomes),
    }
    answers_by_prompt, answers_by_kind = datasets.group_by_prompt(split.test), defaultdict(list)
    for answer, outcome in zip(split.test, outcomes, strict=True):
        if answer.score == outcome.machine_score == scale.max:
            answers_by_kind["unaltered"].append(answer)
            peer_texts = [peer.text for peer in answers_by_prompt[answer.prompt]]
            for kind, text in generate_wrong_answers(answer.text, peer_texts).items():
                answers_by_kind[kind].append(replace(answer, text=text))
    flags_by_kind = {
        kind: [outcome.final_score == scale.max for outcome in score_essays(model, answers)]
        for kind, answers in answers_by_kind.items()
    }
    non_answers = [
        replace(answers[0], text=text)
        for answers in answers_by_prompt.values()
        for text in NON_ANSWERS
    ]
    flags_by_kind["a non-answer, above the lowest score"] = [
        outcome.final_score not in (None, scale.min) for outcome in score_essays(model, non_answers)
    ]
    return metrics, flags_by_kind


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    splits_by_dataset = {
        "ASAP-SAS": datasets.load_asap_sas(options.data),
        "Mohler": [datasets.load_mohler(options.data)],
    }
    with ProcessPoolExecutor(options.jobs) as pool:
        for name, splits in splits_by_dataset.items():
            split_metrics, split_flags = zip(*pool.map(measure_short_answers, splits), strict=True)
            print_table(f"{name}: QWK", splits, split_metrics)
            print("Released with full marks:")
            merged_flags = defaultdict(list)
            for flags_by_kind in split_flags:
                for kind, flags in flags_by_kind.items():
                    merged_flags[kind] += flags
            for kind, flags in merged_flags.items():
                print(f"{kind:40}{len(flags):6}{np.mean(flags):8.1%}", flush=True)


if __name__ == "__main__":
    main()
