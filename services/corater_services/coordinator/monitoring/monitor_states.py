"""SQL for the drift monitors' states, which are stored as JSON."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from corater.drift.ratings import RatingDriftState
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.monitoring.state import MonitorState
from corater_services.coordinator.monitoring.tables import monitors
from corater_services.coordinator.ratings.audit_sample import SampleKey

_MATCHES_KEY = (
    monitors.c.prompt == sa.bindparam("key_prompt"),
    monitors.c.model_version == sa.bindparam("key_version"),
)
_SELECT_STATE = sa.select(monitors.c.state).where(*_MATCHES_KEY)
_SELECT_RATING_TEST_STATE = sa.select(monitors.c.reads_state).where(*_MATCHES_KEY)
_SELECT_STATES = sa.select(monitors.c.prompt, monitors.c.model_version, monitors.c.state).where(
    monitors.c.prompt.in_(sa.bindparam("prompts", expanding=True)),
    monitors.c.model_version.in_(sa.bindparam("versions", expanding=True)),
)
_UPDATE = monitors.update().where(*_MATCHES_KEY)
_BULK_UPDATE_STATE = bulk.build_update(monitors, ["state"])


def load_state(connection: sa.Connection, key: SampleKey) -> MonitorState | None:
    """Read from `connection` the state of monitor `key`, if it exists."""
    state_json = connection.scalar(_SELECT_STATE, _bind_key(key))
    return None if state_json is None else MonitorState.model_validate_json(state_json)


def load_or_create_state(tx: Transaction, key: SampleKey) -> MonitorState:
    """Load the state of monitor `key` in `tx`, and create the monitor if it does not exist."""
    return load_state(tx.connection, key) or _create_state(tx, key)


def load_or_create_states(
    tx: Transaction, keys: Collection[SampleKey]
) -> dict[SampleKey, MonitorState]:
    """Load the states of the monitors `keys` in `tx` with one query, and create missing ones."""
    parameters = {
        "prompts": list({key.prompt for key in keys}),
        "versions": list({key.model_version for key in keys}),
    }
    rows = tx.connection.execute(_SELECT_STATES, parameters).all()
    json_by_key = {(prompt, version): state_json for prompt, version, state_json in rows}
    return {
        key: MonitorState.model_validate_json(json_by_key[key])
        if key in json_by_key
        else _create_state(tx, key)
        for key in keys
    }


def load_rating_test_state(connection: sa.Connection, key: SampleKey) -> RatingDriftState:
    """Read from `connection` the state of the rating tests of the existing monitor `key`."""
    state_json = connection.execute(_SELECT_RATING_TEST_STATE, _bind_key(key)).scalar_one()
    return RatingDriftState.model_validate_json(state_json)


def save_state(
    tx: Transaction, key: SampleKey, state: MonitorState, test_state: RatingDriftState | None = None
) -> None:
    """Store an existing monitor's state.

    Args:
        tx: The transaction to write in.
        key: Identifies the monitor.
        state: The monitor's new state.
        test_state: The new state of its rating tests, or None to keep the stored test state.
    """
    values = {"state": state.model_dump_json()}
    if test_state:
        values["reads_state"] = test_state.model_dump_json()
    tx.connection.execute(_UPDATE, _bind_key(key) | values)


def save_states(tx: Transaction, states: Mapping[SampleKey, MonitorState]) -> None:
    """Store the `states` of existing monitors in `tx`, with one statement."""
    rows = [(state.model_dump_json(), *key) for key, state in states.items()]
    _BULK_UPDATE_STATE.execute(tx.connection, rows)


def _create_state(tx: Transaction, key: SampleKey) -> MonitorState:
    tx.connection.execute(monitors.insert(), key._asdict() | {"state": "{}", "reads_state": "{}"})
    return MonitorState()


def _bind_key(key: SampleKey) -> dict[str, str]:
    return {"key_prompt": key.prompt, "key_version": key.model_version}
