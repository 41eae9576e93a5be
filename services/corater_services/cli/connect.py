"""`corater connect`: adapters that connect an external system to a running service."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from corater_services import logs
from corater_services.cli.connection import add_client_options
from corater_services.client import Client, quote_segment
from corater_services.connectors.xqueue.protocol import XQueueClient
from corater_services.connectors.xqueue.retries import RetryBudget
from corater_services.schemas.essays import LookupResponse
from corater_services.schemas.models import PromptInfo
lazy from corater_services.connectors.xqueue.grader import XQueueGrader

app = typer.Typer(
    name="connect",
    no_args_is_help=True,
    help="Grade essays for another system.\n\n\b\nExample:\n"
    "  corater connect xqueue https://lms.example.org --queue essays --username corater",
)

logger = logging.getLogger(__name__)


@app.command("xqueue")
@add_client_options
def grade_xqueue(
    address: Annotated[str, typer.Argument(help="The URL of the server that has /xqueue/.")],
    queue: Annotated[str, typer.Option(help="The problems' queue name.")],
    username: Annotated[
        str, typer.Option(envvar="CORATER_XQUEUE_USERNAME", help="A user in the group xqueue.")
    ],
    password: Annotated[
        str, typer.Option(envvar="CORATER_XQUEUE_PASSWORD", help="That user's password.")
    ],
    prompt: Annotated[
        str | None, typer.Option(help="For every essay.  [default: each problem's grader]")
    ] = None,
    sitting: Annotated[str | None, typer.Option(help="Put the essays in this sitting.")] = None,
    poll: Annotated[float, typer.Option(min=0.05, help="Seconds between looks when idle.")] = 1,
    retries_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Where it counts each held essay's retries.")
    ] = Path("corater-state/xqueue"),
    *,
    client: Client,
) -> None:
    """Be an external grader for Open edX: pull essays, and return final scores with feedback.

    \b
    Example:
      corater connect xqueue https://lms.example.org --queue essays --username corater
    """
    # Detect a wrong key or prompt before any essay is taken from the queue.
    client.call(LookupResponse, "POST", "/v1/lookups", {"ids": []}, repeatable=True)
    if prompt:
        client.call(PromptInfo, "GET", f"/v1/prompts/{quote_segment(prompt)}")
    retry_budget = RetryBudget(retries_dir)
    with XQueueClient(address, queue, username, password) as xqueue:
        xqueue.log_in()
        logs.configure("info")
        logs.log_event(logger, "xqueue.connected", host=xqueue.host, queue=queue)
        XQueueGrader(xqueue, client, retry_budget, prompt, sitting).run(poll)
