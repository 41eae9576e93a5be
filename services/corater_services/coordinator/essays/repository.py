"""The `Essay` record, its queries, and `update_essays`, through which every outcome changes.

`ratings.essay_states` describes the transitions that are allowed.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from itertools import batched
from operator import attrgetter
from typing import Any, get_args, get_origin

import sqlalchemy as sa

from corater.schema.outcome import Advisory, ConditionCode, DecidedBy, Outcome, Status, Verdict
from corater.schema.referral import Referral
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import counters, sitting_totals
from corater_services.coordinator.essays import tables as essay_tables
from corater_services.coordinator.essays.counters import CounterKind
from corater_services.coordinator.essays.stored_text import StoredText
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.sittings import WaitsFor

NO_MODEL = ""
"""The `model_version` of an essay that was accepted while its prompt had no model."""


@dataclass(frozen=True, slots=True)
class Essay:
    """A row of the `essays` table: a submission without its text, and its current outcome."""

    number: int
    """The primary key, which increases in order of acceptance."""
    id: str
    """The submitter's identifier."""
    prompt: str
    model_version: str
    digest: bytes = field(repr=False)
    """The submission's content hash."""
    accepted_at: float
    sitting: str | None = None
    groups: dict[str, str] = field(default_factory=dict)
    candidate: str | None = None
    status: Status = Status.QUEUED
    engine_status: Status | None = None
    """The verdict's status, before any policy or rating. None while there is no verdict."""
    machine_score: float | None = None
    unrounded_score: float | None = None
    final_score: float | None = None
    advisories: tuple[Advisory, ...] = ()
    reason: str | None = None
    p_exact: float | None = None
    traits: dict[str, float] = field(default_factory=dict)
    """The engine's trait scores."""
    release: str | None = None
    condition_code: ConditionCode | None = None
    indicators: dict[str, float] = field(default_factory=dict)
    """The values that the population drift test monitors."""
    revision: int = 0
    scored_at: float | None = None
    """When the engine last gave a verdict. Queuing a rescore does not clear this field."""
    decided_by: DecidedBy | None = None
    final_traits: dict[str, float] = field(default_factory=dict)
    """The final trait scores. Empty if the engine alone decided the result."""
    waits_for: WaitsFor | None = WaitsFor.ENGINE
    appeal_open: bool = False
    referrals: tuple[Referral, ...] = field(default=(), repr=False)
    """Written only by `referrals.repository`, and omitted from the feed's stored changes."""

    def to_outcome(self, key: ApiKey | None = None) -> Outcome:
        """Build the outcome, with its referrals only if `key` may view them."""
        referrals = self.referrals if key and permissions.can_view_referrals(key) else ()
        return Outcome(**self._get_outcome_fields() | {"referrals": referrals})

    def with_verdict(
        self, verdict: Verdict, indicators: dict[str, float], scored_at: float | None
    ) -> Essay:
        """Return a copy with the engine's `verdict` and `indicators`, from the time `scored_at`.

        The copy takes no account of policies or ratings.
        """
        is_released = verdict.final_score is not None
        return replace(
            self,
            **vars(verdict),
            engine_status=verdict.status,
            indicators=indicators,
            scored_at=scored_at,
            decided_by=DecidedBy.ENGINE if is_released else None,
            waits_for=None if is_released else WaitsFor.READER,
        )

    def without_verdict(self, status: Status) -> Essay:
        """Return a copy with no verdict or decision, and with the given `status`."""
        return replace(
            self,
            **vars(Verdict(status=status)),
            engine_status=None,
            indicators={},
            decided_by=None,
            final_traits={},
            waits_for=WaitsFor.ENGINE,
        )

    def with_pending_rescore(self, model_version: str) -> Essay:
        """Return a copy that is queued for `model_version`, and keeps any result until then."""
        essay = replace(self.without_verdict(Status.QUEUED), model_version=model_version)
        if self.decided_by is None:
            return essay
        return replace(
            essay,
            final_score=self.final_score,
            condition_code=self.condition_code,
            decided_by=self.decided_by,
            traits=self.traits,
            final_traits=self.final_traits,
            reason="It is being rescored. Until its new verdict, the earlier result stands.",
        )

    def _get_outcome_fields(self) -> dict[str, Any]:
        outcome = dict(zip(_OUTCOME_FIELDS, _get_outcome_values(self), strict=True))
        outcome["model_version"], outcome["referrals"] = self.model_version or None, ()
        if self.decided_by and (self.decided_by is not DecidedBy.ENGINE or self.condition_code):
            outcome["traits"] = self.final_traits
        return outcome


