"""A timeout for requests that arrive too slowly, for which Uvicorn itself has none."""

import asyncio
from typing import override

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_TIMEOUT_SECONDS = 20.0
"""The timeout for the headers, and then for each `_MIN_BODY_BYTES_PER_PERIOD` bytes of body."""
_MIN_BODY_BYTES_PER_PERIOD = 10_000


class RequestTimeoutProtocol(HttpToolsProtocol):
    """Aborts a connection whose request has stopped arriving."""

    _timer: asyncio.TimerHandle | None = None
    _is_receiving_body = False
    _body_bytes_in_period = 0

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        # Uvicorn's keep-alive timer starts with a reply, and any data stops it.
        if self._is_receiving_body or self.cycle is None or self.cycle.response_complete:
            self._start_timer()

    @override
    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._is_receiving_body, self._body_bytes_in_period = True, 0
        super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._body_bytes_in_period += len(body)
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        self._stop_timer()
        self._is_receiving_body = False
        super().on_message_complete()

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(REQUEST_TIMEOUT_SECONDS, self._on_timeout)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _on_timeout(self) -> None:
        self._timer = None
        if self._is_receiving_body and self._body_bytes_in_period >= _MIN_BODY_BYTES_PER_PERIOD:
            self._body_bytes_in_period = 0
            self._start_timer()
        else:
            self.transport.abort()
