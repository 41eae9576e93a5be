"""The `train`, `score`, `inspect` and `explain` commands."""

import csv
import json

import pytest

import corater
from corater import sample
from corater.explanation import page
from corater.tables import Columns
from corater_services.cli.train import _read_training_rows
from tests.support.texts import OFF_TOPIC, STRONG, WEAK


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture
def training_path(tmp_path, sample_essays):
    """A CSV file of scored essays for the prompts "a" and "b", with the trait "flaws"."""
    rows = [
        (essay.id, "ab"[index % 2], essay.text, essay.score, 7 - essay.score)
        for index, essay in enumerate(sample_essays[:60])
    ]
    return write_csv(tmp_path / "training.csv", ["id", "prompt", "text", "score", "flaws"], rows)


@pytest.fixture
def model_directory(tmp_path):
    return tmp_path / "models"


def test_each_essay_is_scored_by_the_model_trained_for_its_prompt(
    cli, training_path, model_directory, tmp_path
):
    result = cli("train", training_path, "--out", model_directory, "--trait-column", "flaws")
    assert result.exit_code == 0
    rows = [("007", "b", STRONG), ("2", "c", STRONG), ("3", "a", ""), ("4", "a", WEAK)]
    essays_path = write_csv(tmp_path / "new.csv", ["id", "prompt", "text"], rows)
    result = cli("score", essays_path, "--models", model_directory, "--out", tmp_path / "out.csv")

    assert result.exit_code == 1
    assert "no model for the prompt c" in result.stderr
    output_rows = read_csv(tmp_path / "out.csv")
    assert [row["id"] for row in output_rows] == ["007", "2", "3", "4"]
    assert [row["status"] for row in output_rows[1:3]] == ["failed", "unscorable"]
    assert output_rows[2]["machine_score"] == ""
    (expected,) = corater.load(next(model_directory.glob("b-*"))).score([STRONG])
    assert float(output_rows[0]["unrounded_score"]) == expected.unrounded_score
    assert float(output_rows[0]["trait_flaws"]) == expected.traits["flaws"]


def test_retraining_moves_earlier_models_to_the_superseded_directory(
    cli, training_path, model_directory, tmp_path
):
    train_arguments = "train", training_path, "--out", model_directory, "--method", "lsa"
    cli(*train_arguments)
    earlier_names = {path.name for path in model_directory.iterdir()}
    cli(*train_arguments, "--pool")
    assert {path.name for path in (model_directory / "superseded").iterdir()} == earlier_names
    assert list(corater.load(model_directory).manifest.prompts) == ["a", "b"]

    prompts_path = tmp_path / "new.toml"
    prompts_path.write_text('[c]\nquestion = "A garden or a car park?"')
    essays_path = write_csv(tmp_path / "new.csv", ["prompt", "text"], [("c", STRONG)])
    options = "--models", model_directory, "--prompts", prompts_path, "--out", "-"
    assert cli("score", essays_path, *options).exit_code == 0


def test_a_score_outside_the_scale_is_reported_with_its_prompt_and_row(
    cli, training_path, model_directory
):
    result = cli("train", training_path, "--out", model_directory, "--scale", "1,5")
    row_number = next(
        index + 2
        for index, essay in enumerate(sample.essays())
        if essay.score == 6 and index % 2 == 0
    )
    assert result.exit_code == 2
    expected_message = f"Prompt 'a': The score is off the scale of 1 to 5 for row {row_number} "
    assert expected_message in result.stderr
    assert not model_directory.exists()


def test_two_processes_write_the_same_output_as_one(
    cli, training_path, model_directory, sample_essays, tmp_path
):
    cli("train", training_path, "--out", model_directory, "--method", "lsa")
    # One prompt fills several batches of a chunk, one is rare, and one has no model.
    rows = [
        (str(index), "aaaaabc"[index % 7], essay.text)
        for index, essay in enumerate(sample_essays * 7)
    ]
    essays_path = write_csv(tmp_path / "new.csv", ["id", "prompt", "text"], rows)
    arguments = "score", essays_path, "--models", model_directory, "--out", "-"
    serial_output = cli(*arguments, "--jobs", 1).stdout
    parallel_output = cli(*arguments, "--jobs", 2).stdout
    output_keys = [(row["id"], row["prompt"]) for row in parse_csv(parallel_output)]
    assert output_keys == [(essay_id, prompt) for essay_id, prompt, _ in rows]
    assert serial_output == parallel_output


def test_an_exception_fails_only_its_essay_and_does_not_leak_the_text(
    cli, sample_models, tmp_path, monkeypatch
):
    original_run = corater.Model.run

    def raise_on_weak_essay(model, payloads):
        if any(payload.text == WEAK for payload in payloads):
            raise RuntimeError(WEAK)
        return original_run(model, payloads)

    monkeypatch.setattr(corater.Model, "run", raise_on_weak_essay)
    essays_path = write_csv(tmp_path / "new.csv", ["text"], [(STRONG,), (WEAK,), (STRONG,)])
    result = cli("score", essays_path, "--models", sample_models, "--out", "-")
    assert [row["status"] for row in parse_csv(result.stdout)] == ["scored", "failed", "scored"]
    assert "becuase" not in result.stdout + result.stderr


