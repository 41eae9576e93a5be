"""Reading tables that survey tools and learning management systems export."""

import io
import json
import struct
import zipfile

import pytest

from corater import InputError
from tests.support.input_files import build_workbook, build_zip

QUESTION = "Should the town build a garden, or a car park?\nGive your reasons in an essay."
FORM_EXPORT = f'''Timestamp,Username,Total score,"{QUESTION}","{QUESTION} [Score]"
9:41,a@example.org,4.00 / 6,An essay.,4.00 / 6
'''
QUIZ_EXPORT = f'name,id,"5501: {QUESTION}",6.0,5502: Pick one,6.0,score\nAnn,1,An essay.,4,B,6,10\n'


def test_extra_qualtrics_header_rows_are_skipped(read_rows_from):
    header, labels = ["ResponseId", "Q1"], ["Response ID", "Why?"]
    content = 'ResponseId,Q1\nAntwort-ID,Why?\n"{""ImportId"":""_recordId""}",x\nR_1,Because.\n'
    workbook = build_workbook(Sheet=(0, 0, [header, labels, ["R_1", "Because."]]))
    for rows in (read_rows_from(content, text="Q1"), read_rows_from(workbook, "a.xlsx", text="Q1")):
        assert [row.text for row in rows] == ["Because."]


def test_moodle_json_is_read_as_a_list_of_sheets(read_rows_from):
    content = json.dumps([[{"response1": "One."}, {"response1": "Two."}]])
    assert [row.text for row in read_rows_from(content, "a.json", text="response1")] == [
        "One.",
        "Two.",
    ]


@pytest.mark.parametrize(
    ("content", "text_column", "score_column"),
    [
        (FORM_EXPORT, "4", "5"),
        (FORM_EXPORT, QUESTION, "total"),
        (QUIZ_EXPORT, "5501", "4"),
        (QUIZ_EXPORT, "5501: Should the town bui...", "4"),
    ],
)
def test_column_is_selected_by_number_or_name_prefix(
    read_rows_from, content, text_column, score_column
):
    (row,) = read_rows_from(content, need=("text", "score"), text=text_column, score=score_column)
    assert (row.text, row.score) == ("An essay.", 4)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (QUIZ_EXPORT, {}, r"5501: Should the town .*\.\.\. \(column 3\)"),
        (QUIZ_EXPORT, {"text": "550"}, "has no column '550'"),
        (FORM_EXPORT, {"text": "Should the town"}, "number of one in place of its name: 4, 5"),
        ("id,text,score2\n1,a,2\n", {"score": "score"}, "has no column 'score'"),
        ("id,text_length\n1,2\n", {}, "has no column 'text'"),
        ("1,The first essay has no header above it.\n2,Nor this.\n", {"text": "2"}, "add a header"),
    ],
)
def test_missing_or_ambiguous_column_is_rejected(read_rows_from, content, columns, message):
    with pytest.raises(InputError, match=message):
        read_rows_from(content, **columns)


@pytest.mark.parametrize(
    ("row_index", "column_index", "cell_name"), [(5000, 16383, "XFD5001"), (1048575, 9, "J1048576")]
)
def test_distant_xlsx_cell_is_rejected_before_the_sheet_is_allocated(
    read_rows_from, row_index, column_index, cell_name
):
    content = build_workbook(
        Essays=(0, 0, [["text"], ["a"]]), Notes=(row_index, column_index, [["x"]])
    )
    with pytest.raises(InputError, match=f"sheet 'Notes', reaches as far as {cell_name},"):
        read_rows_from(content, "a.xlsx")
    assert len(read_rows_from(content, "a.xlsx", sheet="essays")) == 1


def build_sparse_ods(gap_size, title="Essays"):
    """Return an ods file with two cells that are `gap_size` empty rows and columns apart."""
    cell = '<table:table-cell office:value-type="string"><text:p>text</text:p></table:table-cell>'
    gap = f'<table:table-cell table:number-columns-repeated="{gap_size}"/>'
    content = f"""<table:table table:name="{title}"><table:table-row>{cell}</table:table-row>
        <table:table-row table:number-rows-repeated="{gap_size}">{gap}</table:table-row>
        <table:table-row>{gap}{cell.replace(">text<", ">x<")}</table:table-row></table:table>"""
    media_type = "application/vnd.oasis.opendocument.spreadsheet"
    return build_zip(
        {"mimetype": media_type, "META-INF/manifest.xml": "<a/>", "content.xml": content}
    )


def test_distant_ods_cell_is_rejected_before_the_sheet_is_allocated(read_rows_from):
    assert len(read_rows_from(build_sparse_ods(3), "a.ods")) == 1
    with pytest.raises(InputError, match="sheet 'Essays', reaches as far as XFD16385,"):
        read_rows_from(build_sparse_ods(16383, "&#69;ssays"), "a.ods")
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_rows_from(build_sparse_ods(3, f"&#{'9' * 5000};"), "a.ods")


PASSAGE = "A passage & <more>, caf\u00e9.\n_x0041_\x0b " * 800


