"""Reading OpenDocument text files."""

import pytest

from tests.support.office_files import build_odt, format_spans

AUTOMATIC_STYLES = """
<style family="text" name="white"><text-properties color="#ffffff"/></style>
<default-style family="paragraph"><text-properties use-window-font-color="true"/></default-style>
<style family="paragraph" name="white"><text-properties color="#ffffff"/></style>
<style family="text" name="child" parent-style-name="white"/>
<style family="text" name="hidden"><text-properties display="none"/></style>
<style family="text" name="struck"><text-properties text-line-through-style="solid"/></style>
<style family="text" name="tiny"><text-properties font-size="10%"/></style>
<style family="paragraph" name="dark"><paragraph-properties background-color="#000080"/></style>
<style family="table-cell" name="dark"><table-cell-properties background-color="#000080"/></style>
"""
WHITE_SPAN = '<span style-name="white">b</span>'
DELETION = """<tracked-changes><changed-region id="1"><deletion>
<change-info><creator>Ann</creator></change-info>{}</deletion></changed-region></tracked-changes>"""


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ('<h>a</h>\n<p>b<s c="2"/>c<tab/>d<line-break/>e\n  f</p>', "a¶b  c\td\ne f"),
        ('<p>a <span style-name="child">b</span></p>', "a [hidden:b]"),
        ('<p>a <span style-name="hidden">b</span></p>', "a [hidden:b]"),
        ('<p>a <span style-name="struck">b</span></p>', "a [deleted:b]"),
        ('<p>a <span style-name="tiny">b</span></p>', "a [hidden:b]"),
        ('<p>a</p><p style-name="white">b</p>', "a¶[hidden:b]"),
        (f'<p style-name="dark">{WHITE_SPAN}</p>', "b"),
        (f'<table-cell style-name="dark"><p>{WHITE_SPAN}</p></table-cell>', "b"),
        ('<p>a</p><section display="none"><p>b</p></section>', "a¶[hidden:b]"),
        ("<p>a<annotation><creator>Ann</creator><p>b</p></annotation>.</p>", "a.¶[comment:b]"),
        ("<p>a<note><note-citation>1</note-citation><p>b</p></note>.</p>", "a.¶[footnote:b]"),
        ("<p>a<frame><text-box><p>b</p></text-box></frame>.</p>", "a.¶[comment?b]"),
        ("<p><placeholder>Type here</placeholder></p>", "[boilerplate:Type here]"),
        (DELETION.format("<p>b</p>") + '<p>a <change change-id="1"/>c</p>', "a [deleted:b ]c"),
        (
            DELETION.format("") + '<p>a <change-start change-id="1"/>b</p>'
            '<p>c<change-end change-id="1"/>.</p>',
            "a [deleted:b¶c].",
        ),
    ],
)
def test_text_is_read_as_displayed(read_rows_from, body, expected_text):
    (row,) = read_rows_from(build_odt(body, AUTOMATIC_STYLES), "a.odt")
    assert format_spans(row.text) == expected_text


def test_white_text_on_a_dark_page_is_visible_and_the_header_is_excluded(read_rows_from):
    styles = """<page-layout name="a"><page-layout-properties background-color="#101010"/>
    </page-layout><master-styles><master-page page-layout-name="a"><header><p>Ann</p></header>
    </master-page></master-styles>"""
    (row,) = read_rows_from(build_odt(f"<p>{WHITE_SPAN}</p>", AUTOMATIC_STYLES, styles), "a.odt")
    assert format_spans(row.text) == "b¶[boilerplate:Ann]"


def test_formula_is_doubtful(read_rows_from):
    formula = {"1/content.xml": "<math><mfrac><mn>3</mn><mn>4</mn></mfrac></math>"}
    content = build_odt('<p>a<frame><object href="./1"/></frame></p>', other_files=formula)
    assert format_spans(read_rows_from(content, "a.odt")[0].text) == "a¶[unreadable?3 4]"


def test_document_of_pictures_is_an_error(read_rows_from):
    (row,) = read_rows_from(build_odt("<p><frame><image/></frame></p>"), "a.odt")
    assert "holds pictures" in row.read_error
