"""`corater evaluate`: measuring agreement and fairness against the acceptance criteria."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from corater.agreement.scores import MIN_GROUP_SIZE
from corater.atomic_write import open_atomic
from corater.errors import InputError
from corater.evaluation import run as evaluation
from corater.evaluation.report import layout
from corater.evaluation.results import Evaluation
from corater.serialization.manifest import Method, SamplingMethod
from corater.tables import Columns, Row, open_table
from corater.tables.prompts import read_prompts
from corater.tables.rows import drop_coded_rows
from corater_services.cli.model_loading import PromptOption, load_models, select_models
from corater_services.cli.options import (
    EssaysArgument,
    add_column_options,
    drop_none_values,
    parse_scale,
    validate_html_path,
)
from corater_services.cli.output import JsonOption, print_table
from corater_services.cli.progress import show_progress
lazy from corater.evaluation.report.page import render_report

app = typer.Typer()

_FAILED_EXIT_CODE = 1
"""The exit code when an acceptance criterion is not met. Invalid input exits with 2."""
_TRAINING_OPTION_HELP = "To cross-validate: as for `corater train`."


@app.command("evaluate")
@add_column_options(
    "id", "prompt", "text", "score", "score2", "machine", "p_exact", "groups", "traits"
)
def evaluate_agreement(
    essays_path: EssaysArgument,
    models_path: Annotated[
        Path | None,
        typer.Option(
            "--models", "--model", help="Score with this model file, or directory of them."
        ),
    ] = None,
    html_path: Annotated[
        Path | None, typer.Option("--html", help="Also write a report with plots.")
    ] = None,
    as_json: JsonOption = False,
    min_group: Annotated[
        int, typer.Option(min=2, help="Suppress smaller groups.")
    ] = MIN_GROUP_SIZE,
    prompt: PromptOption = None,
    scale: Annotated[
        str | None, typer.Option(metavar="MIN,MAX[,STEP]", help="[default: from the scores]")
    ] = None,
    prompts_path: Annotated[
        Path | None,
        typer.Option("--prompts", help="A TOML file of the prompts' questions and scales."),
    ] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Treat all the prompts as one.")] = False,
    readers_summed: Annotated[
        int | None, typer.Option(min=1, max=10, help="2 where a score is two readers' sum.")
    ] = None,
    method: Annotated[Method | None, typer.Option(help=_TRAINING_OPTION_HELP)] = None,
    sample: Annotated[SamplingMethod | None, typer.Option(help=_TRAINING_OPTION_HELP)] = None,
    review_share: Annotated[
        float | None, typer.Option(metavar="SHARE", help=_TRAINING_OPTION_HELP)
    ] = None,
    thesaurus: Annotated[Path | None, typer.Option(help=_TRAINING_OPTION_HELP)] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help=_TRAINING_OPTION_HELP)
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help=_TRAINING_OPTION_HELP)] = None,
    *,
    columns: Columns,
) -> None:
    """Measure agreement with human scores, and judge it. Exits 0 on a pass, 1 on a failure.

    The machine's scores come from --models, from --machine-column, or with neither, from five-fold
    cross-validation.

    \b
    Example:
      corater evaluate held-out.csv --models models --group-column language --html report.html
    """
    if models_path and columns.machine:
        raise InputError("Give --models or --machine-column, not both.")
    if columns.p_exact and not columns.machine:
        raise InputError("--p-exact-column goes with --machine-column. A model gives its own.")
    validate_html_path(html_path)
    options = drop_none_values(
        {
            "method": method,
            "sample": sample,
            "review_share": review_share,
            "thesaurus": thesaurus,
            "pipeline": pipeline,
            "seed": seed,
            "scale": parse_scale(scale),
        }
    )
    traits, required_columns = columns.traits, ("text", "score")
    if columns.machine:
        required_columns = ("machine", "score")
        # The machine's score on the trait NAME is in the column trait_NAME.
        columns = replace(columns, traits=(*traits, *(f"trait_{name}" for name in traits)))
    with open_table(essays_path, columns, need=required_columns, sparse_traits=True) as table:
        rows, coded_rows_note = drop_coded_rows(list(table))
    if not (table.prompts or prompt):
        options["other_columns"] = {
            name: [row.other_cells[name] for row in rows] for name in table.other_columns
        }
    if models_path:
        models = load_models(models_path, prompts_path)
        options["model"], prompt = select_models(models, table.prompts, prompt)
        if any(columns.score in model.manifest.traits for model in options["model"].values()):
            raise InputError(
                f"{columns.score!r} is a trait, and --models gives the holistic score. Give "
                f"--trait-column {columns.score} instead."
            )
    elif prompts_path:
        options["prompts"] = read_prompts(prompts_path)
    if columns.machine:
        options["machine"] = [row.machine for row in rows]
        options["confidence"] = (
            [row.p_exact for row in rows] if table.has_column("p_exact") else None
        )
        options["machine_traits"] = {
            name: _get_trait_scores(rows, f"trait_{name}") for name in traits
        }
    else:
        options["texts"] = [row.text for row in rows]

    with show_progress("Evaluating", len(rows)) as advance_progress:
        result = evaluation.evaluate(
            [row.score for row in rows],
            scores2=[row.score2 for row in rows],
            traits={name: _get_trait_scores(rows, name) for name in traits},
            groups={name: [row.groups.get(name) for row in rows] for name in columns.groups},
            ids=[_describe_row(row, has_id=table.has_column("id")) for row in rows],
            prompt=[row.prompt or "" for row in rows] if table.prompts else prompt,
            pool=pool,
            readers_summed=readers_summed,
            min_group=min_group,
            progress=advance_progress,
            **options,
        )
    if coded_rows_note:
        result = result.model_copy(update={"notes": [coded_rows_note, *result.notes]})
    if as_json:
        typer.echo(result.model_dump_json(indent=2))
    else:
        _print_evaluation(result)
    if html_path:
        with open_atomic(html_path) as file:
            file.write(render_report(result, Path(table.name).name).encode(errors="replace"))
        typer.echo(f"The report is in {html_path}.", err=True)
    raise typer.Exit(0 if result.passed else _FAILED_EXIT_CODE)


def _get_trait_scores(rows: list[Row], trait: str) -> list[float | None]:
    return [row.traits.get(trait) for row in rows]


def _describe_row(row: Row, *, has_id: bool) -> str:
    return f"row {row.number} (id {row.id})" if has_id else f"row {row.number}"


def _print_evaluation(result: Evaluation) -> None:
    _print_lines(f"Evaluated from {layout.SOURCE_DESCRIPTIONS[result.source]}.")
    for section in layout.iter_report_sections(result):
        _print_lines("", f"== {section.title} ==", *filter(None, [section.summary]))
        for table in section.tables:
            _print_lines("", table.title)
            print_table(table.header, table.rows)
            _print_lines(*filter(None, [table.note]))
    conclusion = layout.describe_acceptance(result) if result.passed else "FAILS acceptance:"
    _print_lines("", *result.notes, conclusion)
    _print_lines(*(f"  {failure}." for failure in result.failures))


def _print_lines(*lines: str) -> None:
    """Print each line as a table cell, so that a group's name cannot inject terminal escapes."""
    for line in lines:
        print_table([line], [])
