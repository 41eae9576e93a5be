"""Extracting text from PDF files."""

import re
import textwrap
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.documents import pdf
from corater.documents.errors import UnreadableDocumentError
from corater.documents.pdf import PdfReader
from corater.tables import read_rows
from corater.text import normalize_text
from tests.support.pdfs import build_pdf, draw_lines

FULL_PAGE_IMAGE = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "
OTHER_WORDS = draw_lines("other words", top=700)
BODY_LINES = (
    "The garden was planted in the spring.",
    "It has grown well since then, and the",
    "class waters it on every school day.",
    "Some of the beans are ready now, and",
    "the rest will follow.",
)
BODY = " ".join(BODY_LINES)


@pytest.fixture(scope="module")
def extract_text():
    with PdfReader() as reader:
        yield reader.extract_text


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 119), st.sampled_from([14, 28]), st.booleans())
def test_paragraphs_are_detected_by_gaps_or_indents(
    extract_text, sample_essays, essay_index, line_spacing, is_indented
):
    ascii_text = sample_essays[essay_index].text.encode("ascii", "ignore").decode()
    essay_text = ascii_text.translate(dict.fromkeys(b"()'"))
    paragraphs = [" ".join(line.split()) for line in essay_text.split("\n") if len(line) > 70][:3]
    lines = []
    for paragraph in paragraphs:
        first_line, *other_lines = textwrap.wrap(paragraph, 65, break_on_hyphens=False)
        lines += (
            [f"\t{first_line}", *other_lines] if is_indented else [first_line, *other_lines, ""]
        )
    max_spacing = 680 // (len(lines) + 1)  # so that all lines fit on one page
    page = draw_lines(*lines, spacing=min(line_spacing, max_spacing))
    assert extract_text(build_pdf(page)) == "\n\n".join(paragraphs)


def test_sentence_continues_across_pages_without_headers_or_page_numbers(extract_text):
    body_lines = "The well-", "known gar-", "den is by a", "long road."
    pages = [
        " ".join(
            [
                draw_lines(f"Lee {page_number}", top=760),
                draw_lines(*body_lines[first_line : first_line + 3]),
                draw_lines(f"- {page_number} -", top=40),
            ]
        )
        for page_number, first_line in ((1, 0), (2, 3))
    ]
    text = extract_text(build_pdf(*pages))
    assert text == "The well-known garden is by a long road."
    assert summarize_spans(text) == [("Lee 1\n\n- 1 -\n\nLee 2\n\n- 2 -", "boilerplate", False)]


def summarize_spans(text):
    return [(span.text.strip(), span.kind, span.is_doubtful) for span in text.excluded_spans]


@pytest.mark.parametrize(
    ("operators", "kind", "is_doubtful"),
    [
        ("1 g " + OTHER_WORDS, "hidden", False),
        ("0.96 g " + OTHER_WORDS, "hidden", False),
        ("0 0 0 0 k " + OTHER_WORDS, "hidden", False),
        ("3 Tr " + OTHER_WORDS, "hidden", False),
        ("60 690 200 22 re f " + OTHER_WORDS, "hidden", False),
        ("BT /F 1 Tf 72 700 Td (other words) Tj ET", "hidden", False),
        ("BT /F 12 Tf 0.1 0 0 0.1 72 700 Tm (other words) Tj ET", "hidden", False),
        (draw_lines("other words", top=-50), "hidden", False),
        (OTHER_WORDS + " 72 703 80 0.6 re f", "deleted", False),
        ("0.85 g " + OTHER_WORDS, "hidden", True),
        (OTHER_WORDS + " 1 g 60 690 200 22 re f", "hidden", True),
        ("0 0 9 9 re W n " + OTHER_WORDS, "hidden", True),
        ("BT /F 40 Tf 0.7 0.7 -0.7 0.7 200 300 Tm (other words) Tj ET", "boilerplate", True),
        (draw_lines("other words", top=20, size=3), "boilerplate", True),
    ],
)
def test_text_that_may_not_be_seen_becomes_a_span(extract_text, operators, kind, is_doubtful):
    underlined_operators = draw_lines("This much is seen.") + " 72 718 36 0.6 re f "
    text = extract_text(build_pdf(underlined_operators + operators))
    assert normalize_text(text) == "This much is seen."
    assert summarize_spans(text) == [("other words", kind, is_doubtful)]
    assert text.restore_spans().split()[-3:] == ["seen.", "other", "words"]


