"""The sample essays and prompt that are shipped with the library."""

import re
from collections import Counter

from corater import sample
from corater.schema.scale import Scale


def test_the_essay_ids_are_sequential():
    expected_ids = [f"s{number:03}" for number in range(1, 121)]
    assert [essay.id for essay in sample.essays()] == expected_ids


def test_each_block_of_twelve_essays_has_the_same_score_distribution():
    scores = [essay.score for essay in sample.essays()]
    for start in range(0, 120, 12):
        assert Counter(scores[start : start + 12]) == {1: 1, 2: 2, 3: 3, 4: 3, 5: 2, 6: 1}


def test_no_sentence_occurs_in_two_essays():
    essay_counts = Counter(
        sentence
        for essay in sample.essays()
        for sentence in {text.strip().lower() for text in re.split(r'[.!?]+"?|\n', essay.text)}
        if sentence
    )
    assert [sentence for sentence, count in essay_counts.items() if count > 1] == []


def test_the_prompt_has_a_question_a_model_answer_and_a_scale():
    prompt = sample.prompt()
    assert "community garden or a car park" in prompt.question
    assert prompt.model_answer
    assert prompt.scale == Scale(min=1, max=6, step=1)
