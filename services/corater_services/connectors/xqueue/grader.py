"""Forwarding essays from an XQueue to the service, and their final scores back.

The queue offers an unanswered essay again, and submitting it again is a no-op. So a grader can be
stopped at any moment, and several can run at once.
"""

import logging
from collections.abc import Sequence
from http import HTTPStatus
from time import sleep

from corater.feedback.records import Feedback
from corater.schema.outcome import Outcome, Status
from corater_services.client import Client, ServiceError, quote_segment
from corater_services.connectors.xqueue import results
from corater_services.connectors.xqueue.protocol import (
    XQueueClient,
    XQueueError,
    XQueueRejectedError,
    XQueueResult,
    XQueueSubmission,
)
from corater_services.connectors.xqueue.retries import RetryBudget
from corater_services.logs import ErrorLog, log_event
from corater_services.schemas.errors import PayloadTooLargeError, SittingClosedError
from corater_services.schemas.models import PromptInfo
from corater_services.schemas.submissions import Priority

_MAX_PULLS_PER_POLL = 50
_MIN_ERROR_DELAY_SECONDS = 5
_NO_FEEDBACK_STATUSES = frozenset(
    {HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_CONTENT, HTTPStatus.INTERNAL_SERVER_ERROR}
)
_BLOCKED_MESSAGE = (
    "The queue offers only this essay, so later ones wait. Have a reader decide it, or see the "
    "section on Open edX in docs/delivery.md."
)

logger = logging.getLogger(__name__)


