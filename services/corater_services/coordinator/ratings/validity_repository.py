"""SQL for validity essays, and for the record of which rater was shown and rated which.

A `rater_id` is a rater's name after `normalize_rater_name`.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from corater.schema.scale import Scale
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.tables import essays
from corater_services.coordinator.ratings.tables import validity_essays, validity_reads
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.raters import NewValidityEssay, ValidityEssay
from corater_services.schemas.ratings import Rating, RatingPurpose, normalize_rater_name

_HAS_TEXT = validity_essays.c.text.is_not(None)
_SELECT_ASSIGNMENTS = sa.select(
    validity_reads, *validity_essays.c["scale", "score", "rationale"]
).join_from(validity_reads, validity_essays, validity_essays.c.number == validity_reads.c.essay)


@dataclass(frozen=True, slots=True)
class ValidityAssignment:
    """The record that a rater was shown a validity essay, with their rating if they gave one."""

    rater_id: str
    essay_number: int
    alias: str
    """The essay id that the rater was given."""
    prompt: str
    key_id: str
    receipt_purpose: RatingPurpose
    receipt_shows_score: bool
    """This and `receipt_purpose` make the receipt look like that of a live essay."""
    shown_at: float
    scale: Scale
    agreed_score: float
    rationale: str | None
    claimed_until: float | None = None
    skipped_at: float | None = None
    rating: Rating | None = None

    @property
    def valid_rating(self) -> Rating | None:
        return self.rating if self.rating and self.rating.invalidated_at is None else None

    def is_visible_to(self, api_key: ApiKey, rater: str) -> bool:
        """Return whether the alias names this essay in a request by `api_key` for `rater`."""
        is_same_rater = self.rater_id == normalize_rater_name(rater)
        return is_same_rater and api_key.can_access_prompt(self.prompt)


def save_essay(tx: Transaction, prompt: str, scale: Scale, essay: NewValidityEssay) -> int:
    """Store `essay`, whose scores are on `scale`, for `prompt` in `tx`, and return its number.

    If the prompt has the same text on that scale, its scores and rationale are replaced.
    """
    text = essay.text.encode(errors="ignore")
    identity = {
        "prompt": prompt,
        "scale": scale.model_dump_json(),
        "digest": hashlib.sha256(text).digest(),
    }
    values = {"score": essay.score, "traits": essay.traits or None, "rationale": essay.rationale}
    update = validity_essays.update().filter_by(**identity).values(values)
    insert = validity_essays.insert().values(identity | values | {"text": text, "added_at": tx.now})
    number: int | None = tx.connection.scalar(update.returning(validity_essays.c.number))
    return number or tx.connection.execute(insert.returning(validity_essays.c.number)).scalar_one()


def list_essays(
    connection: sa.Connection, prompt: str, number: int | None = None
) -> list[ValidityEssay]:
    """Read from `connection` the unerased essays of `prompt`: all, or the one with `number`."""
    query = validity_essays.select().where(validity_essays.c.prompt == prompt, _HAS_TEXT)
    if number is not None:
        query = query.where(validity_essays.c.number == number)
    return [
        ValidityEssay(
            id=row.number,
            prompt=row.prompt,
            text=row.text.decode(),
            score=row.score,
            traits=row.traits or {},
            rationale=row.rationale,
            scale=Scale.model_validate_json(row.scale),
            added_at=row.added_at,
        )
        for row in connection.execute(query.order_by(validity_essays.c.number))
    ]


def list_essay_numbers(connection: sa.Connection, prompt: str, scale: Scale | None) -> list[int]:
    """Read from `connection` the numbers of the unerased essays of `prompt`, on `scale` or any."""
    query = sa.select(validity_essays.c.number).where(validity_essays.c.prompt == prompt, _HAS_TEXT)
    if scale is not None:
        query = query.where(validity_essays.c.scale == scale.model_dump_json())
    return list(connection.scalars(query.order_by(validity_essays.c.number)))


def erase_essay(tx: Transaction, number: int) -> None:
    """Remove the text and rationale of essay `number`, and its raters' notes, in `tx`."""
    update = validity_essays.update().where(validity_essays.c.number == number)
    tx.connection.execute(update, {"text": None, "digest": None, "rationale": None})
    for assignment in _fetch_assignments(tx.connection, validity_reads.c.essay == number):
        rating = assignment.rating and assignment.rating.model_copy(update={"note": None})
        values = {"claimed_until": None, "rating": rating and rating.model_dump_json()}
        tx.connection.execute(validity_reads.update().where(_match_row(assignment)), values)


