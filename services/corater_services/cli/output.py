"""Plain tables for the terminal, and the option that prints JSON instead."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from corater.schema.referral import Referral

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

_REFERRAL_ADVICE = frozendict(
    {
        Referral.WELFARE: "The writer may be at risk: have a person read each one now.",
        Referral.SIMILAR: "Each shares much of its text with another essay.",
    }
)


def print_reply(
    reply: BaseModel, as_json: bool, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Print `reply` if `as_json` is set, and otherwise a table of `header` and `rows`."""
    if as_json:
        typer.echo(reply.model_dump_json(indent=2))
    else:
        print_table(header, rows)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print `header` and `rows` in left-aligned columns, with control characters as spaces."""
    lines = [[_format_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())


def print_referral_counts(counts: Mapping[Referral, int]) -> None:
    """Print a line on standard error for each kind of referral counted in `counts`."""
    for kind, advice in _REFERRAL_ADVICE.items():
        if count := counts.get(kind):
            noun = "referral" if count == 1 else "referrals"
            typer.echo(f"{count:,} {kind} {noun}, in the column `referrals`. {advice}", err=True)


def format_timestamp(timestamp: float | None) -> str | None:
    """Format the Unix time `timestamp` in UTC, to the minute."""
    if timestamp is None:
        return None
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M}Z"


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{round(value, 3):g}"
    text = "-" if value is None else str(value)
    return "".join(character if character.isprintable() else " " for character in text)
