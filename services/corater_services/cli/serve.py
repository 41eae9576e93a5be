"""`corater serve`: running the coordinator."""

import signal
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from corater_services import logs, runtime_settings
from corater_services.cli.options import WelfarePhrasesOption
lazy from corater_services.coordinator.server import serve_in_thread
lazy from corater_services.coordinator.settings import Settings

app = typer.Typer()

_SIGNAL_POLL_SECONDS = 0.1


def _build_option(variable: str, help: str, metavar: str) -> Any:
    """Build an option for CORATER_`variable`. `Settings` has the default, and `help` states it."""
    return typer.Option(
        envvar=f"CORATER_{variable}", help=help, metavar=metavar, show_default=False
    )


@app.command("serve")
def run_coordinator(
    state_dir: Annotated[
        Path | None,
        _build_option(
            "STATE_DIR", "For the SQLite ledger and admin.key. Default: corater-state.", "DIR"
        ),
    ] = None,
    models: Annotated[
        Path | None,
        _build_option("MODELS", "Activate this directory's models, if they are new.", "DIR"),
    ] = None,
    force: Annotated[
        bool | None,
        typer.Option(
            "--force",
            envvar="CORATER_FORCE",
            help="Release their scores even if they fail acceptance. Needs --reason.",
        ),
    ] = None,
    reason: Annotated[
        str | None, _build_option("REASON", "Why; it is kept in the audit trail.", "TEXT")
    ] = None,
    host: Annotated[str | None, _build_option("HOST", "Default: 127.0.0.1.", "ADDRESS")] = None,
    port: Annotated[int | None, _build_option("PORT", "Default: 8000.", "N")] = None,
    redis_url: Annotated[
        str | None,
        _build_option("REDIS_URL", "Score on workers. Without it, serve scores by itself.", "URL"),
    ] = None,
    database_url: Annotated[
        str | None, _build_option("DATABASE_URL", "A PostgreSQL ledger. Default: SQLite.", "URL")
    ] = None,
    audit_rate: Annotated[
        float | None, _build_option("AUDIT_RATE", "The share drawn for audit. Default: 0.05.", "R")
    ] = None,
    retention_days: Annotated[
        float | None,
        _build_option("RETENTION_DAYS", "Erase texts after this. Default: never.", "DAYS"),
    ] = None,
    max_backlog: Annotated[
        int | None, _build_option("MAX_BACKLOG", "Refuse essays past this. Default: 1000000.", "N")
    ] = None,
    lease_seconds: Annotated[
        float | None,
        _build_option("LEASE_SECONDS", "Resend a lost batch after this. Default: 15.", "S"),
    ] = None,
    batch_size: Annotated[
        int | None, _build_option("BATCH_SIZE", "The most essays in one message. Default: 96.", "N")
    ] = None,
    result_stream_length: Annotated[
        int | None, _build_option("RESULT_STREAM_LENGTH", "Entries kept. Default: 100000.", "N")
    ] = None,
    welfare_phrases: WelfarePhrasesOption = None,
    log_level: Annotated[
        str | None, _build_option("LOG_LEVEL", "debug, info (default), warning or error.", "LEVEL")
    ] = None,
) -> None:
    """Run the coordinator: the API, the ledger, dispatch and metrics.

    The first admin key is CORATER_ADMIN_KEY, or is made into STATE_DIR/admin.key.
    A second coordinator on the same ledger stands by until the first is gone.

    \b
    Example:
      corater serve --state-dir state --models models
      corater serve --state-dir state --redis-url redis://127.0.0.1:6379/0
    """
    options = dict(locals())  # every parameter is a field of `Settings`
    settings = Settings.from_options(**options)
    logs.configure(settings.log_level)
    received_signals: list[int] = []
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, lambda number, _: received_signals.append(number))
    runtime_settings.reduce_thread_switch_interval()
    with serve_in_thread(settings):
        runtime_settings.freeze_loaded_objects()
        # Poll, since a signal that reaches another thread would not interrupt a blocking wait.
        while not received_signals:
            time.sleep(_SIGNAL_POLL_SECONDS)
