"""Structured logs: one JSON object per line, with a stable event name and no essay text.

Other libraries' log messages and exception messages can quote an essay, so they are logged only
by type and source location.
"""

import json
import logging
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path

from corater.errors import CoraterError

_FIELDS_ATTRIBUTE = "corater_fields"
_REPEAT_INTERVAL_SECONDS = 60
_MAX_LOGGED_FRAMES = 8


def log_event(
    logger: logging.Logger,
    name: str,
    level: int = logging.INFO,
    *,
    error: BaseException | None = None,
    **fields: object,
) -> None:
    """Log one structured event.

    Args:
        logger: The calling module's logger.
        name: The event's stable name, such as `worker.died`.
        level: A level of the `logging` module.
        error: An exception to describe. Only a `CoraterError`'s message is logged.
        **fields: Further keys of the JSON object. None may hold essay text.
    """
    if logger.isEnabledFor(level):
        error_fields = _describe_error(error) if error else {}
        logger.log(level, name, extra={_FIELDS_ATTRIBUTE: fields | error_fields})


class ErrorLog:
    """Logs the errors of a retry loop, each type at most once a minute, and then its recovery."""

    def __init__(self, logger: logging.Logger, name: str) -> None:
        """Log to `logger`, with events that are `name` plus `.failed` or `.recovered`."""
        self._logger, self._name = logger, name
        self._last_logged_at: dict[type[BaseException], float] = {}

    def log_failure(self, error: BaseException) -> None:
        """Log `error`, unless one of its type was logged in the last minute."""
        now = time.monotonic()
        last_logged_at = self._last_logged_at.get(type(error))
        if last_logged_at is None or now >= last_logged_at + _REPEAT_INTERVAL_SECONDS:
            self._last_logged_at[type(error)] = now
            log_event(self._logger, f"{self._name}.failed", logging.ERROR, error=error)

    def log_recovery(self) -> None:
        """Log a recovery, if a failure was logged since the last one."""
        if self._last_logged_at:
            self._last_logged_at.clear()
            log_event(self._logger, f"{self._name}.recovered")


def configure(level: str) -> None:
    """Log to standard error: corater's events from `level` up, and other libraries' warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLinesFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("corater_services").setLevel(level.upper())
    logging.captureWarnings(True)


class JsonLinesFormatter(logging.Formatter):
    """Formats each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        """Serialize `record`. If another library logged it, give its origin but not its message."""
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
        }
        if (fields := getattr(record, _FIELDS_ATTRIBUTE, None)) is not None:
            entry |= {"event": record.msg, **fields}
        else:
            location = f"{record.filename}:{record.lineno} {record.funcName}"
            entry |= {"event": "library", "logger": record.name, "from": location}
            if record.exc_info and record.exc_info[1]:
                entry |= _describe_error(record.exc_info[1])
        return json.dumps(entry, default=str)


def _describe_error(error: BaseException) -> dict[str, object]:
    error_type = type(error).__name__
    if isinstance(error, CoraterError):  # its message never quotes an essay
        return {"error": error_type, "cause": str(error)}
    frames = traceback.extract_tb(error.__traceback__)[-_MAX_LOGGED_FRAMES:]
    locations = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    return {"error": error_type, "at": locations}
