"""`corater select`: choosing which essays to have marked."""

from collections import defaultdict
from typing import Annotated

import typer

from corater.errors import InputError
from corater.tables import Columns, Row, open_table, write_table
from corater.tables.writers import check_not_input
from corater.training.selection import select_essays
from corater_services.cli.options import EssaysArgument, OutputFileOption, add_column_options

app = typer.Typer()


@app.command("select")
@add_column_options("id", "prompt", "text")
def select_file_essays(
    essays_path: EssaysArgument,
    count: Annotated[int, typer.Option(min=1, help="How many essays, for each prompt.")],
    output_path: OutputFileOption,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    *,
    columns: Columns,
) -> None:
    """Choose essays to have marked: at random, but spread evenly from weak to strong.

    The output has an empty `score` column to fill in, and can then be given to `corater train`.

    \b
    Example:
      corater select new.csv --count 30 --out to-mark.csv
    """
    check_not_input(output_path, essays_path)
    rows_by_prompt: defaultdict[str | None, list[Row]] = defaultdict(list)
    with open_table(essays_path, columns) as table:
        header = ["id", "prompt", "text", "score"] if table.prompts else ["id", "text", "score"]
        for row in table:
            if row.read_error:
                typer.echo(f"Essay {row.id!r} is left out. {row.read_error}", err=True)
            else:
                rows_by_prompt[row.prompt].append(row)
    with write_table(output_path, header) as write_row:
        for prompt, rows in rows_by_prompt.items():
            try:
                indices = select_essays([row.text for row in rows], count, seed)
            except InputError as error:
                raise InputError(f"Prompt {prompt!r}: {error}" if prompt else str(error)) from None
            for index in indices:
                cells = {"id": rows[index].id, "prompt": prompt, "text": str(rows[index].text)}
                write_row([cells.get(name) for name in header])
    typer.echo(f"Wrote {output_path}: {count * len(rows_by_prompt):,} essays to mark.", err=True)
