"""`corater raters`: raters' statistics, invalidating their work, and validity essays."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from corater.errors import InputError, format_list
from corater.schema.record import Record
from corater.tables import Columns, Row, open_table
from corater.tables.columns import normalize_name
from corater_services.cli.connection import PromptArgument, add_client_options, build_prompt_path
from corater_services.cli.options import add_column_options
from corater_services.cli.output import JsonOption, format_timestamp, print_reply, print_table
from corater_services.client import Client, quote_segment
from corater_services.schemas.raters import (
    AddValidityEssaysResponse,
    InvalidationResult,
    RaterList,
    RaterRating,
    RaterRatingPage,
    RaterStatistics,
    ValidityEssayList,
)
from corater_services.schemas.ratings import normalize_rater_name

RaterArgument = Annotated[str, typer.Argument(metavar="RATER", help="The reader's name.")]
PromptOption = Annotated[str | None, typer.Option(help="Only this prompt.")]

_STATISTICS_HEADER = (
    *("rater", "prompt", "finding", "reads", "invalidated", "seconds", "severity"),
    *("validity reads", "validity gap", "exact", "spread", "qualification"),
)
_PREVIEW_LENGTH = 50

app = typer.Typer(
    name="raters",
    no_args_is_help=True,
    help="Watch readers, invalidate their work, and add validity essays.\n\n\b\nExample:\n"
    "  corater raters list",
)


class _RaterReport(Record):
    raters: list[RaterStatistics]
    reads: list[RaterRating]


@app.command("list")
@add_client_options
def list_raters(
    prompt: PromptOption = None, as_json: JsonOption = False, *, client: Client
) -> None:
    """List each reader's figures on each prompt. A severity above 0 is harsh, in points.

    \b
    Example:
      corater raters list --prompt garden
    """
    reply = client.call(RaterList, "GET", "/v1/raters", prompt=prompt)
    print_reply(reply, as_json, _STATISTICS_HEADER, map(_build_statistics_row, reply.raters))


@app.command("show")
@add_client_options
def show_rater(
    rater: RaterArgument,
    prompt: PromptOption = None,
    limit: Annotated[int, typer.Option(min=1, help="How many reads to show.")] = 20,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """Show a reader's figures and their latest reads.

    \b
    Example:
      corater raters show Ann
    """
    path = f"/v1/raters/{quote_segment(rater)}/reads"
    ratings = client.call(RaterRatingPage, "GET", path, prompt=prompt, limit=limit).reads
    statistics = [
        row
        for row in client.call(RaterList, "GET", "/v1/raters", prompt=prompt).raters
        if normalize_rater_name(row.rater) == normalize_rater_name(rater)
    ]
    if not as_json:
        print_table(_STATISTICS_HEADER, map(_build_statistics_row, statistics))
        typer.echo()
    rows = (
        (
            rating.id,
            rating.prompt,
            rating.code or rating.score,
            rating.purpose,
            rating.agreed_score,
            format_timestamp(rating.rated_at),
            format_timestamp(rating.invalidated_at),
        )
        for rating in ratings
    )
    header = ("id", "prompt", "mark", "purpose", "agreed", "read", "invalidated")
    print_reply(_RaterReport(raters=statistics, reads=ratings), as_json, header, rows)


@app.command("invalidate")
@add_client_options
def invalidate_ratings(
    rater: RaterArgument,
    reason: Annotated[str, typer.Option(help="Why; it is kept in the audit trail.")],
    prompt: PromptOption = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-01-10T09:30, in UTC.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="A date alone means the start of that day.")
    ] = None,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """Take a reader's reads out of scores, figures and exports, and have others mark the essays.

    This cannot be undone. The audit trail keeps the reads.

    \b
    Example:
      corater raters invalidate Ann --since 2027-01-10 --reason "Marked to the old rubric"
    """
    body = {"reason": reason, "prompt": prompt, "since": since, "until": until}
    path = f"/v1/raters/{quote_segment(rater)}/invalidate"
    result = client.call(InvalidationResult, "POST", path, body)
    if as_json:
        typer.echo(result.model_dump_json(indent=2))
        return
    typer.echo(f"Reads invalidated: {result.invalidated}. Essays to mark again: {result.requeued}.")
    if result.unchanged_ids:
        typer.echo(
            "These keep their results, because the sitting is closed or the text is gone. "
            "Appeal or override them:"
        )
        print_table(["id"], ([essay_id] for essay_id in result.unchanged_ids))


@app.command("add-validity")
@add_client_options
@add_column_options("prompt", "text", "score", "traits")
def add_validity_essays(
    prompt: PromptArgument,
    file: Annotated[Path, typer.Argument(help="A table with a text and an agreed score.")],
    *,
    columns: Columns,
    client: Client,
) -> None:
    """Add essays with agreed scores, which readers are given unseen among live ones.

    A score is the mark that one reader should give. A column `rationale` is sent too. If the file
    has a prompt column, only this prompt's rows are sent. Sending a text again updates its score.

    \b
    Example:
      corater raters add-validity garden agreed.csv
    """
    with open_table(file, columns, ("text", "score"), unique=None) as table:
        has_prompts = table.has_column("prompt")
        rows = [row for row in table if not has_prompts or row.prompt == prompt]
    if not rows:
        raise InputError(f"{table.name} has no essay of the prompt {prompt!r}.")
    if coded_rows := [str(row.number) for row in rows if row.score is None]:
        raise InputError(f"{table.name} needs an agreed score in row {format_list(coded_rows)}.")
    path, body = build_prompt_path(prompt, "validity-essays"), {"essays": _build_essays(rows)}
    reply = client.call(AddValidityEssaysResponse, "POST", path, body, repeatable=True)
    typer.echo(f"Validity essays sent: {len(reply.ids)}. {prompt} has {reply.total}.")


@app.command("list-validity")
@add_client_options
def list_validity_essays(
    prompt: PromptArgument, as_json: JsonOption = False, *, client: Client
) -> None:
    """List a prompt's validity essays.

    \b
    Example:
      corater raters list-validity garden
    """
    reply = client.call(ValidityEssayList, "GET", build_prompt_path(prompt, "validity-essays"))
    rows = ((essay.id, essay.score, essay.text[:_PREVIEW_LENGTH]) for essay in reply.essays)
    print_reply(reply, as_json, ("id", "score", "text"), rows)


@app.command("erase-validity")
@add_client_options
def erase_validity_essay(
    prompt: PromptArgument,
    id: Annotated[int, typer.Argument(help="From `corater raters list-validity`.")],
    *,
    client: Client,
) -> None:
    """Erase a validity essay's text. The marks that it was given still count.

    \b
    Example:
      corater raters erase-validity garden 3
    """
    client.request("DELETE", build_prompt_path(prompt, f"validity-essays/{id}"))
    typer.echo(f"Validity essay {id} is erased.")


def _build_statistics_row(row: RaterStatistics) -> tuple[object, ...]:
    return (
        *(row.rater, row.prompt, row.finding, row.reads, row.invalidated_reads),
        *(row.median_seconds, row.severity.value, row.validity_reads, row.validity_gap),
        *(row.exact, row.spread, row.qualification),
    )


def _build_essays(rows: Iterable[Row]) -> list[dict[str, object]]:
    essays: list[dict[str, object]] = []
    for row in rows:
        cells = {normalize_name(name): cell.strip() for name, cell in row.other_cells.items()}
        rationale = cells.get("rationale") or None
        essays.append(
            {"text": row.text, "score": row.score, "traits": row.traits, "rationale": rationale}
        )
    return essays
