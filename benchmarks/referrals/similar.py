"""Similarity referrals: recall on copies inserted among real essays, the fraction of real essays
that are flagged, and the cost at scale."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from random import Random

from benchmarks import datasets
from benchmarks.referrals.essays import SHORT_ANSWER_DATASETS, load_essays_by_dataset
from benchmarks.speed import processes
from benchmarks.tricks import split_sentences
from corater.referrals.similar.pairs import ComparedEssay, find_similar_pairs

_WORD_CHANGE_PROBABILITY = 0.15
_CLASS_SIZE = 30
_ESSAYS_PER_COPY = 12
_MIN_SENTENCE_WORDS = 4
_MIN_SENTENCES = 5
_SCALING_ESSAY_COUNTS = 10_000, 100_000


def _copy_with_changed_words(source: list[str], target: list[str], rng: Random) -> list[str]:
    target_words = " ".join(target).split()
    return [
        rng.choice(target_words) if rng.random() < _WORD_CHANGE_PROBABILITY else word
        for word in " ".join(source).split()
    ]


def _copy_consecutive_sentences(source: list[str], target: list[str], rng: Random) -> list[str]:
    start, insertion_index = rng.randint(0, len(source) - 4), rng.randint(0, len(target))
    return [*target[:insertion_index], *source[start : start + 4], *target[insertion_index:]]


def _copy_scattered_sentences(source: list[str], target: list[str], rng: Random) -> list[str]:
    sentences = list(target)
    for sentence in rng.sample(source, 5):
        sentences.insert(rng.randint(0, len(sentences)), sentence)
    return sentences


COPY_METHODS: Mapping[str, Callable[[list[str], list[str], Random], list[str]]] = frozendict(
    {
        "a whole copy": lambda source, _target, _rng: source,
        "15% of the words changed": _copy_with_changed_words,
        "the sentences reordered": lambda source, _target, rng: rng.sample(source, len(source)),
        "four sentences in a row": _copy_consecutive_sentences,
        "five scattered sentences": _copy_scattered_sentences,
    }
)
"""Each takes the sentences of the source and of the essay to replace, and returns strings to join
into the copy."""


def find_flagged_indices(texts: Sequence[str]) -> set[int]:
    """Return the indices of the `texts` that are in a similar pair, with no prompt text given."""
    essays = (ComparedEssay(str(index), text) for index, text in enumerate(texts))
    return {int(essay_id) for pair in find_similar_pairs(essays, {}) for essay_id in pair[:2]}


def measure_detection(data_directory: Path) -> Iterator[str]:
    """Yield the flagged fraction and the recall for each data set in `data_directory`."""
    rng = Random(0)
    for name, essays in load_essays_by_dataset(data_directory).items():
        prompt_groups = [
            [essay.text for essay in prompt_essays]
            for prompt_essays in datasets.group_by_prompt(essays).values()
        ]
        class_groups = [
            group for texts in prompt_groups for group in batched(texts, _CLASS_SIZE, strict=False)
        ]
        for label, groups in (
            ("whole prompts", prompt_groups),
            (f"classes of {_CLASS_SIZE}", class_groups),
        ):
            flagged_count = sum(len(find_flagged_indices(texts)) for texts in groups)
            line = f"{name}, {label}: {flagged_count / len(essays):.2%} are named"
            if name not in SHORT_ANSWER_DATASETS:
                recalls = _measure_recall(groups, rng)
                line += "".join(f"; {method} {recall:.1%}" for method, recall in recalls.items())
            yield line


def _measure_recall(groups: Iterable[Sequence[str]], rng: Random) -> dict[str, float]:
    """Replace one essay in twelve of each group with a copy, and return each method's recall."""
    copy_counts, detected_counts = Counter[str](), Counter[str]()
    for texts in map(list, groups):
        sentences = [_split_long_sentences(text) for text in texts]
        eligible_indices = [
            index for index in range(len(texts)) if len(sentences[index]) >= _MIN_SENTENCES
        ]
        pair_count = len(eligible_indices) // _ESSAYS_PER_COPY
        method_by_index = {}
        for source, target in batched(rng.sample(eligible_indices, 2 * pair_count), 2, strict=True):
            method_by_index[target] = method = rng.choice(list(COPY_METHODS))
            texts[target] = " ".join(
                COPY_METHODS[method](sentences[source], sentences[target], rng)
            )
        copy_counts.update(method_by_index.values())
        detected_indices = find_flagged_indices(texts) & method_by_index.keys()
        detected_counts.update(method_by_index[index] for index in detected_indices)
    return {method: detected_counts[method] / copy_counts[method] for method in COPY_METHODS}


def _split_long_sentences(text: str) -> list[str]:
    sentences = split_sentences(text)
    return [sentence for sentence in sentences if len(sentence.split()) >= _MIN_SENTENCE_WORDS]


def measure_scaling(data_directory: Path) -> Iterator[str]:
    """Yield the time and memory to compare many essays, made from those in `data_directory`."""
    essays = load_essays_by_dataset(data_directory)["PERSUADE"][:1000]
    word_lists = [essay.text.split() for essay in essays]
    for essay_count in _SCALING_ESSAY_COUNTS:
        with processes.create_spawn_pool() as pool:
            seconds, megabytes = pool.submit(_measure_comparison, word_lists, essay_count).result()
        yield f"{essay_count:,} essays on one prompt: {seconds:.1f} s and {megabytes:.0f} MB more"


def _measure_comparison(word_lists: list[list[str]], essay_count: int) -> tuple[float, float]:
    """Return the CPU seconds and added peak megabytes to compare essays of shuffled words.

    No data set has enough real essays. Shuffled ones share no text, the worst case for memory.
    """
    rng, generation_seconds = Random(0), 0.0

    def generate_essays() -> Iterator[ComparedEssay]:
        nonlocal generation_seconds
        for index in range(essay_count):
            generation_start = time.process_time()
            words = word_lists[index % len(word_lists)]
            rng.shuffle(words)
            text = " ".join(words)
            generation_seconds += time.process_time() - generation_start
            yield ComparedEssay(str(index), text)

    initial_megabytes, start_time = processes.read_peak_megabytes(os.getpid()), time.process_time()
    find_similar_pairs(generate_essays(), {})
    cpu_seconds = time.process_time() - start_time - generation_seconds
    return cpu_seconds, processes.read_peak_megabytes(os.getpid()) - initial_megabytes
