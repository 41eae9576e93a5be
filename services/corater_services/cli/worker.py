"""`corater worker`: running a pool of worker processes, or checking that one is alive."""

import secrets
from enum import StrEnum
from typing import Annotated, Literal

import typer
lazy import redis

from corater.errors import CoraterError
from corater.schema.stage import Stage
from corater.stages.registry import CORE_STAGES
from corater_services import logs
from corater_services.cli.device import DeviceOption, select_device
lazy from corater.stages.encoder.checkpoint import require_extra
lazy from corater_services.messaging import heartbeats
lazy from corater_services.messaging.redis_url import RedisAddress
lazy from corater_services.workers.config import WorkerConfig
lazy from corater_services.workers.pool import run_pool

app = typer.Typer()

_StageChoice = StrEnum("_StageChoice", [*Stage, "all"])  # type: ignore[misc]


@app.command("worker")
def run_worker(
    stage: Annotated[
        _StageChoice,
        typer.Argument(envvar="CORATER_STAGE", help="The stage to run.", show_default=False),
    ],
    redis_url: Annotated[
        str, typer.Option(envvar="CORATER_REDIS_URL", metavar="URL", help="The coordinator's.")
    ],
    concurrency: Annotated[
        int, typer.Option(envvar="CORATER_CONCURRENCY", min=1, help="Processes; one core each.")
    ] = 1,
    cached_models: Annotated[
        int, typer.Option(envvar="CORATER_CACHED_MODELS", min=1, help="Models kept in memory.")
    ] = 64,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], typer.Option(envvar="CORATER_LOG_LEVEL")
    ] = "info",
    device: DeviceOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only say whether this machine has such a worker alive.")
    ] = False,
) -> None:
    """Run a worker for one stage, or for all five. SIGTERM lets it finish its batch.

    `encoder` is a sixth stage, which only neural models visit, and which `all` leaves out.

    \b
    Example:
      corater worker parse --redis-url redis://127.0.0.1:6379/0 --concurrency 4
    """
    stages = CORE_STAGES if stage == "all" else (Stage(stage),)
    if check:
        is_alive = _has_live_workers(stages, redis_url)
        typer.echo("alive" if is_alive else "No such worker is alive on this machine.")
        raise typer.Exit(0 if is_alive else 1)
    if Stage.ENCODER in stages:
        require_extra()
        select_device(device)
    logs.configure(log_level)
    config = WorkerConfig(
        stages=stages,
        redis_url=redis_url,
        max_cached_models=cached_models,
        log_level=log_level,
        pool_id=secrets.token_hex(6),
    )
    run_pool(config, concurrency)


def _has_live_workers(stages: tuple[Stage, ...], redis_url: str) -> bool:
    address = RedisAddress.from_url(redis_url)
    try:
        return heartbeats.has_local_workers_for(address.create_client(), stages)
    except redis.RedisError as error:
        raise CoraterError(f"Redis at {address} cannot be used: {error}") from None
