"""Reading RTF documents."""

import pytest

from tests.support.office_files import format_spans

HEADER = (
    r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}{\f1\fcharset204 Arial;}}"
    r"{\colortbl;\red255\green255\blue255;\red0\green0\blue128;}{\*\generator Some program}"
)
DARK_PAGE = r"{\*\background{\shp{\*\shpinst{\sp{\sn fillColor}{\sv 1052688}}}}}"


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ("a\\par b\\\nc\\line d\ne", "a¶b¶c\nde"),
        (r"caf\'e9 \{\rquote s {\f1\'e4}", "café {\u2019s д"),
        (r"\u8212?a{\uc2\u8212\'81\'5cb}\uc0\u-10179\u-8704", "—a—b😀"),
        (r"a {\v b}{\v0 c}", "a [hidden:b]c"),
        (r"a \strike b\plain .", "a [deleted:b]."),
        (r"a {\deleted b\par}c", "a [deleted:b¶]c"),
        (r"a {\fs2 b}", "a [hidden:b]"),
        (r"a {\cf1 b}", "a [hidden:b]"),
        (r"\cf1{\highlight2 a}\cbpat2 b\par\pard c", "ab¶[hidden:c]"),
        (r"\trowd\clcbpat2\cellx1\cellx2\intbl\cf1 a\cell b\cell\row", "a¶[hidden:b]"),
        (DARK_PAGE + r"\cf1 a", "a"),
        (r"a{\*\atnauthor Ann}{\*\annotation b}.", "a.¶[comment:b]"),
        (r"{\header h}a{\footnote b}.", "a.¶[boilerplate:h¶][footnote:b]"),
        (r"a{\shp{\*\shpinst{\shptxt b}}{\shprslt b}}.", "a.¶[comment?b]"),
        (r"{\field{\*\fldinst HYPERLINK x}{\fldrslt a}}{\pict\bin2 }}}", "a"),
        (r"a {\mmath{\*\moMath{\mf{\mnum 3}{\mden 4}}}}", "a [unreadable?34]"),
    ],
)
def test_text_is_read_as_displayed(read_rows_from, body, expected_text):
    (row,) = read_rows_from(f"{HEADER}{body}}}", "a.rtf")
    assert format_spans(row.text) == expected_text


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (HEADER + "Cut short", "is damaged"),
        ("Plain text", "is not an RTF file"),
        (HEADER + "{" * 1000 + "}" * 1001, "is damaged"),
        (HEADER + r"{\pict 00ff}}", "holds pictures"),
    ],
)
def test_unreadable_document_is_an_error(read_rows_from, content, expected_error):
    assert expected_error in read_rows_from(content, "a.rtf")[0].read_error
