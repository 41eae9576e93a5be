"""`corater.train`: its methods and options, input validation, and the model file that it makes."""

import io
import pickle
import random
import re
import zipfile

import numpy as np
import pytest

import corater
from corater import InputError, ModelError, Prompt, Scale, sample
from corater.agreement.statistics import compute_qwk
from corater.evaluation.inspection import inspect_model
from corater.schema.payload import build_payloads
from corater.stages import regression
from tests.support.texts import STRONG, WEAK

TEXTS = [essay.text for essay in sample.essays()]
SCORES = [essay.score for essay in sample.essays()]


def rewrite_zip_entry(data, entry_name, transform):
    """Return the zip archive `data` with `transform` applied to the content of `entry_name`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, transform(content) if name == entry_name else content)
    return buffer.getvalue()


def serialize_array(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("method", ["ensemble", "classic", "concept", "lsa"])
def test_each_method_predicts_scores_after_controlling_for_length(method):
    model = corater.train(TEXTS[:84], SCORES[:84], method=method)
    machine_scores = np.array([outcome.unrounded_score for outcome in model.score(TEXTS[84:])])
    human_scores = np.array(SCORES[84:])
    log_lengths = np.log([len(text.split()) for text in TEXTS[84:]])

    def compute_residuals(scores):
        return scores - np.polyval(np.polyfit(log_lengths, scores, 2), log_lengths)

    def compute_partial_correlation(scores):
        return np.corrcoef(compute_residuals(scores), compute_residuals(human_scores))[0, 1]

    # Length alone reaches a QWK of .82 on this sample, so a high QWK would prove nothing.
    assert compute_partial_correlation(np.exp(log_lengths)) < 0.3
    assert compute_partial_correlation(machine_scores) > 0.5
    assert compute_qwk(human_scores, machine_scores) > 0.75


@pytest.mark.parametrize("method", ["ensemble", "classic", "lsa"])
def test_random_scores_give_no_cross_validated_agreement_even_with_duplicate_essays(method):
    random_scores = random.Random(0).sample(SCORES, 80)
    model = corater.train(TEXTS[:80] * 2, random_scores * 2, method=method)
    assert inspect_model(model).qwk < 0.3


@pytest.mark.parametrize(
    "convert_score",
    [
        lambda score: (score - 1) * 3 // 5,
        lambda score: 2 * score,
        lambda score: 11 * score - score % 2,
        lambda score: score / 2,
    ],
)
def test_machine_scores_lie_on_the_training_scale(convert_score):
    scores = [convert_score(score) for score in SCORES[:48]]
    model = corater.train(TEXTS[:48], scores)
    strong_score, weak_score = (outcome.machine_score for outcome in model.score([STRONG, WEAK]))
    assert min(scores) <= weak_score < strong_score <= max(scores)
    assert model.manifest.scale.contains([strong_score, weak_score]).all()


def test_the_same_input_and_seed_give_the_same_file():
    model, same_seed_model, other_seed_model = (
        corater.train(TEXTS[:30], SCORES[:30], seed=seed) for seed in (1, 1, 2)
    )
    assert model.file.data == same_seed_model.file.data
    assert model.version != other_seed_model.version


def test_a_model_trained_on_a_flat_sample_is_evaluated_on_the_remaining_essays():
    inspection = inspect_model(corater.train(TEXTS, SCORES, method="classic", sample="flat"))
    assert (inspection.essay_count, inspection.held_out_count) == (90, 30)


def test_a_linear_models_coefficients_reproduce_its_score():
    model = corater.train(TEXTS[:60], SCORES[:60], method="classic")
    inspection = inspect_model(model)
    (payload,) = model.run(build_payloads([STRONG], None, "default"))
    features = regression.compute_features([payload])
    expected = inspection.intercept + sum(
        weight.coefficient * features[weight.feature][0] for weight in inspection.weights
    )
    assert payload.verdict.unrounded_score == pytest.approx(expected, abs=1e-3)


def test_each_trait_is_learned_on_its_own_scale():
    traits = {"flaws": [(7 - score) / 2 for score in SCORES[:60]]}
    model = corater.train(TEXTS[:60], SCORES[:60], traits=traits)
    strong_outcome, weak_outcome = model.score([STRONG, WEAK])
    assert 0.5 <= strong_outcome.traits["flaws"] < weak_outcome.traits["flaws"] <= 3


def test_review_share_holds_the_essays_with_the_lowest_p_exact():
    model = corater.train(TEXTS[:80], SCORES[:80], review_share=0.25)
    assert inspect_model(model).advisory_rates["uncertain"] == pytest.approx(0.25, abs=0.03)
    outcomes = model.score(TEXTS[80:])
    uncertain_outcomes = [outcome for outcome in outcomes if "uncertain" in outcome.advisories]
    other_outcomes = [outcome for outcome in outcomes if "uncertain" not in outcome.advisories]
    results = {(outcome.status, outcome.final_score) for outcome in uncertain_outcomes}
    assert results == {("needs_review", None)}
    max_uncertain_p_exact = max(outcome.p_exact for outcome in uncertain_outcomes)
    assert max_uncertain_p_exact < min(outcome.p_exact for outcome in other_outcomes)


def test_a_custom_thesaurus_maps_synonyms_to_one_concept(tmp_path):
    thesaurus_path = tmp_path / "thesaurus.txt"
    thesaurus_path.write_text("growing: garden, allotment\n")
    prompts = {"p": Prompt(model_answer="A garden.")}
    model = corater.train(TEXTS[:30], SCORES[:30], prompts=prompts, thesaurus=thesaurus_path)
    (concept,) = model.explain("The school should have an allotment.").concepts
    assert (concept.name, concept.covered) == ("growing", True)


def test_a_pooled_model_scores_a_new_prompt_from_only_its_model_answer():
    facts_by_prompt = {
        "a heart": ("pumps blood", "feeds muscles", "carries oxygen"),
        "a root": ("absorbs water", "anchors plants", "stores starch"),
        "a fuse": ("melts wire", "breaks circuits", "prevents fires"),
        "a dam": ("blocks rivers", "drives turbines", "limits floods"),
        "a bank": ("lends money", "guards savings", "pays interest"),
        "a bee": ("gathers nectar", "spreads pollen", "makes honey"),
        "a compiler": ("reads programs", "checks types", "emits instructions"),
    }
    distractors = ("looks nice", "seems big", "sounds funny")

    def build_answer(facts, fact_bits):
        """State the facts whose bits are set, and a distractor for each of the others."""
        phrases = [(facts if fact_bits >> index & 1 else distractors)[index] for index in range(3)]
        return f"It {' and '.join(phrases)}."

    prompts = {
        name: Prompt(question=f"What does {name} do?", model_answer=build_answer(facts, 0b111))
        for name, facts in facts_by_prompt.items()
    }
    rows = [
        (name, build_answer(facts, fact_bits), fact_bits.bit_count())
        for name, facts in facts_by_prompt.items()
        for fact_bits in range(8)
    ]
    prompt_names, texts, scores = zip(*rows[:-8], strict=True)
    _, new_texts, new_scores = zip(*rows[-8:], strict=True)
    pooled_model = corater.train(texts, scores, prompt=prompt_names, prompts=prompts)
    with pytest.raises(InputError, match="question and model answer"):
        pooled_model.score(["It reads programs."], prompt="a compiler")
    with pytest.raises(InputError, match="Give it a model_answer"):
        pooled_model.with_prompts({"bare": Prompt(question="Why?")})

    extended_model = corater.Model.from_bytes(pooled_model.with_prompts(prompts).file.data)
    outcomes = extended_model.score(new_texts, prompt="a compiler")
    assert compute_qwk(new_scores, [outcome.machine_score for outcome in outcomes]) > 0.7
    # A wrong training answer has six unrelated words, so the learned threshold is above six.
    unrelated_text = (
        "My dog chases squirrels and pigeons round the park, then eats pizza on the sofa."
    )
    (outcome,) = extended_model.score([unrelated_text], prompt="a compiler")
    assert "off_topic" in outcome.advisories and outcome.final_score is None
    assert extended_model.version != pooled_model.version
    original_scores, extended_scores = (
        [outcome.unrounded_score for outcome in model.score(texts, prompt=prompt_names)]
        for model in (pooled_model, extended_model)
    )
    assert original_scores == extended_scores


@pytest.mark.parametrize(
    ("texts", "scores", "options", "message"),
    [
        (TEXTS[:5], SCORES[:5], {}, r"at least 10 .* there are 5 \(1, 2, 3, 4, 5\)"),
        (TEXTS[:30], SCORES[:29], {}, "30 essays but 29"),
        (TEXTS[:30], [*SCORES[:29], "n/a"], {}, "not a number for 30"),
        (TEXTS[:30], SCORES[:30], {"scale": Scale(min=2, max=6)}, "off the scale of 2 to 6"),
        (TEXTS[:30], [*SCORES[:29], None], {}, "missing for 30"),
        (TEXTS[:30], SCORES[:30], {"groups": {"age": ["9"]}}, "1 values of group age"),
        (TEXTS[:30], SCORES[:30], {"readers_summed": 0}, "from 1 to 10"),
        (TEXTS[:30], SCORES[:30], {"method": "best"}, "ensemble, classic, concept, lsa"),
        ([*TEXTS[:29], None], SCORES[:30], {}, "Essay 30 is not text"),
        ([*TEXTS[:29], "a " * 60_000], SCORES[:30], {}, "100,000 characters for 30"),
        (["." * (index + 1) for index in range(30)], SCORES[:30], {}, "text column"),
        (
            [f"qzx{'j' * size} vvk{'w' * size}" for size in range(30)],
            SCORES[:30],
            {},
            "text column",
        ),
    ],
)
def test_invalid_training_input_is_rejected_with_the_cause(texts, scores, options, message):
    with pytest.raises(InputError, match=message):
        corater.train(texts, scores, **options)


def test_training_accepts_blank_essays():
    model = corater.train([*TEXTS[:30], "", " "], [*SCORES[:30], 0, 0])
    assert model.manifest.baseline.advisories[-2:] == (("blank",), ("blank",))


def test_saving_sanitizes_the_prompt_name_and_preserves_scores(tmp_path):
    model = corater.train(TEXTS[:30], SCORES[:30], prompt="../a/b: ü?")
    path = model.save(tmp_path)
    assert path == tmp_path / f"a-b-{model.version}.corater"
    assert corater.load(path).score([STRONG]) == model.score([STRONG])


def test_a_model_file_contains_no_word_sequence_from_a_training_essay(sample_model):
    with zipfile.ZipFile(io.BytesIO(sample_model.file.data)) as archive:
        content = b"".join(map(archive.read, archive.namelist())).lower()
        assert all(name.endswith((".json", ".npy")) for name in archive.namelist())
    words = b" ".join(re.findall(rb"[a-z]+", content))  # so that a list of tokens matches too
    endings = {b" ".join(re.findall(rb"[a-z]+", text.lower().encode())[-7:]) for text in TEXTS}
    assert b"garden" in words
    assert not [ending for ending in endings if ending in words]


@pytest.mark.parametrize(
    ("entry_name", "transform", "message"),
    [
        ("manifest.json", lambda data: data.replace(b'"format":', b'"format":9'), "Upgrade"),
        ("manifest.json", lambda data: data.replace(b'"human":[', b'"human":[1,'), "one row"),
        ("parse.json", lambda data: data.replace(b'"digest":"', b'"digest":"0'), "differs"),
        ("regression/0.npy", lambda data: pickle.dumps([1]), "damaged"),
        ("regression/0.npy", lambda data: serialize_array(np.array([{}])), "damaged"),
        ("regression/0.npy", lambda data: serialize_array(np.array([np.nan])), "damaged"),
        ("regression/0.npy", lambda data: serialize_array(np.zeros(3)), "does not run"),
        ("content.json", lambda data: data + b" " * 2**24, "over the limit"),
    ],
)
def test_a_corrupt_or_incompatible_model_is_rejected(sample_model, entry_name, transform, message):
    data = rewrite_zip_entry(sample_model.file.data, entry_name, transform)
    with pytest.raises(ModelError, match=message):
        corater.Model.from_bytes(data).check()


def test_a_truncated_model_is_rejected_with_its_file_name(sample_model, tmp_path):
    path = tmp_path / "truncated.corater"
    path.write_bytes(sample_model.file.data[:-100])
    with pytest.raises(ModelError, match=r"truncated\.corater: .*damaged"):
        corater.load(path)


def test_second_scores_on_another_scale_are_ignored_for_summed_scores_and_otherwise_rejected(
    caplog,
):
    texts, ratings = TEXTS[:36], SCORES[:36]
    summed_scores = [2 * rating for rating in ratings]
    model = corater.train(texts, summed_scores, scores2=ratings, readers_summed=2, method="lsa")
    assert not model.manifest.baseline.human2 and "leaves the second out" in caplog.text
    with pytest.raises(InputError, match="not on one scale"):
        corater.train(texts, [rating + 6 for rating in ratings], scores2=ratings)
