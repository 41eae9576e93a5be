"""`corater up`: the coordinator and five workers on this machine."""

import os
import signal
import socket
import sys
import time
from contextlib import nullcontext
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import httpx
import typer

from corater.errors import InputError
from corater.schema.stage import Stage
from corater.stages.encoder.checkpoint import is_extra_installed
from corater.stages.registry import CORE_STAGES
from corater_services.cli.connection import read_admin_key
from corater_services.cli.options import add_option_group
from corater_services.cli.private_redis import prepare_private_redis
from corater_services.cli.serve import run_coordinator
from corater_services.coordinator.settings import Settings
from corater_services.schemas.status import ServiceStatus
from corater_services.supervisor import Program, Supervisor

app = typer.Typer()

_CORATER_COMMAND = (sys.executable, "-m", "corater_services")
_SERVE_OPTIONS = {
    name: annotation
    for name, annotation in run_coordinator.__annotations__.items()
    if name != "return"
}
_COORDINATOR_SECRETS = ("CORATER_ADMIN_KEY", "CORATER_DATABASE_URL")
"""Environment variables that no worker receives."""
_STARTUP_POLL_SECONDS, _POLL_SECONDS = 0.25, 1


@app.command("up")
@add_option_group("serve_options", _SERVE_OPTIONS, lambda **options: nullcontext(options))
def run_service(
    concurrency: Annotated[
        int, typer.Option(min=1, envvar="CORATER_CONCURRENCY", help="Processes for each stage.")
    ] = 1,
    *,
    serve_options: dict[str, object],
) -> None:
    """Run the coordinator and five workers on this machine, until Ctrl-C stops them together.

    It takes the settings of `corater serve`, and the same CORATER_* variables. Without --redis-url
    it starts a redis-server of its own, on loopback, whose URL is in STATE_DIR/redis/url. With the
    `neural` extra installed, it also starts the encoder's worker.

    \b
    Example:
      corater up --models models
    """
    settings = Settings.from_options(**serve_options)
    port = _resolve_port(settings.host, settings.port)
    external_redis = settings.redis_url and nullcontext((None, settings.redis_url))
    with external_redis or prepare_private_redis(settings.state_dir) as (redis_server, redis_url):
        programs = [
            _build_coordinator(serve_options, port, redis_url),
            *_build_workers(concurrency, redis_url),
        ]
        _run_programs(redis_server, programs, settings, _build_local_url(settings.host, port))


def _build_coordinator(serve_options: dict[str, object], port: int, redis_url: str) -> Program:
    options = serve_options | {"redis_url": redis_url, "port": port}
    variables = {f"CORATER_{name.upper()}": str(value) for name, value in options.items()}
    return Program("coordinator", (*_CORATER_COMMAND, "serve"), environment=os.environ | variables)


def _build_workers(concurrency: int, redis_url: str) -> list[Program]:
    environment = {
        name: value for name, value in os.environ.items() if name not in _COORDINATOR_SECRETS
    }
    environment["CORATER_REDIS_URL"] = redis_url
    command = (*_CORATER_COMMAND, "worker", "--concurrency", str(concurrency))
    stages = (*CORE_STAGES, Stage.ENCODER) if is_extra_installed() else CORE_STAGES
    return [
        Program(f"{stage} worker", (*command, stage), environment=environment, is_restartable=True)
        for stage in stages
    ]


def _run_programs(
    redis_server: Program | None, programs: list[Program], settings: Settings, service_url: str
) -> None:
    """Supervise the programs until a signal arrives, and print a line when the service is ready."""
    key_location = "CORATER_ADMIN_KEY" if settings.admin_key else settings.admin_key_file
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        with Supervisor() as supervisor:
            if redis_server:
                supervisor.start_group(redis_server)
            supervisor.start_group(*programs)
            while True:
                time.sleep(_POLL_SECONDS if supervisor.is_ready else _STARTUP_POLL_SECONDS)
                supervisor.restart_exited()
                if not supervisor.is_ready and _is_ready(service_url, settings.state_dir):
                    supervisor.is_ready = True
                    typer.echo(
                        f"corater is up at {service_url} (admin key: {key_location}). "
                        "Ctrl-C stops it."
                    )
    except KeyboardInterrupt:
        typer.echo("Stopped.")


def _resolve_port(host: str, port: int) -> int:
    """Check that the port can be bound, and return it. For 0, return any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}:{port}: {cause}. Try another --port.") from None


def _build_local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return str(httpx.URL(scheme="http", host=host, port=port))


def _is_ready(service_url: str, state_dir: Path) -> bool:
    """Return whether the coordinator is ready, and has a worker for every core stage."""
    try:
        with httpx.Client(base_url=service_url, trust_env=False) as http:
            if not http.get("/readyz").is_success:
                return False
            key = (read_admin_key(state_dir) or "none").strip()
            response = http.get("/v1/status", headers={"Authorization": f"Bearer {key}"})
    except httpx.TransportError:
        return False
    if not response.is_success:
        # If the first admin key has been revoked, the workers cannot be counted.
        return response.status_code == HTTPStatus.UNAUTHORIZED
    stages = ServiceStatus.model_validate_json(response.content).stages
    return all(stage in stages and stages[stage].workers for stage in CORE_STAGES)
