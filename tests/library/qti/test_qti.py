"""QTI results: reading essays from them, and writing scores back."""

import zipfile

import pytest
from lxml import etree

from corater import InputError, Outcome
from corater.tables import Columns, open_table, read_rows, write_outcomes
from tests.support.input_files import (
    build_qti_item,
    build_qti_results,
    build_zip,
    parse_qti_item_states,
)

GAP_FILL_ITEM = build_qti_item(
    "gap", "jumped", correct_response_xml="<correctResponse><value>jumped</value></correctResponse>"
)
PACKAGE_FILES = {
    "1.xml": build_qti_results(
        "ann",
        GAP_FILL_ITEM,
        build_qti_item("essay", "<p>Caf\xe9 &amp; park</p>"),
        build_qti_item("essay", "Again"),
    ),
    "2.xml": build_qti_results("bo", build_qti_item("essay", "Cut"))[:-9],
    "3.xml": build_qti_results("", build_qti_item("essay", ""), version="3p0"),
    "imsmanifest.xml": "<manifest/>",
}


def write_scores(input_path, output_path, *scores):
    """Copy QTI results with one final score per essay. A score of None leaves it for review."""
    with (
        open_table(input_path) as table,
        write_outcomes(output_path, qti_results=table.qti_results) as write,
    ):
        for row, score in zip(table, scores, strict=True):
            status = "needs_review" if score is None else "scored"
            write(
                Outcome(id=row.id, prompt="p", model_version="v", status=status, final_score=score)
            )


def test_each_written_response_and_each_corrupt_file_gets_a_row(read_rows_from):
    rows = read_rows_from(build_zip(PACKAGE_FILES), "a.zip")
    assert [(row.id, row.prompt, row.text, bool(row.read_error)) for row in rows] == [
        ("ann/essay", "essay", "<p>Caf\xe9 &amp; park</p>", False),
        ("ann#2/essay", "essay", "Again", False),
        ("2/", None, "", True),
        ("3/essay", "essay", "", False),
    ]


def test_item_can_be_selected_and_mapped_to_a_prompt(read_rows_from):
    (row,) = read_rows_from(PACKAGE_FILES["1.xml"].encode("utf-16"), "a.xml", items=["gap=verbs"])
    assert (row.id, row.prompt, row.text) == ("ann/gap", "verbs", "jumped")
    with pytest.raises(InputError, match="has no item other"):
        read_rows_from(PACKAGE_FILES["1.xml"], "a.xml", items=["gap", "other"])


@pytest.mark.parametrize("output_name", ["scored.zip", "scored"])
def test_final_scores_are_written_back_and_other_items_are_left_pending(tmp_path, output_name):
    (tmp_path / "a.zip").write_bytes(build_zip(PACKAGE_FILES))
    write_scores(tmp_path / "a.zip", tmp_path / output_name, 4.5, None, None, None)
    output_directory = (
        zipfile.Path(tmp_path / output_name) if "." in output_name else tmp_path / output_name
    )
    assert parse_qti_item_states((output_directory / "1.xml").read_bytes()) == [
        ("final", "0", None),
        ("final", "4.5", "scored"),
        ("pendingResponseProcessing", "0", "needs_review"),
    ]
    assert parse_qti_item_states((output_directory / "3.xml").read_bytes())[0][:2] == (
        "pendingExternalScoring",
        "0",
    )
    for name in ("2.xml", "imsmanifest.xml"):
        assert (output_directory / name).read_text() == PACKAGE_FILES[name]


def test_rescoring_replaces_earlier_outcomes_and_scores_can_be_read_back(tmp_path):
    (tmp_path / "a.xml").write_text(
        build_qti_results("ann", build_qti_item("essay", "Words"), version="2p2")
    )
    write_scores(tmp_path / "a.xml", tmp_path / "b.xml", None)
    write_scores(tmp_path / "b.xml", tmp_path / "c.xml", 3)
    assert (tmp_path / "c.xml").read_text().count("CORATER_STATUS") == 1
    (row,) = read_rows(tmp_path / "c.xml", Columns(), ("text", "score"))
    assert (row.text, row.score) == ("Words", 3)


