"""Build a `SourceText` from formatted runs, by rules that all word-processor formats share."""

import re
from dataclasses import dataclass, replace
from typing import Self

from corater.schema.source_text import SourceText, SpanKind, TextRun
from corater.text.colors import WHITE, Rgb, Visibility, classify_contrast

PARAGRAPH_BREAK = "\n\n"
MIN_LEGIBLE_WIDTH_PERCENT = 35
"""Characters that are scaled to less of their normal width are illegible."""
_MAX_HIDDEN_FONT_POINTS = 2
_MIN_LEGIBLE_FONT_POINTS = 5
_CLOSING_PUNCTUATION = ".,;:!?)]\u201d\u2019"
_HEX_COLOR_PATTERN = re.compile(r"#?([0-9A-Fa-f]{6})")
_PICTOGRAM_FONT_PATTERN = re.compile(r"(wing|web)dings|dingbats", re.IGNORECASE)
_TEXT_BOX_RUN = TextRun("", SpanKind.COMMENT, is_doubtful=True)
"""A text box may hold the student's answer, a quotation from it, or a teacher's note."""


@dataclass(frozen=True, slots=True)
class RunStyle:
    """The formatting and context that decide whether a run of text is scored."""

    color: Rgb | None = None
    """None for the automatic colour, which always contrasts with the background."""
    background: Rgb = WHITE
    is_background_known: bool = True
    """False if a picture or shape may lie between the text and `background`."""
    font_points: float = 12
    is_hidden: bool = False
    is_struck_out: bool = False
    is_distorted: bool = False
    """Whether the characters are transparent, squeezed, or drawn as pictograms."""
    is_in_text_box: bool = False
    kind: SpanKind | None = None
    """Set if the context excludes the text, as a footnote or a tracked deletion does."""
    is_doubtful: bool = False
    """Whether `kind` is uncertain."""

    def with_background(self, fill: Rgb | None) -> Self:
        """Return this style on an opaque `fill`, or unchanged if `fill` is None."""
        return self if fill is None else replace(self, background=fill, is_background_known=True)

    def with_kind(self, kind: SpanKind, *, is_doubtful: bool = False) -> Self:
        """Return this style with `kind` and `is_doubtful`, unless it is certainly excluded."""
        if self.kind and not self.is_doubtful:
            return self
        return replace(self, kind=kind, is_doubtful=is_doubtful)

    def classify_legibility(self) -> Visibility:
        """Return whether characters of this size and colour can be read."""
        if self.font_points <= _MAX_HIDDEN_FONT_POINTS:
            return Visibility.HIDDEN
        visibility = Visibility.VISIBLE
        if self.color is not None:
            visibility = classify_contrast(self.color, self.background)
        if not self.is_background_known:
            visibility = min(visibility, Visibility.DOUBTFUL)
        if self.is_distorted or self.font_points < _MIN_LEGIBLE_FONT_POINTS:
            visibility = max(visibility, Visibility.DOUBTFUL)
        return visibility


