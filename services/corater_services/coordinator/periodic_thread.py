"""A background thread that calls one function repeatedly, and survives its exceptions."""

import logging
import threading
from collections.abc import Callable

from corater_services.logs import ErrorLog

_JOIN_TIMEOUT_SECONDS = 30
_MIN_RETRY_DELAY_SECONDS = 0.25

logger = logging.getLogger(__name__)


class PeriodicThread:
    """Calls a function in a daemon thread until it is stopped."""

    def __init__(
        self,
        name: str,
        step: Callable[[], object],
        *,
        wake: Callable[[], object] = lambda: None,
        interval_seconds: float = 0,
    ) -> None:
        """Start the thread.

        Args:
            name: Identifies the thread and its errors in the log.
            step: The function to repeat. It may block while idle, for about a second at most.
            wake: Unblocks `step`, so that the thread stops promptly.
            interval_seconds: The delay between calls, for a `step` that does not block.
        """
        self._step, self._wake, self._interval_seconds = step, wake, interval_seconds
        self._error_log = ErrorLog(logger, name)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"corater-{name}", daemon=True)
        self._thread.start()

    def request_stop(self) -> None:
        """Signal the thread to stop, without waiting for it."""
        self._stop_event.set()
        self._wake()

    def stop(self) -> None:
        """Signal the thread to stop, and wait for it."""
        self.request_stop()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _run(self) -> None:
        while not self._stop_event.is_set():
            try:
                self._step()
            except Exception as error:
                self._error_log.log_failure(error)
                self._stop_event.wait(max(_MIN_RETRY_DELAY_SECONDS, self._interval_seconds))
            else:
                self._error_log.log_recovery()
                self._stop_event.wait(self._interval_seconds)
