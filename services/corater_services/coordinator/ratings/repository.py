"""SQL for review states, ratings and prompts' scoring policies."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import batched
from typing import Any

import sqlalchemy as sa

from corater.schema.outcome import ConditionCode
from corater.schema.record import Record
from corater_services.coordinator.auth import key_filters
from corater_services.coordinator.db import bulk
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import tables as essay_tables
from corater_services.coordinator.ratings import tables as rating_tables
from corater_services.coordinator.ratings.decision import DecisionHistory, LockedResult
from corater_services.coordinator.ratings.review_state import (
    AuditState,
    PolicySnapshot,
    QueueEntry,
    ReviewRequest,
    ReviewState,
    VerdictSnapshot,
)
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.raters import InvalidateRatingsRequest
from corater_services.schemas.ratings import (
    PolicyKind,
    Rating,
    ReviewCause,
    ScoringPolicy,
    normalize_rater_name,
)

_LOOKUP_VALUES: sa.BindParameter[Any] = sa.bindparam("lookup_values", expanding=True)
_SELECT_STATES = rating_tables.cases.select().where(rating_tables.cases.c.essay.in_(_LOOKUP_VALUES))
_SELECT_RATINGS = (
    rating_tables.reads.select()
    .where(rating_tables.reads.c.essay.in_(_LOOKUP_VALUES))
    .order_by("essay", "turn")
)
_HAS_VERDICT = essay_tables.essays.c.scored_at.is_not(None)
_SELECT_WITH_HISTORY = sa.select(essay_tables.essays.c.number, _HAS_VERDICT).where(
    essay_tables.essays.c.number.in_(_LOOKUP_VALUES),
    _HAS_VERDICT | sa.exists().where(rating_tables.cases.c.essay == essay_tables.essays.c.number),
)
_SELECT_POLICIES = rating_tables.policies.select().where(
    rating_tables.policies.c.prompt.in_(_LOOKUP_VALUES)
)
_UPDATE_STATE = rating_tables.cases.update().where(
    rating_tables.cases.c.essay == sa.bindparam("essay_number")
)
_ADD_TO_WAITING_TOTAL = bulk.build_increment(rating_tables.waiting_totals)


def find_essays_with_history(
    connection: sa.Connection, essay_numbers: Sequence[int]
) -> dict[int, bool]:
    """Find the essays that have a stored review state or an earlier verdict.

    Args:
        connection: The connection to query.
        essay_numbers: The numbers of the essays to check.

    Returns:
        Whether each such essay has an earlier verdict, by its number.
    """
    return dict(connection.execute(_SELECT_WITH_HISTORY, {"lookup_values": essay_numbers}).all())


def list_rated_essay_numbers(
    connection: sa.Connection, api_key: ApiKey, prompt: str, after: int, limit: int
) -> list[int]:
    """List the numbers of essays that have a rating, in ascending order.

    Args:
        connection: The connection to query.
        api_key: Restricts the result to the essays that it may access.
        prompt: The name of the essays' prompt.
        after: The essay number after which the page starts.
        limit: The maximum page size.
    """
    ratings = rating_tables.reads
    query = (
        sa.select(ratings.c.essay)
        .join(rating_tables.cases, rating_tables.cases.c.essay == ratings.c.essay)
        .where(ratings.c.prompt == prompt, ratings.c.turn == 0, ratings.c.essay > after)
        .where(*key_filters.build_access_conditions(rating_tables.cases, api_key))
    )
    return list(connection.scalars(query.order_by(ratings.c.essay).limit(limit)))


def has_ratings_or_locked_results(connection: sa.Connection, prompt: str) -> bool:
    """Read from `connection` whether any essay of `prompt` has a rating or a locked result."""
    cases = rating_tables.cases
    has_rating = sa.exists().where(rating_tables.reads.c.prompt == prompt)
    has_locked_result = sa.exists().where(cases.c.prompt == prompt, cases.c.standing.is_not(None))
    return bool(connection.scalar(sa.select(has_rating | has_locked_result)))


def list_latest_ratings(
    connection: sa.Connection,
    api_key: ApiKey,
    rater: str,
    limit: int,
    *,
    offset: int = 0,
    prompt: str | None = None,
    correctable_only: bool = False,
) -> list[tuple[str, str, Rating]]:
    """List a rater's latest ratings, newest first, as (essay id, prompt, rating).

    Args:
        connection: The connection to query.
        api_key: Restricts the result to the essays that it may access.
        rater: The rater's name, which is normalized before comparison.
        limit: The maximum number of ratings.
        offset: How many ratings to skip.
        prompt: Restricts the result to one prompt's essays.
        correctable_only: Keep only the valid ratings that a key with the name of `api_key` entered.
    """
    ratings, essays = rating_tables.reads, essay_tables.essays
    query = (
        sa.select(ratings, essays.c.id)
        .join(essays, essays.c.number == ratings.c.essay)
        .where(ratings.c.reader == normalize_rater_name(rater))
        .where(*key_filters.build_access_conditions(essays, api_key, prompt))
        .order_by(ratings.c.at.desc(), ratings.c.essay.desc())
    )
    if correctable_only:
        query = query.where(ratings.c.key_name == api_key.name, ratings.c.invalidated_at.is_(None))
    rows = connection.execute(query.offset(offset).limit(limit)).mappings()
    return [(row["id"], row["prompt"], _parse_record(row, Rating)) for row in rows]


def list_ratings_in_period(
    connection: sa.Connection, api_key: ApiKey, rater: str, request: InvalidateRatingsRequest
) -> list[int]:
    """List the numbers of the essays that have a valid rating by `rater`, in ascending order.

    Args:
        connection: The connection to query.
        api_key: Restricts the result to the prompts that it may access.
        rater: The rater's name, which is normalized before comparison.
        request: The prompt, and the period in which a rating was made or last corrected.
    """
    ratings, cases = rating_tables.reads, rating_tables.cases
    since = 0 if request.since is None else request.since
    until = sys.float_info.max if request.until is None else request.until
    query = (
        sa.select(ratings.c.essay)
        .join(cases, cases.c.essay == ratings.c.essay)
        .where(ratings.c.reader == normalize_rater_name(rater), ratings.c.invalidated_at.is_(None))
        .where(ratings.c.at.between(since, until) | ratings.c.corrected_at.between(since, until))
        .where(*key_filters.build_access_conditions(cases, api_key, request.prompt))
    )
    return list(connection.scalars(query.order_by(ratings.c.essay)))


def load_review_states(
    connection: sa.Connection, essay_numbers: Collection[int]
) -> dict[int, ReviewState]:
    """Read from `connection` the stored review states of `essay_numbers`, by number."""
    states: dict[int, ReviewState] = {}
    for chunk in batched(essay_numbers, bulk.MAX_QUERY_PARAMETERS, strict=False):
        parameters = {"lookup_values": list(chunk)}
        state_rows = connection.execute(_SELECT_STATES, parameters).mappings().all()
        ratings_by_essay = defaultdict(list)
        for row in connection.execute(_SELECT_RATINGS, parameters).mappings():
            ratings_by_essay[row["essay"]].append(_parse_record(row, Rating))
        for row in state_rows:
            states[row["essay"]] = _parse_state(row, ratings_by_essay.get(row["essay"], ()))
    return states


def load_review_state(connection: sa.Connection, essay_number: int) -> ReviewState | None:
    """Read from `connection` the stored review state of essay `essay_number`, or None."""
    return load_review_states(connection, [essay_number]).get(essay_number)


def save_review_states(
    tx: Transaction, states: Collection[ReviewState], stored_states: Mapping[int, ReviewState]
) -> None:
    """Insert or update review states with their ratings, and update the queue's totals.

    Args:
        tx: The transaction to write in.
        states: The states to store.
        stored_states: The states that were loaded in this transaction, by essay number. A state
            whose essay number is not a key here is inserted.
    """
    new_rows, updated_rows = [], []
    waiting_changes: Counter[str] = Counter()
    for state in states:
        row = _build_state_row(state)
        waiting_changes[state.prompt] += state.queue_entry.is_waiting
        if stored_state := stored_states.get(state.essay_number):
            waiting_changes[state.prompt] -= stored_state.queue_entry.is_waiting
            updated_rows.append(row | {"essay_number": state.essay_number})
        else:
            new_rows.append(row)
    if new_rows:
        tx.connection.execute(rating_tables.cases.insert(), new_rows)
    if updated_rows:
        tx.connection.execute(_UPDATE_STATE, updated_rows)

    replaced_states = [
        stored_state
        for state in states
        if (stored_state := stored_states.get(state.essay_number))
        and (stored_state.ratings or stored_state.invalidated_ratings)
    ]
    _delete_rows(tx, rating_tables.reads, replaced_states)
    if rating_rows := [
        _build_rating_row(state, index, rating)
        for state in states
        for index, rating in enumerate((*state.ratings, *state.invalidated_ratings))
    ]:
        tx.connection.execute(rating_tables.reads.insert(), rating_rows)
    _add_to_waiting_totals(tx, waiting_changes)


def delete_review_states(tx: Transaction, stored_states: Collection[ReviewState]) -> None:
    """Delete `stored_states`, as loaded in `tx`, with their ratings and rater assignments."""
    waiting_changes: Counter[str] = Counter()
    waiting_changes.subtract(
        state.prompt for state in stored_states if state.queue_entry.is_waiting
    )
    _add_to_waiting_totals(tx, waiting_changes)
    for table in (rating_tables.cases, rating_tables.reads, rating_tables.handouts):
        _delete_rows(tx, table, stored_states)


def load_policies(connection: sa.Connection, prompts: Collection[str]) -> dict[str, ScoringPolicy]:
    """Read from `connection` the policy of each of `prompts`, or the default if it has none."""
    rows = connection.execute(_SELECT_POLICIES, {"lookup_values": list(prompts)}).mappings()
    stored_policies = {row["prompt"]: _parse_record(row, ScoringPolicy) for row in rows}
    return {prompt: stored_policies.get(prompt) or ScoringPolicy() for prompt in prompts}


def load_validity_policies(connection: sa.Connection) -> dict[str, ScoringPolicy]:
    """Read from `connection` the policies of the prompts with validity essays or qualification."""
    policies = rating_tables.policies
    has_essays = sa.exists().where(rating_tables.validity_essays.c.prompt == policies.c.prompt)
    rows = connection.execute(
        policies.select().where(has_essays | (policies.c.qualification_count > 0))
    )
    return {row["prompt"]: _parse_record(row, ScoringPolicy) for row in rows.mappings()}


def save_policy(tx: Transaction, prompt: str, policy: ScoringPolicy) -> None:
    """Replace the stored policy of `prompt` with `policy`, in `tx`."""
    tx.connection.execute(
        rating_tables.policies.delete().where(rating_tables.policies.c.prompt == prompt)
    )
    tx.connection.execute(
        rating_tables.policies.insert(), {"prompt": prompt, **policy.model_dump(mode="json")}
    )


def _parse_record[RecordT: Record](row: sa.RowMapping, record_type: type[RecordT]) -> RecordT:
    """Build a record from the columns of `row`. A null column leaves its field's default."""
    values = {
        name: value
        for name, field in record_type.model_fields.items()
        if (value := row[field.alias or name]) is not None or field.is_required()
    }
    return record_type(**values)


