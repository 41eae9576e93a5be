"""`corater referrals`: listing, confirming and resolving referrals for shared text."""

from typing import Annotated

import typer

from corater.schema.referral import Referral
from corater_services.cli.connection import add_client_options
from corater_services.cli.output import JsonOption, print_reply
from corater_services.client import Client
from corater_services.schemas.referrals import ReferralList

app = typer.Typer(
    name="referrals",
    no_args_is_help=True,
    help="List and resolve referrals for shared text.\n\n\b\nExample:\n  corater referrals list",
)


@app.command("list")
@add_client_options
def list_referrals(as_json: JsonOption = False, *, client: Client) -> None:
    """List the open `similar` referrals. The Referrals page shows their texts.

    \b
    Example:
      corater referrals list
    """
    referrals = list(client.referrals(Referral.SIMILAR))
    rows = (
        (row.id, row.essay_id, row.other_essay_id, row.share, row.group, row.sitting)
        for row in referrals
    )
    header = ("referral", "essay", "other essay", "share", "group", "sitting")
    print_reply(ReferralList(results=referrals, next=None), as_json, header, rows)


@app.command("resolve")
@add_client_options
def resolve_referral(
    referral_id: Annotated[int, typer.Argument(metavar="REFERRAL", min=0, help="Its number.")],
    note: Annotated[str, typer.Option(help="What was found or done.")],
    confirm: Annotated[
        bool, typer.Option("--confirm", help="It was copied: send the essay to readers.")
    ] = False,
    whole_group: Annotated[
        bool, typer.Option("--whole-group", help="Also resolve the rest of its group.")
    ] = False,
    *,
    client: Client,
) -> None:
    """Resolve a referral. Readers of a confirmed one see the shared text marked.

    \b
    Example:
      corater referrals resolve 7 --confirm --note "Copied from essay 17"
    """
    referral = client.resolve_referral(
        referral_id, note, whole_group=whole_group, confirmed=confirm
    )
    typer.echo(f"Referral {referral.id} is {'confirmed' if confirm else 'resolved'}.")
    if confirm and client.outcome(referral.essay_id).decided_by:
        typer.echo(
            f"Essay {referral.essay_id!r} has a result that only an appeal or an override changes."
        )
