"""Stripping boilerplate from an essay: headers, titles, list markers, sign-offs and references."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.text import normalize_text
from corater.text.document_builder import extract_body
from tests.support.texts import OFF_TOPIC, STRONG

LEADING_BOILERPLATE = [
    "Ngozi Eze\nMr. Tran\nEnglish 10, Period 3\n14 October 2021",
    "Name: sam o'neil\nClass: 8B\nDate: 3/4/21",
    "By Rose van der Berg",
    "A Garden for Everyone",
    "Why we should plant the lot",
    "# Garden or Car Park?",
    "Should the lot be paved?",
    "Dear Councillors,",
    "(158 words)",
]
TRAILING_BOILERPLATE = [
    "Word count: 158",
    "Yours sincerely,\nHope Adeyemi-Clarke",
    "sincerely, a worried student",
    "Your friend,\nAda",
    "- Wei, Grade 9",
    'Works Cited\nDunn, Ada. "Soil Is Alive." Town Review, vol. 4, no. 2, 2019, pp. 3-9.',
    "References\n\nEze, N., & Roy, P. (2018). Why gardens help us to learn. Growing, 2(3), 4-6.",
    'REFERENCES\n[1] A. Roy and B. Li, "Urban heat," Proc. Cities, pp. 1-9, 2015.',
    "Sources:\n- my science textbook\n- www.example.org/what-we-grow",
]
PARAGRAPH_MARKERS = [
    "",
    "{}. ",
    "({}) ",
    "\u2022 ",
    "- ",
    "Reason {}\n",
    "## Saving Money\n\n",
    "Point {}: ",
]
PARAGRAPHS = STRONG.split("\n\n")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(LEADING_BOILERPLATE), max_size=3, unique=True),
    st.sampled_from(PARAGRAPH_MARKERS),
    st.lists(st.sampled_from(TRAILING_BOILERPLATE), max_size=3, unique=True),
    st.sampled_from(["\n", "\n\n"]),
)
def test_body_is_the_same_with_any_boilerplate(leading_blocks, marker, trailing_blocks, separator):
    paragraphs = [
        marker.format(number) + paragraph for number, paragraph in enumerate(PARAGRAPHS, 1)
    ]
    assert extract_body(separator.join([*leading_blocks, *paragraphs, *trailing_blocks])) == STRONG


def test_boilerplate_does_not_affect_line_unwrapping():
    wrapped_text = "\n\n".join(textwrap.fill(paragraph, 60) for paragraph in PARAGRAPHS)
    assert (
        extract_body(f"{LEADING_BOILERPLATE[0]}\n\n{wrapped_text}\n\n{TRAILING_BOILERPLATE[5]}")
        == STRONG
    )


def test_reference_entry_without_a_heading_is_stripped():
    assert extract_body(f"{STRONG}\n\nDunn, Ada. Living Soil. Town Press, 2017.") == STRONG


@pytest.mark.parametrize(
    "prose",
    [
        OFF_TOPIC,
        "In 2019, the glacier was smaller than it had been, and we saw that it would vanish.",
        "Dunn (2019) found that glaciers carve valleys.",
        f"Dunn, A. (2019). {OFF_TOPIC}",
    ],
    ids=lambda text: text[:12],
)
def test_prose_under_a_references_heading_is_kept(prose):
    assert extract_body(f"{STRONG}\n\nReferences\n\n{prose}") == f"{STRONG}\n\n{prose}"


def test_implausibly_long_boilerplate_is_kept():
    entries = "\n".join(
        f"Dunn, Ada. Living Soil {number}. Town Press, 2017." for number in range(40)
    )
    assert extract_body(f"{STRONG}\n\nWorks Cited\n{entries}").count("Living Soil") == 40
    titles = "Glaciers And Fjords\n" * 40
    assert extract_body(titles + STRONG).count("Glaciers") == 40


@pytest.mark.parametrize(
    "answer",
    [
        "Osmosis",
        "14 October 1066",
        "Conclusion",
        "Active Transport\nIt needs energy from the cell.",
        "It needs three things.\nLight\nWater\nCarbon Dioxide",
        "Nucleus\nRibosome\nGolgi Body",
        "There are two.\nSources:\nSunlight\nWind",
        "A. Lincoln signed it.",
        "3.5 grams were lost.",
        "-5 degrees",
        f"{PARAGRAPHS[0]}\nBetter lessons\nFresh food\nLess flooding\n{PARAGRAPHS[1]}",
    ],
    ids=lambda text: text[:12],
)
def test_short_answer_or_list_is_kept_whole(answer):
    assert extract_body(answer) == normalize_text(answer)


def test_numbered_answer_loses_only_its_numbers():
    items = ["Amount of vinegar", PARAGRAPHS[0], "Type of container", PARAGRAPHS[3]]
    numbered_text = "\n".join(f"{number}) {item}" for number, item in enumerate(items, 1))
    assert extract_body(numbered_text) == "\n\n".join(items)
