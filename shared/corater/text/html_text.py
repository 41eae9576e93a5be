"""Extract the text of an HTML document, as runs that are visible, excluded or doubtful."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
lazy from xml.etree.ElementTree import Element

from corater.schema.source_text import SourceText, SpanKind, TextRun
from corater.text.colors import Visibility
from corater.text.html_tree import HtmlTree, parse_html
lazy from corater.text.css_cascade import BLOCK_ELEMENTS, compute_default_styles, compute_styles
lazy from corater.text.css_style import ComputedStyle
lazy from corater.text.html_annotations import classify_annotation

_SEPARATORS = {"br": "\n", "td": " ", "th": " ", "mtd": " ", "mtr": " "}
_MATH_TEMPLATES = {
    "mfrac": ("", "/"),
    "msub": ("", "_"),
    "msup": ("", "^"),
    "msubsup": ("", "_", "^"),
    "mroot": ("root ", ", "),
}
"""The text before each operand of a MathML element."""
_SINGLE_NEWLINE = re.compile(r"(?<![\r\n])\r?\n(?![\r\n])")
_WORD_BOUNDARY = re.compile(r"[\w.,;:?!\]]\w")

_VISIBLE = TextRun("")
_DOUBTFUL = TextRun("", SpanKind.HIDDEN, is_doubtful=True)


def extract_html_runs(text: str) -> list[TextRun]:
    """Return the runs of the HTML in `text`, without decoding its character references."""
    if not (tree := parse_html(text)):
        return [TextRun(text)]
    for math in list(tree.root.iter("math")):
        if math.tag == "math":  # a nested formula is rewritten with the one that encloses it
            _linearize_math(math)
    styles = compute_styles(tree.root, len(text))
    is_uncertain = styles is None or any(style.may_cover_page for style in styles.values())
    styles = styles or compute_default_styles(tree.root)
    runs = _RunExtractor(tree, styles).extract_runs()
    if not _has_visible_text(runs):  # light text, pasted from an editor with a dark theme
        runs = _RunExtractor(tree, styles, assume_dark_page=True).extract_runs()
    if tree.is_flattened:
        is_uncertain |= "style" in text.lower() or any(
            style.is_struck or style.classify_text() for style in set(styles.values())
        )
    if is_uncertain:
        runs = [run if run.kind else _DOUBTFUL._replace(text=run.text) for run in runs]
    return list(_separate_words(list(SourceText.from_runs(runs).iter_runs())))


def _has_visible_text(runs: Sequence[TextRun]) -> bool:
    return any(run.kind is None and not run.text.isspace() for run in runs)


def _linearize_math(math: Element) -> None:
    """Write the structure of a MathML formula into its text, as in `(x+1)/2`."""
    for element in list(math.iter()):
        if element.tag == "math":
            element.tag = "mrow"
        if element.tag != "mtext":
            element.text = (element.text or "").strip()
        for operand in element:
            operand.tail = ""
    for element in list(math.iter()):
        operands = list(element)
        for index, prefix in enumerate(_MATH_TEMPLATES.get(element.tag, ())[: len(operands)]):
            opening, closing = "()" if len(operands[index]) > 1 else ("", "")
            if index:
                operands[index - 1].tail = f"{operands[index - 1].tail}{prefix}{opening}"
            else:
                element.text = prefix + opening
            operands[index].tail = closing
        if element.tag == "msqrt" and operands:
            element.text, operands[-1].tail = "sqrt(", ")"
        for operand, next_operand in pairwise(operands):
            if (operand.tag, next_operand.tag) == ("mn", "mfrac") and not operand.tail:
                operand.tail = " "  # a mixed number


def _separate_words(runs: Sequence[TextRun]) -> Iterator[TextRun]:
    """Keep words apart, both in the visible text and where its spans are restored."""
    last_character = last_visible_character = ""
    has_skipped_space = False
    for index, run in enumerate(runs):
        text = run.text
        if run.kind is None or (run.is_doubtful and text.isspace()):
            if has_skipped_space and _WORD_BOUNDARY.match(last_visible_character + text[0]):
                text = f" {text}"
            yield TextRun(text)
            last_visible_character, has_skipped_space = text[-1], False
        elif text.isspace():
            continue
        else:
            has_skipped_space |= text[0].isspace() or text[-1].isspace()
            if not run.is_doubtful:  # a doubtful span may be part of a word
                next_character = runs[index + 1].text[0] if index + 1 < len(runs) else ""
                text = " " * bool(_WORD_BOUNDARY.match(last_character + text[0])) + text
                text += " " * bool(_WORD_BOUNDARY.match(text[-1] + next_character))
            yield run._replace(text=text)
        last_character = text[-1]


class _RunExtractor:
    """Walks a tree in document order. A label is a `TextRun` without text."""

    def __init__(
        self,
        tree: HtmlTree,
        styles: Mapping[Element, ComputedStyle],
        *,
        assume_dark_page: bool = False,
    ) -> None:
        self._tree, self._styles, self._assume_dark_page = tree, styles, assume_dark_page
        self._runs: list[TextRun] = []
        self._labels: dict[int, TextRun] = {}
        self._pending_bullet = ""
        self._follows_unclosed_element = False

    def extract_runs(self) -> list[TextRun]:
        self._visit(self._tree.root, None)
        return self._runs

    def _visit(self, element: Element, inherited_label: TextRun | None) -> None:
        """Append the runs of `element`. An ancestor's `inherited_label` overrides visible text."""
        tag, style = element.tag, self._styles[element]
        # KaTeX writes each formula twice, and hides one copy with an external style sheet.
        if (tag == "style" and "{" in (element.text or "")) or element.get("class") == "katex-html":
            return
        outer_label = inherited_label or _VISIBLE
        if kind := classify_annotation(element):
            inherited_label = TextRun("", kind)
        elif tag in ("svg", "object") or (tag == "details" and "open" not in element.attrib):
            inherited_label = inherited_label or _DOUBTFUL
        label = self._get_label(style)
        if inherited_label and not (inherited_label.is_doubtful and label.kind):
            label = inherited_label
        is_block = style.is_block or (style.is_removed and tag in BLOCK_ELEMENTS)
        separator = _SEPARATORS.get(tag, "\n\n" if is_block else "")
        # White space is not a matter of colour, and must survive unless it takes no room.
        space_label = label if style.is_removed or inherited_label else _VISIBLE
        separator_label = label if style.is_removed else outer_label
        self._append_separator(separator, separator_label)
        if tag == "li":
            self._pending_bullet = "- "
        self._append_text(element.text, style, label, space_label)
        for child in element:
            self._visit(child, inherited_label)
            self._append_text(child.tail, style, label, space_label)
        if tag == "li":
            self._pending_bullet = ""
        if tag != "br":
            self._append_separator(separator, separator_label)
        if tag in self._tree.unclosed_names and self._get_label(style).kind:
            self._follows_unclosed_element = True

    def _get_label(self, style: ComputedStyle) -> TextRun:
        if id(style) not in self._labels:
            visibility = style.classify_text(assume_dark_page=self._assume_dark_page)
            if style.is_struck and not style.is_uncertain:
                label = TextRun("", SpanKind.DELETED)
            elif visibility:
                label = TextRun("", SpanKind.HIDDEN, visibility is Visibility.DOUBTFUL)
            else:
                label = _VISIBLE
            self._labels[id(style)] = label
        return self._labels[id(style)]

    def _append_separator(self, separator: str, label: TextRun) -> None:
        if separator:
            self._runs.append(TextRun(separator, label.kind, label.is_doubtful))

    def _append_text(
        self, text: str | None, style: ComputedStyle, label: TextRun, space_label: TextRun
    ) -> None:
        if not text:
            return
        if self._tree.has_paragraphs and not style.preserves_newlines and "\n" in text:
            text = _SINGLE_NEWLINE.sub(" ", text)
        if text.isspace():
            label = space_label
        else:
            if self._follows_unclosed_element and label.kind is None:
                label = _DOUBTFUL
            if self._pending_bullet and (label.kind is None or label.is_doubtful):
                text, self._pending_bullet = self._pending_bullet + text.lstrip(), ""
        self._runs.append(TextRun(text, label.kind, label.is_doubtful))
