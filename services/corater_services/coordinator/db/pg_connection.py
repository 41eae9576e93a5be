"""A PostgreSQL connection with a client-side timeout.

TCP's timeouts do not detect a frozen server, since its kernel still acknowledges packets, and
`statement_timeout` is enforced by the server itself.
"""

import time
from collections.abc import Callable, Generator
from typing import Any, override

import psycopg


class TimedConnection(psycopg.Connection[Any]):
    has_timed_out: Callable[[float], bool]
    """Decides, from the seconds that an operation has taken so far, whether to abort it."""

    @override
    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._wrap_with_timeout(gen), *args, **kwargs)

    def _wrap_with_timeout(self, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        # psycopg resumes an operation ten times a second, with a false value if no event came.
        start_time, socket_events = time.monotonic(), None
        try:
            while True:
                socket_events = yield operation.send(socket_events)
                if not socket_events and self.has_timed_out(time.monotonic() - start_time):
                    self.pgconn.finish()
                    raise psycopg.OperationalError("the database server does not answer")
        except StopIteration as stop:
            return stop.value
