"""Repairing UTF-8 that was decoded with a single-byte encoding."""

import pytest

from corater.text import normalize_text
from corater.text.markup import read_markup
from corater.text.mojibake import repair_mojibake

TEXT = "It\u2019s a \u201ccaf\xe9\u201d \u2014 or so\u2026\xa0I think."


@pytest.mark.parametrize("errors", ["ignore", "replace"])
@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "mac-roman"])
def test_misdecoded_text_is_restored(encoding, errors):
    assert repair_mojibake(TEXT.encode().decode(encoding, errors)) == TEXT


@pytest.mark.parametrize(
    "text",
    [
        TEXT.encode().decode("latin-1").encode().decode("latin-1"),
        TEXT.replace("\u2019", "\xe2\u20ac\u2122"),
        TEXT.replace("\u2019", "&acirc;&euro;&trade;"),
        TEXT.replace("\xa0", "\xc2 "),
    ],
    ids=["twice", "in part", "as entities", "without the space's second byte"],
)
def test_misdecoded_text_normalizes_like_the_original(text):
    assert normalize_text(text) == normalize_text(TEXT)


def test_excluded_spans_are_repaired():
    assert read_markup("<s>can\xe2\u20ac\u2122t</s>").restore_spans().strip() == "can't"


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\u201cAT\xc9 AMANH\xc3\u201d, disse a irm\xe3 em S\xc3O PAULO.",
        "The letter \xc2 is in \xc2ge, and ch\xe2teau has it too; 5 \xc5 is 20\u20ac.",
        "na\xefve \xbd \xb1 2\xb0, \xac p, \xc4pfel, \xc7a va",
    ],
)
def test_correct_text_is_unchanged(text):
    assert repair_mojibake(text) == text
