"""A machine score is final only where its model is validated, in Python and in files alike."""

import csv
import json

import pytest

from corater import Model, Prompt
from corater.agreement.validation import find_validated_prompts
from corater.serialization.model_file import ModelFile
from tests.support.toy import build_toy_model


@pytest.fixture(scope="module")
def unaccepted_model(sample_model):
    """`sample_model`, with held-out scores that disagree with the human scores."""
    baseline = sample_model.manifest.baseline
    baseline = baseline.model_copy(update={"machine": baseline.machine[::-1]})
    manifest = sample_model.manifest.model_copy(update={"baseline": baseline})
    return Model(ModelFile.build(manifest, {}, base=sample_model.file))


def test_an_unaccepted_model_holds_each_machine_score_unless_forced(
    sample_model, unaccepted_model, sample_essays
):
    text = sample_essays[0].text
    texts = [text, "\n\n".join([text] * 3), ""]
    genuine, repeated, blank = unaccepted_model.score(texts)
    expected_outcomes = sample_model.score(texts)
    assert (genuine.status, genuine.final_score) == ("needs_review", None)
    assert genuine.advisories == ("unvalidated",)
    assert genuine.machine_score == expected_outcomes[0].final_score
    assert repeated.advisories == (*expected_outcomes[1].advisories, "unvalidated")
    assert repeated.reason == f"{expected_outcomes[1].reason} {genuine.reason}"
    assert (blank.status, blank.advisories) == ("unscorable", ("blank",))
    assert [
        outcome.model_copy(update={"model_version": sample_model.version})
        for outcome in unaccepted_model.score(texts, force=True)
    ] == expected_outcomes


@pytest.mark.parametrize("force", [False, True])
def test_every_command_gives_a_final_score_only_if_forced(
    cli, tmp_path, unaccepted_model, sample_essays, force
):
    text, essays_path = sample_essays[0].text, tmp_path / "essays.jsonl"
    essays_path.write_text(json.dumps({"id": "a", "text": text}))
    options = [essays_path, "--models", unaccepted_model.save(tmp_path), *["--force"] * force]
    expected_score = unaccepted_model.score([text])[0].machine_score if force else None

    result = cli("score", *options, "--out", "-")
    (row,) = csv.DictReader(result.stdout.splitlines())
    assert row["final_score"] == (f"{expected_score:g}" if force else "")
    assert row["advisories"] == ("" if force else "unvalidated")
    assert "fails acceptance: QWK" in result.stderr
    assert ("corater train" in result.stderr) is not force
    explanation = json.loads(cli("explain", *options, "--json").stdout)
    assert explanation["outcome"]["final_score"] == expected_score
    cli("feedback", *options, "--out", tmp_path / "pages")
    feedback = json.loads((tmp_path / "pages/a.json").read_text())
    assert feedback["final_score"] == expected_score


@pytest.mark.parametrize(("passes_acceptance", "expected"), [(True, {"a", "b"}), (False, set())])
def test_a_pool_is_validated_only_on_prompts_that_acceptance_judged(passes_acceptance, expected):
    manifest = build_toy_model(*"abcd", passes_acceptance=passes_acceptance).manifest
    baseline = manifest.baseline.model_copy(update={"prompts": tuple("a" * 111 + "bbbbbcccc")})
    assert find_validated_prompts(manifest.model_copy(update={"baseline": baseline})) == expected


def test_a_prompt_added_to_an_accepted_pool_is_unvalidated(sample_model, sample_essays):
    manifest = sample_model.manifest
    baseline = manifest.baseline.model_copy(update={"prompts": ("garden",) * manifest.essays})
    manifest = manifest.model_copy(update={"pooled": True, "baseline": baseline})
    pool = Model(ModelFile.build(manifest, {}, base=sample_model.file))
    pool = pool.with_prompts({"new": Prompt(model_answer="Gardens teach biology.")})
    outcomes = pool.score([sample_essays[0].text] * 2, prompt=["garden", "new"])
    assert [outcome.advisories for outcome in outcomes] == [(), ("unvalidated",)]