def test_score_above_the_item_maximum_is_rejected_and_nothing_is_written(tmp_path):
    (tmp_path / "a.xml").write_text(
        build_qti_results("ann", build_qti_item("essay", "Words", max_score=1))
    )
    with pytest.raises(InputError, match="ann/essay scores 4, but its item has a maximum of 1"):
        write_scores(tmp_path / "a.xml", tmp_path / "out", 4)
    assert [path.name for path in tmp_path.iterdir()] == ["a.xml"]


def test_external_entity_is_not_expanded(read_rows_from, tmp_path):
    (tmp_path / "secret").write_text("SECRET")
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    (row,) = read_rows_from(
        doctype + build_qti_results("ann", build_qti_item("essay", "E")).replace(">E<", ">&e;<"),
        "a.xml",
    )
    assert (row.text, "has a DOCTYPE" in row.read_error) == ("", True)


def build_response(*values, identifier="RESPONSE", cardinality="single", **attributes):
    """Return a `responseVariable`. Each value is its content, or a record's (baseType, content)."""
    values_xml = "".join(
        f"<value>{value}</value>"
        if isinstance(value, str)
        else f'<value fieldIdentifier="field{index}" baseType="{value[0]}">{value[1]}</value>'
        for index, value in enumerate(values)
    )
    attributes_xml = "".join(f' {name}="{value}"' for name, value in attributes.items() if value)
    return (
        f'<responseVariable identifier="{identifier}" cardinality="{cardinality}"{attributes_xml}>'
        f"<candidateResponse>{values_xml}</candidateResponse></responseVariable>"
    )


def build_item(*responses, identifier="essay", session_status="final", score="0", scorer=None):
    """Return an `itemResult` with `responses`, and a `numAttempts` that has no baseType."""
    scorer_xml = f' external-scored="{scorer}"' if scorer else ""
    return (
        f'<itemResult identifier="{identifier}" datestamp="2026-03-03T09:40:00" '
        f'sessionStatus="{session_status}">{build_response("1", identifier="numAttempts")}'
        f'{"".join(responses)}<outcomeVariable identifier="SCORE" cardinality="single" '
        f'baseType="float"{scorer_xml}><value>{score}</value></outcomeVariable></itemResult>'
    )


def apply_outcome(tmp_path, xml, items=(), **fields):
    """Return `xml` after an outcome with `fields` is written back for each of its essays."""
    (tmp_path / "in.xml").write_text(xml)
    fields.setdefault("status", "scored" if "final_score" in fields else "needs_review")
    with (
        open_table(tmp_path / "in.xml", Columns(items=items)) as table,
        write_outcomes(tmp_path / "out.xml", qti_results=table.qti_results) as write,
    ):
        for row in table:
            write(Outcome(id=row.id, prompt="p", model_version="v", **fields))
    return (tmp_path / "out.xml").read_text()


def parse_score_statuses(xml):
    return etree.fromstring(xml.encode()).xpath("//@scoreStatus")


