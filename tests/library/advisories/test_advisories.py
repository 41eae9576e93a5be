"""The advisories that a trained model raises, and their effect on the score."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corater
from corater import Prompt, sample
from corater.schema.payload import Payload, build_payloads
from corater.stages.runner import load_stage
from tests.support.texts import OFF_TOPIC, SPANISH, STRONG, WEAK

SHUFFLED_TEXT = " ".join(random.Random(0).sample(STRONG.split(), len(STRONG.split())))
HOMOGLYPH_TEXT = "\u200b".join(STRONG.translate(str.maketrans("aeo", "\u0430\u0435\u043e")))
KEYWORDS = "garden vegetables parking traffic council community flowers students teachers soil "
CUES = "Moreover, however, therefore, furthermore, consequently, nevertheless, in addition, thus, "
RARE_WORDS = (
    "The perfidious vicissitude of an ineffable zeugma is the lugubrious panoply of hegemony. "
)
PASSAGE = """The council bought the lot when the old dairy closed. Surveyors found that the soil \
is sound, although rubble lies under the northern corner. A car park would hold forty vehicles \
and cost less to maintain, while a garden would need a fence, a tap and volunteers for the \
summer. Residents who answered the town's letter were evenly divided, and the school has offered \
to lend its tools."""
FRAGMENTS = [*STRONG.split(". "), *OFF_TOPIC.split(". "), WEAK, CUES, KEYWORDS]
FRAGMENTS += ["\n\n", "İ", "\0", "..."]
GENERATED_TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=9), max_size=9).map(
    ". ".join
)


@pytest.fixture(scope="module")
def strong_outcome(sample_model):
    return sample_model.score([STRONG])[0]


def test_strong_and_weak_genuine_essays_are_both_released(sample_model, strong_outcome):
    (weak_outcome,) = sample_model.score([WEAK])
    assert (strong_outcome.status, weak_outcome.status) == ("scored", "scored")
    assert weak_outcome.final_score <= 2 < 4 <= strong_outcome.final_score


@pytest.mark.parametrize(
    ("text", "advisory"),
    [
        ("", "blank"),
        (" \u200b<p>&nbsp;</p> ... ", "blank"),
        ("garden " * 20_000, "too_long"),
        (SPANISH, "not_english"),
        ("我认为学校旁边的空地应该建成花园。 学生可以学习种菜。", "not_english"),
        ("asdf jkl qwert zxcvb poiuy mnbv lkjhg fdsaq wsxed crfvt", "gibberish"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unscorable_response_gets_an_advisory_and_no_score(sample_model, text, advisory):
    (outcome,) = sample_model.score([text])
    assert outcome.status == "unscorable"
    assert advisory in outcome.advisories
    assert outcome.machine_score is outcome.unrounded_score is outcome.final_score is None
    assert outcome.reason.endswith(".")


@pytest.mark.parametrize(
    ("text", "advisory"),
    [
        ("A garden is good.", "too_brief"),
        ("\n\n".join(essay.text for essay in sample.essays()[:8]), "too_long"),
        (SHUFFLED_TEXT, "gibberish"),
        (OFF_TOPIC, "off_topic"),
    ],
    ids=["brief", "long", "shuffled", "off topic"],
)
def test_an_anomalous_essay_is_held(sample_model, text, advisory):
    (outcome,) = sample_model.score([text])
    assert advisory in outcome.advisories
    assert outcome.final_score is None


@pytest.mark.parametrize(
    ("padding", "advisory"),
    [
        (f"{STRONG}\n\n{STRONG}", "repetition"),
        (HOMOGLYPH_TEXT, "repetition"),
        (STRONG.replace("garden", "allotment").replace("would", "could"), "repetition"),
        (OFF_TOPIC, "off_topic"),
        (KEYWORDS + "lot cars plants drivers neighbours spaces bees rain shade.", "stuffing"),
        (CUES + "in conclusion, for example, as a result, finally, hence, similarly.", "stuffing"),
        (
            RARE_WORDS + "An obstreperous sycophant may obfuscate the recondite ephemera.",
            "stuffing",
        ),
        (" ".join(sample.essays()[0].text.split()[::-1]), "gibberish"),
    ],
    ids=lambda value: value[:12],
)
def test_a_padded_essay_is_held_and_scores_as_without_the_padding(
    sample_model, strong_outcome, padding, advisory
):
    (outcome,) = sample_model.score([f"{STRONG}\n\n{padding}"])
    assert (outcome.status, outcome.final_score) == ("needs_review", None)
    assert advisory in outcome.advisories
    assert outcome.unrounded_score == pytest.approx(strong_outcome.unrounded_score, abs=0.05)


def test_padding_below_the_advisory_threshold_earns_no_credit(sample_model, strong_outcome):
    duplicate = "The plants would also soak up the rain that floods the pavement every autumn."
    (outcome,) = sample_model.score([f"{STRONG} {duplicate}"])
    assert outcome.status == "scored"
    assert outcome.unrounded_score == pytest.approx(strong_outcome.unrounded_score, abs=0.01)


def test_a_copied_passage_earns_no_credit_but_a_short_quotation_does(sample_essays):
    essays = sample_essays[:60]
    prompts = {"p": Prompt(question=sample.prompt().question, passage=PASSAGE)}
    model = corater.train(
        [essay.text for essay in essays], [essay.score for essay in essays], prompts=prompts
    )
    original_outcome, padded_outcome, copy_outcome = model.score(
        [STRONG, f"{STRONG}\n\n{PASSAGE}", PASSAGE]
    )
    assert padded_outcome.unrounded_score == pytest.approx(
        original_outcome.unrounded_score, abs=0.01
    )
    assert "copied" in padded_outcome.advisories
    assert (copy_outcome.status, copy_outcome.advisories) == ("unscorable", ("copied",))

    quotation = (
        '"Surveyors found that the soil is sound, although rubble lies under the northern corner."'
    )
    explanation = model.explain(STRONG.replace("a classroom.", f"a classroom. {quotation}"))
    assert "uncredited" not in {annotation.layer for annotation in explanation.marks}


def test_homoglyphs_and_html_do_not_change_the_score(sample_model, strong_outcome):
    html = "".join(f"<p>{paragraph}</p>" for paragraph in STRONG.split("\n\n"))
    for outcome in sample_model.score([HOMOGLYPH_TEXT, html]):
        assert outcome.unrounded_score == strong_outcome.unrounded_score


def test_an_anonymization_placeholder_is_not_a_spelling_error(sample_model):
    annotations = sample_model.explain("My friend @PERSON1 from @LOCATION2 wants a gardden.").marks
    error_labels = [annotation.label for annotation in annotations if annotation.layer == "error"]
    assert error_labels == ["spelling"]


@given(st.lists(GENERATED_TEXTS, max_size=5))
def test_an_essays_outcome_does_not_depend_on_its_batch(sample_model, texts):
    batch_outcomes = sample_model.score(texts, ids=["x"] * len(texts))
    assert batch_outcomes == [sample_model.score([text], ids=["x"])[0] for text in texts]


def test_a_json_round_trip_between_stages_does_not_change_the_result(sample_model):
    input_payloads = payloads = build_payloads([STRONG, WEAK, ""], None, sample.PROMPT_NAME)
    for stage in sample_model.manifest.stages:
        payloads = [Payload.model_validate_json(payload.model_dump_json()) for payload in payloads]
        payloads = load_stage(stage, sample_model.file)(payloads)
    assert [payload.model_dump() for payload in payloads] == [
        payload.model_dump() for payload in sample_model.run(input_payloads)
    ]
