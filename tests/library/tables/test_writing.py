"""Writing outcomes and tables to files."""

import csv
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater import InputError, Outcome
from corater.tables import read_rows, write_outcomes, write_table

HELD_OUTCOME = Outcome(
    id="007",
    prompt="cars",
    model_version="abc",
    status="needs_review",
    machine_score=3,
    unrounded_score=3.25,
    advisories=("off_topic", "repetition"),
    traits={"style": 2.5},
)
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1}", "<r></is><f>1</f><is></r>"]


def test_outcome_is_one_row_with_its_traits_and_input_columns(tmp_path):
    path = tmp_path / "new" / "out.csv"
    with write_outcomes(path, traits=["style"], input_columns=["school", "status"]) as write:
        write(HELD_OUTCOME, {"school": "North", "status": "late"})
    assert path.read_text().splitlines() == [
        "id,prompt,model_version,status,machine_score,unrounded_score,final_score,advisories,"
        "reason,p_exact,trait_style,school,input_status,release,condition_code,referrals",
        "007,cars,abc,needs_review,3,3.25,,off_topic;repetition,,,2.5,North,late,,,",
    ]


def test_json_lines_output_has_the_same_record_as_the_api(tmp_path):
    with write_outcomes(tmp_path / "out.jsonl", include_service_fields=True) as write:
        write(HELD_OUTCOME)
    assert json.loads((tmp_path / "out.jsonl").read_text()) == HELD_OUTCOME.model_dump(mode="json")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".xlsx"])
@given(texts=st.lists(st.text("aé '\"=-@,;\t\n", max_size=8), min_size=1, max_size=4))
def test_written_table_round_trips(tmp_path_factory, suffix, texts):
    path = tmp_path_factory.getbasetemp() / f"round-trip{suffix}"
    with write_table(path, ["id", "score", "text", "end"]) as write:
        for index, text in enumerate(texts):
            write([f"00{index}", -1.5, text, "x"])
    rows = read_rows(path, need=("text", "score"))
    assert [(row.id, row.score, row.text) for row in rows] == [
        (f"00{index}", -1.5, text) for index, text in enumerate(texts)
    ]


def test_csv_output_escapes_formulas(tmp_path):
    with write_table(tmp_path / "a.csv", ["=header"]) as write:
        for cell in FORMULAS:
            write([cell])
    cells = [row[0] for row in csv.reader((tmp_path / "a.csv").read_text().splitlines())]
    assert len(cells) == len(FORMULAS) + 1
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_xlsx_output_stores_formulas_as_text(tmp_path):
    with write_table(tmp_path / "a.xlsx", ["text"]) as write:
        for cell in FORMULAS:
            write([cell])
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    assert [row.text for row in read_rows(tmp_path / "a.xlsx")] == FORMULAS


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_interrupted_write_keeps_the_old_file_and_leaves_no_temporary_file(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_outcomes(tmp_path / name) as write:
        write(HELD_OUTCOME)
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}


def test_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "a.csv").touch(0o600)
    with write_table(tmp_path / "a.csv", ["id"]):
        pass
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


def test_output_path_equal_to_the_input_path_is_rejected(tmp_path):
    (input_path := tmp_path / "a.csv").write_text("text\na\n")
    with (
        pytest.raises(InputError, match="would replace"),
        write_outcomes(input_path, input_path=input_path),
    ):
        pass


def test_cell_over_the_excel_length_limit_is_rejected(tmp_path):
    with (
        pytest.raises(InputError, match="Row 2"),
        write_table(tmp_path / "a.xlsx", ["text"]) as write,
    ):
        write(["x" * 40_000])


def test_unknown_suffix_error_lists_the_supported_suffixes(tmp_path):
    with pytest.raises(InputError, match=r"\.jsonl"), write_table(tmp_path / "a.pdf", ["id"]):
        pass


def test_excel_length_limit_is_counted_in_utf16_code_units(tmp_path):
    with (
        pytest.raises(InputError, match="not fit"),
        write_table(tmp_path / "a.xlsx", ["a"]) as write,
    ):
        write(["\U0001f600" * 16_384])
