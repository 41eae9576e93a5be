"""Text normalization: Unicode, whitespace, hard wrapping and markup."""

import hashlib
import json
import re
import sys
import textwrap
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.text import normalize_text
from corater.text.characters import is_assigned, normalize_code_point

FIRST_PARAGRAPH = (
    'Phones don\'t belong in class. A well-known teacher said "put them away" & most of us did, '
    "though a few kept texting under the desk until the bell rang at last."
)
SECOND_PARAGRAPH = (
    "Still, a ban is too much. Parents need to reach their children, and a phone that stays in a "
    "bag all day long harms nobody at all. That is my view."
)
PLAIN_TEXT = f"{FIRST_PARAGRAPH}\n\n{SECOND_PARAGRAPH}"


def substitute_characters(originals, replacements):
    """Return `PLAIN_TEXT` with each character of `originals` replaced by its counterpart."""
    return PLAIN_TEXT.translate(str.maketrans(originals, replacements))


TEXT_VARIANTS = {
    "windows line ends": PLAIN_TEXT.replace("\n", "\r\n"),
    "old mac line ends": PLAIN_TEXT.replace("\n", "\r"),
    "paragraph separator": PLAIN_TEXT.replace("\n\n", "\u2029"),
    "single newline": PLAIN_TEXT.replace("\n\n", "\n"),
    "indented": f"\t{FIRST_PARAGRAPH}  \n \n\n    {SECOND_PARAGRAPH}\n",
    "curly quotes": substitute_characters("'\"", "\u2019\u201d"),
    "no-break spaces": substitute_characters(" ", "\xa0"),
    "zero-width": "\ufeff" + "\u200b".join(PLAIN_TEXT),
    "soft hyphens and tags": PLAIN_TEXT.replace("e", "e\xad").replace("a", "a\U000e0041\ufe0f"),
    "nul and surrogate": PLAIN_TEXT.replace("o", "o\0").replace("t", "\ud800t"),
    "cyrillic": substitute_characters("aeocpP", "\u0430\u0435\u043e\u0441\u0440\u0420"),
    "faint cyrillic": substitute_characters("tha", "\u0442\u043d\u0430"),
    "greek": substitute_characters("oAv", "\u03bf\u0391\u03bd"),
    "cyrillic with marks": substitute_characters("e", "\u0435").replace("\u0435", "\u0435\u0308"),
    "full width": "".join(
        chr(ord(character) + 0xFEE0) if character > " " else character for character in PLAIN_TEXT
    ),
    "maths bold": "".join(
        chr(ord(character) - 97 + 0x1D41A) if character.islower() else character
        for character in PLAIN_TEXT
    ),
    "small capitals": substitute_characters("at", "\u1d00\u1d1b"),
    "struck through": "".join(character + "\u0336" for character in PLAIN_TEXT),
    "accents": unicodedata.normalize("NFC", PLAIN_TEXT.replace("e", "e\u0301")),
    "html": f'<P class="x">{FIRST_PARAGRAPH}</P>\n<p style="a: b">{SECOND_PARAGRAPH}</p>',
    "bare attributes": (
        f"<p data-block>{FIRST_PARAGRAPH}</p><p contenteditable dir=ltr>{SECOND_PARAGRAPH}</p>"
    ),
    "pasted from Word": f"<!--[if gte mso 9]>\n<w:View>Normal</w:View><![endif]-->{PLAIN_TEXT}",
    "line breaks": PLAIN_TEXT.replace("\n", "<br />"),
    "divs": f"<div>{FIRST_PARAGRAPH}</div><div><br></div><div>{SECOND_PARAGRAPH}</div>",
    "inline": PLAIN_TEXT.replace("ban", "<b>b</b><span lang=en>an</span><!-- note -->"),
    "entities": PLAIN_TEXT.replace("&", "&amp;").replace("'", "&#8217;").replace(" a ", "&nbsp;a "),
}


@pytest.mark.parametrize("variant_name", TEXT_VARIANTS)
def test_every_variant_normalizes_to_the_plain_text(variant_name):
    assert normalize_text(TEXT_VARIANTS[variant_name]) == PLAIN_TEXT


