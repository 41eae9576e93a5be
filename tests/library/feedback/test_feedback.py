"""Feedback for students, from a model in Python and from `corater feedback`."""

import csv
import json
import re

import pytest

import corater
from corater.feedback.comments import load_comment_templates
from corater.feedback.page import render_feedback
from tests.golden import GOLDEN_DIRECTORY
from tests.support.texts import SPANISH, STRONG, WEAK

EXTRA_SENTENCES = """Bees would visit the flowers all summer, and birds could nest in a hedge \
along the fence. Local shops might sell some of the honey at the market."""


def list_kinds(comments):
    return [comment.kind for comment in comments]


def get_spelling_summary(report_section):
    (summary,) = (summary for summary in report_section["errors"] if summary["kind"] == "spelling")
    return summary


def test_every_comment_quotes_the_essay_at_the_correct_offsets(sample_model, sample_essays):
    for essay in sample_essays[:24]:
        feedback = sample_model.feedback(essay.text)
        assert 1 <= len(feedback.strengths) <= 2 and len(feedback.next_steps) <= 3
        assert feedback.next_steps or essay.score > 2
        for comment in feedback.strengths + feedback.next_steps:
            assert comment.quotes
            for quote in comment.quotes:
                assert feedback.text[quote.start : quote.end] == quote.text


def test_a_weak_essay_gets_its_most_frequent_errors_with_corrections(sample_model):
    feedback = sample_model.feedback(WEAK)
    assert set(list_kinds(feedback.next_steps[:2])) <= {"spelling", "capitals", "agreement"}
    assert re.search(r">shoud</span> <ins>should</ins>", render_feedback(feedback))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("repeated", f"{STRONG}\n\n{STRONG}"),
        ("one_paragraph", " ".join(f"{STRONG} {EXTRA_SENTENCES}".split())),
        ("same_opening", f"{STRONG} It is green. It is quiet. It is close."),
        ("sweeping", f"{STRONG} Everyone loves flowers."),
    ],
    ids=lambda value: value[:14],
)
def test_a_composition_problem_produces_a_next_step(sample_model, kind, text):
    assert kind in list_kinds(sample_model.feedback(text).next_steps)
    assert kind not in list_kinds(sample_model.feedback(STRONG).next_steps)


def test_no_comment_template_mentions_length_or_the_score():
    pattern = r"write more|longer|more words|add (these|more|words)|length|use (more|words)|score"
    for template in load_comment_templates().values():
        assert not re.search(pattern, f"{template.title} {template.message}", re.IGNORECASE)


def test_feedback_shows_the_final_score_but_no_machine_score_or_advisory(sample_model):
    text = f"{STRONG}\n\n{STRONG}"
    (held_outcome,) = sample_model.score([text])
    feedback = sample_model.feedback(text)
    assert held_outcome.machine_score and feedback.final_score is None
    html = render_feedback(feedback)
    assert "has no final score yet" in html and held_outcome.reason not in html
    assert not {"machine_score", "advisories", "reason", "referrals"} & set(feedback.model_dump())

    final_outcome = held_outcome.model_copy(update={"final_score": 2.0})
    html = render_feedback(sample_model.feedback(text, outcome=final_outcome))
    assert "Your score is <strong>2</strong>" in html


def test_a_welfare_disclosure_is_neither_mentioned_nor_quoted_in_a_comment(sample_model):
    text = f"{STRONG} Some nights I want to kill myself because nobody at home would even notice."
    assert sample_model.score([text])[0].referrals == ("welfare",)
    feedback = sample_model.feedback(text)
    assert "welfare" not in feedback.model_dump_json() + render_feedback(feedback)
    comments = feedback.strengths + feedback.next_steps
    quoted_texts = [quote.text for comment in comments for quote in comment.quotes]
    assert quoted_texts and not any("myself" in quoted_text for quoted_text in quoted_texts)


