"""`corater essays`: changing one essay's result."""

from typing import Annotated

import typer

from corater.schema.outcome import ConditionCode
from corater_services.cli.connection import add_client_options
from corater_services.cli.options import parse_named_numbers
from corater_services.client import Client

app = typer.Typer(
    name="essays",
    no_args_is_help=True,
    help="Appeal or override one essay's result.\n\n\b\nExample:\n"
    '  corater essays appeal s100 --reason "asked for by the school"',
)

_EssayIdArgument = Annotated[
    str, typer.Argument(metavar="ID", help="The essay's id in the service.")
]
_RequiredReasonOption = Annotated[str, typer.Option(help="Why; it is kept in the audit trail.")]


@app.command("appeal")
@add_client_options
def appeal_essay(id: _EssayIdArgument, reason: _RequiredReasonOption, *, client: Client) -> None:
    """Send an essay, blind, to readers who have not seen it. Their score replaces its own.

    \b
    Example:
      corater essays appeal s100 --reason "asked for by the school"
    """
    client.appeal(id, reason)
    typer.echo(f"{id} is under appeal. Its result stands until new readers have marked it.")


@app.command("override")
@add_client_options
def override_result(
    id: _EssayIdArgument,
    reason: _RequiredReasonOption,
    score: Annotated[float | None, typer.Option(help="The final score.")] = None,
    code: Annotated[
        ConditionCode | None, typer.Option(help="A condition code, instead of --score.")
    ] = None,
    trait: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SCORE",
            help="A trait's final score. May repeat.",
        ),
    ] = None,
    *,
    client: Client,
) -> None:
    """Set an essay's result. That also ends an open appeal.

    \b
    Example:
      corater essays override s100 --score 4 --reason "a page was missing"
    """
    traits = parse_named_numbers(trait or (), "--trait")
    final_score = client.override(id, score, code=code, traits=traits, reason=reason).final_score
    score_clause = "no final score" if final_score is None else f"the final score {final_score:g}"
    code_clause = f", and the code {code}" if code else ""
    typer.echo(f"{id} now has {score_clause}{code_clause}.")