def _parse_state(row: sa.RowMapping, ratings: Sequence[Rating]) -> ReviewState:
    return ReviewState(
        essay_number=row["essay"],
        prompt=row["prompt"],
        sitting=row["sitting"],
        policy_snapshot=PolicySnapshot(PolicyKind(row["policy"]), row["tolerance"]),
        verdict_snapshot=VerdictSnapshot(
            reason=row["engine_reason"],
            proposed_code=ConditionCode(row["engine_code"]) if row["engine_code"] else None,
            is_held_for_acceptance=row["held_for_acceptance"],
        ),
        history=DecisionHistory(
            is_engine_overruled=row["overruled"],
            is_adjudicated=row["adjudicated"],
            locked_result=row["standing"] and LockedResult.model_validate(row["standing"]),
        ),
        queue_entry=QueueEntry(
            waiting_since=row["waiting_since"],
            needs_blind_rating=row["blind_only"],
            claimed_by=row["claimed_by"],
            claimed_key_id=row["claimed_key"],
            claimed_until=row["claimed_until"],
        ),
        audit=AuditState(
            probability=row["audit_probability"],
            model_version=row["audit_version"],
            is_held=row["audit_held"],
            machine_score=row["audit_machine"],
            rater=row["audit_rater"],
            rater_score=row["audit_score"],
            position=row["audit_position"],
        ),
        needs_double_rating=row["read_twice"],
        ratings=tuple(rating for rating in ratings if rating.invalidated_at is None),
        invalidated_ratings=tuple(rating for rating in ratings if rating.invalidated_at),
        review_request=row["review_cause"]
        and ReviewRequest(ReviewCause(row["review_cause"]), row["review_start"]),
        is_unchecked=row["unchecked"],
    )