@pytest.mark.parametrize("separator", ["\n\n", "\r\n\r\n"])
def test_hard_wrapped_text_of_any_width_normalizes_to_the_plain_text(separator):
    for width in range(20, 140):
        wrapped_text = separator.join(
            textwrap.fill(paragraph, width) for paragraph in (FIRST_PARAGRAPH, SECOND_PARAGRAPH)
        )
        assert normalize_text(wrapped_text) == PLAIN_TEXT, width


def test_short_last_line_ends_a_wrapped_paragraph():
    wrapped_text = f"{textwrap.fill(FIRST_PARAGRAPH, 72)}\n{textwrap.fill(SECOND_PARAGRAPH, 72)}"
    assert normalize_text(wrapped_text) == PLAIN_TEXT


def test_greeting_and_signature_stay_on_separate_lines():
    assert normalize_text(f"Dear Editor,\n{FIRST_PARAGRAPH}\nYours,\nAda").count("\n\n") == 3


@pytest.mark.parametrize(
    "text",
    [
        "if a < b and c > d then",
        "a <b and c> d",
        "use vector<int> or List<U> and #include <stdio.h>",
        "this&nothing; AT&T",
        "Я пишу сочинение о нашей школе, а он нет.",  # noqa: RUF001
        "Το σχολείο μας είναι μεγάλο.",  # noqa: RUF001
        "मैं स्कूल जाता हूँ",
        "我喜欢学校。",
        "the Russian words школа and нет mean school and no",
    ],
)
def test_literal_brackets_and_non_latin_scripts_are_unchanged(text):
    assert normalize_text(text) == text


def test_escaped_tag_becomes_literal_text():
    assert normalize_text("the &lt;p&gt; tag") == "the <p> tag"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters() | st.sampled_from("<>&;#p/ \n\r\ud800"), max_size=60))
def test_any_text_normalizes_to_utf8_without_nul_or_extra_whitespace(text):
    normalized_text = normalize_text(text)
    assert b"\0" not in normalized_text.encode()
    assert normalized_text == "\n\n".join(
        " ".join(line.split()) for line in normalized_text.split("\n") if line.strip()
    )


@pytest.mark.parametrize("character", ["\U0001e030", "\U00011f41", "\U00013439", "\U0001e4f1"])
def test_character_assigned_after_unicode_14_becomes_the_replacement_character(character):
    assert normalize_text(f"a{character}b &#{ord(character)};") == "a\ufffdb \ufffd"


@pytest.mark.parametrize("letter", "\u019b\u0264\u0295\u02e4\ua7d3\ua7d5")
def test_letter_recased_after_unicode_14_is_lowercase_with_an_assigned_uppercase(letter):
    first_part, continuation = FIRST_PARAGRAPH.removesuffix("."), f"{letter} was on the board."
    assert "\n" not in normalize_text(f"{first_part}\n\n{continuation}")
    assert is_assigned(ord(normalize_text(letter).upper()))


def test_every_character_normalizes_as_on_python_3_11():
    """Hash each code point's normal form, and each character property that later steps use.

    Python 3.11 (Unicode 14) gives the same digest. If a later Python does not, replace the
    characters whose properties differ in `characters.py`.
    """
    normal_forms = list(map(normalize_code_point, range(sys.maxunicode + 1)))
    alphabet = sorted(set("".join(normal_forms)))
    property_getters = (
        *(str.lower, str.upper, str.islower, str.isupper, str.isalpha, str.isalnum, str.isdigit),
        *(str.isdecimal, str.isspace, unicodedata.combining),
        lambda character: unicodedata.category(character)[0] == "M",
        *(str.title, str.istitle, str.casefold),
        lambda character: f"a{character}\N{GREEK CAPITAL LETTER SIGMA}".lower(),
    )
    patterns = (r"\w", r"\d", r"\s", "(?i)[a-z]")
    results = [normal_forms, *(list(map(getter, alphabet)) for getter in property_getters)]
    results += [re.findall(pattern, "".join(alphabet)) for pattern in patterns]
    assert hashlib.sha256(json.dumps(results).encode()).hexdigest()[:16] == "b7721238cd2ac0bf"
