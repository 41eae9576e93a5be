"""Builders of input files: CSV tables, zip archives, Excel workbooks and QTI results."""

import io
import zipfile
from html import escape

import xlsxwriter
from lxml import etree

_ITEM_ATTRIBUTES = 'datestamp="2026-03-03T09:40:00" sessionStatus="final"'
_SINGLE = 'cardinality="single"'


def write_csv(path, **columns):
    """Write `columns` to `path` as unquoted CSV, and return `path`."""
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows), encoding="utf-8")
    return path


def build_zip(files, compression=zipfile.ZIP_DEFLATED):
    """Return the bytes of a zip archive of `files`, a mapping from name to content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(**sheets):
    """Return the bytes of an xlsx file. Each sheet is (first row, first column, rows), from 0."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        for title, (first_row, first_column, rows) in sheets.items():
            sheet = workbook.add_worksheet(title)
            for row_index, row in enumerate(rows, first_row):
                sheet.write_row(row_index, first_column, row)
    return buffer.getvalue()


def build_qti_item(identifier, text, *, correct_response_xml="", max_score=6):
    """Return the XML of an `itemResult` whose response is `text`."""
    return f"""<itemResult identifier="{identifier}" {_ITEM_ATTRIBUTES}>
    <responseVariable identifier="numAttempts" {_SINGLE} baseType="integer">
      <candidateResponse><value>1</value></candidateResponse></responseVariable>
    <outcomeVariable identifier="SCORE" {_SINGLE} baseType="float">\
<value>0</value></outcomeVariable>
    <outcomeVariable identifier="MAXSCORE" {_SINGLE} baseType="float">
      <value>{max_score}</value></outcomeVariable>
    <responseVariable identifier="RESPONSE" {_SINGLE} baseType="string">{correct_response_xml}
      <candidateResponse>{text and f"<value>{escape(text)}</value>"}</candidateResponse>
    </responseVariable><candidateComment>Thanks</candidateComment></itemResult>"""


def build_qti_results(candidate, *items, version="2p1"):
    """Return the XML of `candidate`'s `assessmentResult`, with `items` from `build_qti_item`."""
    context = f'<context sourcedId="{candidate}"/>' if candidate else "<context/>"
    namespace = f"http://www.imsglobal.org/xsd/imsqti_result_v{version}"
    return f'<assessmentResult xmlns="{namespace}">{context}{"".join(items)}</assessmentResult>'


def parse_qti_item_states(xml):
    """Return (sessionStatus, SCORE, CORATER_STATUS) for each `itemResult` in `xml`."""
    return [
        (
            item.get("sessionStatus"),
            item.findtext("{*}outcomeVariable[@identifier='SCORE']/{*}value"),
            item.findtext("{*}outcomeVariable[@identifier='CORATER_STATUS']/{*}value"),
        )
        for item in etree.fromstring(xml).iterfind("{*}itemResult")
    ]
