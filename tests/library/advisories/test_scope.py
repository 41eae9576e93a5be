"""The holds for responses that a model cannot judge, and the known texts that earn no credit."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corater
from corater import Prompt, sample
from corater.advisories.reasons import DETAILS_BY_FEATURE
from corater.advisories.rules import Rule
from corater.advisories.scope import fit_essay_rules, fit_short_answer_rules
from corater.schema.payload import build_payloads
from corater.schema.scale import Scale
from corater.stages import content
from corater.stages.pooled_models import parse_prompts
from corater.stages.runner import load_stage, run_stages
from tests.support.short_answers import CORRECT_ANSWER, generate_answer
from tests.support.texts import STRONG, WEAK

CARELESS = f"""{WEAK}. me and him dont like no flowers and i dont want to dig becuase its to hot \
and we was tired. they dont listen and i think there wrong so they shoud of asked us about it"""
TEMPLATE = """Few decisions reveal a community's priorities as plainly as ____ does. Thoughtful \
residents will weigh the immediate convenience against the lasting benefit."""
SCALE = Scale(min=1, max=6)


def draw_features(count, seed=0):
    rng = np.random.default_rng(seed)
    names = "language_quality stronger_part_quality core_word_use subject_keyness words"
    names += " unfamiliar_words unfamiliar_phrasing"
    features = {name: rng.normal(size=count) for name in names.split()}
    score = rng.normal(3.5, 1, count)
    return features | {
        "unrounded_score": score,
        "machine_score": score.round().clip(1, 6),
        "unevenness": rng.gumbel(2, 0.5, count),
    }


def list_violated_rules(rules, **values):
    typical = {name: np.median(column) for name, column in draw_features(2000).items()}
    features = {name: np.array([value]) for name, value in (typical | values).items()}
    return [name for name, rule in rules.items() if rule.is_violated(features)[0]]


def test_a_rule_adds_its_covariates_and_obeys_both_kinds_of_precondition():
    rule = Rule(
        advisory="unusual",
        feature="x",
        threshold=5,
        covariates={"y": -2},
        preconditions={"z": 0},
        upper_preconditions={"z": 3},
    )
    columns = {"x": [6, 6, 4, 6, 6], "y": [0, 1, -1, 0, 0], "z": [1, 1, 1, 0, 3]}
    violations = rule.is_violated({name: np.array(values) for name, values in columns.items()})
    assert violations.tolist() == [True, False, True, False, False]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, []),
        ({"language_quality": 4, "unrounded_score": 1.5, "words": -2}, ["concise"]),
        ({"language_quality": 9, "unrounded_score": 6, "words": -2}, []),
        ({"language_quality": 1, "core_word_use": -3, "subject_keyness": -3}, ["other_subject"]),
        ({"language_quality": -1, "core_word_use": -3, "subject_keyness": -3}, []),
        ({"unevenness": 6, "stronger_part_quality": 2}, ["uneven"]),
        ({"unevenness": 6, "stronger_part_quality": 0}, []),
        ({"unevenness": 9, "stronger_part_quality": 0.3}, ["very_uneven"]),
    ],
)
def test_essay_rules_spare_weak_writers_and_high_scores(values, expected):
    rules = fit_essay_rules(draw_features(2000), SCALE)
    assert list_violated_rules(rules, **values) == expected


def test_a_pool_without_core_words_has_no_rule_on_the_subject():
    features = draw_features(200) | {"core_word_use": np.zeros(200)}
    assert fit_essay_rules(features, SCALE).keys() == {"uneven", "very_uneven", "concise"}


@pytest.mark.parametrize(
    ("fit_rules", "count", "bounds"),
    [
        (fit_short_answer_rules, 1000, (0.035, 0.055)),
        (fit_short_answer_rules, 10, (0, 0.08)),
        (fit_essay_rules, 1000, (0.003, 0.01)),
        (fit_essay_rules, 10, (0, 0.025)),
    ],
)
def test_rules_hold_about_their_target_fraction_of_new_responses(fit_rules, count, bounds):
    new_features = draw_features(20_000, seed=99)
    held_fractions = []
    for seed in range(20):
        rules = fit_rules(draw_features(count, seed), SCALE).values()
        held_fractions.append(np.any([rule.is_violated(new_features) for rule in rules], 0).mean())
    assert bounds[0] < np.mean(held_fractions) < bounds[1]


