"""`corater sittings`: inspecting and closing sittings, and their forms, results and reports."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from corater.atomic_write import open_atomic
from corater.errors import InputError
from corater.schema.outcome import Outcome
from corater.schema.record import format_validation_error
from corater_services import exports
from corater_services.cli.connection import ReasonOption, add_client_options
from corater_services.cli.options import OutputFileOption
from corater_services.cli.output import JsonOption, format_timestamp, print_reply
from corater_services.cli.progress import show_progress
from corater_services.client import Client, quote_segment
from corater_services.schemas.candidates import CandidateResult, CandidateResultsPage, SittingForm
from corater_services.schemas.sittings import Sitting, SittingList

app = typer.Typer(
    name="sittings",
    no_args_is_help=True,
    help="Follow and close a sitting, and get its results, totals and report.\n\n\b\nExample:\n"
    "  corater sittings show spring",
)

_PAGE_SIZE = 5000

_SittingArgument = Annotated[str, typer.Argument(metavar="SITTING", help="The sitting's name.")]


@app.command("list")
@add_client_options
def list_sittings(as_json: JsonOption = False, *, client: Client) -> None:
    """List the sittings, newest first.

    \b
    Example:
      corater sittings list
    """
    sittings = client.sittings()
    rows = (
        (
            sitting.name,
            sitting.essays,
            sitting.undecided,
            format_timestamp(sitting.opened_at),
            format_timestamp(sitting.closed_at),
        )
        for sitting in sittings
    )
    header = ("sitting", "essays", "undecided", "opened", "closed")
    print_reply(SittingList(sittings=sittings), as_json, header, rows)


@app.command("show")
@add_client_options
def show_sitting(name: _SittingArgument, as_json: JsonOption = False, *, client: Client) -> None:
    """Show what is still undecided, and why.

    \b
    Example:
      corater sittings show spring
    """
    sitting = client.sitting(name)
    if not as_json:
        _print_summary(sitting)
    if as_json or sitting.oldest:
        rows = (
            (essay.id, essay.prompt, essay.waits_for, essay.passed_on, essay.reason)
            for essay in sitting.oldest
        )
        print_reply(
            sitting, as_json, ("oldest undecided", "prompt", "waits for", "passed on", "why"), rows
        )


@app.command("close")
@add_client_options
def close_sitting(
    name: _SittingArgument,
    force: Annotated[
        bool, typer.Option("--force", help="Close it although it is not finished. Needs --reason.")
    ] = False,
    reason: ReasonOption = None,
    *,
    client: Client,
) -> None:
    """Close a sitting for good. After that, only an appeal or an override changes it.

    \b
    Example:
      corater sittings close spring
    """
    if sys.stdin.isatty():
        sitting = client.sitting(name)
        if sitting.warnings and not sitting.closed_at and (force or not sitting.obstacles):
            question = "\n".join([*sitting.warnings, "Close it for good?"])
            typer.confirm(question, abort=True, err=True)
    _print_summary(client.close_sitting(name, force=force, reason=reason))


@app.command("export")
@add_client_options
def export_results(
    name: _SittingArgument, output_path: OutputFileOption = Path("-"), *, client: Client
) -> None:
    """Write a row for each essay, with its result and who decided it.

    \b
    Example:
      corater sittings export spring --out results.xlsx
    """
    sitting = client.sitting(name)

    def iter_outcomes() -> Iterator[Outcome]:
        with show_progress("Exporting", sitting.essays) as advance_progress:
            for outcome in client.sitting_results(name):
                yield outcome
                advance_progress(1)

    essay_count, undecided_count = exports.write_sitting_results(
        output_path, sitting, client.prompts(), iter_outcomes()
    )
    _print_export_summary(f"{essay_count} essays, {undecided_count} of them undecided.", sitting)


@app.command("form")
@add_client_options
def show_or_update_form(
    name: _SittingArgument,
    weights: Annotated[
        list[str] | None,
        typer.Option("--weight", metavar="PROMPT=N", help="A prompt's weight. May repeat."),
    ] = None,
    levels: Annotated[
        list[str] | None,
        typer.Option("--level", metavar="NAME=N", help="A level's lowest total. May repeat."),
    ] = None,
    margin: Annotated[
        float | None, typer.Option(help="Readers score totals this near a cut. 0 for none.")
    ] = None,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """Show or set how scores become a total and a level.

    Giving --weight replaces all the weights, and --level all the levels. The rest is kept.

    \b
    Example:
      corater sittings form spring --weight garden=2 --level fail=0 --level pass=7 --margin 1
    """
    changes: dict[str, object] = {} if margin is None else {"margin": margin}
    if weights:
        changes["weights"] = _parse_assignments("--weight", weights)
    if levels:
        changes["levels"] = _parse_assignments("--level", levels)
    form = next((sitting.form for sitting in client.sittings() if sitting.name == name), None)
    if form is None and not weights:
        raise InputError(f"The sitting {name!r} has no form. Give --weight PROMPT=N to set one.")
    try:
        form = SittingForm.model_validate((form.model_dump() if form else {}) | changes)
    except ValidationError as error:
        raise InputError(f"{format_validation_error(error)}.") from None
    if changes:
        client.request("PUT", _build_path(name, "form"), form.model_dump())
    rows = [
        *(("weight", *item) for item in form.weights.items()),
        *(("level", *item) for item in sorted(form.levels.items(), key=lambda item: item[1])),
        ("margin", "", form.margin),
    ]
    print_reply(form, as_json, ("", "name", "value"), rows)


@app.command("candidates")
@add_client_options
def export_candidates(
    name: _SittingArgument, output_path: OutputFileOption = Path("-"), *, client: Client
) -> None:
    """Write a row for each candidate, with a total and a level, or why there is none.

    \b
    Example:
      corater sittings candidates spring --out candidates.xlsx
    """
    sitting = client.sitting(name)

    def iter_results() -> Iterator[CandidateResult]:
        cursor: int | None = 0
        while cursor is not None:
            path = _build_path(name, "candidates")
            page = client.call(CandidateResultsPage, "GET", path, after=cursor, limit=_PAGE_SIZE)
            yield from page.results
            cursor = page.next

    # Without a visible form, the service refuses the first page and says why.
    prompts = sitting.form.weights if sitting.form else {}
    results = iter_results() if sitting.form else list(iter_results())
    row_count, incomplete_count = exports.write_candidate_results(output_path, prompts, results)
    _print_export_summary(f"{row_count} candidates, {incomplete_count} with no total.", sitting)


@app.command("report")
@add_client_options
def write_report(
    name: _SittingArgument,
    output_path: Annotated[
        Path, typer.Option("--out", help="A .html or .json file, or - for standard output.")
    ] = Path("-"),
    compare: Annotated[
        str | None,
        typer.Option(metavar="SITTING", help="[default: the last one with a prompt in common]"),
    ] = None,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """Write a printable report: distributions, agreement, groups, readers and who decided.

    \b
    Example:
      corater sittings report spring --compare autumn --out report.html
    """
    suffix = output_path.suffix.lower()
    if suffix not in ("", ".html", ".htm", ".json"):
        raise InputError(f"{output_path}: end the name with .html or .json. A browser prints PDF.")
    report_format = "json" if as_json or suffix == ".json" else "html"
    path = _build_path(name, "report")
    response = client.request("GET", path, compare=compare, format=report_format)
    with open_atomic(output_path) as file:
        file.write(response.content)


def _build_path(name: str, resource: str) -> str:
    return f"/v1/sittings/{quote_segment(name)}/{resource}"


def _parse_assignments(option: str, assignments: Sequence[str]) -> dict[str, float]:
    numbers = {}
    for assignment in assignments:
        name, _, number = (part.strip() for part in assignment.rpartition("="))
        if name in numbers:
            raise InputError(f"{option} names {name!r} twice. Give it once.")
        try:
            if not name:
                raise ValueError
            numbers[name] = float(number)
        except ValueError:
            raise InputError(f"{option} takes NAME=NUMBER, and got {assignment!r}.") from None
    return numbers


def _print_export_summary(summary: str, sitting: Sitting) -> None:
    caveat = "" if sitting.closed_at else " The sitting is open, so its results may yet change."
    typer.echo("\n".join([summary + caveat, *sitting.warnings]), err=True)


def _print_summary(sitting: Sitting) -> None:
    state = "closing" if sitting.closing else "open"
    if sitting.closed_at:
        state = f"closed at {format_timestamp(sitting.closed_at)}"
    typer.echo(
        f"{sitting.name} is {state}: {sitting.essays} essays, {sitting.undecided} undecided."
    )
    counts_by_heading: dict[str, Mapping[Any, int]] = {
        "Waiting for": sitting.waiting_for,
        "Decided by": sitting.decided_by,
        "Codes": sitting.codes,
    }
    for heading, counts in counts_by_heading.items():
        if summary := ", ".join(f"{name} {count}" for name, count in counts.items() if count):
            typer.echo(f"{heading}: {summary}.")
    for warning in sitting.warnings:
        typer.echo(warning)
    if sitting.obstacles and not (sitting.closed_at or sitting.closing):
        typer.echo(f"It cannot close yet: {'; '.join(sitting.obstacles)}.")
