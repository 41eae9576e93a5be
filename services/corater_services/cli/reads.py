"""`corater reads`: importing ratings into the service, and exporting rated essays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from corater.errors import InputError
from corater.tables import Columns, Row, open_table
from corater.tables.columns import normalize_name
from corater_services import exports
from corater_services.cli.connection import PromptArgument, add_client_options, build_prompt_path
from corater_services.cli.options import OutputFileOption, add_column_options, parse_scale
from corater_services.cli.progress import show_progress
from corater_services.client import Client, split_into_requests
from corater_services.schemas.ratings import ExportPage, RatedEssay, RatingResultList

app = typer.Typer(
    name="reads",
    no_args_is_help=True,
    help="Send human reads to the service, or export them.\n\n\b\nExample:\n"
    "  corater reads submit reads.csv",
)


@app.command("submit")
@add_client_options
@add_column_options("id", "rater", "score", "traits")
def submit_ratings(
    file: Annotated[Path, typer.Argument(help="A table with an id, a rater and a score.")],
    rater: Annotated[str | None, typer.Option(help="For a file without a rater column.")] = None,
    blind: Annotated[
        bool, typer.Option("--blind/--not-blind", help="Whether the raters saw no other score.")
    ] = True,
    id_prefix: Annotated[str, typer.Option(help="As it was given to `corater submit`.")] = "",
    scale: Annotated[
        str | None,
        typer.Option(metavar="MIN,MAX[,STEP]", help="Refuse the reads if the essay has another."),
    ] = None,
    *,
    columns: Columns,
    client: Client,
) -> None:
    """Record a file of reads. Sending a file twice does no harm.

    A condition code may stand in the score's place, and a column `note` is sent too.

    A rater's later read of an essay corrects their earlier one, so an old file would undo a newer
    correction. The exit code is 1 if any read is refused; the others are recorded.

    \b
    Example:
      corater reads submit reads.csv --score-column mark
    """
    expected_scale = parse_scale(scale)
    required_columns = ("id", "score") if rater else ("id", "rater", "score")
    with open_table(file, columns, required_columns, unique=None, sparse_traits=True) as table:
        if table.has_column("rater") and rater:
            raise InputError(f"{table.name} names its own raters. Leave out --rater.")
        # Send only a rater's last rating of an essay: otherwise each rerun adds corrections.
        latest_rows = {(row.id, row.rater or rater): row for row in table}
    if superseded_count := len(table) - len(latest_rows):
        message = f"{superseded_count} rows are corrected by a later row of the same rater."
        typer.echo(message, err=True)

    row_numbers = (row.number for row in latest_rows.values())
    common_fields = {"blind": blind, "scale": expected_scale and expected_scale.model_dump()}
    ratings = (
        {"id": id_prefix + id, "rater": rater_name} | common_fields | _build_rating_values(row)
        for (id, rater_name), row in latest_rows.items()
    )
    rejected_count = 0
    with show_progress("Sending", len(latest_rows)) as advance_progress:
        for batch in split_into_requests(ratings):
            reply = client.call(
                RatingResultList, "POST", "/v1/reads", {"reads": batch}, repeatable=True
            )
            for result, row_number in zip(reply.results, row_numbers, strict=False):
                if not result.accepted:
                    rejected_count += 1
                    typer.echo(f"{table.name}, row {row_number}: {result.error}", err=True)
            advance_progress(len(batch))
    typer.echo(f"{len(latest_rows) - rejected_count} reads recorded, {rejected_count} refused.")
    if rejected_count:
        raise typer.Exit(1)


@app.command("export")
@add_client_options
def export_rated_essays(
    prompt: PromptArgument, output_path: OutputFileOption, *, client: Client
) -> None:
    """Write the essays that readers have marked, as a file for `corater train`.

    \b
    Example:
      corater reads export garden --out marked.csv
    """
    essays = list(_iter_rated_essays(client, prompt))
    exports.write_rated_essays(output_path, essays)
    typer.echo(f"{len(essays)} essays have been read.", err=True)


def _build_rating_values(row: Row) -> dict[str, object]:
    note = next(
        (cell for name, cell in row.other_cells.items() if normalize_name(name) == "note"), ""
    )
    # A code beside a score is the engine's proposal, in a file of outcomes that a rater scored.
    values = (
        {"code": row.condition_code}
        if row.score is None
        else {"score": row.score, "traits": row.traits}
    )
    return {**values, "note": note.strip() or None}


def _iter_rated_essays(client: Client, prompt: str) -> Iterator[RatedEssay]:
    after: int | None = 0
    while after is not None:
        page = client.call(ExportPage, "GET", build_prompt_path(prompt, "export"), after=after)
        yield from page.essays
        after = page.next