_LEADING_FIELDS = ("id", "prompt", "model_version")
"""The fields that come first in the feed's JSON."""
_OUTCOME_FIELDS = (
    *_LEADING_FIELDS,
    *(name for name in Outcome.model_fields if name not in (*_LEADING_FIELDS, "referrals")),
)

# The columns are grouped by how their values are stored, which follows from `Essay`'s types.
_COLUMN_TYPES = {column.name: column.type for column in fields(Essay)}
_COLUMNS = tuple(_COLUMN_TYPES)
_ENUM_COLUMNS = {
    name: member_type
    for name, annotation in _COLUMN_TYPES.items()
    if get_origin(annotation) is not tuple
    for member_type in (annotation, *get_args(annotation))
    if isinstance(member_type, type) and issubclass(member_type, StrEnum)
}
_JSON_COLUMNS = tuple(name for name in _COLUMNS if get_origin(_COLUMN_TYPES[name]) is dict)
_IMMUTABLE_COLUMNS = ("number", "id", "prompt", "digest", "accepted_at", "sitting")
_SCALAR_COLUMNS = tuple(
    name
    for name in _COLUMNS
    if name not in (*_IMMUTABLE_COLUMNS, *_ENUM_COLUMNS, *_JSON_COLUMNS, "advisories", "referrals")
)
"""The mutable columns whose values are stored without conversion."""
_SUBMITTED_COLUMNS = (*_IMMUTABLE_COLUMNS, "model_version", "candidate")

_get_outcome_values = attrgetter(*_OUTCOME_FIELDS)
_get_submitted_values = attrgetter(*_SUBMITTED_COLUMNS)
_get_scalar_values = attrgetter(*_SCALAR_COLUMNS)
_get_enum_values = attrgetter(*_ENUM_COLUMNS)
_get_json_values = attrgetter(*_JSON_COLUMNS)

_table = essay_tables.essays
_SELECT = sa.select(*(_table.c[name] for name in _COLUMNS))
_LOOKUP_VALUES: sa.BindParameter[Any] = sa.bindparam("lookup_values", expanding=True)
_SELECT_BY_ID = _SELECT.where(_table.c.id.in_(_LOOKUP_VALUES))
_SELECT_BY_NUMBER = _SELECT.where(_table.c.number.in_(_LOOKUP_VALUES))
_SELECT_TEXTS = essay_tables.texts.select().where(essay_tables.texts.c.essay.in_(_LOOKUP_VALUES))
_INSERT = bulk.build_insert(
    _table, (*_SUBMITTED_COLUMNS, "groups", "status", "waits_for", "revision")
)
_INSERT_TEXT = bulk.build_insert(essay_tables.texts, ("essay", *StoredText._fields))
_UPDATE = bulk.build_update(
    _table, (*_SCALAR_COLUMNS, *_ENUM_COLUMNS, *_JSON_COLUMNS, "advisories")
)
_INSERT_CHANGE = bulk.build_insert(
    essay_tables.changes, ("revision", "essay", "prompt", "sitting", "at", "outcome")
)


