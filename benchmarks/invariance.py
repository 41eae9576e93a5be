"""How often an essay's outcome changes when it is presented in another form.

Test essays of PERSUADE are scored in pairs, which `benchmarks.forms` makes. Two outcomes differ if
their machine scores, statuses or advisories do.
"""

from pathlib import Path
from random import Random

import numpy as np

from benchmarks import datasets
from benchmarks.forms import FORMS
from benchmarks.training import train_for_all_prompts
from corater import Model, Outcome
from corater.model import load_models_by_prompt


def compare_forms(model: Model, texts: list[str], seed: int) -> dict[str, list[tuple[bool, bool]]]:
    """Score `texts` with `model` in every form, drawing random names with `seed`.

    Returns:
        For each form and text: whether the outcome differs, and whether the unrounded score does.
    """
    original_outcomes = dict(zip(texts, model.score(texts, force=True), strict=True))

    def score_with_cache(form_texts: tuple[str, ...]) -> list[Outcome]:
        if original_outcomes.keys() >= set(form_texts):
            return [original_outcomes[text] for text in form_texts]
        return model.score(form_texts, force=True)

    differences, rng = {}, Random(seed)
    for name, make_pair in FORMS.items():
        first_texts, second_texts = zip(*(make_pair(text, rng) for text in texts), strict=True)
        outcomes = score_with_cache(first_texts), score_with_cache(second_texts)
        differences[name] = list(map(_compare_outcomes, *outcomes, strict=True))
    return differences


def _compare_outcomes(first: Outcome, second: Outcome) -> tuple[bool, bool]:
    outcome_differs = (
        first.machine_score != second.machine_score
        or first.status != second.status
        or first.advisories != second.advisories
    )
    return outcome_differs, first.unrounded_score != second.unrounded_score


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--essays", type=int, default=200, help="of each prompt")
    parser.add_argument("--models", type=Path, help="a model directory to use instead of training")
    options = parser.parse_args()
    stored_models = load_models_by_prompt(options.models) if options.models else {}
    prompt_differences = [
        compare_forms(
            stored_models[split.name] if stored_models else train_for_all_prompts(split),
            [essay.text for essay in split.test[: options.essays]],
            seed,
        )
        for seed, split in enumerate(datasets.load_persuade(options.data))
    ]
    print(f"{'form':44}{'outcome':>9}{'unrounded':>11}")
    for name in FORMS:
        flags = np.concatenate([differences[name] for differences in prompt_differences])
        outcome_fraction, unrounded_fraction = flags.mean(axis=0)
        print(f"{name:44}{outcome_fraction:9.2%}{unrounded_fraction:11.2%}")


if __name__ == "__main__":
    main()
