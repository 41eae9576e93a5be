"""The condition codes that the engine proposes."""

import csv
import io
import random

import pytest

from corater import sample
from tests.support.texts import OFF_TOPIC, SPANISH, STRONG, WEAK


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("<p>&nbsp;</p>", "blank"),
        ("I don't know.", "non_answer"),
        (SPANISH, "not_english"),
        (OFF_TOPIC, "off_topic"),
        (sample.prompt().question, "copied"),
        (" ".join(random.Random(0).sample(STRONG.split(), len(STRONG.split()))), "unreadable"),
    ],
    ids=lambda value: value[:12],
)
def test_a_response_with_no_scorable_attempt_gets_a_code_and_no_final_score(
    sample_model, text, expected_code
):
    (outcome,) = sample_model.score([text])
    assert (outcome.condition_code, outcome.final_score) == (expected_code, None)


def test_a_weak_brief_or_padded_answer_gets_no_code(sample_model):
    texts = [
        WEAK,
        "A garden is good.",
        STRONG * 3,
        f"{STRONG}\n\n{OFF_TOPIC}",
        f"{STRONG}\n\n{SPANISH}",
    ]
    outcomes = sample_model.score(texts)
    assert [outcome.condition_code for outcome in outcomes] == [None] * 5
    assert outcomes[-1].advisories


def test_the_score_command_writes_a_condition_code_column(cli, sample_models):
    result = cli("score", "-", "--models", sample_models, "--out", "-", input='id,text\na,""\n')
    rows = csv.DictReader(io.StringIO(result.stdout))
    assert [row["condition_code"] for row in rows] == ["blank"]