def replace_in_workbook(content, *replacements):
    """Apply each (old, new) pair of byte strings to every entry of a workbook."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    for old, new in replacements:
        assert any(old in data for data in entries.values())
        entries = {name: data.replace(old, new) for name, data in entries.items()}
    return build_zip(entries)


@pytest.mark.parametrize(
    "replacements",
    [
        [],
        [(b"<si><t>unused</t></si>", b"<si/>")],
        [
            (b"<si><t", b"<si><r><rPr><b/></rPr><t></t></r><r><t"),
            (b"</t></si>", b'</t></r><rPh sb="0" eb="1"><t>phonetic</t></rPh></si>'),
        ],
        [
            (b"<sst xmlns=", b"<x:sst xmlns:x="),
            (b"</sst>", b"</x:sst>"),
            (b"<si><t", b"<x:si><x:t"),
            (b"</t></si>", b"</x:t></x:si>"),
        ],
    ],
    ids=["plain", "empty-item", "rich-text", "namespace-prefix"],
)
def test_long_repeated_xlsx_cell_is_loaded_once(read_rows_from, replacements):
    sheet_rows = [["text", "passage", "unused"]]
    sheet_rows += [[f"Essay {index}.", PASSAGE] for index in range(200)]
    content = replace_in_workbook(build_workbook(Essays=(0, 0, sheet_rows)), *replacements)
    rows = read_rows_from(content, "a.xlsx")
    assert [row.text for row in rows] == [f"Essay {index}." for index in range(200)]
    assert rows[0].other_cells["passage"] == PASSAGE
    assert len({id(row.other_cells["passage"]) for row in rows}) == 1


def build_repeated_xlsb(row_count):
    """Return an xlsb file (MS-XLSB) that repeats a cell of 30,000 characters under a header."""

    def encode_varint(value):
        return (
            bytes([value])
            if value < 128
            else bytes([value & 127 | 128]) + encode_varint(value >> 7)
        )

    def encode_record(record_type, content=b""):
        return encode_varint(record_type) + encode_varint(len(content)) + content

    def encode_string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet_entry = bytes(8) + encode_string("rId1") + encode_string("Essays")
    strings = [encode_record(19, b"\0" + encode_string(text)) for text in ("text", "a" * 30_000)]
    rows = [
        encode_record(0, struct.pack("<I", index) + bytes(21))
        + encode_record(7, struct.pack("<3I", 0, 0, index > 0))
        for index in range(row_count + 1)
    ]
    dimensions = encode_record(148, struct.pack("<4I", 0, row_count, 0, 0))
    return build_zip(
        {
            "[Content_Types].xml": "",
            "xl/_rels/workbook.bin.rels": '<Relationship Id="rId1" Target="worksheets/1.bin"/>',
            "xl/workbook.bin": b"".join(
                [encode_record(156, sheet_entry), encode_record(144), encode_record(157)]
            ),
            "xl/sharedStrings.bin": b"".join(
                [encode_record(159, struct.pack("<2I", 2, 2)), *strings]
            ),
            "xl/worksheets/1.bin": b"".join(
                [dimensions, encode_record(145), *rows, encode_record(146)]
            ),
        }
    )


def test_binary_workbook_that_repeats_too_much_text_is_rejected(read_rows_from, monkeypatch):
    monkeypatch.setattr("corater.tables.workbook_size.MAX_BINARY_WORKBOOK_MEMORY_BYTES", 2**28)
    assert [len(row.text) for row in read_rows_from(build_repeated_xlsb(2), "a.xlsb")] == [
        30_000
    ] * 2
    with pytest.raises(InputError, match="over the limit of 256 MB of memory"):
        read_rows_from(build_repeated_xlsb(10_000), "a.xlsb")


def build_repeated_ods(row_count, column_count):
    """Return an ods file that repeats a cell of 30,000 characters under a header."""
    cell = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    repeated_cell = cell.format(f' table:number-columns-repeated="{column_count}"', "a" * 30_000)
    content = f"""<table:table table:name="Essays">
        <table:table-row>{cell.format("", "text")}</table:table-row>
        <table:table-row table:number-rows-repeated="{row_count}">{repeated_cell}</table:table-row>
        </table:table>"""
    media_type = "application/vnd.oasis.opendocument.spreadsheet"
    return build_zip(
        {"mimetype": media_type, "META-INF/manifest.xml": "<a/>", "content.xml": content}
    )


@pytest.mark.parametrize(("row_count", "column_count"), [(9000, 1), (100, 90)])
def test_ods_that_repeats_too_much_text_is_rejected(read_rows_from, row_count, column_count):
    assert len(read_rows_from(build_repeated_ods(3, 2), "a.ods")) == 3
    with pytest.raises(InputError, match="256 MB of text in repeated rows and cells"):
        read_rows_from(build_repeated_ods(row_count, column_count), "a.ods")


@pytest.mark.parametrize(
    ("cell", "expected_text"),
    [
        ("One._x000D_\n_x000D_\nTwo.", "One.\n\nTwo."),
        ("One._x000d__x000A_Two._x000D__x000D_Three.", "One.\nTwo.\n\nThree."),
        ("One._x000D__x000D_\nTwo.", "One.\nTwo."),
        ("a_x0009_b_x000B_c_x00A0_d", "a\tb\x0bc\xa0d"),
        ("_xD83D__xDE00_ _xD83D_", "\U0001f600 \ufffd"),
        ("point_x1000_y, _x00D_ and x000D", "point_x1000_y, _x00D_ and x000D"),
    ],
)
def test_leftover_ooxml_escapes_are_decoded_only_in_the_essay(read_rows_from, cell, expected_text):
    essay_id = "scan_x2000_1"
    files = {
        "a.csv": f'id,text\n{essay_id},"{cell}"\n',
        "a.jsonl": json.dumps({"id": essay_id, "text": cell}),
        "a.xlsx": build_workbook(Essays=(0, 0, [["id", "text"], [essay_id, cell]])),
    }
    for name, content in files.items():
        (row,) = read_rows_from(content, name)
        assert (row.id, row.text) == (essay_id, expected_text)


def test_repeatedly_escaped_ooxml_escape_is_decoded(read_rows_from):
    assert read_rows_from('text\n"One._x005F_x005F_x000D_\nTwo."\n')[0].text == "One.\nTwo."
