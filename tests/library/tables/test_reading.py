"""Reading essays from CSV, TSV, JSON, xlsx and plain text files."""

import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater import InputError
from corater.tables import open_table, read_rows
from tests.support.input_files import build_workbook

TEXT_AND_SCORE = ("text", "score")
ESSAYS = [
    ("007", 'It\u2019s a \u201ccafé\u201d; she said "no", twice.\n\nThen she left.', 3.5),
    ("3.91E+11", "A plain one", 2.0),
]


def build_delimited_text(delimiter=",", header=("id", "text", "score"), decimal=".", **options):
    """Serialize `ESSAYS`, passing `options` to `csv.writer`."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n", **options)
    writer.writerow(header)
    for essay_id, text, score in ESSAYS:
        writer.writerow((essay_id, text, str(score).replace(".", decimal)))
    return buffer.getvalue()


JSON_OBJECTS = [{"id": essay_id, "text": text, "score": score} for essay_id, text, score in ESSAYS]
CSV_TEXT = build_delimited_text()
FILE_VARIANTS = {
    "plain.csv": CSV_TEXT.encode(),
    "all-quoted.csv": build_delimited_text(quoting=csv.QUOTE_ALL).encode(),
    "semicolons.csv": build_delimited_text(";", decimal=",").encode(),
    "tabs.tsv": build_delimited_text("\t").encode(),
    "tabs-misnamed.csv": build_delimited_text("\t").encode(),
    "bom.csv": CSV_TEXT.encode("utf-8-sig"),
    "windows.csv": CSV_TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV_TEXT.replace("\n", "\r").encode("cp1252"),
    "excel-unicode.txt": build_delimited_text("\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CSV_TEXT).encode("utf-16-be"),
    "blank-rows.csv": (CSV_TEXT.replace("\n3.91", "\n\n,,\n3.91") + "\n \n").encode(),
    "title.csv": ("Essays, spring term\nScore\n\n" + CSV_TEXT).encode(),
    "hint.csv": ("sep=;\n" + build_delimited_text(";")).encode(),
    "headers.csv": build_delimited_text(header=(" ID", "Text\xa0", "SCORE ")).encode(),
    "kept-zeros.csv": CSV_TEXT.replace("007", '="007"').encode(),
    "joined.csv": CSV_TEXT.replace("\n3.91", "\n\ufeffid,text,score\n3.91").encode(),
    "lines.jsonl": "\n\n".join(map(json.dumps, JSON_OBJECTS)).encode(),
    "list.json": json.dumps(JSON_OBJECTS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"exam": "spring", "essays": JSON_OBJECTS}).encode(),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_every_file_variant_gives_the_same_rows(read_rows_from, name):
    assert [
        (row.id, row.text, row.score)
        for row in read_rows_from(FILE_VARIANTS[name], name, TEXT_AND_SCORE)
    ] == ESSAYS


@pytest.mark.parametrize("name", ["windows.csv", "lines.jsonl", "excel-unicode.txt"])
def test_format_of_standard_input_is_detected_by_content(monkeypatch, name):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILE_VARIANTS[name])))
    assert [(row.id, row.text, row.score) for row in read_rows("-", need=TEXT_AND_SCORE)] == ESSAYS


def test_windows_1252_is_detected_late_in_a_file_and_with_undefined_bytes(read_rows_from):
    rows = read_rows_from(b"text\n" + b"plain words\n" * 30_000 + b"it\x92s \x9d\n")
    assert rows[-1].text == "it\u2019s \x9d"


@pytest.mark.parametrize("padding_length", range(3))
def test_utf8_is_detected_when_a_character_spans_two_blocks(read_rows_from, padding_length):
    text = "x" * padding_length + "\u2019" * 200_000
    assert read_rows_from(f"text\n{text}\n")[0].text == text


def test_encoding_can_be_specified(read_rows_from):
    content = "text\nŁódź\n".encode("utf-16-le")
    with pytest.raises(InputError, match="--encoding"):
        read_rows_from("text\nplain\n".encode("utf-16-le"))
    assert read_rows_from(content, encoding="utf-16-le")[0].text == "Łódź"


def test_unclosed_quote_in_a_tsv_does_not_merge_rows(read_rows_from):
    cells = ['"Quoted ""well""."', '"Never closed', "Bare", '"Quoted "carelessly" here."']
    content = "id\ttext\tscore\n" + "".join(
        f"{index}\t{cell}\t1\n" for index, cell in enumerate(cells)
    )
    assert [row.text for row in read_rows_from(content, "a.tsv")] == [
        'Quoted "well".',
        '"Never closed',
        "Bare",
        'Quoted "carelessly" here.',
    ]


@given(st.lists(st.text('ab ,;"', max_size=6), min_size=1, max_size=6), st.booleans())
def test_unquoted_tsv_keeps_every_row(tmp_path_factory, texts, is_text_last):
    path = tmp_path_factory.getbasetemp() / "unquoted.tsv"
    line_template = "{}\t3\t{}\n" if is_text_last else "{}\t{}\t3\n"
    header = "id\tscore\ttext\n" if is_text_last else "id\ttext\tscore\n"
    path.write_text(header + "".join(line_template.format(*row) for row in enumerate(texts)))
    rows = read_rows(path, need=TEXT_AND_SCORE)
    assert [row.text.replace('"', "") for row in rows] == [text.replace('"', "") for text in texts]


def test_unquoted_tsv_keeps_quotes_in_the_essay_text(read_rows_from):
    texts = ['"Opens here', "between", 'closes here"', '"Yes" he said, and "no"']
    content = "id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    assert [row.text for row in read_rows_from(content, "a.tsv")] == texts


def test_indented_paragraphs_in_a_quoted_tsv_cell_are_one_essay(read_rows_from):
    assert [row.text for row in read_rows_from('id\ttext\n1\t"One.\n\tTwo."\n', "a.tsv")] == [
        "One.\n\tTwo."
    ]


@pytest.mark.parametrize(
    "content",
    [
        'id,text,score\n1,"opens, here,3\n2,between,4\n3,closes",5\n',
        'id,text,score\ne7,"One paragraph.\n\nAnother, longer.,3\ne19,The next essay.",\n',
        'id,text\nann,"It starts\nbob,Second.\ncy,It ends."\n',
        'id,text\n41,"Cut short, here\n42,She said, stop"\n',
        'text,score\n"Cut short, here,3\nShe said stop",4\n',
        'id,prompt,text\n9F3A11,Cell phones,"Cut\n0B77C2,Driverless cars,short"\n',
    ],
)
def test_rows_merged_by_two_unclosed_quotes_are_rejected(read_rows_from, content):
    with pytest.raises(InputError, match="row 2: a quoted cell holds what look like further rows"):
        read_rows_from(content)


@pytest.mark.parametrize("header", [("id", "text"), ("id", "prompt", "text", "score")])
@pytest.mark.parametrize(
    "text",
    [
        "It starts\nHowever, it ends.",
        "My reasons:\n1,it is good\n2,it is cheap",
        "It cost 1,000\n2019, a year, was bad.",
        "Dear Sir,\nWell,first,second,i think so,\nYours,",
    ],
)
def test_multiline_prose_is_not_detected_as_merged_rows(read_rows_from, header, text):
    cells = {"id": "7", "prompt": "cars", "text": f'"{text}"', "score": "3"}
    content = f"{','.join(header)}\n{','.join(map(cells.get, header))}\n"
    assert [row.text for row in read_rows_from(content)] == [text]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text,score\n1,ok,2\n2,"SECRET, open,3\n3,"ok",4\n', "row 3: a quotation mark"),
        ("id,text,score\n1,SECRET, and more,3\n", "row 2: not the header's 3 cells"),
        ("id\ttext\tscore\n1\tSECRET broken\nover two lines\t3\n", "3: not the header's 3 cells"),
        ("id,text,score\n1,a,\n2,b,3\n3,c,\n", "rows 2, 4: 'score' is missing"),
        ('id,text,score\n1,"a\nb",2\n2,3,SECRET\n3,c,nan\n', "rows 3, 4: 'score' is not a number"),
        ("Title\n\nid,text,score\n7,a,1\n8,b,2\n7,c,3\n", "duplicate ids: '7' in rows 4, 6"),
        ("id,text,score\n,a,1\n", "row 2: 'id' is empty"),
        ("essay_id,essay,score\n1,SECRET,2\n", "essay_id, essay, score. Choose with --text-column"),
        ("Spring term\nnr;essay;mark\n1;a, b, c, d, e;2\n", "columns are: nr, essay, mark"),
        ("1,This SECRET essay has no header above it,3\n", "add a header row"),
        ("text,Text,score, text\na,b,1,c\n", "3 columns called|2 columns called"),
        ("id,text,score\n", "no rows"),
        ("", "is empty"),
        ('{"text": "a", "score": 1}\n{"text": "SECRET\n', "line 2 is not valid JSON"),
        ('["SECRET"]', "row 1 is not an object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        (bytes(range(256)), "not a format that corater reads. Give a table"),
        ("<?xml version='1.0'?><SECRET/>", "not a format that corater reads"),
        ("<html><table>" + "<tr><th>a<th>SECRET" * 3, "a table in HTML, is not a format"),
        ("PK\x03\x04 cut short", "cannot be opened as a workbook"),
    ],
)
def test_error_names_the_cause_and_row_without_essay_text(read_rows_from, content, message):
    with pytest.raises(InputError, match=message) as error_info:
        read_rows_from(content, "essays", TEXT_AND_SCORE)
    assert "SECRET" not in str(error_info.value)


def test_unrequested_score_column_is_not_parsed_and_blank_essays_are_kept(read_rows_from):
    rows = read_rows_from("id,text,score,school\n1,,absent,North\n2,b\n")
    assert [(row.text, row.score, row.other_cells) for row in rows] == [
        ("", None, {"score": "absent", "school": "North"}),
        ("b", None, {"score": "", "school": ""}),
    ]


def test_essays_without_ids_are_numbered_ignoring_titles_and_blank_lines(read_rows_from):
    rows = read_rows_from('Spring\ntext\nOne, with commas; and more\n\n"Two\nlines"\n')
    assert [(row.id, row.number, row.prompt, row.text) for row in rows] == [
        ("1", 3, None, "One, with commas; and more"),
        ("2", 5, None, "Two\nlines"),
    ]


def test_line_inside_an_essay_is_not_detected_as_the_header(read_rows_from):
    assert len(read_rows_from('name,text\nann,"By phone,\nmail, text, or post"\nbo,b\n')) == 2


def test_row_above_the_header_logs_a_warning(read_rows_from, caplog):
    read_rows_from("a1,An essay\nid,text\nz9,Another\n")
    assert "the header is row 2, so row 1 above it is not read" in caplog.text


def test_id_may_repeat_across_prompts_unless_unique_is_file(read_rows_from):
    content = "id,prompt,text\n1,cars,a\n1,phones,b\n"
    assert len(read_rows_from(content)) == 2
    with pytest.raises(InputError, match="duplicate ids"):
        read_rows_from(content, unique="file")


def test_prompts_that_differ_only_in_case_log_a_warning(read_rows_from, caplog):
    read_rows_from("prompt,text\nCars,a\ncars,b\n")
    assert "'Cars' and 'cars' are kept apart" in caplog.text


def test_group_trait_and_second_rating_columns_are_read(read_rows_from):
    content = "Essay Text,score,score2,L1,Style\na,3,NA,,2\nb,4,5,Urdu,3\n"
    rows = read_rows_from(
        content, need=TEXT_AND_SCORE, text="essay_text", groups=["l1"], traits=["style"]
    )
    assert [(row.score2, row.groups, row.traits) for row in rows] == [
        (None, {}, {"style": 2}),
        (5, {"l1": "Urdu"}, {"style": 3}),
    ]


def test_json_keeps_number_literals_and_accepts_the_api_request_format(read_rows_from):
    content = (
        '{"id": 3.91E+11, "text": "cut \\ud83d", "groups": {"l1": "Urdu"}}\n{"ID": 2, "Text": "b"}'
    )
    assert [
        (row.id, row.text, row.groups) for row in read_rows_from(content, "a.jsonl", groups=["l1"])
    ] == [
        ("3.91E+11", "cut \ufffd", {"l1": "Urdu"}),
        ("2", "b", {}),
    ]


def test_essay_sheet_and_header_row_of_a_workbook_are_detected(read_rows_from):
    sheet_rows = [["Spring term"], [], ["ID", "Text", "Score"], *ESSAYS, [17, "Numbered", 4]]
    rows = read_rows_from(
        build_workbook(Notes=(0, 0, [["Read me"]]), Essays=(2, 1, sheet_rows)),
        "a.xlsx",
        TEXT_AND_SCORE,
    )
    assert [(row.id, row.text, row.score) for row in rows] == [*ESSAYS, ("17", "Numbered", 4)]
    assert [row.number for row in rows] == [6, 7, 8]


def test_workbook_with_several_essay_sheets_requires_the_sheet_option(read_rows_from):
    content = build_workbook(North=(0, 0, [["text"], ["a"]]), South=(0, 0, [["text"], ["b"]]))
    with pytest.raises(InputError, match=r"North, South\. Choose one with --sheet"):
        read_rows_from(content, "a.xlsx")
    assert read_rows_from(content, "a.xlsx", sheet="south")[0].text == "b"


@pytest.mark.parametrize(
    "text",
    [
        "First, a start.\nThen, an end.",
        "Ann Lee\tPeriod 3\n\nA start.\n\nAn end.",
        "Ann Lee\tPeriod 3\n\tIndented.\n\tSo is this.",
        "Prompt\tGardens\n\nA start.\nAn end.",
        "We talk by phone, text, or mail.\nIt helps.\nA lot.",
        "",
    ],
)
def test_single_text_file_is_one_essay(read_rows_from, text):
    assert [(row.id, row.text) for row in read_rows_from(text, "mine.txt")] == [("mine", text)]


def test_file_truncated_after_opening_is_rejected(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text\na\nb\n")
    with open_table(path) as table, pytest.raises(InputError, match="changed while"):
        path.write_text("text\na\n")
        list(table)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_reading_uses_less_memory_than_an_eighth_of_the_file(tmp_path, suffix):
    path, text = tmp_path / f"a{suffix}", "Some words, and more. " * 200
    line = f'"{text}"' if suffix == ".csv" else json.dumps({"text": text})
    path.write_text("text\n" * (suffix == ".csv") + f"{line}\n" * 4000)
    read_rows(path)  # so that imports are not counted
    tracemalloc.start()
    with open_table(path) as table:
        row_count = sum(1 for _ in table)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row_count == 4000
    assert peak_bytes < path.stat().st_size / 8


def read_ids_and_texts(directory, name, content):
    (directory / name).write_text(content)
    return [(row.id, row.text) for row in read_rows(directory / name)]


@pytest.mark.parametrize("header", ['id,"Teacher\ncomment",text', 'id,note,"text\n"'])
def test_column_name_may_contain_a_newline(tmp_path, header):
    content = f"{header}\n1,ok,First.\n2,ok,Second.\n"
    assert read_ids_and_texts(tmp_path, "a.csv", content) == [("1", "First."), ("2", "Second.")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text\nFirst.\n\n""\nThird.\n'),
        ("a.jsonl", '{"text": "First."}\n\n{"text": ""}\n{"text": "Third."}\n'),
    ],
)
def test_empty_essay_keeps_its_number_in_a_single_column_file(tmp_path, name, content):
    assert read_ids_and_texts(tmp_path, name, content) == [
        ("1", "First."),
        ("2", ""),
        ("3", "Third."),
    ]


def test_likely_id_or_prompt_column_logs_a_warning(tmp_path, caplog):
    assert read_ids_and_texts(tmp_path, "a.csv", "Student ID,essay_set,text\n000,1,A.\n") == [
        ("1", "A.")
    ]
    assert "To use 'Student ID', give --id-column" in caplog.text
    assert "To use 'essay_set', give --prompt-column" in caplog.text


def test_essay_text_in_the_id_column_is_rejected_without_being_quoted(tmp_path):
    with pytest.raises(InputError, match="row 2: 'id' is over 200 characters") as error_info:
        read_ids_and_texts(tmp_path, "a.csv", f"id,text\n{'secret ' * 40},garden\n")
    assert "secret" not in str(error_info.value)


@pytest.fixture
def small_cell_limit(monkeypatch):
    """Lower the limit on a quoted cell to 1,000 characters."""
    monkeypatch.setattr("corater.tables.delimited.MAX_CELL_LENGTH", 1000)
    previous_limit = csv.field_size_limit(1000)
    yield
    csv.field_size_limit(previous_limit)


@pytest.mark.usefixtures("small_cell_limit")
@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("ending", ["", "\n", "\n3,Last.\n"])
@pytest.mark.parametrize("line", ["SECRET\n", "SECRET, b\n", 'SECRET, ""b"", c\n\n'])
def test_oversized_multiline_cell_is_reported_as_over_the_limit(
    read_rows_from, delimiter, ending, line
):
    content = f'Title\nid{delimiter}text\n1{delimiter}"a\nb"\n2{delimiter}"{line * 300}"{ending}'
    with pytest.raises(InputError, match="row 4: a cell is over the limit of 1,000") as error_info:
        read_rows_from(content)
    assert "SECRET" not in str(error_info.value)


@pytest.mark.usefixtures("small_cell_limit")
@pytest.mark.parametrize(
    ("delimiter", "last_cell"), [(",", "Last."), (",", '"Last."'), ("\t", 'Last."')]
)
def test_unclosed_quote_before_many_rows_is_not_an_oversized_cell(
    read_rows_from, delimiter, last_cell
):
    cells = ['"Never closed', *["An essay."] * 300, last_cell]
    lines = [f"{index}{delimiter}{cell}\n" for index, cell in enumerate(cells)]
    assert len(read_rows_from(f"id{delimiter}text\n{''.join(lines)}")) == 302


@pytest.mark.parametrize("line", ["\n", "a,b\n"])
def test_cell_of_too_many_lines_is_rejected(read_rows_from, monkeypatch, line):
    monkeypatch.setattr("corater.tables.delimited.MAX_CELL_LINE_COUNT", 100)
    assert len(read_rows_from(f'id,text\nann,"{"\n" * 100}"\n')) == 1
    with pytest.raises(InputError, match=r"row 2: a cell is over the limit .* or 100 lines"):
        read_rows_from(f'id,text\nann,"{line * 101}"\n')
