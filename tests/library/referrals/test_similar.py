"""Detection of similar essays. Texts are random words, so they share only what a test copies."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.numerics.hashing import hash_byte_strings, hash_ngrams
from corater.referrals.highlights import highlight_shared_text
from corater.referrals.similar import (
    EssayComparator,
    PromptContext,
    find_training_copies,
    fingerprint_training_essays,
)
from corater.referrals.similar.fingerprints import NGRAM_LENGTH, WINDOW_SIZE, compute_fingerprints
from corater.referrals.similar.pairs import ComparedEssay, find_similar_pairs
from corater.referrals.words import extract_spaced_words
from corater.schema.prompt import Prompt
from tests.support.texts import generate_random_sentences


def generate_essay(seed, sentence_count=20):
    return " ".join(generate_random_sentences(seed, sentence_count))


def find_pairs(*texts, contexts=None, **columns):
    """Return the shared fraction of each similar pair, by (index, index of the earlier text)."""
    essays = [
        ComparedEssay(str(index), text, **{name: values[index] for name, values in columns.items()})
        for index, text in enumerate(texts)
    ]
    similar_pairs = find_similar_pairs(essays, contexts or {})
    return {(int(pair.id), int(pair.other_id)): pair.share for pair in similar_pairs}


@given(st.lists(st.lists(st.sampled_from([b"a", b"b", b"c", b"d"]), max_size=30), max_size=4))
def test_fingerprints_are_the_minimum_hash_of_each_window_in_any_batch(texts):
    fingerprints = compute_fingerprints([b" ".join(words) for words in texts])
    for index, words in enumerate(texts):
        hashes = hash_ngrams(hash_byte_strings(words), NGRAM_LENGTH).tolist()
        windows = (
            hashes[max(end - WINDOW_SIZE, 0) : end] for end in range(1, len(hashes) + WINDOW_SIZE)
        )
        assert fingerprints.hashes[fingerprints.essays == index].tolist() == sorted(
            set(map(min, filter(None, windows)))
        )


def test_full_copy_is_detected_despite_markup_case_and_homoglyphs():
    with_homoglyphs = generate_essay(1).upper().replace("A", "\u0410", 9)
    obfuscated_copy = "<p>" + with_homoglyphs.replace(". ", "</p><p>")
    assert find_pairs(generate_essay(1), generate_essay(2), obfuscated_copy) == {(2, 0): 1}


@pytest.mark.parametrize("copy_kind", ["reworded", "reordered", "paragraph", "scattered"])
def test_partial_copy_is_detected(copy_kind):
    source_sentences = generate_random_sentences(1, 20)
    original_sentences = generate_random_sentences(3, 20)
    copy = {
        "reworded": [
            word if index % 7 else "thing"
            for index, word in enumerate(" ".join(source_sentences).split())
        ],
        "reordered": source_sentences[::-1],
        "paragraph": original_sentences[:10] + source_sentences[5:9] + original_sentences[10:],
        "scattered": random.Random(0).sample(original_sentences + source_sentences[::4], 25),
    }[copy_kind]
    shared_fractions = find_pairs(generate_essay(1), generate_essay(2), " ".join(copy))
    assert list(shared_fractions) == [(2, 0)]
    if copy_kind in ("paragraph", "scattered"):
        assert shared_fractions[2, 0] < 0.25
    else:
        assert shared_fractions[2, 0] > 0.3


def test_thirty_copies_form_one_group_across_batches():
    texts = [
        generate_essay(0) if index % 20 == 0 else generate_essay(index, 5) for index in range(600)
    ]
    assert find_pairs(*texts) == {(index, 0): 1 for index in range(20, 600, 20)}


def test_prompt_passage_and_widely_quoted_text_are_ignored():
    quoting_texts = [f"{generate_essay(seed, 30)} {generate_essay(99, 5)}" for seed in range(10)]
    contexts = {"": PromptContext().with_prompts([Prompt(passage=generate_essay(99, 5))])}
    assert list(find_pairs(*quoting_texts[:2])) == [(1, 0)]
    assert find_pairs(*quoting_texts[:2], contexts=contexts) == find_pairs(*quoting_texts) == {}
    assert list(find_pairs(*quoting_texts, quoting_texts[3])) == [(10, 3)]


def test_text_common_in_training_essays_is_ignored():
    quoting_texts = [f"{generate_essay(seed, 30)} {generate_essay(99, 5)}" for seed in range(12)]
    fingerprints = fingerprint_training_essays(quoting_texts[:10], [])
    contexts = {"": PromptContext(training_fingerprints=fingerprints)}
    assert find_pairs(*quoting_texts[10:], contexts=contexts) == {}
    (match,) = find_training_copies(
        [extract_spaced_words(quoting_texts[10]), extract_spaced_words(quoting_texts[4])],
        fingerprints,
    )
    assert match[:3] == (1, 4, 1)


def test_identical_short_answers_and_blanks_are_not_paired():
    answer = "A stack is last in, first out, and a queue is first in, first out, like a line."
    assert find_pairs(answer, answer, answer, "", "") == {}


def test_only_other_candidates_with_the_same_prompt_and_sitting_are_compared():
    copies = [generate_essay(1)] * 3
    assert list(find_pairs(*copies, candidate=["ann", "ann", "bo"])) == [(2, 0)]
    assert list(find_pairs(*copies, sitting=["may", "june", "may"])) == [(2, 0)]
    assert list(find_pairs(*copies, prompt=["p", "q", "q"])) == [(2, 1)]


def test_removed_essay_leaves_no_fingerprints():
    comparator = EssayComparator(PromptContext())
    comparator.add_essays(
        [extract_spaced_words(generate_essay(1)), extract_spaced_words(generate_essay(2))],
        [None, None],
    )
    comparator.index.remove_essays(np.array([True, False]))
    assert (
        comparator.index.to_table().keys.tolist()
        == compute_fingerprints([extract_spaced_words(generate_essay(2))]).hashes.tolist()
    )
    matches = comparator.add_essays(
        [extract_spaced_words(generate_essay(1)), extract_spaced_words(generate_essay(2))],
        [None, None],
    )
    assert [match[:2] for match in matches] == [(3, 1)]


def test_shared_text_is_highlighted():
    shared_text = "It's the very same run of words"
    highlighted = highlight_shared_text(
        f"{generate_essay(1, 2)} {shared_text}. {generate_essay(2, 2)}",
        f"{generate_essay(3)} {shared_text}",
    )
    assert [
        highlighted.text[highlight.start : highlight.end] for highlight in highlighted.marks
    ] == [shared_text]