class TextBuilder:
    """Collects a document's text in reading order."""

    def __init__(self) -> None:
        self._runs: list[TextRun] = []
        self._paragraph_runs: list[TextRun] = []
        self._asides: list[TextBuilder] = []
        self._last_visible_character = "\n"
        self._has_pending_gap = False

    def add_text(self, text: str, style: RunStyle) -> None:
        """Append `text` to the current paragraph, as visible or excluded according to `style`."""
        if not text:
            return
        run = _classify_run(text, style)
        if run.kind is None:
            self._separate_from_previous_run(text[0])
            self._last_visible_character = text[-1]
        elif not (style.kind or style.is_hidden):
            # The run still takes up space on the page, so its neighbours are separate words.
            is_invisible = run.kind is SpanKind.HIDDEN and not run.is_doubtful
            self._has_pending_gap |= is_invisible or " " in text
        self._paragraph_runs.append(run)

    def add_gap(self) -> None:
        """Keep the next visible word apart from the previous one."""
        self._has_pending_gap = True

    def create_aside(self) -> TextBuilder:
        """Return a builder for a note or text box, whose text follows the current paragraph."""
        self._asides.append(TextBuilder())
        return self._asides[-1]

    def end_paragraph(self) -> None:
        """Append a paragraph break, which is excluded if all of the paragraph's text is."""
        paragraph_break = max(
            (run for run in self._paragraph_runs if not run.text.isspace()),
            key=lambda run: (run.kind is None, run.is_doubtful),
            default=TextRun(""),
        )._replace(text=PARAGRAPH_BREAK)
        if self._paragraph_runs or not self._asides:
            self._runs += [*self._paragraph_runs, paragraph_break]
        for aside in self._asides:
            self._runs += aside._finish_runs()
        self._paragraph_runs, self._asides = [], []
        self._last_visible_character, self._has_pending_gap = "\n", False

    def build(self) -> SourceText:
        """Return the text. Text boxes count as visible if they hold most of it."""
        runs = self._finish_runs()
        visible_length = sum(len(run.text.strip()) for run in runs if run.kind is None)
        if sum(len(run.text.strip()) for run in runs if _is_text_box_run(run)) > visible_length:
            runs = [TextRun(run.text) if _is_text_box_run(run) else run for run in runs]
        while runs and runs[-1].text.isspace():
            runs.pop()
        text = SourceText.from_runs(runs)
        return SourceText(text, (span for span in text.excluded_spans if span.text.strip()))

    def _finish_runs(self) -> list[TextRun]:
        if self._paragraph_runs or self._asides:
            self.end_paragraph()
        return self._runs

    def _separate_from_previous_run(self, next_character: str) -> None:
        starts_word = not next_character.isspace() and next_character not in _CLOSING_PUNCTUATION
        if starts_word and self._paragraph_runs:
            previous_run = self._paragraph_runs[-1]
            if self._has_pending_gap and not self._last_visible_character.isspace():
                self._paragraph_runs.append(TextRun(" "))
            elif previous_run.kind is SpanKind.DELETED and not previous_run.text[-1].isspace():
                # The welfare check must not read a deleted word and its replacement as one.
                self._paragraph_runs.append(previous_run._replace(text=" "))
        self._has_pending_gap = False


def _classify_run(text: str, style: RunStyle) -> TextRun:
    if style.kind and not style.is_doubtful:
        return TextRun(text, style.kind)
    if style.is_hidden:
        return TextRun(text, SpanKind.HIDDEN)
    if style.is_struck_out:
        return TextRun(text, SpanKind.DELETED)
    if not text.isspace() and (visibility := style.classify_legibility()):
        return TextRun(text, SpanKind.HIDDEN, visibility is Visibility.DOUBTFUL)
    if style.kind:
        return TextRun(text, style.kind, is_doubtful=True)
    return _TEXT_BOX_RUN._replace(text=text) if style.is_in_text_box else TextRun(text)


def _is_text_box_run(run: TextRun) -> bool:
    return run._replace(text="") == _TEXT_BOX_RUN


def has_only_boilerplate(text: SourceText) -> bool:
    """Return whether `text` is blank apart from any spans of boilerplate."""
    return not text.restore_spans(lambda run: run.kind is not SpanKind.BOILERPLATE).strip()


def parse_hex_color(value: str | None) -> Rgb | None:
    """Parse `value` as `RRGGBB` or `#RRGGBB`. Return None for anything else, such as `auto`."""
    if not (match := _HEX_COLOR_PATTERN.match(value or "")):
        return None
    red, green, blue = bytes.fromhex(match[1])
    return red, green, blue


def is_pictogram_font(font_name: str) -> bool:
    """Return whether the font `font_name` draws pictures in place of letters."""
    return _PICTOGRAM_FONT_PATTERN.search(font_name) is not None
