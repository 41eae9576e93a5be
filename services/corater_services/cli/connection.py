"""The command-line options for the service's URL and API key."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import typer

from corater.errors import InputError
from corater_services.cli.options import add_option_group
from corater_services.client import (
    DEFAULT_URL,
    Client,
    ServiceError,
    is_loopback_url,
    quote_segment,
)

PromptArgument = Annotated[str, typer.Argument(metavar="PROMPT", help="The prompt's name.")]
ReasonOption = Annotated[str | None, typer.Option(help="Why; it is kept in the audit trail.")]

_RETRY_TIMEOUT_SECONDS = 10


def read_admin_key(state_dir: Path) -> str | None:
    """Return a local coordinator's first admin key, from the environment or from `state_dir`."""
    path = state_dir / "admin.key"
    return os.environ.get("CORATER_ADMIN_KEY") or (path.read_text() if path.is_file() else None)


def build_prompt_path(prompt: str, action: str) -> str:
    """Return the API path of `action`, such as `policy`, on `prompt`."""
    return f"/v1/prompts/{quote_segment(prompt)}/{action}"


@contextmanager
def _open_client(
    url: str = DEFAULT_URL, key: str | None = None, state_dir: Path = Path("corater-state")
) -> Iterator[Client]:
    # A mistyped URL must not send this machine's admin key to another host.
    key = key or (read_admin_key(state_dir) if is_loopback_url(url) else None)
    if not key:
        raise InputError(
            "No key is given. Set CORATER_KEY or give --key. On the service's own machine, "
            "--state-dir DIR uses the admin key that was made there."
        )
    try:
        with Client(url, key, patience=_RETRY_TIMEOUT_SECONDS) as client:
            yield client
    except ServiceError as error:
        if error.status != HTTPStatus.UNAUTHORIZED:
            raise
        raise InputError(f"{url} does not know the key. Check CORATER_KEY or --key.") from None


_CLIENT_OPTIONS = frozendict(
    url=Annotated[
        str | None,
        typer.Option(envvar="CORATER_URL", help=f"The service.  [default: {DEFAULT_URL}]"),
    ],
    key=Annotated[
        str | None,
        typer.Option(envvar="CORATER_KEY", help="An API key.  [default: a local admin key]"),
    ],
    state_dir=Annotated[
        Path | None,
        typer.Option(envvar="CORATER_STATE_DIR", help="Where a local service keeps admin.key."),
    ],
)
add_client_options = add_option_group("client", _CLIENT_OPTIONS, _open_client)
"""Adds `--url`, `--key` and `--state-dir` to a command, and passes it an open `client`."""