def test_a_weak_essay_inside_polished_paragraphs_is_held_with_its_reason(sample_model):
    opening, *rest = STRONG.split("\n\n")
    (outcome,) = sample_model.score(["\n\n".join([opening, CARELESS, *rest])])
    assert outcome.final_score is None
    assert DETAILS_BY_FEATURE["unevenness"] in outcome.reason


def test_the_best_essays_of_the_sample_are_not_held_as_unusual(sample_model):
    baseline = sample_model.manifest.baseline
    pairs = zip(baseline.human, baseline.advisories, strict=True)
    assert not [score for score, advisories in pairs if score >= 5 and "unusual" in advisories]


@pytest.fixture(scope="module")
def short_answer_model():
    rng = random.Random(0)
    return corater.train(*zip(*(generate_answer(rng) for _ in range(80)), strict=True))


def test_a_right_answer_in_unfamiliar_words_is_held_with_its_reason(short_answer_model):
    reworded = "A ribosome scans the transcript while carriers join the subunits into a polymer."
    plain, outcome = short_answer_model.score([CORRECT_ANSWER, reworded], force=True)
    assert plain.final_score == 3
    assert outcome.final_score is None
    assert DETAILS_BY_FEATURE["unfamiliar_words"] in outcome.reason


def test_the_right_words_in_other_phrases_are_familiar_only_as_words(short_answer_model):
    scrambled = "The chain is read by amino acids. DNA carries a long ribosome from tRNA to mRNA."
    plain, other = short_answer_model.run(
        build_payloads([CORRECT_ANSWER, scrambled], None, "default")
    )
    assert other.features["unfamiliar_words"] < 0.1
    assert other.features["unfamiliar_phrasing"] > plain.features["unfamiliar_phrasing"] + 0.1


@pytest.fixture(scope="module")
def list_uncredited_words(sample_model):
    """Screens texts as the sample's model would, if its prompt listed `TEMPLATE`."""
    stages = [load_stage(stage, sample_model.file) for stage in ("parse", "discourse")]
    prompt_texts = parse_prompts({sample.PROMPT_NAME: Prompt(known_texts=[TEMPLATE])}, stages)
    content_model = sample_model.file.load_part("content", content.ContentModel)
    content_model = content_model.with_prompts(prompt_texts)

    def list_uncredited_words(*texts):
        payloads = run_stages(build_payloads(texts, None, sample.PROMPT_NAME), stages)
        return [
            [
                word
                for word, label in zip(
                    payload.tokens.words.split(), payload.token_labels, strict=True
                )
                if label == "C" and word.isalpha()
            ]
            for payload in content.run(payloads, content_model)
        ]

    return list_uncredited_words


def test_a_known_text_earns_no_credit_but_the_words_in_its_gaps_do(list_uncredited_words):
    filled = TEMPLATE.replace("____", "our empty lot").replace("convenience", "conveniance")
    (words,) = list_uncredited_words(f"{WEAK}. {filled} {STRONG}")
    assert " ".join(words) == (
        "Few decisions reveal a community priorities as plainly as does Thoughtful residents will "
        "weigh the immediate conveniance against the lasting benefit"
    )


def test_a_phrase_shared_with_a_known_text_by_chance_keeps_its_credit(list_uncredited_words):
    assert list_uncredited_words(f"{STRONG} Residents will weigh the immediate cost.") == [[]]


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(TEMPLATE)), min_size=1, max_size=3))
def test_known_text_is_found_in_each_essay_regardless_of_its_batch(list_uncredited_words, cuts):
    texts = [part for cut in cuts for part in (TEMPLATE[:cut], TEMPLATE[cut:])]
    assert list_uncredited_words(*texts) == [list_uncredited_words(text)[0] for text in texts]
