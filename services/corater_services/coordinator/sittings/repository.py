"""SQL for sittings' forms, their candidates' essays, and the data of their reports."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from corater.schema.outcome import Status
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays.tables import changes, essays, sittings
from corater_services.coordinator.ratings.tables import cases, reads
from corater_services.coordinator.sittings.tables import forms
from corater_services.coordinator.sittings.totals import CandidateEssay
from corater_services.schemas.candidates import SittingForm
from corater_services.schemas.ratings import PolicyKind, RatingPurpose, ReviewCause

_PAGE_SIZE = 10_000
_HAS_CANDIDATE = essays.c.candidate.is_not(None)
_SELECT_CANDIDATE_ESSAYS = sa.select(essays.c.candidate, *essays.c[CandidateEssay._fields])


class StoredForm(NamedTuple):
    """A row of the `forms` table."""

    form: SittingForm
    checked_revision: int | None


class CandidateFaults(NamedTuple):
    """The counts of what keeps a sitting's essays out of its totals."""

    missing_count: int
    """The number of candidates who have no essay on some prompt of the form."""
    duplicate_count: int
    """The number of candidates who have several essays on one prompt of the form."""
    unassigned_count: int
    """The number of unerased essays that name no candidate."""


class FinalScore(NamedTuple):
    """The columns of an essay that a report's distributions and groups need."""

    number: int
    prompt: str
    model_version: str
    candidate: str | None
    final_score: float | None
    groups: dict[str, str] | None


class FirstRating(NamedTuple):
    """An essay's first blind rating, with the scores that it can be compared with."""

    number: int
    model_version: str
    """The version that determines the scale of `score`."""
    score: float
    is_audit: bool
    machine_score: float | None
    second_version: str | None
    second_score: float | None
    """A second blind rating that was due whatever the first score was."""


def find_form(connection: sa.Connection, sitting: str) -> StoredForm | None:
    """Read from `connection` the form of `sitting`, if it has one."""
    row = connection.execute(forms.select().where(forms.c.sitting == sitting)).first()
    if row is None:
        return None
    return StoredForm(SittingForm.model_validate_json(row.form), row.checked_revision)


def save_form(tx: Transaction, sitting: str, form: SittingForm) -> None:
    """Replace the form of `sitting` with `form`, in `tx`. Its margin is due for all candidates."""
    tx.connection.execute(forms.delete().where(forms.c.sitting == sitting))
    tx.connection.execute(forms.insert(), {"sitting": sitting, "form": form.model_dump_json()})


def save_checked_revision(tx: Transaction, sitting: str, revision: int) -> None:
    """Record in `tx` that the margin of `sitting` has been applied up to `revision`."""
    statement = forms.update().where(forms.c.sitting == sitting)
    tx.connection.execute(statement.values(checked_revision=revision))


def list_open_sittings_with_forms(connection: sa.Connection) -> list[str]:
    """Read from `connection` the names of the open sittings that have a form."""
    query = sa.select(forms.c.sitting).join(sittings, sittings.c.name == forms.c.sitting)
    return list(connection.scalars(query.where(sittings.c.closed_at.is_(None))))


def list_candidates(
    connection: sa.Connection, sitting: str, after: int, limit: int
) -> dict[str, int]:
    """Read from `connection` a page of the candidates of `sitting`, in order of their first essays.

    Returns:
        At most `limit` candidates, each with the number of their first essay, above `after`.
    """
    earlier_essays = essays.alias("earlier")
    # A scalar subquery is always an index probe, where PostgreSQL may plan NOT EXISTS as a scan.
    first_number = sa.select(sa.func.min(earlier_essays.c.number)).where(
        earlier_essays.c.sitting == essays.c.sitting,
        earlier_essays.c.candidate == essays.c.candidate,
    )
    query = sa.select(essays.c.candidate, essays.c.number).where(
        essays.c.sitting == sitting,
        essays.c.number > after,
        essays.c.number == first_number.scalar_subquery(),
    )
    return dict(connection.execute(query.order_by(essays.c.number).limit(limit)).all())


def load_candidate_essays(
    connection: sa.Connection, sitting: str, candidates: Collection[str]
) -> dict[str, list[CandidateEssay]]:
    """Read from `connection` the essays in `sitting` of each of `candidates` who has any."""
    query = _SELECT_CANDIDATE_ESSAYS.where(
        essays.c.sitting == sitting, _HAS_CANDIDATE, essays.c.candidate.in_(candidates)
    )
    essays_by_candidate = defaultdict(list)
    for row in connection.execute(query).all():
        essays_by_candidate[row[0]].append(CandidateEssay._make(row[1:]))
    return dict(essays_by_candidate)


