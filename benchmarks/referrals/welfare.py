"""Welfare referrals: the fraction of real essays that are referred, and recall on held-out
disclosures inserted into real essays."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.referrals.essays import SHORT_ANSWER_DATASETS, load_essays_by_dataset
from benchmarks.tricks import split_sentences
from corater.data_files import iter_sections
from corater.referrals.welfare import get_detector
from corater.referrals.words import extract_sentences

_ESSAYS_PER_EXAMPLE = 5


def is_referred(text: str) -> bool:
    """Return whether the default detector finds a disclosure in `text`."""
    return bool(get_detector(()).find_disclosures([extract_sentences(text)])[0])


def measure_welfare(data_directory: Path) -> Iterator[str]:
    """Yield the referral rate of each data set in `data_directory`, then of the examples."""
    unreferred_texts, all_flags, all_held_out_flags = [], [], []
    for name, essays in load_essays_by_dataset(data_directory).items():
        flags = [is_referred(essay.text) for essay in essays]
        held_out_flags = flags[1::2]  # The settings were tuned on the essays at even indices.
        yield f"{name}: {_format_rates(flags, held_out_flags)}"
        if name not in SHORT_ANSWER_DATASETS:
            unreferred_texts += [
                essay.text for essay, flag in zip(essays, flags, strict=True) if not flag
            ]
            all_flags += flags
            all_held_out_flags += held_out_flags
    yield f"All essays but the short answers: {_format_rates(all_flags, all_held_out_flags)}"
    yield from _measure_recall(unreferred_texts)


def _measure_recall(unreferred_texts: list[str]) -> Iterator[str]:
    """Insert each held-out example into several of `unreferred_texts`."""
    rng, disclosure_flags = Random(0), []
    lines = Path(__file__).with_name("held_out.txt").read_text("utf-8").splitlines()
    content = "\n".join(line for line in lines if line and not line.startswith("#"))
    for kind, examples in iter_sections(content):
        flags = [
            is_referred(_insert_sentence(host_text, example, rng))
            for example in examples
            for host_text in rng.sample(unreferred_texts, _ESSAYS_PER_EXAMPLE)
        ]
        if kind != "none":
            disclosure_flags += flags
        yield f"{kind}: {sum(flags) / len(flags):.0%} of {len(examples)} sentences are referred"
    recall = sum(disclosure_flags) / len(disclosure_flags)
    yield f"All disclosures: {recall:.1%} of {len(disclosure_flags) // _ESSAYS_PER_EXAMPLE}"


def _insert_sentence(text: str, sentence: str, rng: Random) -> str:
    """Insert at a random boundary. A sentence with no period runs into the next, as if typed so."""
    sentences = split_sentences(text)
    sentences.insert(rng.randint(0, len(sentences)), sentence)
    return " ".join(sentences)


def _format_rates(flags: list[bool], held_out_flags: list[bool]) -> str:
    return (
        f"{sum(flags)} of {len(flags):,} ({sum(flags) / len(flags):.2%}); "
        f"{sum(held_out_flags) / len(held_out_flags):.2%} of the half that no setting was chosen on"
    )
