"""`corater submit`: scoring a file of essays through a running service.

The command is stateless. Submitting an essay that the service already has is a no-op, so running it
again resumes it, and also verifies that each id still has the same text.
"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from corater.errors import InputError, format_list
from corater.schema.outcome import Outcome, Status
from corater.schema.referral import Referral
from corater.tables import Columns, Row, Table, open_table, write_outcomes
from corater.tables.columns import normalize_name
from corater_services.cli.connection import add_client_options
from corater_services.cli.options import (
    EssaysArgument,
    KeepColumnsOption,
    OutputFileOption,
    add_column_options,
)
from corater_services.cli.output import print_referral_counts
from corater_services.cli.submission_run import SittingFieldGetter, SubmissionRun
from corater_services.client import Client
from corater_services.schemas.models import PromptInfo
from corater_services.schemas.submissions import Priority

app = typer.Typer()

_MAX_LISTED_PROMPTS = 40


@app.command("submit")
@add_client_options
@add_column_options("id", "prompt", "text", "groups")
def submit_file(
    essays_path: EssaysArgument,
    output_path: OutputFileOption = Path("-"),
    prompt: Annotated[
        str | None,
        typer.Option(help="For a file without a prompt column.  [default: the service's only one]"),
    ] = None,
    id_prefix: Annotated[
        str, typer.Option(help="Put before each id: the service knows an id only once.")
    ] = "",
    sitting: Annotated[
        str | None, typer.Option(help="The exam, for a file without a sitting column.")
    ] = None,
    sitting_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: sitting]")
    ] = None,
    candidate_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: candidate, with a sitting]")
    ] = None,
    priority: Annotated[Priority, typer.Option(help="Live essays overtake bulk.")] = Priority.BULK,
    wait: Annotated[bool, typer.Option(help="Wait until every essay is scored.")] = True,
    timeout: Annotated[
        float, typer.Option(min=0, help="Give up after so many seconds without progress.")
    ] = 600,
    keep_columns: KeepColumnsOption = False,
    *,
    columns: Columns,
    client: Client,
) -> None:
    """Score a file of essays through a running service, and write the outcomes in its order.

    If it is interrupted, run it again: no essay is scored twice. The exit code is 1 if an essay was
    refused or failed; its row of the output says why.

    \b
    Example:
      corater submit new.csv --out scores.csv
    """
    with open_table(essays_path, columns, unique="file") as table:
        service_prompts = {info.name: info for info in client.prompts()}
        prompt_names = _resolve_prompts(table, prompt, service_prompts)
        traits = dict.fromkeys(
            trait
            for name in prompt_names
            if name in service_prompts
            for trait in service_prompts[name].traits
        )
        client.patience = timeout
        get_sitting_fields = _build_sitting_getter(table, sitting, sitting_column, candidate_column)
        run = SubmissionRun(client, table, prompt_names[0], id_prefix, priority, get_sitting_fields)
        status_counts, referral_counts = Counter[Status](), Counter[Referral]()
        with write_outcomes(
            output_path,
            traits=[*traits],
            input_columns=table.other_columns if keep_columns else (),
            include_service_fields=True,
            input_path=essays_path,
            qti_results=table.qti_results,
        ) as write_outcome:
            run.send_essays()
            for row, outcome in run.collect_outcomes(timeout if wait else None):
                write_outcome(outcome, row.other_cells)
                status_counts[outcome.status] += 1
                referral_counts.update(outcome.referrals)

    summary = ", ".join(f"{count} {status}" for status, count in status_counts.most_common())
    note = f" The service already had {run.duplicate_count} of them." if run.duplicate_count else ""
    typer.echo(f"{len(table)} essays: {summary}.{note}", err=True)
    print_referral_counts(referral_counts)
    _print_failed_rows(run.rejections)
    if status_counts[Status.FAILED]:
        raise typer.Exit(1)


def _print_failed_rows(rejections: dict[int, Outcome]) -> None:
    numbers = [number for number, outcome in rejections.items() if outcome.status is Status.FAILED]
    if numbers:
        reason = rejections[numbers[0]].reason
        typer.echo(f"Not taken: rows {format_list(numbers)}. Row {numbers[0]}: {reason}", err=True)


def _resolve_prompts(
    table: Table, requested_prompt: str | None, service_prompts: dict[str, PromptInfo]
) -> list[str]:
    """Return the prompts of the table's essays. The service must know at least one of them."""
    if not service_prompts:
        raise InputError(
            "The service has no prompt. See `corater models upload` and `prompts open`."
        )
    if requested_prompt and set(table.prompts) - {requested_prompt}:
        raise InputError(f"{table.name} names its own prompts. Leave out --prompt.")
    names = list(table.prompts or ([requested_prompt] if requested_prompt else service_prompts))
    choices = format_list(list(service_prompts), _MAX_LISTED_PROMPTS)
    if not table.prompts and len(names) > 1:
        raise InputError(f"{table.name} has no prompt column. Give --prompt, one of: {choices}.")
    if not service_prompts.keys() & names:
        raise InputError(f"The service has no model for {format_list(names)}. It has: {choices}.")
    return names


def _build_sitting_getter(
    table: Table, sitting: str | None, sitting_column: str | None, candidate_column: str | None
) -> SittingFieldGetter:
    """Validate the options against the table, and return a getter for sitting and candidate."""
    columns_by_key = {normalize_name(name): name for name in table.other_columns}
    for requested_name in filter(None, (sitting_column, candidate_column)):
        if normalize_name(requested_name) not in columns_by_key:
            raise InputError(f"{table.name} has no column {requested_name!r}. Check its name.")
    sitting_header = columns_by_key.get(normalize_name(sitting_column or "sitting"))
    if sitting_header and sitting:
        raise InputError(f"{table.name} names its own sittings. Leave out --sitting.")
    if sitting_header:
        _validate_sitting_names(table, sitting_header)
    # For privacy, the default candidate column is sent only with a sitting.
    candidate_name = candidate_column or ("candidate" if sitting or sitting_header else None)
    candidate_header = (
        columns_by_key.get(normalize_name(candidate_name)) if candidate_name else None
    )

    def get_sitting_fields(row: Row) -> dict[str, str | None]:
        return {
            "sitting": row.other_cells[sitting_header].strip() if sitting_header else sitting,
            "candidate": (candidate_header and row.other_cells[candidate_header].strip()) or None,
        }

    return get_sitting_fields


def _validate_sitting_names(table: Table, column: str) -> None:
    """Detect a mistyped sitting before submitting, since an essay's sitting cannot change."""
    spellings: dict[str, str] = {}
    for row in table:
        if not (name := row.other_cells[column].strip()):
            raise InputError(f"{table.name}, row {row.number}: {column!r} is empty. Fill it in.")
        if (first_spelling := spellings.setdefault(normalize_name(name).rstrip("."), name)) != name:
            raise InputError(
                f"{table.name}, row {row.number}: the sitting is nearly {first_spelling[:60]!r}, "
                "but not quite. Spell them alike, or send them in separate files."
            )
