"""Extracting the visible text from HTML and from Open edX's JSON."""

import html
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.schema.payload import MAX_CHARACTERS, MAX_RAW_CHARACTERS, fit_to_length_limit
from corater.schema.source_text import SourceText, SpanKind, TextRun
from corater.text import normalize_text
from corater.text.markup import read_markup

PLAIN_TEXT = "One point.\n\nAnother point."
HTML_TEXT = "<p>One point.</p><p>Another point.</p>"


@pytest.mark.parametrize(
    "text",
    [
        f'<link rel="stylesheet" href="a.css">{HTML_TEXT}<script src="b.js"></script>',
        '<p>One <g class="gr_ gr-alert" data-id="7">point</g>.</p><p>Another point.</p>',
        "<main><figure>One <my-word>point</my-word>.</figure><aside>Another point.</aside></main>",
        '<p title="a > b">One point.<p>Another point.',
        f"<!DOCTYPE html><html><head><title>Mine</title></head><body>{HTML_TEXT}</body></html>",
        "<html><body>One point.</body></html>Another point.",
        f'{HTML_TEXT}<img alt="a cat" src="data:image/png;base64,AAAA">',
        '<script src="never-closed.js">One point.<br><br>Another point.',
        "<div>" * 2000 + HTML_TEXT,
        html.escape(HTML_TEXT),
        html.escape(html.escape(HTML_TEXT)),
        "One&amp;nbsp;point.&lt;br&gt;Another point.",
        json.dumps({"parts": [{"text": "One point."}, {"text": "Another point."}]}),
        json.dumps({"parts": [{"text": HTML_TEXT}], "file_keys": []}),
        f'<div style="color: #fff">{HTML_TEXT}</div>',
        '<p>One point.</p><p style="background: navy; color: white">Another point.</p>',
        '<p>One point.</p><div style="font-size:0"><p style="font-size:9pt">Another point.</p>',
    ],
    ids=lambda text: text[:30],
)
def test_markup_is_normalized_to_its_visible_text(text):
    assert normalize_text(text) == PLAIN_TEXT


@pytest.mark.parametrize(
    "hidden_html",
    [
        "<script>if (a < b) { more('<p>words</p>') }</script>",
        "<style>p > b { color: red }</style>",
        "<s>struck <b>out</b></s><del>and</del><strike>more</strike>",
        '<span style="TEXT-DECORATION: underline line-through">struck</span>',
        "<span hidden>padding</span><template>more</template>",
        '<div style="display : none !important"><p>padding</p></div>',
        '<span style="visibility:hidden">a</span><span style="opacity: 0.0">b</span>',
        '<span style="font-size:1px">a</span><span style="position:absolute;left:-9999px">b</span>',
        '<font color="white">a</font><span style="color: rgb(254, 255, 255)">b</span>',
        '<span style="color:#123456;background-color:#123456">padding</span>',
        '<style>.c1{color:red}.c2{text-decoration:line-through}</style><i class="c1 c2">a</i>',
    ],
    ids=lambda text: text[:30],
)
def test_invisible_and_struck_out_elements_are_removed(hidden_html):
    assert normalize_text(f"<p>One point.</p>{hidden_html}<p>Another point.</p>") == PLAIN_TEXT


@pytest.mark.parametrize(
    "text",
    [
        "a < b and vector<int> and map<string, List<T>>",
        "#include <map> and cout << x",
        "the <script> and <s> tags, and <!-- too",
        "x<y or y>z",
        '{"name": "value"} is an object',
    ],
)
def test_literal_brackets_are_kept_with_or_without_surrounding_markup(text):
    assert normalize_text(text) == normalize_text(f"<p>{text}</p>") == text


@settings(max_examples=200)
@given(st.lists(st.text("ab ,.'\"&;", min_size=1).map("Word {} end.".format), min_size=1))
def test_paragraphs_normalize_equally_as_text_and_as_html(paragraphs):
    html_text = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
    assert normalize_text(html_text) == normalize_text("\n\n".join(paragraphs))


def test_escaped_ampersand_before_an_unknown_entity_name_is_decoded():
    assert normalize_text("<p>Word &amp;aa; end.</p>") == "Word &aa; end."


