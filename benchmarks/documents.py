"""How often an essay's outcome changes when a real program saves it as a document.

Test essays of one PERSUADE prompt are saved by LibreOffice (`soffice`) and printed by Chromium, in
three page layouts. An outcome differs from plain text's if its machine score, status or advisories
do, so a hold counts as a difference.
"""

import re
import shutil
import subprocess
from collections.abc import Mapping
from html import escape
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from playwright.sync_api import sync_playwright

from benchmarks import datasets
from benchmarks.training import train_model
from corater import Model, Outcome
from corater.model import load_models_by_prompt
from corater.tables import read_rows

_LIBREOFFICE_SUFFIXES = ("docx", "odt", "rtf", "pdf", "html")
_CHROMIUM_FORMAT = "chromium-pdf"
_FLAT_ODT_TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<office:document xmlns:office="{urn}:office:1.0" xmlns:style="{urn}:style:1.0"
 xmlns:text="{urn}:text:1.0" xmlns:fo="{urn}:xsl-fo-compatible:1.0" office:version="1.3"
 office:mimetype="application/vnd.oasis.opendocument.text">
<office:styles><style:style style:name="Standard" style:family="paragraph">
<style:paragraph-properties fo:margin-bottom="{layout.gap_points}pt"
 fo:text-indent="{layout.indent_points}pt" fo:line-height="{layout.line_height_percent}%"/>
<style:text-properties fo:font-family="{layout.font}" fo:font-size="12pt"/>
</style:style></office:styles>
<office:body><office:text>{body}</office:text></office:body></office:document>"""
_HTML_TEMPLATE = """<!doctype html><style>@page {{margin: 1in}}
p {{margin: 0 0 {layout.gap_points}pt; text-indent: {layout.indent_points}pt; white-space: pre-wrap;
font: 12pt/{layout.line_height_percent}% "{layout.font}"}}</style>{body}"""


class _Layout(NamedTuple):
    font: str
    line_height_percent: int
    gap_points: int
    indent_points: int


_LAYOUTS = (
    _Layout("Liberation Sans", line_height_percent=115, gap_points=10, indent_points=0),
    _Layout("Liberation Serif", line_height_percent=200, gap_points=0, indent_points=36),
    _Layout("DejaVu Serif", line_height_percent=150, gap_points=8, indent_points=36),
)


def _split_paragraphs(text: str) -> list[str]:
    """Return the paragraphs of `text`, escaped for XML and HTML."""
    return [escape(paragraph) for paragraph in re.split(r"\n\s*\n", text.strip())]


def _build_flat_odt(text: str, layout: _Layout) -> str:
    body = "".join(f"<text:p>{paragraph}</text:p>" for paragraph in _split_paragraphs(text))
    body = re.sub(r"(?<=[ >]) ", "<text:s/>", body).replace("\n", "<text:line-break/>")
    body = body.replace("<text:p>", '<text:p text:style-name="Standard">')
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    return _FLAT_ODT_TEMPLATE.format(urn=urn, layout=layout, body=body)


def _save_with_libreoffice(texts: Mapping[str, str], suffix: str, output_directory: Path) -> None:
    with TemporaryDirectory() as scratch_directory:
        paths = [Path(scratch_directory, f"{essay_id}.fodt") for essay_id in texts]
        for path, text, layout in zip(paths, texts.values(), cycle(_LAYOUTS)):
            path.write_text(_build_flat_odt(text, layout), encoding="utf-8")
        profile_option = f"-env:UserInstallation={Path(scratch_directory, 'profile').as_uri()}"
        options = ["--headless", "--convert-to", suffix, "--outdir", output_directory]
        command = ["soffice", profile_option, *options, *paths]
        subprocess.run(command, check=True, capture_output=True)


def _print_with_chromium(texts: Mapping[str, str], output_directory: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        for (essay_id, text), layout in zip(texts.items(), cycle(_LAYOUTS)):
            body = "".join(f"<p>{paragraph}</p>" for paragraph in _split_paragraphs(text))
            page.set_content(_HTML_TEMPLATE.format(layout=layout, body=body))
            page.pdf(path=output_directory / f"{essay_id}.pdf")
        browser.close()


def save_documents(texts: Mapping[str, str], format_name: str, output_directory: Path) -> None:
    """Save `texts` by id in `output_directory` as `format_name`, unless they are already there."""
    if {path.stem for path in output_directory.glob("*")} >= texts.keys():
        return
    output_directory.mkdir(parents=True, exist_ok=True)
    if format_name == "txt":
        for essay_id, text in texts.items():
            (output_directory / f"{essay_id}.txt").write_text(text, encoding="utf-8")
    elif format_name == _CHROMIUM_FORMAT:
        _print_with_chromium(texts, output_directory)
    else:
        _save_with_libreoffice(texts, format_name, output_directory)


def score_documents(model: Model, directory: Path) -> dict[str, Outcome]:
    """Score the files in `directory` with `model`, by id. An unreadable file has no outcome."""
    rows = [row for row in read_rows(directory) if not row.read_error]
    outcomes = model.score([row.text for row in rows], ids=[row.id for row in rows])
    return {outcome.id: outcome for outcome in outcomes}


def _summarize_outcome(outcome: Outcome | None) -> object:
    return outcome and (outcome.machine_score, outcome.status, outcome.advisories)


def main() -> None:
    all_formats = [*_LIBREOFFICE_SUFFIXES, _CHROMIUM_FORMAT]
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--essays", type=int, default=200)
    parser.add_argument("--prompt", default="Cell phones at school")
    parser.add_argument("--formats", nargs="+", choices=all_formats, default=all_formats)
    parser.add_argument("--models", type=Path, help="a model directory to use instead of training")
    parser.add_argument("--files", type=Path, help="a directory to keep and reuse the files in")
    options = parser.parse_args()
    split = {split.name: split for split in datasets.load_persuade(options.data)}[options.prompt]
    texts = {f"{index:03}": essay.text for index, essay in enumerate(split.test[: options.essays])}
    model = (
        load_models_by_prompt(options.models)[split.name] if options.models else train_model(split)
    )
    expected_outcomes = dict(zip(texts, model.score(texts.values()), strict=True))
    print(f"{'format':14}{'outcome':>9}{'unrounded':>11}  differing essays, of {len(texts)}")
    with TemporaryDirectory() as scratch_directory:
        files_directory = options.files or Path(scratch_directory)
        save_documents(texts, "txt", files_directory / "txt")
        for format_name in options.formats:
            save_documents(texts, format_name, files_directory / format_name)
            outcomes = score_documents(model, files_directory / format_name)
            differing_ids = [
                essay_id
                for essay_id, expected in expected_outcomes.items()
                if _summarize_outcome(outcomes.get(essay_id)) != _summarize_outcome(expected)
            ]
            unrounded_count = sum(
                essay_id not in outcomes
                or outcomes[essay_id].unrounded_score != expected.unrounded_score
                for essay_id, expected in expected_outcomes.items()
            )
            print(
                f"{format_name:14}{len(differing_ids) / len(texts):9.1%}"
                f"{unrounded_count / len(texts):11.1%}  {' '.join(differing_ids[:10])}"
            )


if __name__ == "__main__":
    main()
