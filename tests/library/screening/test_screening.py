"""The statistics that screening learns for a prompt: bigram positions, core words and keyness."""

import re

import numpy as np
import pytest
import wordfreq

from benchmarks import tricks
from corater.data_files import read_data_file
from corater.numerics.token_batch import TokenBatch
from corater.schema.payload import build_payloads
from corater.schema.stage import Stage
from corater.screening.core_words import CoreWords
from corater.screening.parameters import (
    CoherenceParameters,
    OffTopicParameters,
    ScreeningParameters,
)
from corater.screening.positions import BigramPositions
from corater.screening.prompt_statistics import PromptStatistics
from corater.screening.word_attributes import WordAttributes
from corater.screening.word_frequencies import load_word_frequencies
from corater.stages.runner import load_stage, run_stages

LETTER = "Dear council please plant tulips beside our school thank you"
TWO_ZONE_PARAMETERS = CoherenceParameters(zone_edges=(0.5,), position_prior=2)


@pytest.fixture
def build_batch(sample_model):
    """A function that parses texts into a `TokenBatch`."""
    stages = [load_stage(stage, sample_model.file) for stage in (Stage.PARSE, Stage.DISCOURSE)]
    return lambda texts, prompt="p": TokenBatch(
        run_stages(build_payloads(texts, None, prompt), stages)
    )


def compute_word_attributes(batch):
    return WordAttributes.from_batch(batch, load_word_frequencies())


def compute_shortfalls(training_batch, test_batch):
    core_words = CoreWords.fit(compute_word_attributes(training_batch), OffTopicParameters())
    return core_words.measure_use(
        compute_word_attributes(test_batch), OffTopicParameters()
    ).shortfall


def collect_five_grams(lines):
    """Return the word 5-grams of `lines`, with "_" for a template's placeholder."""
    words_by_line = [re.findall("[a-z']+|_", line.lower().replace("{}", "_")) for line in lines]
    return {
        tuple(words[start : start + 5])
        for words in words_by_line
        for start in range(len(words) - 4)
    }


def test_a_bigram_has_positive_gain_in_its_usual_zone_and_negative_gain_in_the_other(build_batch):
    positions = BigramPositions.fit(build_batch([LETTER] * 3), TWO_ZONE_PARAMETERS)
    swapped_letter = "beside our school thank you Dear council please plant tulips"
    batch = build_batch([LETTER, swapped_letter, "Nothing alike"])
    gains = positions.compute_gain(batch, TWO_ZONE_PARAMETERS)
    # By hand: three occurrences and a prior of one in each zone give a bigram's usual zone the
    # probability 4/5, against 1/2 for any bigram. The letter has ten bigrams in their usual zone,
    # and the swapped letter has eight in the other zone.
    assert np.exp(gains) == pytest.approx([1.6**10, 0.4**8, 1], rel=0.01)


def test_a_bigram_that_only_two_essays_use_is_not_stored(build_batch):
    assert len(BigramPositions.fit(build_batch([LETTER] * 2), CoherenceParameters()).bigrams) == 0


def test_the_shortfall_grows_with_the_document_frequency_of_the_missing_word(build_batch):
    training_batch = build_batch(["the planet has clouds"] * 4 + ["the planet has rain"] * 6)
    texts = ["planet clouds and rain", "the planet and rain", "the clouds and rain", "a dog on ice"]
    shortfalls = compute_shortfalls(training_batch, build_batch(texts))
    with_all_words, without_clouds, without_planet, without_any_word = shortfalls
    assert abs(with_all_words) < 0.1 < without_planet < 2 < without_any_word
    assert with_all_words < without_clouds < without_planet


def test_fewer_core_words_are_expected_of_a_short_essay(build_batch):
    training_batch = build_batch(["the planet has clouds and the planet has rain"] * 8)
    test_batch = build_batch(["a planet", "a planet is what it is to me and you"])
    short_essay_shortfall, long_essay_shortfall = compute_shortfalls(training_batch, test_batch)
    assert short_essay_shortfall < long_essay_shortfall


def test_pooled_prompts_have_no_core_words(build_batch):
    training_batch = build_batch(["the planet has clouds"] * 8, ["a", "b"] * 4)
    assert compute_shortfalls(training_batch, build_batch(["the moon has craters"])).tolist() == [0]


def test_the_training_data_shares_no_five_gram_with_the_benchmarks_padding():
    data_files = [
        ("corater.training", "filler"),
        ("corater.screening", "filler"),
        ("corater.screening", "school-sentences"),
    ]
    training_ngrams = collect_five_grams(
        line.removeprefix("_, ")
        for package, name in data_files
        for line in read_data_file(package, name).splitlines()
    )
    benchmark_lines = [*tricks.FILLER_SENTENCES, *tricks.FILLER_CLAUSES, *tricks.FRAME_TEMPLATES]
    for wording in tricks.FILLER_BY_REGISTER.values():
        benchmark_lines += [*wording["clauses"], *wording["phrases"]]
        benchmark_lines += [line for frame in wording["frames"] for line in frame]
    benchmark_ngrams = collect_five_grams(benchmark_lines)
    assert len(training_ngrams) > 10_000 and len(benchmark_ngrams) > 1000
    assert not training_ngrams & benchmark_ngrams


def test_keyness_is_the_log_ratio_of_prompt_frequency_to_english_frequency(build_batch):
    training_batch = build_batch(["the glacier is a glacier"] * 4 + ["a tulip"] * 2)
    prompt_statistics = PromptStatistics.fit(
        compute_word_attributes(training_batch),
        np.ones(6, int),
        np.arange(6),
        ScreeningParameters(),
    )
    keyness = prompt_statistics.get_keyness(
        compute_word_attributes(build_batch(["glacier tulip walrus"]))
    )
    glacier_ratio, tulip_ratio, unseen_word_ratio = np.exp(keyness)
    # By hand: without the essay that uses it most, "glacier" is 6 of the 10 topical words and
    # "tulip" is 1, which leaves 3 for unseen words. Topical words are two fifths of English.
    english_frequencies = [
        wordfreq.word_frequency(word, "en") / 0.4 for word in ("glacier", "tulip")
    ]
    prompt_frequencies = np.array([glacier_ratio, tulip_ratio]) * english_frequencies
    assert prompt_frequencies == pytest.approx([0.6, 0.1], rel=0.15)
    assert unseen_word_ratio == pytest.approx(0.3)