def test_light_text_on_a_dark_background_is_visible(extract_text):
    page = draw_lines("Black.") + " 0.1 g 60 670 200 22 re f 1 g " + draw_lines("White.", top=677)
    text = extract_text(build_pdf(page))
    assert (text.split(), text.excluded_spans) == (["Black.", "White."], ())


def test_struck_words_keep_their_position_in_the_sentence(extract_text):
    text = extract_text(build_pdf(draw_lines("A very bad dog.") + " 86 723 58 0.6 re f"))
    assert (text, text.restore_spans()) == ("A dog.", "A very bad dog.")


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(
    "matrix", ["1 0 0 1 0 0", "0 1 -1 0 612 0", "-1 0 0 -1 612 792", "0 -1 1 0 0 792"]
)
def test_rotation_makes_no_difference(extract_text, rotation, matrix):
    words = [
        draw_lines(word[0], left=72 + 7.2 * word.start(), top=500 - 14 * line_index)
        for line_index, line in enumerate(BODY_LINES)
        for word in re.finditer(r"\S+", line)
    ]
    assert extract_text(build_pdf(f"{matrix} cm {' '.join(words)}", rotation=rotation)) == BODY


@pytest.mark.parametrize("left", [40, 400])
@pytest.mark.parametrize("is_drawn_with_its_line", [False, True])
def test_line_numbers_are_boilerplate(extract_text, left, is_drawn_with_its_line):
    lines = [draw_lines(*[""] * index, line) for index, line in enumerate(BODY_LINES)]
    numbers = [draw_lines(*[""] * index, str(index + 8), left=left) for index in range(len(lines))]
    operators = (
        chain(*zip(numbers, lines, strict=True)) if is_drawn_with_its_line else numbers + lines
    )
    text = extract_text(build_pdf(" ".join(operators)))
    assert (text, summarize_spans(text)) == (BODY, [("8 9 10 11 12", "boilerplate", False)])


def test_numbers_in_the_body_are_kept(extract_text):
    page = draw_lines("Policy 1", "", "\tWe asked as many as", "20 students about policy", "2")
    assert extract_text(build_pdf(page)).split()[:8] == "Policy 1 We asked as many as 20".split()  # noqa: SIM905


def test_footnotes_and_their_references_are_excluded_but_an_exponent_is_not(extract_text):
    first_page = [
        draw_lines("It has an area of 9 m"),
        draw_lines("2", left=223.2, top=724, size=8),
        draw_lines("as one book says.", top=706),
        draw_lines("1", left=194.4, top=710, size=8),
        draw_lines("1 A Book, which has", top=90, size=10),
    ]
    second_page = draw_lines("That is all of it.") + draw_lines("a long title.", top=80, size=10)
    text = extract_text(build_pdf(" ".join(first_page), second_page))
    assert " ".join(text.split()) == "It has an area of 9 m2 as one book says. That is all of it."
    assert summarize_spans(text) == [
        ("1", "footnote", False),
        ("1 A Book, which has", "footnote", False),
        ("a long title.", "footnote", True),
    ]


def test_similar_footnotes_on_two_pages_are_not_a_running_footer(extract_text):
    pages = [
        draw_lines(sentence)
        + draw_lines(marker, left=100.8, top=724, size=8)
        + draw_lines(f"{marker}Ibid.", top=58, size=10)
        for sentence, marker in (("One.", "1"), ("Two.", "2"))
    ]
    assert extract_text(build_pdf(*pages)).split() == ["One.", "Two."]


@pytest.mark.parametrize("line_count", [3, 4])
def test_columns_are_read_in_turn(extract_text, line_count):
    left_column = draw_lines(*BODY_LINES[:line_count], size=9, spacing=11)
    right_column = draw_lines(*BODY_LINES[line_count:], left=320, size=9, spacing=11)
    assert extract_text(build_pdf(f"{left_column} {right_column}")) == BODY


def test_columns_that_are_drawn_row_by_row_are_doubtful(extract_text):
    cells = [
        draw_lines(*[""] * index, line, left=left, size=9)
        for index, line in enumerate(BODY_LINES[:3])
        for left in (72, 320)
    ]
    text = extract_text(build_pdf(" ".join(cells)))
    assert not text.strip()
    assert {summary[1:] for summary in summarize_spans(text)} == {("unreadable", True)}


