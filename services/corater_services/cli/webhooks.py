"""`corater webhooks`: the URLs that receive outcome, alarm, referral and sitting events."""

from typing import Annotated

import typer

from corater_services.cli.connection import add_client_options
from corater_services.cli.output import JsonOption, format_timestamp, print_reply
from corater_services.client import Client, quote_segment
from corater_services.schemas.webhooks import (
    DEFAULT_EVENTS,
    EventType,
    NewWebhook,
    Subscription,
    Webhook,
    WebhookList,
    WebhookTestResult,
)

_WebhookIdArgument = Annotated[str, typer.Argument(help="From `corater webhooks list`.")]

app = typer.Typer(
    name="webhooks",
    no_args_is_help=True,
    help="Send events to other systems, as Standard Webhooks.\n\n\b\nExample:\n"
    "  corater webhooks add https://exams.example.org/corater",
)


@app.command("add")
@add_client_options
def add_webhook(
    address: Annotated[str, typer.Argument(help="The receiver's URL.")],
    event: Annotated[
        list[EventType] | None,
        typer.Option(help="Send only this. May repeat.  [default: all but referrals]"),
    ] = None,
    *,
    client: Client,
) -> None:
    """Add a webhook, and print the secret that signs its messages. It is shown only this once.

    \b
    Example:
      corater webhooks add https://exams.example.org/corater > webhook.secret
    """
    body = {"url": address, "events": event or DEFAULT_EVENTS}
    webhook = client.call(NewWebhook, "POST", "/v1/webhooks", body)
    typer.echo(f"Added the webhook {webhook.id}. Keep its secret: it is not shown again.", err=True)
    typer.echo(webhook.secret)


@app.command("list")
@add_client_options
def list_webhooks(as_json: JsonOption = False, *, client: Client) -> None:
    """List the webhooks, and how each type of event is getting through.

    \b
    Example:
      corater webhooks list
    """
    reply = client.call(WebhookList, "GET", "/v1/webhooks")
    rows = (
        (
            webhook.id,
            webhook.url,
            subscription.event,
            subscription.delivered,
            _describe_state(webhook, subscription),
        )
        for webhook in reply.webhooks
        for subscription in webhook.subscriptions
    )
    print_reply(reply, as_json, ("id", "url", "event", "delivered", "state"), rows)


@app.command("test")
@add_client_options
def send_test_message(id: _WebhookIdArgument, *, client: Client) -> None:
    """Send one message of the type webhook.test. Exits 1 if the receiver does not take it.

    \b
    Example:
      corater webhooks test 3f9a1c07
    """
    result = client.call(WebhookTestResult, "POST", f"/v1/webhooks/{quote_segment(id)}/test")
    typer.echo(result.error or "The receiver took the message.")
    raise typer.Exit(0 if result.delivered else 1)


@app.command("resume")
@add_client_options
def resume_webhook(
    id: _WebhookIdArgument,
    address: Annotated[str | None, typer.Option(help="Send to this URL from now on.")] = None,
    *,
    client: Client,
) -> None:
    """Send the events that wait now, even after the receiver has answered 410.

    \b
    Example:
      corater webhooks resume 3f9a1c07 --address https://new.example.org/corater
    """
    client.call(Webhook, "POST", f"/v1/webhooks/{quote_segment(id)}/resume", {"url": address})
    typer.echo(f"Resumed the webhook {id}.")


@app.command("remove")
@add_client_options
def remove_webhook(id: _WebhookIdArgument, *, client: Client) -> None:
    """Remove a webhook. Events that wait for it are not sent.

    \b
    Example:
      corater webhooks remove 3f9a1c07
    """
    client.call(Webhook, "DELETE", f"/v1/webhooks/{quote_segment(id)}")
    typer.echo(f"Removed the webhook {id}.")


def _describe_state(webhook: Webhook, subscription: Subscription) -> str:
    if webhook.disabled_at:
        disabled_at = format_timestamp(webhook.disabled_at)
        return f"stopped by its receiver since {disabled_at}: resume or remove it"
    if subscription.error:
        return f"failing since {format_timestamp(subscription.failing_since)}: {subscription.error}"
    return "ok"
