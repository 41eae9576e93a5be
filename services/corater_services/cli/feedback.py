"""`corater feedback`: a page for each student, and a report on the class."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched, count
from pathlib import Path
from typing import Annotated

import typer

from corater.atomic_write import open_atomic
from corater.errors import InputError, format_list
from corater.feedback import Feedback, page
from corater.feedback.report import ClassReportBuilder
from corater.model import Model
from corater.schema.record import Record
from corater.tables import Columns, Row, open_table
from corater_services.cli.device import DeviceOption, select_device
from corater_services.cli.model_loading import (
    ForceOption,
    NewPromptsOption,
    OptionalModelsOption,
    PromptOption,
    load_selected_models,
    warn_about_unvalidated_models,
)
from corater_services.cli.options import EssaysArgument, add_column_options
from corater_services.cli.progress import show_progress

app = typer.Typer()

_REPORT_STEM = "class-report"
_MAX_STEM_LENGTH = 60
_ROWS_PER_CHUNK = 128


@app.command("feedback")
@add_column_options("id", "prompt", "text", "groups")
def write_feedback(
    essays_path: EssaysArgument,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The directory for the pages.")
    ],
    models_path: OptionalModelsOption = None,
    prompt: PromptOption = None,
    prompts_path: NewPromptsOption = None,
    force: ForceOption = False,
    device: DeviceOption = None,
    *,
    columns: Columns,
) -> None:
    """Write each student's feedback, and a class report, as HTML and as JSON.

    An essay that is held for a person gets its feedback without a score.

    \b
    Example:
      corater feedback new.csv --models models --out feedback --group-column language
    """
    select_device(device)
    is_file = output_directory.exists() and not output_directory.is_dir()
    if is_file or output_directory.resolve() == essays_path.resolve():
        raise InputError(
            f"--out must be a directory other than the essays', got {output_directory}."
        )
    report_builder = ClassReportBuilder()
    unreadable_count = 0
    used_stems = {_REPORT_STEM}
    if essays_path.parent.resolve() == output_directory.resolve():
        used_stems.add(essays_path.stem.casefold())  # no page may overwrite the input
    with (
        open_table(essays_path, columns) as table,
        show_progress("Writing", len(table)) as advance_progress,
    ):
        models, default_prompt = load_selected_models(
            models_path, prompts_path, table.prompts, prompt
        )
        if unknown_prompts := [name for name in table.prompts if name not in models]:
            raise InputError(
                f"{models_path} has no model for the prompt {format_list(unknown_prompts)}. "
                "Train one, or take those essays out of the file."
            )
        for row, feedback in _iter_feedback(table, models, default_prompt, force):
            if feedback is None:
                unreadable_count += 1
                typer.echo(f"No feedback for {row.id}: {row.read_error}", err=True)
                continue
            name = f"{feedback.prompt}-{row.id}" if len(models) > 1 else row.id
            stem = _reserve_file_stem(name, used_stems)
            _write_html_and_json(output_directory, stem, page.render_feedback(feedback), feedback)
            groups = {grouping: row.groups.get(grouping, "") for grouping in columns.groups}
            report_builder.add_feedback(feedback, groups, f"{stem}.html")
            advance_progress(1)
        report = report_builder.build_report()
        _write_html_and_json(output_directory, _REPORT_STEM, page.render_report(report), report)
    page_count, report_path = len(table) - unreadable_count, output_directory / _REPORT_STEM
    typer.echo(f"Wrote feedback on {page_count:,} essays, and {report_path}.html.", err=True)
    warn_about_unvalidated_models(models, force)
    if unreadable_count:
        raise typer.Exit(1)


def _iter_feedback(
    rows: Iterable[Row], models: Mapping[str, Model], default_prompt: str, force: bool
) -> Iterator[tuple[Row, Feedback | None]]:
    """Yield each row with its feedback, in order. An unreadable row has none."""
    for chunk in batched(rows, _ROWS_PER_CHUNK, strict=False):
        rows_by_model: defaultdict[Model, list[Row]] = defaultdict(list)
        for row in chunk:
            if not row.read_error:
                rows_by_model[models[row.prompt or default_prompt]].append(row)
        feedback_by_model = {
            model: iter(
                model.feedback_many(
                    [row.text for row in model_rows],
                    ids=[row.id for row in model_rows],
                    prompt=[row.prompt or default_prompt for row in model_rows],
                    force=force,
                )
            )
            for model, model_rows in rows_by_model.items()
        }
        for row in chunk:
            if row.read_error:
                yield row, None
            else:
                yield row, next(feedback_by_model[models[row.prompt or default_prompt]])


def _reserve_file_stem(name: str, used_stems: set[str]) -> str:
    """Return a safe stem that is unique even on a case-insensitive file system, and record it."""
    base_stem = re.sub(r"[^\w-]+", "-", name)[:_MAX_STEM_LENGTH].strip("-") or "essay"
    candidates = (base_stem if number == 1 else f"{base_stem}~{number}" for number in count(1))
    stem = next(candidate for candidate in candidates if candidate.casefold() not in used_stems)
    used_stems.add(stem.casefold())
    return stem


def _write_html_and_json(directory: Path, stem: str, html: str, record: Record) -> None:
    for suffix, text in (("html", html), ("json", record.model_dump_json(indent=2))):
        with open_atomic(directory / f"{stem}.{suffix}") as file:
            file.write(text.encode())
