"""Queries of referrals. A function that takes an API key sees only its prompts and sittings."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from corater.schema.outcome import Status
from corater.schema.referral import Referral
from corater_services.coordinator.auth import key_filters
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.essays.tables import essays
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.referrals.tables import referral_progress, referrals
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.referrals import ReferralInfo, ResolveReferralRequest

_other_essays = essays.alias("others")
_IS_OPEN = referrals.c.resolved_at.is_(None)
_SELECT = sa.select(
    *(column for column in referrals.c if column.name in ReferralInfo.model_fields),
    essays.c.id.label("essay_id"),
    essays.c.candidate,
    _other_essays.c.id.label("other_essay_id"),
).select_from(
    referrals.join(essays, essays.c.number == referrals.c.essay).outerjoin(
        _other_essays, _other_essays.c.number == referrals.c.other
    )
)
WELFARE_NEEDS_TEXT = sa.exists().where(
    referrals.c.essay == essays.c.number, referrals.c.kind == Referral.WELFARE.value, _IS_OPEN
) | (essays.c.revision > sa.select(referral_progress.c.welfare).scalar_subquery())
"""A condition on an essay: it has an open welfare referral, or has yet to be checked for one."""


class NewReferral(NamedTuple):
    """A referral to insert. Its fields are named after the table's columns."""

    essay: int
    """The essay's number."""
    kind: Referral
    raised_by: str | None = None
    """A rater's key, or None for the engine."""
    reason: str | None = None
    other: int | None = None
    """For `similar`: the number of the matching essay."""
    share: float | None = None
    """For `similar`: the fraction of the later essay's text that matches."""


class OpenReferralStats(NamedTuple):
    """The number of open referrals, and when the oldest was raised."""

    total: int
    oldest_raised_at: float


def add_referrals(tx: Transaction, new_referrals: Sequence[NewReferral]) -> None:
    """Insert `new_referrals` in `tx`, skipping duplicates and those that involve erased essays.

    The engine raises each kind once for an essay, so a rescore does not undo a resolution. A rater
    can have one open referral for each essay, kind and reason. A referral whose `other` is set
    joins the group of that essay's referral.
    """
    if not new_referrals:
        return
    numbers = {new_referral.essay for new_referral in new_referrals} | {
        new_referral.other or 0 for new_referral in new_referrals
    }
    essays_by_number = essay_repository.load_by_numbers(tx.connection, numbers)
    unerased_numbers = {
        number for number, essay in essays_by_number.items() if essay.status is not Status.ERASED
    }
    duplicate_query = referrals.select().where(
        referrals.c.essay.in_(unerased_numbers), referrals.c.raised_by.is_(None) | _IS_OPEN
    )
    rows = {
        (row.essay, row.kind, row.raised_by, row.reason): row._asdict()
        for row in tx.connection.execute(duplicate_query)
    }
    last_stored_id = tx.connection.execute(sa.select(referral_progress.c.last_id)).scalar_one()
    last_id, linked_rows = last_stored_id, []
    for new_referral in new_referrals:
        if new_referral.essay not in unerased_numbers or (
            new_referral.other and new_referral.other not in unerased_numbers
        ):
            continue
        identity = (
            new_referral.essay,
            new_referral.kind,
            new_referral.raised_by,
            new_referral.reason,
        )
        row = rows.get(identity)
        if row is None:
            essay, last_id = essays_by_number[new_referral.essay], last_id + 1
            row = rows[identity] = new_referral._asdict() | {"id": last_id, "group": None}
            row |= {"prompt": essay.prompt, "sitting": essay.sitting, "raised_at": tx.now}
        if new_referral.other and row["group"] is None:
            group = (
                rows.get((new_referral.other, new_referral.kind, None, None), {}).get("group")
                or row["id"]
            )
            row |= {"other": new_referral.other, "share": new_referral.share, "group": group}
            linked_rows.append(row)

    for row in linked_rows:
        if row["id"] <= last_stored_id:
            link = {name: row[name] for name in ("other", "share", "group")}
            tx.connection.execute(referrals.update().where(referrals.c.id == row["id"]), link)
    if new_rows := [row for row in rows.values() if row["id"] > last_stored_id]:
        tx.connection.execute(referrals.insert(), new_rows)
        tx.connection.execute(referral_progress.update().values(last_id=last_id))
        _update_essay_kinds(tx, [(essays_by_number[row["essay"]], row["kind"]) for row in new_rows])


def _update_essay_kinds(tx: Transaction, additions: Iterable[tuple[Essay, Referral]]) -> None:
    """Copy the kinds to the essays' rows, so that building an outcome takes no second query."""
    kinds_by_number: dict[int, set[Referral]] = defaultdict(set)
    for essay, kind in additions:
        kinds_by_number[essay.number] |= {kind, *essay.referrals}
    tx.connection.execute(
        essays.update().where(essays.c.number == sa.bindparam("key")),
        [
            {"key": number, "referrals": ";".join(kind for kind in Referral if kind in kinds)}
            for number, kinds in kinds_by_number.items()
        ],
    )


def is_older_than_model(connection: sa.Connection, essay: Essay) -> bool:
    """Read from `connection` whether `essay` predates its model, as a training essay would."""
    models = model_repository.list_model_infos(connection, essay.model_version)
    return any(essay.accepted_at < model.uploaded_at for model in models)


