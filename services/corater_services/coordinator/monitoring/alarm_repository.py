"""SQL for drift alarms. An alarm stays open until it is acknowledged, whatever the evidence."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from corater.drift.cusum import DriftSignal
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.monitoring.tables import alarms
from corater_services.logs import log_event
from corater_services.schemas.monitoring import Alarm, DriftPoint

logger = logging.getLogger(__name__)
_MAX_LISTED_ALARMS = 1000
_SELECT_ALARMS = sa.select(
    *(column for column in alarms.c if column is not alarms.c.finding)
).order_by(alarms.c.id.desc())


def raise_new_alarms(
    tx: Transaction, prompt: str, version: str, signals: Sequence[DriftSignal], point: DriftPoint
) -> bool:
    """Open an alarm for each signal kind without an open alarm. Return whether any was opened.

    Args:
        tx: The transaction to write in.
        prompt: The prompt's name.
        version: The model version.
        signals: The drift tests' signals. The last signal of each kind supplies the finding.
        point: The monitor's current point, whose counts are recorded with the alarm.
    """
    if not signals:
        return False
    open_kinds = {alarm.kind for alarm in list_open_alarms(tx.connection, prompt, version)}
    findings = {signal.kind: signal.detail for signal in signals if signal.kind not in open_kinds}
    for kind, finding in findings.items():
        labels: dict[str, Any] = {"prompt": prompt, "model_version": version, "kind": kind.value}
        progress = {"reads": point.reads, "essays": point.essays, "raised_at": tx.now}
        row = {**labels, **progress, "finding": finding, "detail": finding}
        tx.connection.execute(alarms.insert(), row)
        tx.call_after_commit(
            partial(log_event, logger, "alarm.raised", level=logging.WARNING, **labels)
        )
    return bool(findings)


def list_open_alarms(
    connection: sa.Connection, prompt: str | None = None, version: str | None = None
) -> list[Alarm]:
    """Read from `connection` the open alarms, newest first: all, or of `prompt` and `version`."""
    query = _SELECT_ALARMS.where(alarms.c.acknowledged_at.is_(None))
    if prompt is not None:
        query = query.where(alarms.c.prompt == prompt, alarms.c.model_version == version)
    return _fetch_alarms(connection, query)


def list_prompt_alarms(connection: sa.Connection, prompt: str) -> list[Alarm]:
    """Read from `connection` the latest alarms of `prompt`, open or not, newest first."""
    query = _SELECT_ALARMS.where(alarms.c.prompt == prompt).limit(_MAX_LISTED_ALARMS)
    return _fetch_alarms(connection, query)


def find_alarm(connection: sa.Connection, alarm_id: int) -> Alarm | None:
    """Read from `connection` the alarm `alarm_id`, if it exists."""
    matches = _fetch_alarms(connection, _SELECT_ALARMS.where(alarms.c.id == alarm_id))
    return matches[0] if matches else None


def set_diagnosis(tx: Transaction, alarm: Alarm, diagnosis: str) -> None:
    """Set the detail of `alarm` to its finding followed by the sentence `diagnosis`, in `tx`."""
    detail = alarms.c.finding + f" {diagnosis}"
    tx.connection.execute(alarms.update().where(alarms.c.id == alarm.id).values(detail=detail))


def acknowledge_alarm(tx: Transaction, alarm: Alarm, actor: str, note: str | None) -> Alarm:
    """Close `alarm` in `tx`, recording `actor` and their `note`, and return it as closed."""
    acknowledgement = {"acknowledged_at": tx.now, "acknowledged_by": actor, "note": note}
    tx.connection.execute(alarms.update().where(alarms.c.id == alarm.id), acknowledgement)
    return alarm.model_copy(update=acknowledgement)


def _fetch_alarms(connection: sa.Connection, query: sa.Executable) -> list[Alarm]:
    return [Alarm(**row) for row in connection.execute(query).mappings()]
