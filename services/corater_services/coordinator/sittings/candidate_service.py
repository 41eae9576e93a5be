"""A sitting's form, its candidates' results, and sending those near a cut to raters."""

import threading
from collections.abc import Collection, Iterator
from itertools import batched, islice

from corater.errors import format_list
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Connection, Database
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import sitting_repository
from corater_services.coordinator.essays.repository import NO_MODEL
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings.review_requests import send_to_raters
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.coordinator.sittings import repository, summary
from corater_services.coordinator.sittings.totals import CandidateEssay, TotalCalculator
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.candidates import CandidateResult, CandidateResultsPage, SittingForm
from corater_services.schemas.errors import ConflictError, SittingClosedError, UnknownPromptError
from corater_services.schemas.ratings import ReviewCause

_PAGE_SIZE = 1000
_MAX_ESSAYS_PER_TRANSACTION = 200
_MARGIN_ACTOR = "margin"


class CandidateService:
    """Limits each API key to its sittings. The caller checks the key's role and prompt limits.

    Args:
        database: Stores the ledger.
        models: The source of the prompts and their scales.
        score_service: Withdraws the machine scores of candidates near a cut.
    """

    def __init__(
        self, database: Database, models: ModelRegistry, score_service: ScoreService
    ) -> None:
        self._database, self._models, self._score_service = database, models, score_service
        self._form_lock = threading.RLock()
        """Keeps a form from changing while its margin is applied."""

    def set_form(self, key: ApiKey, sitting: str, form: SittingForm) -> None:
        """Set the `form` of `sitting` on behalf of `key`, and apply its margin.

        A sitting that does not exist is opened.

        Raises:
            SittingClosedError: The sitting is closed, and has another form or `form` has a margin.
        """
        key.require_sitting_access(sitting)
        prompts = self._models.list_prompt_names()
        if unknown_prompts := [repr(name) for name in form.weights if name not in prompts]:
            raise UnknownPromptError(
                f"weights names {format_list(unknown_prompts)}, and the prompts are "
                f"{format_list([repr(name) for name in prompts]) or 'none'}. Correct the name, or "
                "first open the prompt."
            )
        with self._form_lock:
            with self._database.write() as tx:
                row = sitting_repository.load_sittings(tx.connection, [sitting]).get(sitting)
                stored_form = repository.find_form(tx.connection, sitting)
                if stored_form is None or stored_form.form != form:
                    if row is None:
                        sitting_repository.insert_sittings(tx, [sitting])
                    elif row.closed_at is not None and (stored_form or form.margin):
                        raise SittingClosedError(
                            f"The sitting {sitting!r} is closed, so its form cannot change. A "
                            "closed sitting takes only a first form, without a margin."
                        )
                    repository.save_form(tx, sitting, form)
                    audit_log.record_sitting_action(
                        tx, key.actor, "sitting.form_set", sitting, **form.model_dump()
                    )
            self.apply_margin(sitting)

    def list_results(
        self, key: ApiKey, sitting: str, after: int, limit: int, *, only_incomplete: bool = False
    ) -> CandidateResultsPage:
        """List the results of a sitting's candidates, in order of their first essays.

        Args:
            key: Must have access to the sitting.
            sitting: The sitting's name.
            after: The cursor.
            limit: The maximum number of results.
            only_incomplete: Whether to omit the candidates who have a total.
        """
        page_size = _PAGE_SIZE if only_incomplete else limit
        entries = (
            (cursor, result)
            for cursor, result in self.iter_results(key, sitting, after, page_size)
            if not only_incomplete or result.total is None
        )
        page = list(islice(entries, limit))
        next_cursor = page[-1][0] if len(page) == limit else None
        return CandidateResultsPage(results=[result for _, result in page], next=next_cursor)

    def iter_results(
        self, key: ApiKey, sitting: str, after: int = 0, page_size: int = _PAGE_SIZE
    ) -> Iterator[tuple[int, CandidateResult]]:
        """Yield each cursor above `after` and its result in `sitting`, if `key` may see it.

        Each query reads `page_size` candidates.

        Raises:
            ConflictError: The sitting has no form.
        """
        with self._database.read() as connection:
            summary.require_sitting(connection, key, sitting)
            calculator = self._load_calculator(connection, sitting)
        if calculator is None:
            raise build_missing_form_error(sitting)
        for cursor, candidate, essays in self._iter_candidates(sitting, after, page_size):
            yield cursor, calculator.compute(candidate, essays)

    def apply_margins(self) -> None:
        """Apply the margin of each open sitting to the latest changes. Call periodically."""
        with self._database.read() as connection:
            sittings = repository.list_open_sittings_with_forms(connection)
        for sitting in sittings:
            self.apply_margin(sitting)

    def apply_margin(self, sitting: str) -> None:
        """Send to raters the machine-scored essays of the candidates of `sitting` near a cut."""
        with self._form_lock:
            end_revision = self._database.read_revision()
            with self._database.read() as connection:
                form, cursor = repository.find_form(connection, sitting) or (None, None)
                if not (form and form.margin) or cursor == end_revision:
                    return
                calculator = self._load_calculator(connection, sitting)
                if calculator is None or not calculator.has_margin:
                    return
                changed_candidates = (
                    None
                    if cursor is None
                    else repository.list_changed_candidates(
                        connection, sitting, cursor, end_revision
                    )
                )
            candidates = self._find_near_cut_candidates(sitting, calculator, changed_candidates)
            batch_size = max(_MAX_ESSAYS_PER_TRANSACTION // len(form.weights), 1)
            for batch in batched(candidates, batch_size, strict=False):
                self._send_near_cut_essays(sitting, calculator, batch)
            with self._database.write() as tx:
                repository.save_checked_revision(tx, sitting, end_revision)

    def _load_calculator(self, connection: Connection, sitting: str) -> TotalCalculator | None:
        """Build the calculator for the form of `sitting`, or return None if it has no form."""
        if (stored_form := repository.find_form(connection, sitting)) is None:
            return None
        prompt_models = model_repository.load_prompt_models(connection)
        min_scores = {}
        for prompt in stored_form.form.weights:
            version = prompt_models[prompt].active_version if prompt in prompt_models else NO_MODEL
            instructions = self._models.get_rater_instructions(connection, prompt, version)
            min_scores[prompt] = instructions.scale.min
        row = sitting_repository.load_sittings(connection, [sitting])[sitting]
        return TotalCalculator(stored_form.form, min_scores, is_closed=row.closed_at is not None)

    def _iter_candidates(
        self, sitting: str, after: int, page_size: int
    ) -> Iterator[tuple[int, str, list[CandidateEssay]]]:
        """Yield each candidate's cursor, name and essays. No connection is held between pages."""
        while True:
            with self._database.read() as connection:
                cursors = repository.list_candidates(connection, sitting, after, page_size)
                essays = repository.load_candidate_essays(connection, sitting, cursors)
            for candidate, cursor in cursors.items():
                if candidate in essays:  # otherwise erased between the two queries
                    yield cursor, candidate, essays[candidate]
            if len(cursors) < page_size:
                return
            after = max(cursors.values())

    def _find_near_cut_candidates(
        self, sitting: str, calculator: TotalCalculator, candidates: Collection[str] | None
    ) -> Iterator[str]:
        """Yield those of `candidates`, or of all if it is None, who have essays to send."""
        if candidates is None:
            for _, candidate, essays in self._iter_candidates(sitting, 0, _PAGE_SIZE):
                if calculator.select_near_cut_essays(essays):
                    yield candidate
            return
        for batch in batched(candidates, _PAGE_SIZE, strict=False):
            with self._database.read() as connection:
                essays_by_candidate = repository.load_candidate_essays(connection, sitting, batch)
            for candidate, essays in essays_by_candidate.items():
                if calculator.select_near_cut_essays(essays):
                    yield candidate

    def _send_near_cut_essays(
        self, sitting: str, calculator: TotalCalculator, candidates: Collection[str]
    ) -> None:
        with self._database.write() as tx:
            # The essays are read again, since a score may have changed before the lock was taken.
            current_essays = repository.load_candidate_essays(tx.connection, sitting, candidates)
            numbers = [
                essay.number
                for essays in current_essays.values()
                for essay in calculator.select_near_cut_essays(essays)
            ]
            selected_essays = essay_repository.load_by_numbers(tx.connection, numbers)
            send_to_raters(
                tx,
                self._score_service,
                list(selected_essays.values()),
                ReviewCause.NEAR_CUT,
                actor=_MARGIN_ACTOR,
            )


def build_missing_form_error(sitting: str) -> ConflictError:
    """Build the error for a request that needs the form of `sitting`, which has none."""
    return ConflictError(
        f"The sitting {sitting!r} has no form, so it has no totals. Set its weights and levels."
    )