@pytest.mark.parametrize("text", ["", "...", SPANISH, "a " * 60_000], ids=len)
def test_an_unscorable_response_gets_no_comments(sample_model, text):
    feedback = sample_model.feedback(text)
    assert (feedback.final_score, feedback.strengths, feedback.next_steps) == (None, (), ())
    assert "ask your teacher about it" in render_feedback(feedback)


def test_the_page_escapes_html_and_loads_no_external_resource(sample_model):
    html = render_feedback(sample_model.feedback(f"{WEAK} A &lt;x onload=y> is good.", id="<b>"))
    assert "&lt;b&gt;" in html and "&lt;x" in re.sub("<[^>]*>", "", html)
    for forbidden_text in ("<b>", "<x ", "<script", "src=", "href=", "http:"):
        assert forbidden_text not in html


def test_feedback_from_a_format_1_model_includes_its_traits():
    model = corater.load(GOLDEN_DIRECTORY / "format-1-traits.corater")
    feedback = model.feedback(STRONG)
    assert feedback.strengths and feedback.traits.keys() == model.manifest.traits.keys()


def test_the_command_writes_a_page_for_each_essay_and_a_class_report_by_group(
    cli, sample_models, tmp_path
):
    rows = [
        ("id", "text", "language"),
        ("../a", WEAK, "<Urdu>"),
        ("A", f"{STRONG} They shoud.", "Thai"),
        ("class-report", "", ""),
    ]
    essays_path, output_directory = tmp_path / "class.csv", tmp_path / "out"
    with essays_path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    options = "--models", sample_models, "--out", output_directory, "--group-column", "language"
    result = cli("feedback", essays_path, *options)
    assert result.exit_code == 0, result.stderr
    file_stems = {path.stem for path in output_directory.iterdir()}
    assert file_stems == {"a", "A~2", "class-report~2", "class-report"}
    assert json.loads((output_directory / "a.json").read_text())["id"] == "../a"

    report = json.loads((output_directory / "class-report.json").read_text())["prompts"]["garden"]
    class_summary = get_spelling_summary(report["whole"])
    assert (class_summary["marks"], class_summary["essays"]) == (3, 2)
    assert class_summary["examples"][0] == ["shoud", "should"]
    groups = report["groups"]["language"]
    assert groups.keys() == {"<Urdu>", "Thai", "not given"}
    group_summary = get_spelling_summary(groups["<Urdu>"])
    assert group_summary["per_100_words"] == round(100 * 2 / len(WEAK.split()), 2)
    assert groups["not given"]["scores"] == {}
    html = (output_directory / "class-report.html").read_text()
    assert "&lt;Urdu&gt;" in html and 'href="A~2.html"' in html


def test_the_command_never_overwrites_its_input_file(cli, sample_models, tmp_path):
    essays_path, content = tmp_path / "one.json", json.dumps([{"id": "one", "text": WEAK}])
    essays_path.write_text(content)
    arguments = "feedback", essays_path, "--models", sample_models
    assert cli(*arguments, "--out", tmp_path).exit_code == 0
    assert cli(*arguments, "--out", essays_path).exit_code == 2
    assert essays_path.read_text() == content


def test_feedback_many_equals_feedback_on_each_essay(sample_model):
    text_by_id = {"a": WEAK, "b": "", "c": STRONG}
    expected = [sample_model.feedback(text, id=essay_id) for essay_id, text in text_by_id.items()]
    assert sample_model.feedback_many(text_by_id.values(), ids=text_by_id) == expected


def test_next_steps_quote_different_sentences_if_possible(sample_model):
    text = (
        "The town needs a gardn because i like to grow beans. "
        "My brother and i would weed it every week. "
        "The lot beside the school is a benificial place for it."
    )
    quotes_by_kind = {step.kind: step.quotes for step in sample_model.feedback(text).next_steps}
    assert not set(quotes_by_kind["spelling"]) & set(quotes_by_kind["capitals"])
