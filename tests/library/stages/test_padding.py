"""Screening's evidence for small amounts of fluent padding. The padding here is model-written."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tricks import split_sentences
from corater.numerics.hashing import hash_words
from corater.numerics.token_batch import TokenBatch
from corater.schema.payload import build_payloads
from corater.schema.stage import Stage
from corater.screening.bigrams import BigramModels
from corater.screening.padding import PaddingEvidence
from corater.screening.parameters import SmoothingParameters
from corater.stages import content
from corater.stages.runner import load_stage, run_stages
from tests.support.texts import OFF_TOPIC, STRONG

FILLER_CLAUSE = "as any sensible observer would surely concede"
RESTATEMENT = "Many households in the nearby flats have no yard, so a shared plot would help."
OFF_TOPIC_SENTENCE = split_sentences(OFF_TOPIC)[2]
SENTENCES = split_sentences(f"{STRONG} {OFF_TOPIC}")


@pytest.fixture(scope="module")
def screen_texts(sample_model):
    """A function that returns the sample model's `ScreeningResult` for its arguments."""
    stages = [load_stage(stage, sample_model.file) for stage in (Stage.PARSE, Stage.DISCOURSE)]
    content_model = sample_model.file.load_part(Stage.CONTENT, content.ContentModel)
    prompt = next(iter(sample_model.manifest.prompts))
    return lambda *texts: content_model.screening.screen(
        TokenBatch(run_stages(build_payloads(texts, None, prompt), stages))
    )


def insert_clause(clause):
    return STRONG.replace("a classroom.", f"a classroom, {clause}.")


@pytest.mark.parametrize(
    ("kind", "padded_text", "padding_word"),
    [
        ("stray", STRONG.replace(" Although", f" {OFF_TOPIC_SENTENCE} Although"), "boulders"),
        ("filler", insert_clause(FILLER_CLAUSE), "observer"),
        ("restated", f"{STRONG} {RESTATEMENT}", "households"),
    ],
    ids=lambda value: value[:10],
)
def test_padding_raises_its_evidence_and_has_the_highest_token_score(
    screen_texts, kind, padded_text, padding_word
):
    features = screen_texts(STRONG, padded_text).features
    original_evidence, padded_evidence = features[f"{kind}_evidence"]
    assert padded_evidence > original_evidence + 0.5

    result = screen_texts(padded_text)
    token_scores = getattr(result.token_scores, kind)
    words = result.batch.payloads[0].tokens.words.split()
    assert token_scores[words.index(padding_word)] == token_scores.max()


def test_only_the_segments_with_the_highest_odds_are_summed(screen_texts):
    batch = screen_texts("One. Two. Three. Four.", "Five.").batch
    log_odds = np.log([3, 1 / 99, 1, 7, 1])
    evidence = PaddingEvidence.from_log_odds(batch, batch.sentence_index, log_odds, 2)
    assert evidence.by_essay == pytest.approx([np.log(4) + np.log(8), np.log(2)])
    assert evidence.is_suspect[::2].tolist() == [True, False, False, True, True]
    assert np.bincount(batch.essay_index, evidence.by_token) == pytest.approx(evidence.by_essay)


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(SENTENCES)), min_size=2, max_size=3))
def test_an_essays_evidence_does_not_depend_on_its_batch(screen_texts, sentences_by_essay):
    texts = [" ".join(sentences) for sentences in sentences_by_essay]
    batch_features = screen_texts(*texts).features
    single_features = screen_texts(texts[-1]).features
    assert {name: values[-1] for name, values in batch_features.items()} == pytest.approx(
        {name: values[0] for name, values in single_features.items()}
    )


def test_a_bigram_model_interpolates_its_counts_with_english_frequencies(screen_texts):
    parameters = SmoothingParameters(min_ngram_count=2, english_weight=0.5, context_prior=2)
    models = BigramModels.fit(
        hash_words(["glacier", "melts", "glacier", "melts", "glacier", "grows"]), parameters
    )
    words = screen_texts("glacier melts glacier grows").words
    likelihoods = models.compute_likelihoods(words, parameters)
    # By hand: "grows" and "glacier grows" are too rare to store. Two stored bigram occurrences
    # start with "glacier".
    expected_english = 10 ** (words.zipf - 9)
    expected_unigram = (np.array([3, 2, 3, 0]) / 6 + expected_english) / 2
    bigram_counts, context_counts = np.array([0, 2, 2, 0]), np.array([0, 2, 2, 2])
    expected_bigram = (bigram_counts + 2 * expected_unigram) / (context_counts + 2)
    assert np.exp(likelihoods.english) == pytest.approx(expected_english, rel=1e-4)
    assert np.exp(likelihoods.unigram.prompt) == pytest.approx(expected_unigram, rel=1e-4)
    assert np.exp(likelihoods.bigram.prompt) == pytest.approx(expected_bigram, rel=1e-4)


@pytest.mark.parametrize(
    "filler_clause",
    [
        "and honestly nobody in their right mind could say otherwise",
        "which kind of tells you everything you need to know",
        "a circumstance whose wider ramifications are not easily exaggerated",
    ],
)
def test_a_filler_clause_is_detected_in_formal_and_informal_style(screen_texts, filler_clause):
    relevant_clause = "where children could measure how fast the beans grow"
    result = screen_texts(insert_clause(filler_clause), insert_clause(relevant_clause))
    filler_evidence, relevant_evidence = result.features["filler_evidence"]
    assert filler_evidence > relevant_evidence + 1