def test_inline_image_counts_only_toward_the_raw_length_limit():
    def build_essay(image_length):
        return f'{HTML_TEXT}<img src="data:image/png;base64,{"A" * image_length}">'

    assert normalize_text(fit_to_length_limit(build_essay(20 * MAX_CHARACTERS))) == PLAIN_TEXT
    assert fit_to_length_limit(build_essay(MAX_RAW_CHARACTERS)) is None
    assert fit_to_length_limit(build_essay(10) + " word" * (MAX_CHARACTERS // 5)) is None


def test_oversized_character_reference_in_a_style_is_tolerated():
    assert normalize_text(f'<div style="color:&#{"9" * 5000};">{HTML_TEXT}</div>') == PLAIN_TEXT


def summarize_spans(text):
    spans = read_markup(text).excluded_spans
    return [(" ".join(span.text.split()), span.kind, span.is_doubtful) for span in spans]


@pytest.mark.parametrize(
    ("reference", "note", "kind"),
    [
        (
            '<sup><a href="#cmnt1" id="cmnt_ref1">[1]</a></sup>',
            '<div><p><a href="#cmnt_ref1" id="cmnt1">[1]</a> A note,</p>continued.</div>',
            "comment",
        ),
        (
            '<sup><a href="#ftnt1" id="ftnt_ref1">[1]</a></sup>',
            '<div><p><a href="#ftnt_ref1" id="ftnt1">[1]</a> A note, continued.</p></div>',
            "footnote",
        ),
        (
            '<a class=msocomanchor href="#_msocom_1">[1]</a>',
            "<div style='mso-element:comment-list'><p>[1] A note, continued.</p></div>",
            "comment",
        ),
        (
            '<a href="#_ftn1" name="_ftnref1">[1]</a>',
            '<div id=ftn1><p><a href="#_ftnref1">[1]</a> A note, continued.</p></div>',
            "footnote",
        ),
        (
            '<a class="sdfootnoteanc" href="#sdfootnote1sym"><sup>[1]</sup></a>',
            '<div id="sdfootnote1"><p>[1] A note, continued.</p></div>',
            "footnote",
        ),
    ],
)
def test_editors_notes_become_spans(reference, note, kind):
    text = f"<p>One point.{reference}</p><p>Another point.</p>{note}"
    assert normalize_text(text) == PLAIN_TEXT
    assert summarize_spans(text) == [("[1]", kind, False), ("[1] A note, continued.", kind, False)]


@pytest.mark.parametrize(
    "text",
    [
        # TinyMCE and CKEditor
        '<p dir="ltr" style="text-align: left; padding-left: 40px;"><span style="color: #f1c40f; '
        'background-color: rgb(255, 255, 255);">One</span> point.</p><p style="margin-left:40px">'
        '<span style="color:hsl(0, 0%, 60%)"><mark class="marker-yellow">Another</mark></span> '
        "point.</p>",
        # Quill
        '<p class="ql-indent-1">One point.</p><p><br></p><p><span style="color: var(--text); '
        'background-color: transparent;">Another point.</span></p>',
        # Word
        "<style><!-- @font-face {font-family:Calibri} v\\:* {behavior:url(#default#VML);} "
        "p.MsoNormal, li.MsoNormal {margin:0in; line-height:107%; font-size:11.0pt} a:visited "
        "{color:#954F72} @page WordSection1 {size:8.5in 11.0in} @list l0 {text-indent:-.25in}"
        " --></style><body lang=EN-US style='word-wrap:break-word'><p class=MsoNormal style="
        "'margin-left:.5in;text-indent:-.5in'><span style='color:windowtext;background:white'>One\n"
        "point.<o:p></o:p></span></p><p class=MsoNormal>Another point.</p></body>",
        # Word on the web, with its spelling checker's underline
        '<div style="overflow: visible; position: relative"><p style="white-space: pre-wrap">One '
        '<span style="background-position: left bottom; background-repeat: repeat-x; '
        'background-image: var(--underline, url(&quot;wave.svg&quot;))">point</span>.</p></div>'
        "<p>Another point.</p>",
        # Google Docs
        '<b style="font-weight:normal;"><p style="line-height:1.38;margin-top:0pt"><span style='
        '"font-size:11pt;color:#000000;background-color:transparent;text-decoration:none;'
        'white-space:pre-wrap">One point.</span></p><table><tr style="height:0pt"><td style='
        '"overflow:hidden;padding:5pt"><p>Another point.</p></td></tr></table></b>',
        # Chromium's clipboard, from a page with a dark theme
        '<p style="color: rgb(232, 234, 237); letter-spacing: normal; text-indent: 0px; '
        "-webkit-text-stroke-width: 0px; background-color: rgb(32, 33, 36); "
        'text-decoration-color: initial">One point.</p><p>Another point.</p>',
        '<div style="white-space: pre-wrap">One point.\nAnother point.</div>',
    ],
    ids=range(7),
)
def test_editors_html_has_no_spans(text):
    assert (normalize_text(text), summarize_spans(text)) == (PLAIN_TEXT, [])


@pytest.mark.parametrize(
    ("text", "visible_text", "restored_text"),
    [
        ("It is <del>bad</del><ins>good</ins>.", "It is good.", "It is bad good."),
        ("It is<s> not </s>good.", "It is good.", "It is not good."),
        ("<p>A.</p><div hidden><p>B.</p><p>C.</p></div>", "A.", "A.\n\nB.\n\nC."),
        ('A g<span style="color: #ddd">oo</span>d one.', "A gd one.", "A good one."),
        ("Fine.<!-- I need help -->", "Fine.", "Fine. I need help"),
        ("A<s> can\u2019t &amp; won&rsquo;t</s>.", "A.", "A can't & won't."),
        (html.escape("<p>A <s>bad </s>dog.</p>"), "A dog.", "A bad dog."),
    ],
)
def test_spans_are_restored_as_plain_text(text, visible_text, restored_text):
    assert normalize_text(text) == visible_text
    assert normalize_text(read_markup(text).restore_spans()) == restored_text


def test_spans_of_a_source_text_survive_its_markup():
    runs = TextRun("Heading\u2026", SpanKind.BOILERPLATE), TextRun("<p>A <s>bad </s>dog.</p>")
    assert summarize_spans(SourceText.from_runs(runs)) == [
        ("Heading...", "boilerplate", False),
        ("bad", "deleted", False),
    ]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("<mn>1</mn>\n<mfrac>\n<mn>3</mn>\n<mn>4</mn>\n</mfrac>", "1 3/4"),
        ("<mfrac><mrow><mi>x</mi><mo>+</mo><mn>1</mn></mrow><mn>2</mn></mfrac>", "(x+1)/2"),
        ("<msqrt><msup><mi>x</mi><mn>2</mn></msup></msqrt>", "sqrt(x^2)"),
        ("<semantics><mi>x</mi><annotation>\\mathit{x}</annotation></semantics>", "x"),
    ],
)
def test_mathml_is_read_as_a_linear_formula(formula, expected):
    assert normalize_text(f"<p>It is <math>{formula}</math>.</p>") == f"It is {expected}."
