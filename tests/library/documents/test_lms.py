"""Reading the downloads of learning management systems, and Google Docs' plain text."""

import pytest

from tests.support.input_files import build_zip
from tests.support.office_files import format_spans

ATTEMPT = "Letter_{}_attempt_2026-05-01-10-00-00"


def build_receipt(
    text="There is no student submission text data for this assignment.",
    comment="There are no student comments for this assignment.",
    files="\tOriginal filename: a.txt\r\n\tFilename: a.txt",
):
    return (
        "Name: Ann Lee (u1)\r\nAssignment: Letter\r\nDate Submitted: Friday\r\n"
        f"Current Mark: Needs Marking\r\n\r\nSubmission Field:\r\n{text}\r\n\r\n"
        f"Comments:\r\n{comment}\r\n\r\nFiles:\r\n{files}"
    )


@pytest.fixture
def read_download(read_rows_from):
    def read_download(files):
        rows = read_rows_from(build_zip(files), "download.zip")
        return [row.read_error or format_spans(row.text) for row in rows]

    return read_download


@pytest.mark.parametrize(
    ("receipt", "expected_texts"),
    [
        (build_receipt(), ["Uploaded."]),
        (build_receipt(comment="Sorry."), ["Uploaded.[comment:¶Sorry.]"]),
        (build_receipt("See attached."), ["[comment?See attached.]", "Uploaded."]),
    ],
)
def test_blackboard_receipt_of_an_upload_is_not_an_essay(read_download, receipt, expected_texts):
    stem = ATTEMPT.format("u1")
    assert read_download({f"{stem}.txt": receipt, f"{stem}_a.txt": "Uploaded."}) == expected_texts


def test_blackboard_receipt_without_an_upload_always_gets_a_row(read_download):
    receipts = [
        build_receipt("<p>Typed.\nComments: none</p>", files="No files were attached."),
        build_receipt(files="No files were attached."),
        build_receipt(),
        "Nom : Ann Lee (u1)\nDevoir : Lettre",
    ]
    typed_text, blank_text, missing_error, foreign_error = read_download(
        {f"{ATTEMPT.format(index)}.txt": receipt for index, receipt in enumerate(receipts)}
    )
    assert (typed_text, blank_text) == ("<p>Typed.\nComments: none</p>", "")
    assert "a file that is not beside it" in missing_error
    assert "not one in English" in foreign_error


def test_brightspace_index_is_skipped_but_a_students_is_not(read_download, caplog):
    files = {"index.html": "<p>Lee, Ann</p>", "12-34 - Ann Lee - May 1/index.html": "<p>Mine.</p>"}
    assert read_download(files) == ["<p>Mine.</p>"]
    assert "not read: index.html" in caplog.text


def test_canvas_heading_is_excluded_and_a_link_is_an_error(read_download):
    head = "<head><title>Letter: Ann</title></head><body>"
    link_error, text = read_download(
        {
            "ann_1_link.html": '<meta http-equiv="Refresh" content="0; url=a"><p>Click here</p>',
            "ann_1_text.html": f"{head}<h1>Letter: Ann</h1><div>Mine.</div>",
        }
    )
    assert "is only a link" in link_error
    assert text == f"[boilerplate:Letter: Ann¶]{head}<div>Mine.</div>"


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (
            "One.[a] Two.[b]\r\n[a]Good.\r\nVery.\r\n[b]why?",
            "One.[comment:[a]] Two.[comment:[b]]\n[comment:[a]Good.\nVery.\n[b]why?]",
        ),
        (
            f"One.[1][a]\n{'_' * 16}\n[1] Lee\n[a]Good.",
            f"One.[footnote:[1]][comment:[a]]\n[footnote:{'_' * 16}\n[1] Lee\n][comment:[a]Good.]",
        ),
        ("So [a]ll.\n[a]nd so.", "So [comment?[a]]ll.\n[comment?[a]nd so.]"),
        ("Reasons:\n[a]Cost.\n[b]Time.", None),
        ("See [a].\n[a] Cost.", None),
    ],
)
def test_notes_in_google_docs_text_are_excluded(read_download, content, expected_text):
    assert read_download({"a.txt": content}) == [expected_text or content]