class XQueueGrader:
    """An external grader for one queue."""

    def __init__(
        self,
        queue: XQueueClient,
        client: Client,
        retry_budget: RetryBudget,
        prompt: str | None = None,
        sitting: str | None = None,
    ) -> None:
        """Join a queue to the service.

        Args:
            queue: The source of essays, which also receives their results.
            client: A client of the service, with a key that may submit essays.
            retry_budget: Limits how often an undecided essay is sent to the back of the queue.
            prompt: The prompt of every essay. By default, each problem's `grader` names it.
            sitting: The sitting to put the essays in.
        """
        self._queue, self._client, self._retry_budget = queue, client, retry_budget
        self._prompt, self._sitting = prompt, sitting
        self._unsent_submission: XQueueSubmission | None = None
        self._pending_submissions: dict[str, XQueueSubmission] = {}
        """By essay id: those that the service has, and whose results the queue still lacks."""
        self._logged_warnings: set[tuple[str, str]] = set()

    def run(self, poll_interval_seconds: float) -> None:
        """Poll until interrupted, sleeping for `poll_interval_seconds` when no essay is new.

        It outlasts any outage. Only a rejected key, password or user ends it.
        """
        error_log = ErrorLog(logger, "xqueue")
        while True:
            try:
                has_new_essays = self.poll()
            except (XQueueError, ServiceError) as error:
                if isinstance(error, ServiceError) and error.status == HTTPStatus.UNAUTHORIZED:
                    raise
                error_log.log_failure(error)
                sleep(max(poll_interval_seconds, _MIN_ERROR_DELAY_SECONDS))
            else:
                error_log.log_recovery()
                sleep(0 if has_new_essays else poll_interval_seconds)

    def poll(self) -> bool:
        """Post the results that are final, and submit new essays. Return whether any were new."""
        self._post_final_results(list(self._pending_submissions))
        unanswered_submissions: dict[str, XQueueSubmission] = {}
        initial_pending_count = len(self._pending_submissions)
        for _ in range(_MAX_PULLS_PER_POLL):
            if not (submission := self._unsent_submission or self._queue.pull_submission()):
                break
            essay_id = f"xqueue/{self._queue.host}/{submission.submission_id}"
            # An unchanged header means that the queue will offer this essay at every pull.
            if unanswered_submissions.get(essay_id) == submission:
                if self._unblock_queue(essay_id, submission):
                    continue
                self._warn_once("xqueue.blocked", essay_id, _BLOCKED_MESSAGE)
                break
            self._unsent_submission = submission  # in case the service is down
            if self._submit_essay(essay_id, submission):
                unanswered_submissions[essay_id] = submission
            self._unsent_submission = None
        return len(self._pending_submissions) > initial_pending_count

    def _post_final_results(self, essay_ids: Sequence[str]) -> bool:
        """Post the result of each decided essay. Return whether the queue accepted any."""
        any_accepted = False
        for essay_id, outcome in self._client.outcomes(essay_ids).items():
            if result := self._build_result(outcome):
                submission = self._pending_submissions[essay_id]
                any_accepted |= self._post_result(essay_id, submission, result)
                del self._pending_submissions[essay_id]
        return any_accepted

    def _unblock_queue(self, essay_id: str, submission: XQueueSubmission) -> bool:
        """Answer an essay that blocks later ones, or requeue it. Return whether either worked."""
        if essay_id in self._pending_submissions and self._post_final_results([essay_id]):
            return True
        if essay_id not in self._pending_submissions or not self._retry_budget.consume(essay_id):
            return False
        self._queue.put_result(submission, results.build_pending_result())
        log_event(logger, "xqueue.postponed", id=essay_id)
        return True

    def _submit_essay(self, essay_id: str, submission: XQueueSubmission) -> bool:
        """Send an essay to the service. Return whether the queue still lacks its result."""
        text = submission.response
        if essay_id in self._pending_submissions:
            self._pending_submissions[essay_id] = submission  # its header may be new
            return True
        if not isinstance(text, str) or submission.has_files:
            return not self._post_ungradable(
                essay_id, submission, "The response is not typed text."
            )
        if not (prompt := self._prompt or submission.grader):
            cause = "Its problem names no `grader`. Give --prompt."
            self._warn_once("xqueue.refused", essay_id, cause)
            return True
        essay = {
            "id": essay_id,
            "prompt": prompt,
            "text": text,
            "sitting": self._sitting,
            "candidate": submission.student_id or None,
            "priority": Priority.LIVE,
        }
        try:
            (receipt,) = self._client.submit_many([essay])
        except ServiceError as error:  # test the status, since a proxy's error has no code
            if error.status == HTTPStatus.CONTENT_TOO_LARGE:
                return not self._post_ungradable(essay_id, submission, str(error))
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            self._warn_once("xqueue.refused", essay_id, str(error))
            return True
        if receipt.code in (PayloadTooLargeError.code, SittingClosedError.code):
            return not self._post_ungradable(essay_id, submission, str(receipt.reason))
        if receipt.status == "refused":  # an admin can correct the cause before it is offered again
            self._warn_once("xqueue.refused", essay_id, str(receipt.reason))
            return True
        if receipt.status == "accepted":
            self._retry_budget.grant(essay_id)
        self._pending_submissions[essay_id] = submission
        return True

    def _build_result(self, outcome: Outcome) -> XQueueResult | None:
        """Return None while the result may be replaced, since the queue accepts only one score."""
        if outcome.decided_by is None or outcome.appeal_open or outcome.status is Status.QUEUED:
            return results.build_ungradable_result() if outcome.status is Status.ERASED else None
        if outcome.final_score is None:
            return results.build_condition_code_result()
        try:
            path = f"/v1/essays/{quote_segment(outcome.id)}/feedback"
            feedback = self._client.call(Feedback, "GET", path)
        except ServiceError as error:
            # A score does not wait for unavailable feedback, as on a prompt with no model.
            if error.status not in _NO_FEEDBACK_STATUSES:
                raise
            path = f"/v1/prompts/{quote_segment(outcome.prompt)}"
            scale = self._client.call(PromptInfo, "GET", path).scale
            return results.build_scored_result(outcome.final_score, scale, None)
        if feedback.final_score is None:  # its score has just been withdrawn
            return None
        return results.build_scored_result(
            feedback.final_score, feedback.scale, None if outcome.condition_code else feedback
        )

    def _post_ungradable(self, essay_id: str, submission: XQueueSubmission, cause: str) -> bool:
        """Post a result without a score. Return whether the queue accepted it."""
        self._warn_once("xqueue.ungradable", essay_id, cause)
        return self._post_result(essay_id, submission, results.build_ungradable_result())

    def _post_result(
        self, essay_id: str, submission: XQueueSubmission, result: XQueueResult
    ) -> bool:
        """Return whether the queue accepted the result."""
        try:
            self._queue.put_result(submission, result)
        except XQueueRejectedError as error:  # if the essay is still open, it is offered again
            self._warn_once("xqueue.result_refused", essay_id, str(error))
            return False
        self._retry_budget.delete(essay_id)
        log_event(logger, "xqueue.answered", id=essay_id, fraction=result.fraction)
        return True

    def _warn_once(self, event_name: str, essay_id: str, cause: str) -> None:
        if (event_name, essay_id) not in self._logged_warnings:
            self._logged_warnings.add((event_name, essay_id))
            log_event(logger, event_name, logging.WARNING, id=essay_id, cause=cause)