@pytest.mark.parametrize("items", [[], ["essay"]])
@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        (build_response("A", "", "B", cardinality="ordered", baseType="string"), "A\n\nB"),
        (build_response("A", "B", cardinality="multiple", baseType="string"), "A\n\nB"),
        (build_response("A", "B", cardinality="ordered"), "A\n\nB"),
        (build_response("A"), "A"),
        (build_response(("integer", "7"), ("string", "A"), cardinality="record"), "A"),
        (build_response("A<!-- note -->B<?target data?>", baseType="string"), "AB"),
        (build_response("A") + build_response("B", choiceSequence="B C"), "A"),
        (build_response("A") + build_response("B", answeredStatus="notpresented"), "A"),
    ],
)
def test_text_is_read_from_any_cardinality_with_or_without_a_base_type(
    read_rows_from, items, response, expected_text
):
    xml = build_qti_results("ann", build_item(response), version="3p0")
    (row,) = read_rows_from(xml, "a.xml", items=items)
    assert (row.text, row.read_error) == (expected_text, None)


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (build_response("A", baseType="identifier"), "has baseType identifier, not string"),
        (build_response(("float", "1"), cardinality="record"), "has baseType float, not string"),
        (build_response("a.pdf", baseType="uri"), "is a uri, not text"),
        (build_response(("file", "QQ=="), cardinality="record"), "is a file, not text"),
        (build_response(baseType="string") + build_response("QQ==", baseType="file"), "is a file"),
    ],
)
def test_response_that_is_not_text_is_an_error_instead_of_blank(
    read_rows_from, response, expected_error
):
    xml = build_qti_results("ann", build_item(response))
    (row,) = read_rows_from(xml, "a.xml", items=["essay"])
    assert expected_error in row.read_error


def test_empty_text_beside_a_choice_and_an_empty_upload_is_blank(read_rows_from):
    responses = build_response("A", baseType="identifier"), build_response("", baseType="file")
    items = build_item(*responses, build_response(baseType="string")), build_qti_item("b", "Words")
    row, _ = read_rows_from(build_qti_results("ann", *items), "a.xml")
    assert (row.text, row.read_error) == ("", None)


def test_selected_choice_item_is_copied_unchanged(tmp_path):
    item = build_item(build_response("A", baseType="identifier"))
    assert item in apply_outcome(tmp_path, build_qti_results("a", item), ["essay"], status="failed")


@pytest.mark.parametrize("items", [[], ["essay"]])
@pytest.mark.parametrize("base_type", ["string", "file"])
def test_item_that_was_not_presented_is_copied_unchanged(tmp_path, items, base_type):
    skipped_item = build_item(
        build_response("A", baseType=base_type, answeredStatus="notpresented")
    )
    xml = build_qti_results("ann", skipped_item, build_qti_item("essay", "Words"), version="3p0")
    output_xml = apply_outcome(tmp_path, xml, items, final_score=4)
    assert skipped_item in output_xml
    assert parse_qti_item_states(output_xml.encode())[1] == ("final", "4", "scored")


@pytest.mark.parametrize(
    ("version", "score", "scorer", "score_status", "session_status", "is_kept"),
    [
        ("2p1", "4", None, None, "final", True),
        ("2p2", "B", None, None, "final", True),
        ("3p0", "4", "human", "notscored", "pendingExternalScoring", True),
        ("3p0", "0", "human", None, "final", True),
        ("3p0", "0", None, "scored", "final", True),
        ("2p1", "0", None, None, "initial", True),
        ("2p1", "0", None, None, "pendingSubmission", True),
        ("3p0", "0.0", None, None, "pendingResponseProcessing", False),
        ("3p0", "0", "human", "notscored", "final", False),
        ("3p0", "0", "human", None, "pendingExternalScoring", False),
    ],
)
def test_outcome_without_a_score_empties_only_a_placeholder(
    tmp_path, version, score, scorer, score_status, session_status, is_kept
):
    response = build_response("Words", baseType="string", scoreStatus=score_status)
    item = build_item(response, score=score, scorer=scorer, session_status=session_status)
    output_xml = apply_outcome(tmp_path, build_qti_results("ann", item, version=version))
    expected_state = (session_status, score) if is_kept else ("pendingExternalScoring", None)
    assert parse_qti_item_states(output_xml.encode()) == [(*expected_state, "needs_review")]
    assert parse_score_statuses(output_xml) == ([score_status] if score_status else [])