def test_notes_in_the_margin_and_sticky_notes_are_comments(extract_text):
    page = draw_lines(*BODY_LINES) + draw_lines("Good point,", "well put.", left=450, size=8)
    sticky_note = "<< /Subtype /Text /Rect [9 9 20 20] /Contents (See me.) >>"
    text = extract_text(build_pdf(page, annotations=sticky_note))
    assert text == BODY
    assert summarize_spans(text) == [
        ("Good point, well put.", "comment", True),
        ("See me.", "comment", False),
    ]


@pytest.mark.parametrize(
    ("glyph_names", "glyphs"),
    [
        ("1 /uni019F /uni01A9", "\1\2"),
        ("1 /t_i_unknown /t_t_unknown", "\1\2"),
        ("1 /uniE001 /uniE002", "\1\2"),
        ("", "8Y"),
        ("", "@;"),
    ],
)
def test_wrongly_mapped_ligatures_are_repaired(extract_text, glyph_names, glyphs):
    lines = [
        "At this time we ask a question; our solution is better",
        "with a little care, as all 8 of You who were here know",
        "very well by now, and have known for years.",
    ]
    garbled_lines = [line.replace("ti", glyphs[0]).replace("tt", glyphs[1]) for line in lines]
    text = extract_text(build_pdf(draw_lines(*garbled_lines), glyph_names=glyph_names))
    assert text == " ".join(lines)


def test_word_with_an_unknown_glyph_is_doubtful_and_typing_errors_are_kept(extract_text):
    line = "My iPhone,and your iPad,and his zq\1xk,are l8r than b4u."
    text = extract_text(build_pdf(draw_lines(line), glyph_names="1 /unknown"))
    assert text.restore_spans() == line.replace("\1", "\ufffd")
    assert summarize_spans(text) == [("zq\ufffdxk", "unreadable", True)]


def test_indented_paragraphs_of_one_line_stay_apart(extract_text):
    lines = "\tThis line is almost full.", "\tSo is this one, and it runs", "on to the next line."
    assert extract_text(build_pdf(draw_lines(*lines))).count("\n\n") == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_pdf(FULL_PAGE_IMAGE), "holds pictures"),
        (
            build_pdf(FULL_PAGE_IMAGE + "3 Tr " + draw_lines(*["what a scanner made of it"] * 9)),
            "holds pictures",
        ),
        (
            build_pdf(
                draw_lines("A typed cover."), FULL_PAGE_IMAGE + draw_lines("Scanned by an app")
            ),
            "holds pictures",
        ),
        (
            build_pdf(draw_lines("Why?"), annotations="<< /Subtype /FreeText >>"),
            "has writing in a form",
        ),
        (build_pdf(draw_lines("One."), draw_lines("Two."))[:-200], "is damaged"),
        (b"%PDF-1.4 %%EOF", "is damaged"),
        (b"", "is damaged"),
        (
            build_pdf(draw_lines("One."), draw_lines("Two.")).replace(b"\nx\x9c", b"\nx\x9c\0", 1),
            "is damaged",
        ),
        (build_pdf(""), "holds no text"),
        (build_pdf(*[""] * 101), "over the limit of 100 pages"),
    ],
    ids=range(10),
)
def test_unreadable_pdf_raises_and_the_reader_stays_usable(extract_text, content, message):
    with pytest.raises(UnreadableDocumentError, match=message):
        extract_text(content)
    assert extract_text(build_pdf(draw_lines("The next."), "")) == "The next."


def test_timeout_on_one_pdf_does_not_affect_the_next(monkeypatch):
    monkeypatch.setattr(pdf, "TIMEOUT_SECONDS", 0)
    with PdfReader() as reader:
        with pytest.raises(UnreadableDocumentError, match="limits of time and memory"):
            reader.extract_text(build_pdf(draw_lines("word") * 100_000))
        monkeypatch.undo()
        assert reader.extract_text(build_pdf(draw_lines("The next."))) == "The next."


def test_pdf_without_a_suffix_is_detected_by_content(tmp_path):
    (tmp_path / "download").write_bytes(build_pdf(draw_lines("An essay.")))
    assert [row.text for row in read_rows(tmp_path / "download")] == ["An essay."]
