"""`corater keys`: creating, listing and revoking API keys."""

from typing import Annotated

import typer

from corater_services.cli.connection import add_client_options
from corater_services.cli.output import JsonOption, format_timestamp, print_reply
from corater_services.client import Client, quote_segment
from corater_services.schemas.auth import ApiKey, ApiKeyList, NewApiKey, Role

app = typer.Typer(
    name="keys",
    no_args_is_help=True,
    help="Create, list and revoke API keys.\n\n\b\nExample:\n"
    "  corater keys create delivery --role submit",
)


@app.command("create")
@add_client_options
def create_key(
    name: Annotated[str, typer.Argument(help="Who or what will hold the key.")],
    role: Annotated[Role, typer.Option(help="What the key may do.")],
    prompt: Annotated[list[str] | None, typer.Option(help="Limit it to this. May repeat.")] = None,
    sitting: Annotated[list[str] | None, typer.Option(help="Limit it to this. May repeat.")] = None,
    *,
    client: Client,
) -> None:
    """Make a key, and print it. It is shown only this once.

    On the pages, all keys with one name are one reader, so give two people two names.

    \b
    Example:
      corater keys create delivery --role submit --prompt garden > delivery.key
    """
    body = {"name": name, "role": role, "prompts": prompt or None, "sittings": sitting or None}
    new_key = client.call(NewApiKey, "POST", "/v1/keys", body)
    typer.echo(
        f"Made the {new_key.role} key {new_key.id}. Keep it: it is not shown again.", err=True
    )
    typer.echo(new_key.key)


@app.command("list")
@add_client_options
def list_keys(as_json: JsonOption = False, *, client: Client) -> None:
    """List the keys, revoked ones too.

    \b
    Example:
      corater keys list
    """
    reply = client.call(ApiKeyList, "GET", "/v1/keys")
    rows = (
        (
            key.id,
            key.name,
            key.role,
            ", ".join(key.prompts or ["all"]),
            ", ".join(key.sittings or ["all"]),
            format_timestamp(key.created_at),
            format_timestamp(key.revoked_at),
        )
        for key in reply.keys
    )
    print_reply(
        reply, as_json, ("id", "name", "role", "prompts", "sittings", "created", "revoked"), rows
    )


@app.command("revoke")
@add_client_options
def revoke_key(
    id: Annotated[str, typer.Argument(help="From `corater keys list`.")], *, client: Client
) -> None:
    """Stop a key from working, at once.

    \b
    Example:
      corater keys revoke 3f9a1c07
    """
    key = client.call(ApiKey, "DELETE", f"/v1/keys/{quote_segment(id)}")
    typer.echo(f"Revoked {key.actor}.")