@pytest.mark.parametrize("version", ["2p1", "2p2", "3p0"])
def test_final_zero_that_may_be_a_raters_is_kept_but_pending_in_every_run(tmp_path, version):
    xml = build_qti_results("ann", build_qti_item("essay", "Words"), version=version)
    for _ in range(2):
        xml = apply_outcome(tmp_path, xml)
        ((session_status, score, _),) = parse_qti_item_states(xml.encode())
        assert (session_status.startswith("pending"), score) == (True, "0")


def test_score_status_follows_the_score_of_the_presented_text(tmp_path):
    item = build_item(
        build_response("Words", baseType="string", scoreStatus="notscored"),
        build_response(baseType="string", scoreStatus="notscored", answeredStatus="notpresented"),
    )
    xml = apply_outcome(tmp_path, build_qti_results("ann", item, version="3p0"), final_score=4)
    assert parse_score_statuses(xml) == ["scored", "notscored"]
    assert parse_score_statuses(apply_outcome(tmp_path, xml)) == ["notscored", "notscored"]


@pytest.mark.parametrize("version", ["2p1", "3p0"])
def test_held_outcome_withdraws_an_earlier_machine_score_but_not_a_raters(tmp_path, version):
    def get_score_after(xml, **fields):
        return parse_qti_item_states(apply_outcome(tmp_path, xml, **fields).encode())[0][1]

    xml = build_qti_results("ann", build_qti_item("essay", "Words"), version=version)
    machine_xml = apply_outcome(tmp_path, xml, final_score=4)
    assert get_score_after(machine_xml) is None
    assert get_score_after(machine_xml.replace("<value>4<", "<value>5<", 1)) == "5"
    rater_xml = apply_outcome(tmp_path, xml, final_score=0, decided_by="reader", traits={"a": 1})
    assert apply_outcome(tmp_path, rater_xml) == rater_xml
    assert get_score_after(rater_xml, decided_by="override", condition_code="copied") is None


@pytest.mark.parametrize(("score", "score_status"), [("0", "notscored"), ("3</value><value>4", "")])
def test_placeholder_or_multivalued_score_is_not_read_as_a_score(tmp_path, score, score_status):
    item = build_item(build_response("A", baseType="string", scoreStatus=score_status), score=score)
    (tmp_path / "a.xml").write_text(build_qti_results("ann", item, version="3p0"))
    with pytest.raises(InputError, match="score"):
        read_rows(tmp_path / "a.xml", Columns(), ("text", "score"))


def test_response_over_10_mb_is_read_along_with_the_other_items(read_rows_from):
    items = build_qti_item("long", "a" * 11_000_000), build_qti_item("short", "Words")
    rows = read_rows_from(build_qti_results("ann", *items), "a.xml")
    assert [(len(row.text), row.read_error) for row in rows] == [(11_000_000, None), (5, None)]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [("<b/>" * 500_000, "500,000 XML tags"), ("<b>" * 3000 + "</b>" * 3000, "nesting depth")],
    ids=["wide", "deep"],
)
def test_markup_over_a_limit_is_rejected_with_the_cause(read_rows_from, content, expected_error):
    (row,) = read_rows_from(build_qti_results("ann", build_item(build_response(content))), "a.xml")
    assert expected_error in row.read_error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_doctype_is_rejected_before_its_entities_are_parsed(read_rows_from, encoding):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(7))
    xml = build_qti_results("&e7;", build_item(build_response("&e7;")))
    (row,) = read_rows_from(
        f'<!DOCTYPE a [<!ENTITY e0 "a">{entities}]>{xml}'.encode(encoding), "a.xml"
    )
    assert "has a DOCTYPE" in row.read_error


def test_selected_item_that_was_never_presented_is_counted_in_a_warning(read_rows_from, caplog):
    item = build_item(build_response(answeredStatus="notpresented"), identifier="other")
    xml = build_qti_results("ann", item, build_qti_item("essay", "Words"), version="3p0")
    rows = read_rows_from(xml, "a.xml", items=["essay", "other"])
    assert [row.id for row in rows] == ["ann/essay"]
    assert "1 items were not presented" in caplog.text