def load_by_ids(connection: sa.Connection, ids: Collection[str]) -> dict[str, Essay]:
    """Read from `connection` the essays with these `ids`, omitting unknown ones."""
    rows = _iter_rows(connection, _SELECT_BY_ID, ids)
    return {essay.id: essay for essay in map(_parse_row, rows)}


def load_by_numbers(connection: sa.Connection, numbers: Collection[int]) -> dict[int, Essay]:
    """Read from `connection` the essays with these `numbers`, omitting unknown ones."""
    rows = _iter_rows(connection, _SELECT_BY_NUMBER, numbers)
    return {essay.number: essay for essay in map(_parse_row, rows)}


def reload_essay(connection: sa.Connection, essay: Essay) -> Essay:
    """Read from `connection` the current state of `essay`."""
    return load_by_numbers(connection, [essay.number])[essay.number]


def load_texts(connection: sa.Connection, numbers: Collection[int]) -> dict[int, str]:
    """Read from `connection` the texts of the essays with these `numbers`, omitting erased ones."""
    rows = _iter_rows(connection, _SELECT_TEXTS, numbers)
    return {
        number: StoredText(text, spans).to_text()
        for number, text, spans in rows
        if text is not None
    }


def list_by_status(
    connection: sa.Connection, prompt: str, status: Status, *, after: int = 0, limit: int
) -> list[Essay]:
    """Read from `connection` the essays of `prompt` that have `status`, in order of acceptance.

    The page has at most `limit` essays, whose numbers are above `after`.
    """
    conditions = _table.c.prompt == prompt, _table.c.status == status.value
    return fetch_page_after(connection, conditions, after, limit)


def fetch_page_after(
    connection: sa.Connection, conditions: Sequence[Any], after: int, limit: int
) -> list[Essay]:
    """Read from `connection` the essays that meet SQL `conditions`, in order of acceptance.

    The page has at most `limit` essays, whose numbers are above `after`.
    """
    query = _SELECT.where(*conditions, _table.c.number > after).order_by(_table.c.number)
    return [_parse_row(row) for row in connection.execute(query.limit(limit))]


def insert_essays(tx: Transaction, essays_with_texts: Sequence[tuple[Essay, StoredText]]) -> None:
    """Insert `essays_with_texts` as queued, in `tx`. No revision is allocated."""
    if not essays_with_texts:
        return
    initial_state = Status.QUEUED.value, WaitsFor.ENGINE.value, 0  # status, waits_for, revision
    rows = [
        (*_get_submitted_values(essay), _serialize_mapping(essay.groups), *initial_state)
        for essay, _ in essays_with_texts
    ]
    _INSERT.execute(tx.connection, rows)
    _INSERT_TEXT.execute(
        tx.connection, [(essay.number, *text) for essay, text in essays_with_texts]
    )
    tx.queued_count += len(essays_with_texts)
    _update_counters(tx, [(None, essay) for essay, _ in essays_with_texts])


def update_essays(tx: Transaction, transitions: Sequence[tuple[Essay, Essay]]) -> list[Essay]:
    """Store changed essays, give each the next revision, and append them to the feed.

    Args:
        tx: The transaction to write in.
        transitions: Pairs of an essay as it was read in `tx` and its new state.

    Returns:
        The new states, with their revisions.
    """
    if not transitions:
        return []
    for old, new in transitions:
        if old.status is Status.ERASED and new.status is not Status.ERASED:
            raise ValueError(f"essay {old.id!r} is erased; its status cannot become {new.status}")
    essays = [replace(new, revision=tx.allocate_revision()) for _, new in transitions]
    _UPDATE.execute(tx.connection, [_build_update_row(essay) for essay in essays])
    change_rows = [
        (
            essay.revision,
            essay.number,
            essay.prompt,
            essay.sitting,
            tx.now,
            serialize_outcome(essay),
        )
        for essay in essays
    ]
    _INSERT_CHANGE.execute(tx.connection, change_rows)
    tx.queued_count += sum(
        (new.status is Status.QUEUED) - (old.status is Status.QUEUED) for old, new in transitions
    )
    tx.changed_essay_prompts |= {essay.id: essay.prompt for essay in essays}
    _update_counters(tx, transitions)
    return essays


