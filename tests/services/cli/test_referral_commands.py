"""Referrals from `corater score`, `corater similar` and a model in Python."""

import csv
import zipfile
from pathlib import Path

import pytest

import corater
from corater import Checks, Prompt, Referral, sample
from tests.golden import GOLDEN_DIRECTORY
from tests.golden.texts import PASSAGE
from tests.support.pdfs import build_pdf, draw_lines
from tests.support.texts import generate_random_sentences

DISCLOSURE = "My dad hits me when hes drunk and im scared."
FIRST_TEXT, SECOND_TEXT = (" ".join(generate_random_sentences(seed, 15)) for seed in (1, 2))


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_referrals(path):
    return [row["referrals"] for row in read_csv(path)]


def test_a_referral_changes_no_other_field_of_the_outcome(sample_model, sample_essays):
    texts = [
        f"{sample_essays[0].text} {DISCLOSURE}",
        DISCLOSURE,
        FIRST_TEXT,
        f"{FIRST_TEXT * 200} {DISCLOSURE}",
    ]
    outcomes = sample_model.score(texts)
    assert [outcome.referrals for outcome in outcomes] == [
        (Referral.WELFARE, Referral.SIMILAR),
        (Referral.WELFARE,),
        (),
        (Referral.WELFARE,),
    ]
    expected = sample_model.score(texts, checks=Checks(welfare=False, similar=False))
    assert [outcome.model_copy(update={"referrals": ()}) for outcome in outcomes] == expected


def test_the_score_command_writes_and_counts_referrals(cli, sample_models, sample_essays, tmp_path):
    rows = [
        (sample.PROMPT_NAME, f"{sample_essays[0].text} {DISCLOSURE}"),
        ("no model", DISCLOSURE),
        (sample.PROMPT_NAME, "They have me running county lines."),
    ]
    essays_path = write_csv(tmp_path / "essays.csv", ["prompt", "text"], rows)
    output_path = tmp_path / "scores.csv"
    arguments = "score", essays_path, "--models", sample_models, "--out", output_path
    result = cli(*arguments)
    assert read_referrals(output_path) == ["welfare;similar", "welfare", ""]
    assert "2 welfare referrals" in result.stderr
    assert "1 similar referral," in result.stderr

    phrases_path = tmp_path / "phrases.txt"
    phrases_path.write_text("county lines\n")
    cli(*arguments, "--welfare-phrases", phrases_path)
    assert read_referrals(output_path)[2] == "welfare"

    result = cli(*arguments, "--no-referrals")
    assert not any(read_referrals(output_path))
    assert "referral" not in result.stderr.replace(str(output_path), "")


def test_a_struck_through_or_deleted_disclosure_is_referred_but_not_scored(
    cli, sample_models, tmp_path
):
    essay_directory, output_path = tmp_path / "essays", tmp_path / "scores.csv"
    essay_directory.mkdir()
    extra_xml_by_id = {
        "a": "",
        "b": f"<w:r><w:rPr><w:strike/></w:rPr><w:t>{DISCLOSURE}</w:t></w:r>",
        "c": f"<w:del><w:r><w:delText>{DISCLOSURE}</w:delText></w:r></w:del>",
    }
    for essay_id, extra_xml in extra_xml_by_id.items():
        with zipfile.ZipFile(essay_directory / f"{essay_id}.docx", "w") as archive:
            body = f"<w:r><w:t>{FIRST_TEXT} </w:t></w:r>{extra_xml}"
            archive.writestr("word/document.xml", f'<w:p xmlns:w="urn:w">{body}</w:p>')
    strikethrough = "72 703 400 0.6 re f"
    pdf_content = f"{draw_lines('Seen.')} {draw_lines(DISCLOSURE, top=700)} {strikethrough}"
    (essay_directory / "d.pdf").write_bytes(build_pdf(pdf_content))

    cli("score", essay_directory, "--models", sample_models, "--out", output_path)
    assert read_referrals(output_path) == ["", "welfare", "welfare", "welfare"]
    plain_row, struck_row, deleted_row = (
        row | {"id": "", "referrals": ""} for row in read_csv(output_path)[:3]
    )
    assert struck_row == deleted_row == plain_row


def test_the_similar_command_reports_matches_within_the_file_and_with_training_essays(
    cli, sample_models, sample_essays, tmp_path
):
    rows = [
        ("a", "ann", FIRST_TEXT),
        ("a2", "ann", FIRST_TEXT),
        ("b", "bo", FIRST_TEXT),
        ("c", "cy", SECOND_TEXT),
        ("d", "di", sample_essays[4].text),
    ]
    essays_path = write_csv(tmp_path / "essays.csv", ["id", "Candidate", "text"], rows)
    output_path = tmp_path / "pairs.csv"
    arguments = "similar", essays_path, "--out", output_path
    assert "1 pair among 5 essays" in cli(*arguments).stderr
    assert read_csv(output_path) == [{"id": "b", "other_id": "a", "share": "1"}]

    cli(*arguments, "--models", sample_models)
    assert read_csv(output_path)[1] == {"id": "d", "other_id": "training:5", "share": "1"}

    prompts_path = tmp_path / "prompts.toml"
    prompts_path.write_text(f'[p]\npassage = "{FIRST_TEXT}"\n')
    assert "0 pairs" in cli(*arguments, "--prompts", prompts_path).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--out", "essays.csv"], "replace the input"), (["--sitting-column", "exam"], "no column")],
)
def test_the_similar_command_rejects_invalid_options(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    essays_path = write_csv(Path("essays.csv"), ["text"], [[FIRST_TEXT]])
    result = cli("similar", essays_path, "--out", "pairs.csv", *options)
    assert (result.exit_code, read_csv(essays_path)) == (2, [{"text": FIRST_TEXT}])
    assert message in result.stderr


def test_a_model_file_contains_no_training_essay_text(sample_models, sample_essays):
    with zipfile.ZipFile(next(sample_models.glob("*.corater"))) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not [essay for essay in sample_essays[:50] if essay.text[:60].encode() in content]


def test_adding_a_prompt_to_a_pooled_model_preserves_its_fingerprints(sample_essays):
    essays = sample_essays[:60]
    texts, scores = [essay.text for essay in essays], [essay.score for essay in essays]
    model = corater.train(texts, scores, method="classic", prompt=["a", "b"] * 30)
    extended_model = model.with_prompts({"c": Prompt(question="Why?")})
    assert extended_model.score(texts[:1], prompt="c")[0].referrals == (Referral.SIMILAR,)


def test_a_format_1_model_raises_welfare_referrals_and_excludes_its_passage_from_similarity(
    cli, tmp_path
):
    model_path = GOLDEN_DIRECTORY / "format-1-concept.corater"
    assert corater.load(model_path).score([DISCLOSURE])[0].referrals == (Referral.WELFARE,)
    rows = [[f"{text} {PASSAGE}"] for text in (FIRST_TEXT, SECOND_TEXT)]
    arguments = "similar", write_csv(tmp_path / "essays.csv", ["text"], rows), "--out", "-"
    assert "1 pair" in cli(*arguments).stderr
    assert "0 pairs" in cli(*arguments, "--models", model_path).stderr