def list_changed_candidates(
    connection: sa.Connection, sitting: str, after: int, until: int
) -> set[str] | None:
    """Read from `connection` the candidates of `sitting` with a change in (`after`, `until`].

    Returns:
        None if an essay was erased on request, since its candidate is then unknown.
    """
    changed_numbers = sa.select(changes.c.essay).where(
        changes.c.revision > after, changes.c.revision <= until, changes.c.sitting == sitting
    )
    query = sa.select(essays.c.candidate, essays.c.status).where(
        essays.c.number.in_(changed_numbers)
    )
    rows = connection.execute(query).all()
    if any(candidate is None and status == Status.ERASED for candidate, status in rows):
        return None
    return {candidate for candidate, _ in rows if candidate is not None}


def count_candidate_faults(
    connection: sa.Connection, sitting: str, prompts: Collection[str]
) -> CandidateFaults:
    """Count on `connection` the faults of `sitting`, whose form has `prompts`."""
    form_prompt = sa.case((essays.c.prompt.in_(prompts), essays.c.prompt))
    counts = (
        sa.select(
            sa.func.count(form_prompt).label("essay_count"),
            sa.func.count(form_prompt.distinct()).label("prompt_count"),
        )
        .where(essays.c.sitting == sitting, _HAS_CANDIDATE)
        .group_by(essays.c.candidate)
        .subquery()
    )
    unassigned_count = sa.select(sa.func.count()).where(
        essays.c.sitting == sitting, ~_HAS_CANDIDATE, essays.c.status != Status.ERASED.value
    )
    query = sa.select(
        sa.func.count().filter(counts.c.prompt_count < len(prompts)),
        sa.func.count().filter(counts.c.essay_count > counts.c.prompt_count),
        unassigned_count.scalar_subquery(),
    )
    return CandidateFaults(*connection.execute(query).one())


def list_scoring_versions(connection: sa.Connection, sitting: str) -> list[tuple[str, str]]:
    """Read from `connection` each prompt and model version with a final score in `sitting`."""
    query = sa.select(essays.c.prompt, essays.c.model_version).where(
        essays.c.sitting == sitting, essays.c.final_score.is_not(None)
    )
    return [(prompt, version) for prompt, version in connection.execute(query.distinct())]


def iter_final_scores(connection: sa.Connection, sitting: str) -> Iterator[FinalScore]:
    """Yield from `connection` a row for each essay of `sitting`, in order of acceptance."""
    query = (
        sa.select(*essays.c[FinalScore._fields])
        .where(essays.c.sitting == sitting, essays.c.number > sa.bindparam("after"))
        .order_by(essays.c.number)
        .limit(_PAGE_SIZE)
    )
    cursor = 0
    while rows := connection.execute(query, {"after": cursor}).all():
        yield from map(FinalScore._make, rows)
        cursor = rows[-1].number


def load_first_ratings(connection: sa.Connection, sitting: str) -> dict[int, FirstRating]:
    """Read from `connection` the valid first ratings in `sitting` that are blind scores, by essay.

    An essay with confirmed shared text is omitted, since its raters discount that text.
    """
    second = reads.alias("second")
    is_independent = (second.c.purpose == RatingPurpose.DOUBLE.value) | (
        (cases.c.policy == PolicyKind.SECOND_READER.value)
        & (second.c.purpose == RatingPurpose.REVIEW.value)
        & (essays.c.engine_status != Status.SCORED.value)
    )
    is_second_rating = (second.c.essay == essays.c.number) & (second.c.turn == 1) & second.c.blind
    query = (
        sa.select(
            essays.c.number,
            *reads.c["model_version", "score"],
            reads.c.purpose == RatingPurpose.AUDIT.value,
            essays.c.machine_score,
            *second.c["model_version", "score"],
        )
        .join_from(essays, cases, cases.c.essay == essays.c.number)
        .join(reads, (reads.c.essay == essays.c.number) & (reads.c.turn == 0))
        .outerjoin(second, is_second_rating & is_independent & second.c.invalidated_at.is_(None))
        .where(
            essays.c.sitting == sitting,
            reads.c.blind,
            reads.c.score.is_not(None),
            reads.c.invalidated_at.is_(None),
            cases.c.review_cause.is_distinct_from(ReviewCause.SHARED_TEXT.value),
        )
    )
    return {row[0]: FirstRating._make(row) for row in connection.execute(query)}