def _build_state_row(state: ReviewState) -> dict[str, Any]:
    return {
        "essay": state.essay_number,
        "prompt": state.prompt,
        "sitting": state.sitting,
        "policy": state.policy_snapshot.policy,
        "tolerance": state.policy_snapshot.tolerance,
        "engine_reason": state.verdict_snapshot.reason,
        "engine_code": state.verdict_snapshot.proposed_code,
        "held_for_acceptance": state.verdict_snapshot.is_held_for_acceptance,
        "overruled": state.history.is_engine_overruled,
        "adjudicated": state.history.is_adjudicated,
        "standing": state.locked_result and state.locked_result.model_dump(),
        "waiting_since": state.queue_entry.waiting_since,
        "blind_only": state.queue_entry.needs_blind_rating,
        "claimed_by": state.queue_entry.claimed_by,
        "claimed_key": state.queue_entry.claimed_key_id,
        "claimed_until": state.queue_entry.claimed_until,
        "audit_probability": state.audit.probability,
        "audit_version": state.audit.model_version,
        "audit_held": state.audit.is_held,
        "audit_machine": state.audit.machine_score,
        "audit_rater": state.audit.rater,
        "audit_score": state.audit.rater_score,
        "audit_position": state.audit.position,
        "read_twice": state.needs_double_rating,
        "review_cause": state.review_request and state.review_request.cause,
        "review_start": state.review_request and state.review_request.start_index,
        "unchecked": state.is_unchecked,
    }


def _build_rating_row(state: ReviewState, index: int, rating: Rating) -> dict[str, Any]:
    row = rating.model_dump(mode="json")
    return row | {
        "essay": state.essay_number,
        "turn": index,
        "prompt": state.prompt,
        "reader": normalize_rater_name(rating.rater),
        "traits": row["traits"] or None,
        "earlier": row["earlier"] or None,
    }


def _delete_rows(tx: Transaction, table: sa.Table, states: Collection[ReviewState]) -> None:
    if essay_numbers := [state.essay_number for state in states]:
        tx.connection.execute(table.delete().where(table.c.essay.in_(essay_numbers)))


def _add_to_waiting_totals(tx: Transaction, changes_by_prompt: Mapping[str, int]) -> None:
    rows = [(prompt, change) for prompt, change in changes_by_prompt.items() if change]
    _ADD_TO_WAITING_TOTAL.execute(tx.connection, rows)
