"""`corater similar`: the pairs of essays in a file that share much of their text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from corater.errors import InputError, format_list
from corater.model import load_models_by_prompt
from corater.referrals.similar import PromptContext
from corater.referrals.similar.pairs import ComparedEssay, find_similar_pairs
from corater.schema.prompt import DEFAULT_PROMPT
from corater.tables import Columns, Table, open_table, write_table
from corater.tables.columns import normalize_name
from corater.tables.prompts import read_prompts
from corater.tables.writers import check_not_input
from corater_services.cli.model_loading import PromptOption, select_models
from corater_services.cli.options import EssaysArgument, OutputFileOption, add_column_options
from corater_services.cli.progress import show_progress

app = typer.Typer()


@app.command("similar")
@add_column_options("id", "prompt", "text")
def find_similar_essays(
    essays_path: EssaysArgument,
    output_path: OutputFileOption,
    models_path: Annotated[
        Path | None,
        typer.Option("--models", "--model", metavar="DIR", help="Also find their training essays."),
    ] = None,
    prompt: PromptOption = None,
    prompts_path: Annotated[
        Path | None,
        typer.Option(
            "--prompts", help="A TOML file of questions and passages, which do not count."
        ),
    ] = None,
    sitting_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Sittings are compared apart.  [default: sitting]"),
    ] = None,
    candidate_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Their own drafts do not count.  [default: candidate]"),
    ] = None,
    *,
    columns: Columns,
) -> None:
    """Find essays that share much of their text with another on the same prompt.

    Each row has an essay, an earlier one, and the share of its text that is the other's.

    \b
    Example:
      corater similar new.csv --out pairs.csv --models models
    """
    check_not_input(output_path, essays_path)
    with open_table(essays_path, columns) as table:
        sitting_column = _find_column(table, sitting_column, "sitting")
        candidate_column = _find_column(table, candidate_column, "candidate")
        prompt_contexts, default_prompt = _load_prompt_contexts(
            table.prompts, models_path, prompts_path, prompt
        )

        def iter_essays() -> Iterator[ComparedEssay]:
            for row in table:
                if row.read_error:
                    typer.echo(f"Essay {row.id!r} is not compared. {row.read_error}", err=True)
                sitting = row.other_cells.get(sitting_column, "").strip() or None
                candidate = row.other_cells.get(candidate_column, "").strip() or None
                yield ComparedEssay(
                    row.id, row.text, row.prompt or default_prompt, sitting, candidate
                )
                advance_progress(1)

        header = ["id", "other_id", "share"]
        if len(table.prompts) > 1:
            header.append("prompt")
        with (
            write_table(output_path, header) as write_row,
            show_progress("Comparing", len(table)) as advance_progress,
        ):
            pairs = find_similar_pairs(iter_essays(), prompt_contexts)
            for pair in pairs:
                write_row(pair._replace(share=round(pair.share, 2))[: len(header)])
        noun = "pair" if len(pairs) == 1 else "pairs"
        typer.echo(
            f"Wrote {output_path}: {len(pairs):,} {noun} among {len(table):,} essays.", err=True
        )


def _find_column(table: Table, requested_name: str | None, default_name: str) -> str:
    """Return the column's name as the file spells it, or "" if the default column is absent."""
    columns_by_key = {normalize_name(name): name for name in table.other_columns}
    column = columns_by_key.get(normalize_name(requested_name or default_name), "")
    if requested_name and not column:
        raise InputError(
            f"{table.name} has no column {requested_name!r}, "
            f"only {format_list(table.other_columns)}."
        )
    return column


def _load_prompt_contexts(
    file_prompts: tuple[str, ...],
    models_path: Path | None,
    prompts_path: Path | None,
    requested_prompt: str | None,
) -> tuple[dict[str, PromptContext], str]:
    """Return each prompt's own text and training essays, and the prompt of rows that name none."""
    prompts = read_prompts(prompts_path) if prompts_path else {}
    only_prompt = next(iter(prompts)) if len(prompts) == 1 else DEFAULT_PROMPT
    default_prompt = requested_prompt or only_prompt
    prompt_contexts = {}
    if models_path:
        models = load_models_by_prompt(models_path)
        models, default_prompt = select_models(models, file_prompts, requested_prompt)
        for name, model in models.items():
            prompt_contexts[name] = PromptContext.from_model(model.file, name)
    if prompts and prompts.keys().isdisjoint(file_prompts or [default_prompt]):
        raise InputError(
            f"{prompts_path} describes {format_list(list(prompts))}, and the essays are on none of "
            "them. Use the same names in both, or give --prompt NAME."
        )
    for name, prompt in prompts.items():
        prompt_contexts[name] = prompt_contexts.get(name, PromptContext()).with_prompts([prompt])
    return prompt_contexts, default_prompt