def find_referral(connection: sa.Connection, key: ApiKey, referral_id: int) -> ReferralInfo | None:
    """Read from `connection` the referral with `referral_id`, if `key` may see it."""
    return next(iter(_select_referrals(connection, key, [referrals.c.id == referral_id], 1)), None)


def list_referrals(
    connection: sa.Connection,
    key: ApiKey,
    kind: Referral | None,
    *,
    resolved: bool = False,
    after: int = 0,
    limit: int,
) -> list[ReferralInfo]:
    """List referrals, oldest first.

    Args:
        connection: The connection to read from.
        key: Limits the referrals to its prompts and sittings.
        kind: The kind to list, or None for both.
        resolved: Whether to list resolved referrals instead of open referrals.
        after: Start after the referral with this id.
        limit: The maximum number of referrals.
    """
    conditions = [~_IS_OPEN if resolved else _IS_OPEN, referrals.c.id > after]
    if kind:
        conditions.append(referrals.c.kind == kind.value)
    return _select_referrals(connection, key, conditions, limit)


def list_for_essay(connection: sa.Connection, key: ApiKey, essay_number: int) -> list[ReferralInfo]:
    """Read from `connection` the referrals of `essay_number` that `key` may see."""
    return _select_referrals(connection, key, [referrals.c.essay == essay_number], None)


def list_for_group(
    connection: sa.Connection, key: ApiKey, group: int, limit: int
) -> list[ReferralInfo]:
    """Read from `connection` the first `limit` referrals of `group` that `key` may see."""
    return _select_referrals(connection, key, [referrals.c.group == group], limit)


def list_open_groups(
    connection: sa.Connection, key: ApiKey, limit: int
) -> list[tuple[ReferralInfo, int]]:
    """Read from `connection` the first `limit` groups of open `similar` referrals for `key`.

    Returns:
        Each group's first open referral, with the group's number of open referrals. A referral
        that has no group counts as a group of one.
    """
    first_id = sa.func.min(referrals.c.id)
    query = (
        sa.select(first_id, sa.func.count())
        .where(
            _IS_OPEN,
            referrals.c.kind == Referral.SIMILAR.value,
            *key_filters.build_access_conditions(referrals, key),
        )
        .group_by(sa.func.coalesce(referrals.c.group, -referrals.c.id))  # negated to be unique
    )
    group_sizes = dict(connection.execute(query.order_by(first_id).limit(limit)).all())
    first_referrals = _select_referrals(connection, key, [referrals.c.id.in_(group_sizes)], None)
    return [(referral, group_sizes[referral.id]) for referral in first_referrals]


def summarize_open_referrals(
    connection: sa.Connection, key: ApiKey | None, sitting: str | None = None
) -> dict[Referral, OpenReferralStats]:
    """Summarize, on `connection`, the open referrals of each kind that has any.

    If given, `key` and `sitting` limit which referrals count.
    """
    oldest_raised_at = sa.func.min(referrals.c.raised_at)
    query = sa.select(referrals.c.kind, sa.func.count(), oldest_raised_at).where(_IS_OPEN)
    if key:
        query = query.where(*key_filters.build_access_conditions(referrals, key))
    if sitting is not None:
        query = query.where(referrals.c.sitting == sitting)
    rows = connection.execute(query.group_by(referrals.c.kind))
    stats = {kind: OpenReferralStats(count, raised_at) for kind, count, raised_at in rows}
    return {kind: stats[kind] for kind in Referral if kind in stats}


def resolve_referral(
    tx: Transaction, referral: ReferralInfo, actor: str, request: ResolveReferralRequest
) -> set[int]:
    """Record in `tx` that `actor` resolved `referral`, or its whole group, as `request` says.

    Referrals that are already resolved do not change.

    Returns:
        The numbers of the essays whose referrals changed.
    """
    if request.whole_group and referral.group:
        is_selected = referrals.c.group == referral.group
    else:
        is_selected = referrals.c.id == referral.id
    statement = referrals.update().where(is_selected, _IS_OPEN).returning(referrals.c.essay)
    resolution = request.model_dump(include={"note", "confirmed"})
    resolution |= {"resolved_at": tx.now, "resolved_by": actor}
    return set(tx.connection.scalars(statement.values(resolution)))


def erase_referrals(tx: Transaction, essay_numbers: Collection[int]) -> None:
    """Delete in `tx` the referrals of `essay_numbers`, and other referrals' links to them."""
    tx.connection.execute(referrals.delete().where(referrals.c.essay.in_(essay_numbers)))
    tx.connection.execute(
        referrals.update().where(referrals.c.other.in_(essay_numbers)).values(other=None)
    )
    has_referrals = essays.c.number.in_(essay_numbers), essays.c.referrals.is_not(None)
    tx.connection.execute(essays.update().where(*has_referrals).values(referrals=None))


def _select_referrals(
    connection: sa.Connection, key: ApiKey, conditions: Sequence[Any], limit: int | None
) -> list[ReferralInfo]:
    query = _SELECT.where(*conditions, *key_filters.build_access_conditions(referrals, key))
    rows = connection.execute(query.order_by(referrals.c.id).limit(limit)).mappings()
    return [ReferralInfo(**row) for row in rows]