def test_inspect_shows_agreement_and_weights(cli, sample_models):
    inspection = json.loads(cli("inspect", sample_models, "--json").stdout)
    stdout = cli("inspect", sample_models).stdout
    assert f"{round(inspection['qwk'], 3):g}" in stdout
    weights = {entry["feature"]: entry["weight"] for entry in inspection["weights"]}
    assert all(feature_name in stdout for feature_name in weights)
    assert weights["misspelled_share"] < 0 < weights["distinct_topical_words"]


def test_explain_prints_contributions_that_sum_to_the_score_and_annotations(
    cli, sample_models, tmp_path
):
    essay_path = tmp_path / "essay.txt"
    essay_path.write_text(f"{STRONG.replace('textbook', 'textbok')}\n\n{OFF_TOPIC}")
    explanation = json.loads(cli("explain", essay_path, "--models", sample_models, "--json").stdout)
    family_total = sum(contribution["points"] for contribution in explanation["contributions"])
    assert explanation["typical_score"] + family_total == pytest.approx(
        explanation["outcome"]["unrounded_score"], abs=0.002
    )

    annotations = {
        (annotation["layer"], explanation["text"][annotation["start"] : annotation["end"]])
        for annotation in explanation["marks"]
    }
    assert {("cue", "First"), ("error", "textbok"), ("clause", "that they harvest")} <= annotations
    assert ("uncredited", OFF_TOPIC) in annotations
    assert any(layer == "argument" and text.startswith("Second,") for layer, text in annotations)
    is_covered = {concept["word"]: concept["covered"] for concept in explanation["concepts"]}
    assert (is_covered["garden"], is_covered["bee"]) == (True, False)


def test_explain_selects_an_essay_by_id_and_prints_it(cli, sample_models, tmp_path):
    essays_path = write_csv(tmp_path / "new.csv", ["id", "text"], [("007", WEAK), ("8", "")])
    arguments = "explain", essays_path, "--models", sample_models
    assert "Choose one with --id" in cli(*arguments).stderr
    output = " ".join(cli(*arguments, "--id", "007").stdout.split())
    assert "shoud{spelling: should}" in output and "An average essay" in output
    assert "has no words" in cli(*arguments, "--id", "8").stdout


def test_the_explanation_page_escapes_html_and_loads_no_external_resource(sample_model):
    html = page.render(sample_model.explain(f"{STRONG} A &lt;x onload=y> is good.", id="<b>"))
    assert "&lt;b&gt;" in html
    assert "&lt;" in html.partition('class="essay marked"')[2]
    for forbidden_text in ("<b>", "<x ", "<script", "src=", "href=", "http:"):
        assert forbidden_text not in html


def test_no_command_overwrites_an_essay_or_its_score_sidecar(cli, sample_models, tmp_path):
    essay_path, sidecar_path = tmp_path / "one.txt", tmp_path / "marks.csv"
    essay_path.write_text("A garden.")
    sidecar_path.write_text("id,score\none,3\n")
    options = "--models", sample_models
    assert cli("explain", essay_path, *options, "--html", essay_path).exit_code == 2
    assert cli("score", tmp_path, *options, "--out", sidecar_path).exit_code == 2
    assert essay_path.read_text() == "A garden."
    assert sidecar_path.read_text() == "id,score\none,3\n"


def test_a_corrupt_document_fails_and_the_other_documents_are_scored(cli, tmp_path, sample_models):
    (tmp_path / "a.docx").write_bytes(b"cut short")
    (tmp_path / "b.html").write_text("<title>Mine</title><p> </p>")
    result = cli("score", tmp_path, "--models", sample_models, "--out", "-")
    corrupt_row, blank_row = parse_csv(result.stdout)
    assert (result.exit_code, corrupt_row["status"], corrupt_row["advisories"]) == (1, "failed", "")
    assert "a.docx is damaged" in corrupt_row["reason"]
    assert (blank_row["status"], blank_row["advisories"]) == ("unscorable", "blank")


def test_training_uses_the_last_file_for_an_essay_that_is_in_two_files(tmp_path):
    first_path, last_path = tmp_path / "first.csv", tmp_path / "last.csv"
    first_path.write_text("id,text,score\n1,Again.,2\n2,Only here.,3\n")
    last_path.write_text(
        "id,prompt,text,score\n1,garden,Again.,4\n2,garden,Another with its id.,5\n"
    )
    rows = _read_training_rows([first_path, last_path], Columns())
    expected = [("garden", 4), ("garden", 3), ("garden", 5)]
    assert [(row.prompt, row.score) for row in rows] == expected
