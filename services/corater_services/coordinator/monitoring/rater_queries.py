"""SQL that aggregates the ratings of live essays by prompt and rater."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from corater.schema.outcome import Status
from corater_services.coordinator.essays.tables import essays
from corater_services.coordinator.ratings.tables import cases, reads
from corater_services.schemas.ratings import PolicyKind, RatingPurpose, ReviewCause

type Rows = Sequence[sa.Row[*tuple[Any, ...]]]

_ESSAY_COUNT = sa.func.count().label("essay_count")
_IS_VALID = reads.c.invalidated_at.is_(None)


def summarize_ratings(connection: sa.Connection, sitting: str | None) -> Rows:
    """Read from `connection` each rater's totals on each prompt, in `sitting` or in all.

    The columns are prompt, reader, rater, valid_count, invalidated_count, first_at and last_at.
    """
    query = sa.select(
        *reads.c["prompt", "reader"],
        sa.func.min(reads.c.rater).label("rater"),
        sa.func.count().filter(_IS_VALID).label("valid_count"),
        sa.func.count(reads.c.invalidated_at).label("invalidated_count"),
        sa.func.min(reads.c.at).label("first_at"),
        sa.func.max(reads.c.at).label("last_at"),
    ).group_by(*reads.c["prompt", "reader"])
    return connection.execute(_restrict_to_sitting(query, sitting)).all()


def count_durations(connection: sa.Connection, sitting: str | None) -> Rows:
    """Read from `connection` the valid ratings' durations, in `sitting` or in all.

    The columns are prompt, reader, seconds (a whole number) and essay_count.
    """
    columns = *reads.c["prompt", "reader"], sa.func.round(reads.c.seconds)
    query = (
        sa.select(*columns[:2], columns[2].label("seconds"), _ESSAY_COUNT)
        .where(_IS_VALID, reads.c.seconds.is_not(None))
        .group_by(*columns)
    )
    return connection.execute(_restrict_to_sitting(query, sitting)).all()


def count_engine_comparisons(connection: sa.Connection, sitting: str | None) -> Rows:
    """Read from `connection` the comparable ratings of machine-scored essays, in `sitting` or all.

    The columns are prompt, reader, model_version (the rating's), score, engine_version,
    engine_status, machine_score and essay_count.
    """
    query = _select_comparable(
        sitting,
        essays.c.model_version.label("engine_version"),
        *essays.c["engine_status", "machine_score"],
    )
    return connection.execute(query.where(essays.c.machine_score.is_not(None))).all()


def count_rater_comparisons(connection: sa.Connection, sitting: str | None) -> Rows:
    """Read from `connection` the pairs of consecutive comparable ratings, in `sitting` or in all.

    An essay with a machine score is omitted, so that no rating is counted twice. The columns are
    prompt, reader, model_version, score, other_reader, other_version, other_score and essay_count.
    """
    other = reads.alias("other")
    query = _select_comparable(
        sitting,
        other.c.reader.label("other_reader"),
        other.c.model_version.label("other_version"),
        other.c.score.label("other_score"),
    ).join(other, (other.c.essay == reads.c.essay) & (other.c.turn == reads.c.turn + 1))
    return connection.execute(
        query.where(essays.c.machine_score.is_(None), _build_comparable_condition(other))
    ).all()


def _select_comparable(
    sitting: str | None, *other_columns: sa.ColumnElement[Any]
) -> sa.Select[*tuple[Any, ...]]:
    columns = *reads.c["prompt", "reader", "model_version", "score"], *other_columns
    query = (
        sa.select(*columns, _ESSAY_COUNT)
        .select_from(reads)
        .join(cases, cases.c.essay == reads.c.essay)
        .join(essays, essays.c.number == reads.c.essay)
        .where(_build_comparable_condition(reads))
        .where(cases.c.review_cause.is_distinct_from(ReviewCause.SHARED_TEXT.value))
        .group_by(*columns)
    )
    return query if sitting is None else query.where(cases.c.sitting == sitting)


def _build_comparable_condition(ratings: sa.FromClause) -> sa.ColumnElement[bool]:
    """Match the valid, blind scores, but not an appeal's or an adjudicator's.

    Those two are made because another score is in doubt, so their gaps would be inflated.
    """
    needs_two_raters = sa.and_(
        cases.c.policy == PolicyKind.SECOND_READER.value,
        essays.c.engine_status.is_distinct_from(Status.SCORED.value),
    )
    is_adjudication = sa.and_(
        ratings.c.purpose == RatingPurpose.REVIEW.value,
        ratings.c.turn >= sa.case((needs_two_raters, 2), else_=1),
    )
    return sa.and_(
        ratings.c.invalidated_at.is_(None),
        ratings.c.blind,
        ratings.c.score.is_not(None),
        ratings.c.purpose != RatingPurpose.APPEAL.value,
        ~is_adjudication,
    )


def _restrict_to_sitting(
    query: sa.Select[*tuple[Any, ...]], sitting: str | None
) -> sa.Select[*tuple[Any, ...]]:
    if sitting is None:
        return query
    return query.where(reads.c.essay.in_(sa.select(essays.c.number).filter_by(sitting=sitting)))
