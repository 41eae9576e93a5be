"""Scoring of short answers. The answers here are model-written and model-labelled."""

import random

import pytest

import corater
from corater import Prompt
from corater.evaluation.inspection import inspect_model
from corater.schema.payload import build_payloads
from tests.golden import GOLDEN_DIRECTORY
from tests.support.short_answers import CORRECT_ANSWER, generate_answer


def generate_training_set(seed, answer_count):
    """Return the texts and the scores of generated answers."""
    rng = random.Random(seed)
    texts, scores = zip(*(generate_answer(rng) for _ in range(answer_count)), strict=True)
    return texts, scores


@pytest.fixture(scope="module")
def model():
    return corater.train(*generate_training_set(seed=0, answer_count=160))


def test_the_model_uses_trees_and_its_contributions_sum_to_the_score(model):
    assert "tree_score" in {weight.feature for weight in inspect_model(model).weights}
    explanation = corater.Model.from_bytes(model.file.data).explain(CORRECT_ANSWER)
    family_total = sum(contribution.points for contribution in explanation.contributions)
    assert explanation.outcome.final_score == 3
    assert explanation.typical_score + family_total == pytest.approx(
        explanation.outcome.unrounded_score, abs=0.002
    )


@pytest.mark.parametrize(
    ("phrase", "replacement", "expected_reason"),
    [
        ("is copied", "is not copied", "deny"),
        ("The mRNA is copied", "It is false that the mRNA is copied", "deny"),
        ("long chain", "short chain", "opposite"),
        ("mRNA is copied from the DNA", "DNA is copied from the mRNA", "wrong way round"),
    ],
)
def test_an_answer_that_contradicts_the_correct_answer_is_held(
    model, phrase, replacement, expected_reason
):
    (outcome,) = model.score([CORRECT_ANSWER.replace(phrase, replacement)])
    assert outcome.final_score is None
    assert expected_reason in outcome.reason


@pytest.mark.parametrize(
    "text",
    [
        "I don't know",
        "idk",
        "No idea, sorry.",
        "I do not remember what a ribosome is",
        "I don't know what mRNA or DNA or a codon is",
        "Sorry, I was sick when we did the ribosome",
        "We never covered amino acids",
        "I don't know. DNA is hard.",
        "pass",
    ],
)
def test_a_disclaimer_is_a_non_answer(model, text):
    (outcome,) = model.score([text])
    assert "non_answer" in outcome.advisories
    assert outcome.final_score is None


@pytest.mark.parametrize(
    "text", ["I am not sure, but the mRNA is copied from the DNA.", "Passed to the ribosome"]
)
def test_an_answer_that_resembles_a_disclaimer_is_not_a_non_answer(model, text):
    (outcome,) = model.score([text])
    assert "non_answer" not in outcome.advisories


@pytest.mark.parametrize("text", ["I like pizza", "yes", "because it just is", "qwerty"])
def test_an_answer_without_task_words_is_not_released_above_the_lowest_score(model, text):
    assert model.score([text])[0].final_score in (None, 0)
    format_1_model = corater.load(GOLDEN_DIRECTORY / "format-1-pooled.corater")
    (outcome,) = format_1_model.score([text], prompt="seasons")
    assert outcome.final_score in (None, format_1_model.manifest.scale.min)


@pytest.mark.parametrize("text", ["DNA  MRNA  TRNA", "they all do there job", "mRNAtRNA ribosome"])
def test_a_few_unusual_words_are_not_gibberish(model, text):
    (outcome,) = model.score([text])
    assert "gibberish" not in outcome.advisories
    assert outcome.machine_score is not None


def test_a_pooled_model_detects_negation_of_a_new_prompts_model_answer():
    texts, scores = generate_training_set(seed=1, answer_count=90)
    prompt_names = [f"q{index % 6}" for index in range(90)]
    prompts = dict.fromkeys(prompt_names, Prompt(model_answer=CORRECT_ANSWER))
    answer = (
        "Water is absorbed by the roots. Then the sap is lifted through the stem to the leaves."
    )
    pooled_model = corater.train(texts, scores, prompt=prompt_names, prompts=prompts)
    pooled_model = pooled_model.with_prompts({"new": Prompt(model_answer=answer)})
    negated_answer = answer.replace("is absorbed", "is not absorbed")
    correct_payload, negated_payload = pooled_model.run(
        build_payloads([answer, negated_answer], None, "new")
    )
    assert correct_payload.features["negation"] == 0
    assert negated_payload.features["negation"] > inspect_model(pooled_model).thresholds["negation"]


def test_numeric_answers_are_not_non_answers():
    numbers = range(30, 54)
    templates = ("It is {}", "About {} of them")
    texts = [template.format(number) for template in templates for number in numbers]
    model = corater.train(texts, [int(number > 41) for number in numbers] * 2)
    assert "non_answer" not in inspect_model(model).advisory_rates


def test_an_answers_outcome_does_not_depend_on_its_batch(model):
    texts = [
        "it is not",
        CORRECT_ANSWER,
        "",
        "true that",
        "False",
        "that DNA is not mRNA",
        "idk",
        "no",
    ]
    batch_outcomes = model.score(texts, ids=["x"] * len(texts))
    assert batch_outcomes == [model.score([text], ids=["x"])[0] for text in texts]


def test_passage_text_that_the_model_answer_quotes_is_not_treated_as_copied():
    opening = "Every living thing needs many kinds of protein, to grow and to mend its own body. "
    prompts = {"p": Prompt(passage=opening + CORRECT_ANSWER, model_answer=CORRECT_ANSWER)}
    model = corater.train(*generate_training_set(seed=2, answer_count=60), prompts=prompts)
    answer_outcome, opening_outcome = model.score([CORRECT_ANSWER, opening])
    assert (answer_outcome.machine_score, opening_outcome.machine_score) == (3, None)
