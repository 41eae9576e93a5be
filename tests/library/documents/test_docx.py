"""Reading Word documents: which text is visible, excluded or doubtful."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.documents.runs import RunStyle, TextBuilder
from corater.schema.source_text import SpanKind
from tests.support.office_files import build_docx, format_spans

WHITE = '<color val="FFFFFF"/>'
NAVY_SHADING = '<shd val="clear" fill="000080"/>'
THEME = """<clrScheme><lt1><sysClr lastClr="FFFFFF"/></lt1>
<accent1><srgbClr val="000080"/></accent1></clrScheme>"""
STYLES = f"""
<style styleId="Base"><rPr><vanish/></rPr></style>
<style styleId="Child"><basedOn val="Base"/></style>
<style styleId="Loop"><basedOn val="Loop"/></style>
<style styleId="Banner"><pPr>{NAVY_SHADING}</pPr><rPr>{WHITE}</rPr></style>
<style styleId="Grid" type="table">
  <tblStylePr type="firstRow"><tcPr>{NAVY_SHADING}</tcPr></tblStylePr></style>
<style styleId="Ghost" type="table"><rPr>{WHITE}</rPr></style>"""


def build_run(text, properties=""):
    return f"<r><rPr>{properties}</rPr><t>{text}</t></r>"


def build_paragraph(*runs, properties=""):
    """Return a paragraph. Each of `runs` is XML, or the text of a plain run."""
    content = "".join(run if run.startswith("<") else build_run(run) for run in runs)
    return f"<p><pPr>{properties}</pPr>{content}</p>"


def build_table(*paragraphs, properties="", cell_properties=""):
    """Return a table with one row for each of `paragraphs`."""
    rows = "".join(f"<tr><tc><tcPr>{cell_properties}</tcPr>{xml}</tc></tr>" for xml in paragraphs)
    return f"<tbl><tblPr>{properties}</tblPr>{rows}</tbl>"


def build_text_box(paragraph, shape_properties=""):
    content = f"<txbxContent>{paragraph}</txbxContent>"
    return (
        f"<r><AlternateContent><Choice><drawing><wsp><spPr>{shape_properties}</spPr>{content}</wsp>"
        f"</drawing></Choice><Fallback><pict>{content}</pict></Fallback></AlternateContent></r>"
    )


def build_field(instruction, result, form_data=""):
    return (
        f'<r><fldChar fldCharType="begin">{form_data}</fldChar><instrText>{instruction}</instrText>'
        f'<fldChar fldCharType="separate"/><t>{result}</t><fldChar fldCharType="end"/></r>'
    )


@pytest.fixture
def read_docx(read_rows_from):
    def read_docx(*blocks, **parts):
        content = build_docx("".join(blocks), **{"styles": STYLES, "theme": THEME} | parts)
        (row,) = read_rows_from(content, "a.docx")
        return row.read_error or format_spans(row.text)

    return read_docx


WHITE_PARAGRAPH = build_paragraph(build_run("b", WHITE))


@pytest.mark.parametrize(
    ("properties", "expected_text"),
    [
        ("<vanish/>", "[hidden:b]"),
        ('<vanish val="0"/>', "b"),
        ("<strike/>", "[deleted:b]"),
        ("<dstrike/>", "[deleted:b]"),
        ('<rStyle val="Child"/>', "[hidden:b]"),
        ('<rStyle val="Child"/><vanish val="false"/>', "b"),
        ('<rStyle val="Loop"/>', "b"),
        ("<rPrChange><rPr><vanish/></rPr></rPrChange>", "b"),
        ('<sz val="2"/>', "[hidden:b]"),
        ('<sz val="8"/>', "[hidden?b]"),
        ('<sz val="12"/>', "b"),
        ('<w val="5"/>', "[hidden?b]"),
        ('<rFonts ascii="Wingdings"/>', "[hidden?b]"),
        ("<textFill><noFill/></textFill>", "[hidden?b]"),
        ('<textFill><solidFill><schemeClr val="bg1"/></solidFill></textFill>', "[hidden:b]"),
        ('<color val="fefefd"/>', "[hidden:b]"),
        ('<color val="D7D7D7"/>', "[hidden?b]"),
        ('<color val="808080"/>', "b"),
        ('<color val="000000" themeColor="background1"/>', "[hidden:b]"),
        ('<color themeColor="background1" themeShade="80"/>', "b"),
        ('<color themeColor="accent1" themeTint="08"/>', "[hidden:b]"),
        (WHITE + NAVY_SHADING, "b"),
        (NAVY_SHADING, "b"),
        (WHITE + '<shd fill="auto" themeFill="accent1"/>', "b"),
        (WHITE + '<shd val="solid" color="000080" fill="FFFFFF"/>', "b"),
        (WHITE + '<shd val="pct5" fill="auto"/>', "[hidden:b]"),
        (WHITE + '<highlight val="darkBlue"/>', "b"),
        ('<color val="000080"/>' + NAVY_SHADING, "[hidden:b]"),
        ('<highlight val="black"/>', "[hidden?b]"),
    ],
)
def test_run_formatting_decides_visibility(read_docx, properties, expected_text):
    paragraph = build_paragraph("a ", build_run("b", properties), ".")
    assert read_docx(paragraph) == f"a {expected_text}."


@pytest.mark.parametrize(
    ("block", "expected_text"),
    [
        (build_paragraph("b", properties='<pStyle val="Banner"/>'), "b"),
        (build_paragraph("b", properties='<pStyle val="Banner"/><shd val="nil"/>'), "[hidden:b]"),
        (build_table(WHITE_PARAGRAPH), "[hidden:b]"),
        (build_table(WHITE_PARAGRAPH, cell_properties=NAVY_SHADING), "b"),
        (build_table(WHITE_PARAGRAPH, properties=NAVY_SHADING), "b"),
        (build_table(build_paragraph("b"), properties='<tblStyle val="Ghost"/>'), "[hidden:b]"),
        (build_table(*[WHITE_PARAGRAPH] * 2, properties='<tblStyle val="Grid"/>'), "b¶[hidden:b]"),
        (
            build_table(WHITE_PARAGRAPH, properties='<tblStyle val="Grid"/><tblLook val="0"/>'),
            "[hidden:b]",
        ),
        (build_table(build_paragraph("b"), cell_properties="<vMerge/>"), "[hidden?b]"),
        (f"<tbl><tr><trPr><del/></trPr><tc>{build_paragraph('b')}</tc></tr></tbl>", "[deleted:b]"),
        (f"<tbl><sdt><tr><sdt><tc>{build_paragraph('b')}</tc></sdt></tr></sdt></tbl>", "b"),
    ],
)
def test_paragraphs_and_tables_set_the_background(read_docx, block, expected_text):
    assert read_docx(build_paragraph("a"), block) == f"a¶{expected_text}"


@pytest.mark.parametrize(
    ("page", "settings", "expected_text"),
    [
        ('<background color="101010"/>', "<displayBackgroundShape/>", "b"),
        ('<background color="101010"/>', "<zoom/>", "[hidden?b]"),
        ('<background color="FFFFFF"/>', "<displayBackgroundShape/>", "[hidden:b]"),
        ('<anchor behindDoc="1"/>', "", "[hidden?b]"),
    ],
)
def test_white_text_depends_on_what_is_behind_it(read_docx, page, settings, expected_text):
    assert read_docx(page, WHITE_PARAGRAPH, settings=settings) == expected_text


def test_document_defaults_and_the_default_style_are_inherited(read_docx):
    paragraph = build_paragraph(build_run("a ", '<color val="auto"/>'), "b")
    for styles in (
        f"<docDefaults><rPrDefault><rPr>{WHITE}</rPr></rPrDefault></docDefaults>",
        f'<style type="paragraph" default="1" styleId="Normal"><rPr>{WHITE}</rPr></style>',
    ):
        assert read_docx(paragraph, styles=styles) == "a [hidden:b]"


def test_hidden_paragraph_style_and_hidden_run_style_cancel_out(read_docx):
    run = build_run("a", '<rStyle val="Base"/>')
    assert read_docx(build_paragraph(run, properties='<pStyle val="Base"/>')) == "a"


@pytest.mark.parametrize(
    ("properties", "expected_text"),
    [
        ("<rPr><del/></rPr>", "Dear"),
        ("<rPr><moveFrom/></rPr>", "Dear"),
        ("<rPr><vanish/></rPr>", "Dear"),
        ('<framePr dropCap="drop"/>', "Dear"),
        ('<framePr dropCap="none"/>', "D¶ear"),
        ("<rPr><ins/></rPr>", "D¶ear"),
    ],
)
def test_paragraph_mark_that_is_not_shown_does_not_split(read_docx, properties, expected_text):
    paragraphs = build_paragraph("D", properties=properties), build_paragraph("ear")
    assert read_docx(*paragraphs) == expected_text


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (f"<del>{build_run('old')}</del><ins>{build_run('new')}</ins>", "[deleted:old ]new"),
        (f"<moveFrom>{build_run('b')}</moveFrom><moveTo>{build_run('b')}</moveTo>", "b"),
        (build_run("b") + build_run("x", WHITE) + build_run("c"), "b[hidden:x] c"),
        (build_run("b") + build_run(" ", WHITE) + build_run("c"), "b c"),
        (build_field("HYPERLINK x", "b"), "b"),
        (build_field(" PAGE ", "2"), "[boilerplate:2]"),
        (f'<fldSimple instr="NUMWORDS">{build_run("9")}</fldSimple>', "[boilerplate:9]"),
        (
            build_field(
                "FORMTEXT", "b", '<ffData><textInput><default val="b"/></textInput></ffData>'
            ),
            "[boilerplate:b]",
        ),
        ('<r><sym font="Symbol" char="F070"/><sym font="Wingdings" char="F04A"/></r>', "π"),
        ("<AlternateContent><Choice/><Fallback><t>b</t></Fallback></AlternateContent>", "b"),
    ],
)
def test_revisions_fields_and_symbols_are_read_as_displayed(read_docx, content, expected_text):
    assert read_docx(build_paragraph("a ", content, ".")) == f"a {expected_text}."


@pytest.mark.parametrize(
    ("equation", "expected_text"),
    [
        ("<f><fPr/><num>{3}</num><den>{4}</den></f>", "3/4"),
        ("{1}<f><num>{3}</num><den>{4}</den></f>", "1 3/4"),
        ("<f><num>{a+b}</num><den>{2}</den></f>", "(a+b)/2"),
        ("<sSup><e><d><e>{a-b}</e></d></e><sup>{2}</sup></sSup>", "(a-b)^2"),
        ("<sSub><e>{x}</e><sub>{n+1}</sub></sSub>", "x_(n+1)"),
        ("<rad><deg/><e>{2}</e></rad>", "√2"),
        ('<nary><naryPr><chr val="∑"/></naryPr><sub>{i}</sub><sup/><e>{x}</e></nary>', "∑_i x"),
        ("<func><fName>{sin}</fName><e>{x}</e></func>", "sin x"),
    ],
)
def test_equation_is_written_in_linear_form(read_docx, equation, expected_text):
    xml = equation.replace("{", "<r><t>").replace("}", "</t></r>")
    assert read_docx(build_paragraph(f"<oMath>{xml}</oMath>")) == expected_text


def test_text_box_follows_its_paragraph_and_is_doubtful_unless_it_holds_the_essay(read_docx):
    text_box = build_text_box(build_paragraph("A note"))
    assert read_docx(build_paragraph("One ", text_box, "line.")) == "One line.¶[comment?A note]"
    assert read_docx(build_paragraph("Name", text_box)) == "Name¶A note"


def test_white_text_in_a_text_box_depends_on_its_fill(read_docx):
    fill = '<solidFill><schemeClr val="accent1"/></solidFill>'
    assert read_docx(build_paragraph(build_text_box(WHITE_PARAGRAPH, fill))) == "b"
    assert read_docx(build_paragraph(build_text_box(WHITE_PARAGRAPH))) == "[hidden?b]"


@pytest.mark.parametrize(
    ("flag", "text", "expected_text"),
    [
        ("<showingPlcHdr/>", "Type here", "[boilerplate:Type here]"),
        ("<showingPlcHdr/>", "Mine", "[boilerplate?Mine]"),
        ("", "Mine", "Mine"),
    ],
)
def test_placeholder_of_a_content_control_is_excluded(read_docx, flag, text, expected_text):
    properties = f'<sdtPr><placeholder><docPart val="P"/></placeholder>{flag}</sdtPr>'
    glossary = f'<docPart><docPartPr><name val="P"/></docPartPr>{build_run("Type here")}</docPart>'
    control = f"<sdt>{properties}<sdtContent>{build_paragraph(text)}</sdtContent></sdt>"
    assert read_docx(control, glossary=glossary) == expected_text


def test_placeholder_without_a_definition_is_doubtful_unless_it_has_a_style(read_docx):
    control = "<sdt><sdtPr><showingPlcHdr/></sdtPr><sdtContent>{}</sdtContent></sdt>"
    assert read_docx(control.format(build_run("a", '<rStyle val="Hint"/>'))) == "[boilerplate:a]"
    assert read_docx(control.format(build_run("a"))) == "[boilerplate?a]"


def test_notes_comments_and_headers_are_spans_after_the_body(read_docx):
    parts = {name: build_paragraph(name) for name in ("footnotes", "comments", "header1")}
    assert read_docx(build_paragraph("a"), **parts) == (
        "a¶[footnote:footnotes¶][comment:comments¶][boilerplate:header1]"
    )


def test_leftover_escapes_are_decoded_without_losing_spans(read_docx):
    paragraph = build_paragraph("a_x000D_", build_run("b", "<vanish/>"))
    assert read_docx(paragraph) == "a\n[hidden:b]"


def test_too_many_tags_or_too_deep_nesting_is_an_error(read_docx):
    assert "over the limit of 1,000,000 XML tags" in read_docx("<p/>" * 1_000_000)
    assert "is damaged" in read_docx("<sdt>" * 5000 + "</sdt>" * 5000)


STYLE_OPTIONS = [
    RunStyle(),
    RunStyle(is_hidden=True),
    RunStyle(is_struck_out=True),
    RunStyle(color=(255, 255, 255)),
    RunStyle(font_points=4),
    RunStyle(kind=SpanKind.FOOTNOTE),
]


@given(
    st.lists(st.tuples(st.text("ab .", max_size=3), st.sampled_from(STYLE_OPTIONS), st.booleans()))
)
def test_builder_loses_no_character_and_shows_only_plain_runs(runs):
    builder = TextBuilder()
    for text, style, ends_paragraph in runs:
        builder.add_text(text, style)
        if ends_paragraph:
            builder.end_paragraph()
    source_text = builder.build()
    all_text = "".join(text for text, _, _ in runs)
    plain_text = "".join(text for text, style, _ in runs if style == RunStyle())
    assert "".join(source_text.restore_spans().split()) == all_text.replace(" ", "")
    assert "".join(source_text.split()) == plain_text.replace(" ", "")
