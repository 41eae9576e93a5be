"""Serving a coordinator over HTTP, with Uvicorn in a background thread."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn

from corater.errors import CoraterError, InputError
from corater_services.coordinator.app import create_app
from corater_services.coordinator.container import Coordinator
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.web.http_protocol import RequestTimeoutProtocol
from corater_services.logs import log_event

_STARTUP_POLL_SECONDS = 0.005
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningServer:
    """A coordinator that is being served, and its base URL."""

    url: str
    coordinator: Coordinator


@contextmanager
def serve_in_thread(settings: Settings) -> Iterator[RunningServer]:
    """Serve a coordinator configured by `settings`. Exiting finishes the requests in progress."""
    with _open_listener(settings) as listener, Coordinator(settings) as coordinator:
        config = uvicorn.Config(
            create_app(coordinator),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            http=RequestTimeoutProtocol,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        try:
            while not server.started:
                thread.join(_STARTUP_POLL_SECONDS)
                if not thread.is_alive():
                    raise CoraterError("The HTTP server did not start.")
            log_event(logger, "coordinator.listening", url=url)
            yield RunningServer(url, coordinator)
        finally:
            server.should_exit = True
            coordinator.long_polls.close()
            thread.join()
    log_event(logger, "coordinator.stopped")


def _open_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port}: {cause}. "
            "Choose another with --host or --port."
        ) from None