def serialize_outcome(essay: Essay) -> str:
    """Serialize the outcome of `essay` as the feed stores it, without referrals."""
    return bulk.serialize_json(essay._get_outcome_fields())


def _build_update_row(essay: Essay) -> tuple[Any, ...]:
    return (
        *_get_scalar_values(essay),
        *[member and str(member) for member in _get_enum_values(essay)],
        *map(_serialize_mapping, _get_json_values(essay)),
        ";".join(essay.advisories) or None,
        essay.number,
    )


def _serialize_mapping(mapping: Mapping[str, Any]) -> str | None:
    return bulk.serialize_json(mapping) if mapping else None


def _iter_rows(
    connection: sa.Connection, query: Any, lookup_values: Collection[Any]
) -> Iterator[Any]:
    for chunk in batched(lookup_values, bulk.MAX_QUERY_PARAMETERS, strict=False):
        yield from connection.execute(query, {"lookup_values": chunk}).all()


def _parse_row(row: Sequence[Any]) -> Essay:
    values = dict(zip(_COLUMNS, row, strict=True))
    for name, enum_type in _ENUM_COLUMNS.items():
        values[name] = values[name] and enum_type(values[name])
    advisory_codes = values["advisories"]
    values["advisories"] = tuple(map(Advisory, advisory_codes.split(";"))) if advisory_codes else ()
    referral_kinds = values["referrals"]
    values["referrals"] = tuple(map(Referral, referral_kinds.split(";"))) if referral_kinds else ()
    for name in _JSON_COLUMNS:
        values[name] = values[name] or {}
    return Essay(**values)


def _update_counters(tx: Transaction, transitions: Sequence[tuple[Essay | None, Essay]]) -> None:
    deltas = Counter(key for pair in transitions for key in _iter_incremented_counters(*pair))
    deltas.subtract(
        (CounterKind.STATUS, old.prompt, "", old.status) for old, _ in transitions if old
    )
    counters.increment_counters(tx, deltas)
    sitting_transitions = [(old, new) for old, new in transitions if new.sitting is not None]
    sitting_deltas = Counter(_build_sitting_key(new) for _, new in sitting_transitions)
    sitting_deltas.subtract(_build_sitting_key(old) for old, _ in sitting_transitions if old)
    sitting_totals.increment_counts(tx, sitting_deltas)


def _build_sitting_key(essay: Essay) -> sitting_totals.SittingCountKey:
    decided_by = None if essay.waits_for else essay.decided_by
    settled_code = decided_by and essay.condition_code
    values = essay.sitting, essay.prompt, essay.status, essay.waits_for, decided_by, settled_code
    return sitting_totals.SittingCountKey(*(str(value or "") for value in values))


def _iter_incremented_counters(
    old: Essay | None, new: Essay
) -> Iterator[tuple[str, str, str, str]]:
    """Yield the key of each counter that a transition increments. `old` is None on acceptance."""
    prompt = new.prompt
    yield CounterKind.STATUS, prompt, "", new.status
    if old is None:
        yield CounterKind.ACCEPTED, prompt, "", ""
    elif old.status is not Status.QUEUED:
        if new.status is Status.QUEUED:
            yield CounterKind.REQUEUED, prompt, "", ""
    elif new.engine_status and new.model_version != NO_MODEL:
        if old.scored_at is None:
            yield CounterKind.JUDGED, prompt, "", new.engine_status
            yield from ((CounterKind.ADVISORY, prompt, "", code) for code in new.advisories)
        if new.machine_score is not None:
            yield CounterKind.SCORE, prompt, new.model_version, f"{new.machine_score:g}"