def save_assignment(tx: Transaction, assignment: ValidityAssignment) -> None:
    """Insert or replace `assignment` in `tx`."""
    rating = assignment.rating
    row = {
        "reader": assignment.rater_id,
        "essay": assignment.essay_number,
        "id": assignment.alias,
        "prompt": assignment.prompt,
        "key_id": assignment.key_id,
        "receipt_purpose": assignment.receipt_purpose,
        "receipt_shows_score": assignment.receipt_shows_score,
        "shown_at": assignment.shown_at,
        "claimed_until": assignment.claimed_until,
        "passed_at": assignment.skipped_at,
        "at": rating and rating.rated_at,
        "rating": rating and rating.model_dump_json(),
    }
    tx.connection.execute(validity_reads.delete().where(_match_row(assignment)))
    tx.connection.execute(validity_reads.insert(), row)


def find_assignments(
    connection: sa.Connection, aliases: Collection[str]
) -> dict[str, ValidityAssignment]:
    """Read from `connection` the assignments that have one of `aliases`, by alias."""
    if not aliases:
        return {}
    assignments = _fetch_assignments(connection, validity_reads.c.id.in_(aliases))
    return {assignment.alias: assignment for assignment in assignments}


def list_assignments(
    connection: sa.Connection, *, rater_id: str | None = None, prompt: str | None = None
) -> list[ValidityAssignment]:
    """Read from `connection` the assignments, oldest first, of `rater_id` and `prompt` if given."""
    filters = ((validity_reads.c.reader, rater_id), (validity_reads.c.prompt, prompt))
    return _fetch_assignments(
        connection, *(column == value for column, value in filters if value is not None)
    )


def list_latest_rated(
    connection: sa.Connection, prompt: str, limit: int
) -> list[ValidityAssignment]:
    """Read from `connection` the `limit` assignments of `prompt` that were rated last."""
    query = (
        _SELECT_ASSIGNMENTS.where(validity_reads.c.prompt == prompt, validity_reads.c.at > 0)
        .order_by(validity_reads.c.at.desc())
        .limit(limit)
    )
    return [_parse_assignment(row) for row in connection.execute(query)]


def find_unused_id(connection: sa.Connection, candidates: Sequence[str]) -> str | None:
    """Read from `connection` the first of `candidates` that is no essay's id and no alias."""
    query = sa.union(
        sa.select(essays.c.id).where(essays.c.id.in_(candidates)),
        sa.select(validity_reads.c.id).where(validity_reads.c.id.in_(candidates)),
    )
    used_ids = set(connection.scalars(query))
    return next((candidate for candidate in candidates if candidate not in used_ids), None)


def _match_row(assignment: ValidityAssignment) -> sa.ColumnElement[bool]:
    return sa.and_(
        validity_reads.c.reader == assignment.rater_id,
        validity_reads.c.essay == assignment.essay_number,
    )


def _fetch_assignments(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> list[ValidityAssignment]:
    query = _SELECT_ASSIGNMENTS.where(*conditions).order_by(validity_reads.c.shown_at)
    return [_parse_assignment(row) for row in connection.execute(query)]


def _parse_assignment(row: sa.Row[*tuple[Any, ...]]) -> ValidityAssignment:
    return ValidityAssignment(
        rater_id=row.reader,
        essay_number=row.essay,
        alias=row.id,
        prompt=row.prompt,
        key_id=row.key_id,
        receipt_purpose=RatingPurpose(row.receipt_purpose),
        receipt_shows_score=row.receipt_shows_score,
        shown_at=row.shown_at,
        scale=Scale.model_validate_json(row.scale),
        agreed_score=row.score,
        rationale=row.rationale,
        claimed_until=row.claimed_until,
        skipped_at=row.passed_at,
        rating=row.rating and Rating.model_validate_json(row.rating),
    )
