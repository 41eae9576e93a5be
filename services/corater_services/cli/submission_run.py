"""Sending a table's essays to the service and collecting their outcomes, for `corater submit`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import typer

from corater.errors import InputError
from corater.referrals import check_unscored_text
from corater.release import RELEASE
from corater.schema.outcome import Advisory, Outcome, Status
from corater.schema.payload import MAX_CHARACTERS, fit_to_length_limit
from corater.schema.referral import ALL_CHECKS
from corater.tables import Row, Table
from corater_services.cli.progress import show_progress
from corater_services.client import Client
from corater_services.schemas.submissions import Priority

type SittingFieldGetter = Callable[[Row], dict[str, str | None]]
"""Returns the fields `sitting` and `candidate` of a row's submission."""

_ROWS_PER_CHUNK = 250
_STALL_WARNING_SECONDS = 30
_LONG_POLL_SECONDS = 5


@dataclass
class SubmissionRun:
    """One table's submission. Call `send_essays`, and then `collect_outcomes`."""

    client: Client
    table: Table
    default_prompt: str
    """The prompt of any row whose `prompt` is empty."""
    id_prefix: str
    priority: Priority
    get_sitting_fields: SittingFieldGetter
    duplicate_count: int = 0
    """How many of the essays the service already had."""
    rejections: dict[int, Outcome] = field(default_factory=dict)
    """Outcomes of rejected rows, by row number. Stored here because a conflicting id is in use."""

    def send_essays(self) -> None:
        """Submit every readable row, and record the rows that are unreadable or rejected."""
        for rows in self._iter_chunks("Sending"):
            self.rejections |= {
                row.number: self._build_rejection(row, None, row.read_error)
                for row in rows
                if row.read_error
            }
            readable_rows = [row for row in rows if not row.read_error]
            receipts = self.client.submit_many(map(self._build_submission, readable_rows))
            for row, receipt in zip(readable_rows, receipts, strict=True):
                self.duplicate_count += receipt.status == "duplicate"
                if receipt.status == "refused":
                    rejection = self._build_rejection(row, receipt.code, receipt.reason)
                    self.rejections[row.number] = rejection

    def collect_outcomes(self, timeout_seconds: float | None) -> Iterator[tuple[Row, Outcome]]:
        """Yield each row with its outcome, in order.

        Waits for queued essays, and raises `InputError` after `timeout_seconds` without progress.
        If `timeout_seconds` is None, does not wait, so an outcome may still be `queued`.
        """
        for rows in self._iter_chunks("Scoring"):
            ids = [self._get_essay_id(row) for row in rows if row.number not in self.rejections]
            if timeout_seconds is None:
                outcomes = self.client.outcomes(ids)
            else:
                outcomes = self._wait_for_outcomes(ids, timeout_seconds)
            for row in rows:
                outcome = self.rejections.get(row.number) or outcomes.get(self._get_essay_id(row))
                if outcome is None:
                    raise InputError(
                        f"The service no longer has row {row.number}, as after a restore. "
                        "Run the command again."
                    )
                yield row, outcome

    def _wait_for_outcomes(self, ids: list[str], timeout_seconds: float) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        last_progress_at, has_warned = time.monotonic(), False
        while True:
            updates = self.client.outcomes(ids)
            outcomes |= updates
            queued_ids = [id for id, outcome in updates.items() if outcome.status is Status.QUEUED]
            if not queued_ids:
                return outcomes
            if len(queued_ids) < len(ids):
                last_progress_at = time.monotonic()
            stalled_seconds = time.monotonic() - last_progress_at
            if stalled_seconds >= timeout_seconds:
                raise InputError(
                    f"No essay was scored for {stalled_seconds:.0f} s; see the service's log. They "
                    "stay queued, so run the command again to collect them."
                )
            if stalled_seconds > _STALL_WARNING_SECONDS and not has_warned:
                has_warned = True
                typer.echo("Still queued: other essays are ahead, or a stage is down.", err=True)
            ids = queued_ids
            wait_seconds = min(_LONG_POLL_SECONDS, timeout_seconds - stalled_seconds)
            self.client.outcome(queued_ids[-1], wait=wait_seconds)

    def _iter_chunks(self, progress_label: str) -> Iterator[tuple[Row, ...]]:
        with show_progress(progress_label, len(self.table)) as advance_progress:
            for chunk in batched(self.table, _ROWS_PER_CHUNK, strict=False):
                yield chunk
                advance_progress(len(chunk))

    def _get_essay_id(self, row: Row) -> str:
        return self.id_prefix + row.id

    def _build_submission(self, row: Row) -> dict[str, Any]:
        if (text := fit_to_length_limit(row.text)) is None:
            # Send an over-length placeholder: the real text could exceed the batch size limit.
            text = "." * (MAX_CHARACTERS + 1)
        return {
            "id": self._get_essay_id(row),
            "prompt": row.prompt or self.default_prompt,
            "text": text,
            "groups": row.groups,
            "priority": self.priority,
            **self.get_sitting_fields(row),
        }

    def _build_rejection(self, row: Row, error_code: str | None, reason: str | None) -> Outcome:
        """Build a rejected essay's outcome, with the welfare check that the service never ran."""
        is_too_long = fit_to_length_limit(row.text) is None
        if is_too_long:
            reason = f"The text is over the limit of {MAX_CHARACTERS:,} characters."
        elif error_code == "conflict":
            reason = f"{reason} If files share ids, give each its own --id-prefix."
        return Outcome(
            id=self._get_essay_id(row),
            prompt=row.prompt or self.default_prompt,
            status=Status.UNSCORABLE if is_too_long else Status.FAILED,
            advisories=(Advisory.TOO_LONG,) if is_too_long else (),
            reason=reason,
            release=RELEASE,
            referrals=check_unscored_text(row.text, ALL_CHECKS),
        )
