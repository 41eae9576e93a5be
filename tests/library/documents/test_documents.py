"""Reading essays from directories and zip archives of documents."""

import zipfile

import pytest

from corater import InputError
from corater.documents import archive
from corater.tables import read_rows
from tests.support.input_files import build_zip
from tests.support.office_files import build_docx, build_odt
from tests.support.pdfs import build_pdf, draw_lines

TEXT_AND_SCORE = ("text", "score")
DOCX_WITH_TRACKED_CHANGES = """<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:body><w:p><w:pPr><w:tabs><w:tab w:val="left" w:pos="720"/></w:tabs></w:pPr>
<w:r><w:t xml:space="preserve">A </w:t></w:r><w:del><w:r><w:delText>bad</w:delText></w:r></w:del>
<w:ins><w:r><w:t>good</w:t></w:r></w:ins><w:r><w:br/><w:t>start.</w:t></w:r></w:p>
<w:p><w:r><w:t>The end.</w:t></w:r></w:p></w:body></w:document>"""


SUBMITTED_FILES = {
    "007.txt": "caf\xe9\r\n".encode("cp1252"),
    "8.txt": b"",
    "9.docx": b"something else",
    "10.docx": build_zip({"word/document.xml": DOCX_WITH_TRACKED_CHANGES}),
    "10.pdf": build_pdf(draw_lines("Another draft.")),
    "11.docx": build_zip({"word/document.xml": '<w:p xmlns:w="urn:w"><w:drawing/></w:p>'}),
    "12.pages": build_zip({}),
    "13.txt": bytes(range(256)),
    "14.html": b"",
    "ann/onlinetext.html": b"<p>Typed in.</p>",
    "ann/onlinetext_files/style.css": b"",
    "bo/onlinetext.html": b'<p><img src="photo.jpg"></p>',
    "cy/essay.xlsx": b"",
    "README.md": b"Not an essay.",
    "~$10.docx": b"",
    "__MACOSX/._10.docx": b"",
}


@pytest.fixture(params=["directory", "zip", "zipped directory"])
def write_documents(request, tmp_path):
    """Return a function that writes `files` in each kind of container and returns its path."""

    def write_documents(files):
        if request.param != "directory":
            prefix = "essays/" if request.param == "zipped directory" else ""
            members = {prefix + name: content for name, content in files.items()}
            (tmp_path / "essays.zip").write_bytes(build_zip(members))
            return tmp_path / "essays.zip"
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return tmp_path

    return write_documents


def test_every_submission_gets_a_row_and_unreadable_files_get_a_read_error(write_documents, caplog):
    rows = read_rows(write_documents(SUBMITTED_FILES))
    assert {row.id: row.text for row in rows if not row.read_error} == {
        "007": "caf\xe9\n",
        "8": "",
        "10": "A good\nstart.\n\nThe end.",
        "10.pdf": "Another draft.",
        "ann/onlinetext": "<p>Typed in.</p>",
    }
    assert {row.id: row.read_error.split()[1:3] for row in rows if row.read_error} == {
        "9": ["is", "damaged,"],
        "11": ["holds", "pictures"],
        "12": ["is", "not"],
        "13": ["is", "damaged,"],
        "14": ["is", "empty,"],
        "bo/onlinetext": ["holds", "pictures"],
        "cy/essay": ["is", "not"],
    }
    assert "not read: README.md." in caplog.text


def test_scores_are_read_from_a_table_next_to_the_documents(write_documents):
    files = {"a.txt": b"Essay a", "b.pdf": build_pdf(draw_lines("Essay b")), "logo.png": b""}
    with pytest.raises(InputError, match="Put one CSV or xlsx file in the directory"):
        read_rows(write_documents(files), need=TEXT_AND_SCORE)
    with pytest.raises(InputError, match=r"only in one of the two: a\."):
        read_rows(write_documents(files | {"marks.csv": b"id,score\nb,2\n"}), need=TEXT_AND_SCORE)
    files["marks.csv"] = b"id,score\nb.pdf,2\na,5\n"
    rows = read_rows(write_documents(files), need=TEXT_AND_SCORE)
    assert [(row.id, row.text, row.score) for row in rows] == [
        ("a", "Essay a", 5),
        ("b", "Essay b", 2),
    ]
    with pytest.raises(InputError, match=r"b\.pdf is damaged"):
        read_rows(write_documents(files | {"b.pdf": b"%PDF-"}), need=TEXT_AND_SCORE)


def test_corrupt_zip_member_does_not_affect_other_members(read_rows_from):
    content = build_zip({"a.txt": "First essay", "b.txt": "Second essay"}, zipfile.ZIP_STORED)
    corrupt_row, intact_row = read_rows_from(content.replace(b"First", b"Worst"), "a.zip")
    assert ("a.txt is damaged" in corrupt_row.read_error, intact_row.text) == (True, "Second essay")
    with pytest.raises(InputError, match="a zip that is damaged"):
        read_rows_from(content[:-30], "a.zip")


def test_zip_member_names_are_sanitized_without_losing_members(read_rows_from):
    content = build_zip({"../../a.txt": "1", "/a.txt": "2", "C:\\class\\b.txt": "3", "XX.txt": "4"})
    rows = read_rows_from(content.replace(b"XX", "\xe9".encode()), "a.zip")
    assert {row.id: row.text for row in rows} == {
        "a": "1",
        "a.txt": "2",
        "class/b": "3",
        "\xe9": "4",
    }


def test_zip_of_one_table_is_read_as_that_table(read_rows_from):
    rows = read_rows_from(build_zip({"a.csv": "text\nOne\nTwo"}), "a.zip")
    assert [row.text for row in rows] == ["One", "Two"]


def test_size_limits_apply_to_each_zip_member_and_to_the_archive(read_rows_from, monkeypatch):
    content = build_zip({"a.txt": "word " * 7_000_000, "b.txt": "Short."})
    assert [row.read_error for row in read_rows_from(content, "a.zip")] == [
        "a.txt is over the limit of 32 MB.",
        None,
    ]
    monkeypatch.setattr(archive, "MAX_UNCOMPRESSED_BYTES", 2**20)
    with pytest.raises(InputError, match="over the limit of 200,000 files or"):
        read_rows_from(content, "a.zip")


@pytest.mark.parametrize("name", ["a.txt", "a.doc", "a.docx", "a.pdf", "a"])
@pytest.mark.parametrize(
    "content",
    [rb"{\rtf1 Mine.}", build_docx("<p><t>Mine.</t></p>"), build_odt("<p>Mine.</p>")],
    ids=["rtf", "docx", "odt"],
)
def test_content_selects_the_format_when_the_suffix_is_wrong(read_rows_from, name, content):
    for rows in (
        read_rows_from(content, name),
        read_rows_from(build_zip({name: content}), "b.zip"),
    ):
        assert [(row.id, row.text) for row in rows] == [("a", "Mine.")]
