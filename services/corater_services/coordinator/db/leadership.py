"""Leader election: one coordinator writes to the ledger, and any others stand by."""

import logging
import threading
from collections.abc import Callable

from corater_services.coordinator.db.database import Database
from corater_services.logs import log_event

logger = logging.getLogger(__name__)


class Leadership:
    """Tracks whether this coordinator is the leader, and runs callbacks when that changes."""

    def __init__(
        self, database: Database, start: Callable[[], None], stop: Callable[[float], None]
    ) -> None:
        """Begin as a standby.

        Args:
            database: The database whose lock decides which coordinator leads.
            start: Starts the leader's work. It is called once the lock is taken, and before
                `is_leader` becomes true.
            stop: Stops that work, given the drain timeout in seconds. It is also called if `start`
                raises.
        """
        self._database = database
        self._start = start
        self._stop = stop
        self._is_leader = threading.Event()

    @property
    def is_leader(self) -> bool:
        return self._is_leader.is_set()

    def poll(self) -> bool:
        """Resign if leadership was lost, and try to take over if this coordinator is a standby.

        Returns:
            Whether this call made the coordinator the leader.

        Raises:
            UnavailableError: The database cannot be reached or does not accept writes.
        """
        if self.is_leader and not self._database.verify_leadership():
            log_event(logger, "coordinator.deposed", logging.WARNING)
            self.resign()
        if self.is_leader or not self._database.try_take_over():
            return False
        try:
            self._start()
        except BaseException:
            self.resign()
            raise
        self._is_leader.set()
        return True

    def resign(self, drain_timeout_seconds: float = 0) -> None:
        """Stop leading, and wait up to `drain_timeout_seconds` for the batches in progress."""
        self._is_leader.clear()
        self._stop(drain_timeout_seconds)
