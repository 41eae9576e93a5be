"""The wall time to read a zip of each document format and write a score for every essay."""

import textwrap
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from html import escape
from itertools import batched
from pathlib import Path

from benchmarks.datasets import DatasetEssay
from benchmarks.speed import processes
from benchmarks.speed.report import Measurement, SummaryRow, format_seconds
from benchmarks.speed.workload import Workload
from corater import Outcome
from corater.tables import open_table, write_outcomes
from tests.support.input_files import build_qti_item, build_qti_results, build_zip
from tests.support.pdfs import build_pdf, draw_lines

_ESSAY_COUNTS = 1, 200
_PDF_LINE_WIDTH = 65
_PDF_LINES_PER_PAGE = 45


def _wrap_paragraphs(essay: DatasetEssay, opening_tags: str, closing_tags: str) -> str:
    paragraphs = essay.text.split("\n\n")
    return "".join(opening_tags + escape(paragraph) + closing_tags for paragraph in paragraphs)


def _render_docx(essay: DatasetEssay) -> bytes:
    body = _wrap_paragraphs(essay, "<w:p><w:r><w:t>", "</w:t></w:r></w:p>")
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
    return build_zip({"word/document.xml": document})


def _render_html(essay: DatasetEssay) -> str:
    return _wrap_paragraphs(essay, "<p>", "</p>")


def _render_pdf(essay: DatasetEssay) -> bytes:
    # Drop the characters that a PDF string literal would need escaped.
    text = essay.text.encode("ascii", "ignore").decode().translate(dict.fromkeys(b"()\\"))
    pages = batched(textwrap.wrap(text, _PDF_LINE_WIDTH), _PDF_LINES_PER_PAGE, strict=False)
    return bytes(build_pdf(*(draw_lines(*lines) for lines in pages)))


def _render_qti(essay: DatasetEssay) -> str:
    return build_qti_results(essay.id, build_qti_item("essay", essay.text))


_FORMATS = frozendict(
    docx=("docx", _render_docx),
    HTML=("html", _render_html),
    PDF=("pdf", _render_pdf),
    QTI=("xml", _render_qti),
)
"""The file suffix and the renderer of each format."""


def measure_file_formats(workload: Workload) -> Iterator[Measurement]:
    """Yield each format's times for a small and a large zip of essays from `workload`."""
    cells = []
    for format_name in _FORMATS:
        durations = []
        for essay_count in (1, *_ESSAY_COUNTS):  # The first run is a warm-up.
            essays = workload.test_essays[:essay_count]
            path = _write_zip(workload.scratch_directory, format_name, essays)
            durations.append(processes.measure_wall_seconds(partial(_read_and_write_scores, path)))
        cells.append(f"{format_name} {format_seconds(durations[1:])}")
    label = f"seconds to read a zip of {'/'.join(map(str, _ESSAY_COUNTS))} essays"
    yield SummaryRow(label, ", ".join(cells))


def _write_zip(directory: Path, format_name: str, essays: Sequence[DatasetEssay]) -> Path:
    suffix, render_essay = _FORMATS[format_name]
    path = directory / f"{len(essays)}-{suffix}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, essay in enumerate(essays):
            archive.writestr(f"{index}.{suffix}", render_essay(essay))
    return path


def _read_and_write_scores(path: Path) -> None:
    with open_table(path) as table:
        output_path = path.with_name("scores.zip" if table.qti_results else "scores.csv")
        with write_outcomes(output_path, qti_results=table.qti_results) as write_outcome:
            for row in table:
                if not row.text:
                    raise RuntimeError(f"essay {row.id!r} in {path.name} has no text")
                write_outcome(Outcome(id=row.id, prompt="p", model_version="v", status="scored"))
