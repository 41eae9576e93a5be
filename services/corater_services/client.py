"""A typed client of the coordinator's HTTP API.

A failed request is retried only if a retry is safe: the request was never sent, the service asked
for a retry, or the request is idempotent, such as an essay's submission.
"""

import json
import logging
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from time import monotonic, sleep
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from corater.errors import CoraterError, InputError
from corater.schema.outcome import ConditionCode, Outcome, Status
from corater.schema.referral import Referral
from corater.schema.source_text import SourceText
from corater_services.schemas.essays import FeedPage, LookupResponse
from corater_services.schemas.models import PromptInfo, PromptList
from corater_services.schemas.referrals import (
    CreateReferralResponse,
    ReferralDetail,
    ReferralInfo,
    ReferralList,
)
from corater_services.schemas.sittings import Sitting, SittingList, SittingResultsPage
from corater_services.schemas.submissions import (
    MAX_BATCH_SIZE,
    MAX_BODY_BYTES,
    BatchResponse,
    Priority,
    Receipt,
    serialize_text,
)

DEFAULT_URL = "http://127.0.0.1:8000"
GATEWAY_ERROR_STATUSES = frozenset(
    {HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT}
)
"""Temporary errors, after which a request may or may not have been applied."""

_LONG_POLL_SECONDS = 30.0
_REQUEST_TIMEOUT_SECONDS = 4 * _LONG_POLL_SECONDS
_CONNECT_TIMEOUT_SECONDS = 5
_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 5
_UNSENT_REQUEST_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

logger = logging.getLogger(__name__)


class ServiceError(CoraterError):
    """The service rejected a request, or could not be reached."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str = "unreachable",
        after: int | None = None,
    ) -> None:
        """Describe a failed request.

        Args:
            message: The reply's `detail`, or a description of the failure.
            status: The HTTP status code, or None if there was no reply.
            code: The API's error code, such as `conflict`.
            after: With the code `cursor_ahead`, the revision from which to read the feed again.
        """
        super().__init__(message)
        self.status, self.code, self.after = status, code, after


def quote_segment(name: str) -> str:
    """Percent-encode `name`, such as an id or a prompt, as exactly one segment of a URL's path.

    >>> quote_segment("../a b")
    '%2E%2E%2Fa%20b'
    """
    return quote(name, safe="", errors="replace").replace(".", "%2E")


def is_loopback_url(url: str) -> bool:
    """Return whether the host of `url` is 127.0.0.1, ::1 or localhost."""
    return re.match(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)", url) is not None


class Client:
    """A connection to one service. Threads may share it, and a failure raises `ServiceError`."""

    def __init__(self, url: str, key: str, *, patience: float = 60) -> None:
        """Prepare a client, which connects on its first request.

        Args:
            url: The service's base URL, without credentials.
            key: An API key.
            patience: For how many seconds a request is retried after its first failure.

        Raises:
            InputError: `url` or `key` is malformed.
        """
        if not re.fullmatch(r"[!-~]+", key.strip()):  # printable ASCII, without spaces
            raise InputError("The key is empty, or holds characters that no key has.")
        try:
            parsed_url = httpx.URL(url)
            is_http = parsed_url.scheme in ("http", "https")
            if not is_http or not parsed_url.host or parsed_url.userinfo:
                raise ValueError
        except httpx.InvalidURL, ValueError:
            raise InputError(f"The service's URL must have the form {DEFAULT_URL}.") from None
        self.url, self.patience = url.rstrip("/"), patience
        self._logged_error_codes: set[str] = set()
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx.Timeout(_REQUEST_TIMEOUT_SECONDS, connect=_CONNECT_TIMEOUT_SECONDS),
            trust_env=not is_loopback_url(url),  # essays for this machine must not use a proxy
            verify=httpx.create_ssl_context(),  # reads SSL_CERT_FILE even without trust_env
        )

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self,
        id: str,
        prompt: str,
        text: str,
        *,
        groups: Mapping[str, str] | None = None,
        sitting: str | None = None,
        candidate: str | None = None,
        priority: Priority = Priority.LIVE,
        wait: float = 0,
    ) -> Outcome:
        """Submit one essay, and return its outcome. Submitting it again is a no-op.

        Args:
            id: The essay's id, which is unique in the service.
            prompt: The name of the essay's prompt.
            text: What the student wrote.
            groups: The student's group in each grouping, such as first language, for fairness.
            sitting: The exam that the essay belongs to.
            candidate: An identifier of the essay's author.
            priority: `LIVE` essays are scored before `BULK` essays.
            wait: How many seconds to wait for a score. After that the outcome is `queued`.
        """
        essay = {"id": id, "prompt": prompt, **serialize_text(text), "groups": dict(groups or {})}
        body = essay | {"priority": priority, "sitting": sitting, "candidate": candidate}
        first_wait = min(wait, _LONG_POLL_SECONDS)
        outcome = self.call(Outcome, "POST", "/v1/essays", body, repeatable=True, wait=first_wait)
        if outcome.status is Status.QUEUED and wait > first_wait:
            return self.outcome(id, wait=wait - first_wait)
        return outcome

    def submit_many(self, essays: Iterable[Mapping[str, Any]]) -> list[Receipt]:
        """Submit `essays`, each with the fields of `submit`, and return their receipts in order."""
        return [
            receipt
            for batch in split_into_requests(map(_serialize_essay, essays))
            for receipt in self.call(
                BatchResponse, "POST", "/v1/batches", {"essays": batch}, repeatable=True
            ).results
        ]

    def outcome(self, id: str, *, wait: float = 0) -> Outcome:
        """Return the outcome of the essay `id`, waiting up to `wait` seconds while it is queued."""
        deadline = monotonic() + wait
        while True:
            poll_seconds = round(min(max(deadline - monotonic(), 0), _LONG_POLL_SECONDS), 3)
            outcome = self.call(Outcome, "GET", _build_essay_path(id), wait=poll_seconds)
            if outcome.status is not Status.QUEUED or monotonic() >= deadline:
                return outcome

    def outcomes(self, ids: Sequence[str]) -> dict[str, Outcome]:
        """Return the current outcome for each of `ids` that the service knows."""
        return {
            outcome.id: outcome
            for batch in split_into_requests(ids)
            for outcome in self.call(
                LookupResponse, "POST", "/v1/lookups", {"ids": batch}, repeatable=True
            ).results
        }

    def results(self, after: int = 0, *, follow: bool = False) -> Iterator[Outcome]:
        """Yield every change since the revision `after`, in order. With `follow`, wait for more.

        To resume later, pass the last outcome's `revision` as `after`.
        """
        poll_seconds = _LONG_POLL_SECONDS if follow else 0.0
        while True:
            feed = self.call(FeedPage, "GET", "/v1/results", after=after, wait=poll_seconds)
            yield from feed.results
            if feed.next == after and not follow:
                return
            after = feed.next

    def prompts(self) -> list[PromptInfo]:
        """Return the prompts that the key may use."""
        return self.call(PromptList, "GET", "/v1/prompts").prompts

    def appeal(self, id: str, reason: str) -> Outcome:
        """Send the decided essay `id` to new raters, with `reason` for the audit trail.

        The essay keeps its current result while `appeal_open` is true.
        """
        return self.call(Outcome, "POST", f"{_build_essay_path(id)}/appeal", {"reason": reason})

    def override(
        self,
        id: str,
        score: float | None = None,
        *,
        reason: str,
        code: ConditionCode | None = None,
        traits: Mapping[str, float] | None = None,
    ) -> Outcome:
        """Set an essay's result, which also ends an open appeal.

        Args:
            id: The essay's id.
            score: The final score.
            reason: Recorded in the audit trail.
            code: A condition code, instead of a score.
            traits: The trait scores that go with `score`, by name.
        """
        body = {"score": score, "code": code, "traits": dict(traits or {}), "reason": reason}
        return self.call(Outcome, "POST", f"{_build_essay_path(id)}/override", body)

    def sittings(self) -> list[Sitting]:
        """Return the sittings, newest first."""
        return self.call(SittingList, "GET", "/v1/sittings").sittings

    def sitting(self, name: str) -> Sitting:
        """Return the state of the sitting `name`."""
        return self.call(Sitting, "GET", _build_sitting_path(name))

    def close_sitting(
        self, name: str, *, force: bool = False, reason: str | None = None
    ) -> Sitting:
        """Close the sitting `name`. `force` closes an unfinished one, and needs a `reason`."""
        path, body = f"{_build_sitting_path(name)}/close", {"force": force, "reason": reason}
        return self.call(Sitting, "POST", path, body, repeatable=True)

    def sitting_results(self, name: str) -> Iterator[Outcome]:
        """Yield the current outcome of each essay in the sitting `name`, a page at a time."""
        cursor: int | None = 0
        while cursor is not None:
            page = self.call(
                SittingResultsPage, "GET", f"{_build_sitting_path(name)}/results", after=cursor
            )
            yield from page.results
            cursor = page.next

    def referrals(self, kind: Referral | None = None) -> Iterator[ReferralInfo]:
        """Yield the open referrals, oldest first: all of them, or those of one `kind`."""
        cursor: int | None = 0
        while cursor is not None:
            page = self.call(ReferralList, "GET", "/v1/referrals", after=cursor, kind=kind or None)
            yield from page.results
            cursor = page.next

    def referral(self, id: int) -> ReferralDetail:
        """Return the details of the referral `id`."""
        return self.call(ReferralDetail, "GET", f"/v1/referrals/{id}")

    def refer(self, id: str, reason: str | None = None, kind: Referral = Referral.WELFARE) -> None:
        """Create a referral of one `kind` on the essay `id`, with a `reason` for its handler."""
        body = {"essay_id": id, "kind": kind, "reason": reason}
        self.call(CreateReferralResponse, "POST", "/v1/referrals", body, repeatable=True)

    def resolve_referral(
        self, id: int, note: str, *, whole_group: bool = False, confirmed: bool = False
    ) -> ReferralInfo:
        """Resolve the referral `id` with a `note`, and with `whole_group` the rest of its group.

        `confirmed` sends a `similar` referral's essay to raters, with the shared text marked.
        """
        path = f"/v1/referrals/{id}/resolve"
        body = {"note": note, "whole_group": whole_group, "confirmed": confirmed}
        return self.call(ReferralInfo, "POST", path, body, repeatable=True)

    def call[R: BaseModel](
        self,
        reply: type[R],
        method: str,
        path: str,
        body: Any = None,
        *,
        repeatable: bool = False,
        **query: Any,
    ) -> R:
        """Call any route, and parse its JSON as the class `reply`, ignoring unknown keys.

        `method`, `path`, `body`, `repeatable` and `query` are as for `request`.
        """
        response = self.request(method, path, body, repeatable=repeatable, **query)
        try:
            return reply.model_validate_json(response.content, extra="ignore")
        except ValidationError:
            raise self._parse_error(response) from None

    def request(
        self, method: str, path: str, body: Any = None, *, repeatable: bool = False, **query: Any
    ) -> httpx.Response:
        """Call any route, retrying where that is safe, and return the successful response.

        Args:
            method: An HTTP method, in upper case.
            path: The route's path, already percent-encoded.
            body: Sent unchanged if it is bytes, and otherwise as JSON.
            repeatable: Whether a POST is idempotent. Every other method is assumed to be.
            **query: Query parameters. Those that are None are omitted.

        Raises:
            ServiceError: The request was rejected, or still failed after `patience` seconds.
        """
        is_raw = body is None or isinstance(body, bytes)
        request = self._http.build_request(
            method,
            path,
            params={name: value for name, value in query.items() if value is not None},
            content=body if is_raw else json.dumps(body).encode(),
            headers={"Content-Type": "application/octet-stream" if is_raw else "application/json"},
        )
        is_idempotent = repeatable or method != "POST"
        deadline, backoff_seconds = None, _INITIAL_BACKOFF_SECONDS
        while True:
            delay_seconds = backoff_seconds * random.uniform(0.5, 1)
            try:
                response = self._http.send(request)
            except httpx.RequestError as cause:
                error = ServiceError(
                    f"No answer from {self.url} ({cause}). Check the URL, and that the service "
                    "is running."
                )
                was_not_applied, is_temporary = isinstance(cause, _UNSENT_REQUEST_ERRORS), True
            else:
                # Break the cycle between the response and httpx's stream. Otherwise a long run of
                # pages would stay in memory until the garbage collector next ran.
                response.stream = httpx.ByteStream(response.content)
                if response.is_success:
                    return response
                error = self._parse_error(response)
                is_throttled = error.status == HTTPStatus.TOO_MANY_REQUESTS
                was_not_applied = is_throttled or error.code == "standby"
                is_temporary = response.status_code in GATEWAY_ERROR_STATUSES
                if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                    delay_seconds += int(retry_after)
            deadline = deadline or monotonic() + self.patience
            can_retry = was_not_applied or (is_temporary and is_idempotent)
            if not can_retry or monotonic() + delay_seconds > deadline:
                raise error
            if error.code not in self._logged_error_codes:
                self._logged_error_codes.add(error.code)
                logger.warning("Waiting for %s (%s).", self.url, error.code)
            sleep(delay_seconds)
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)

    def _parse_error(self, response: httpx.Response) -> ServiceError:
        try:
            problem = response.json()
            return ServiceError(
                problem["detail"], response.status_code, problem["code"], problem.get("after")
            )
        except ValueError, LookupError, TypeError:
            return ServiceError(
                f"{self.url} answered {response.status_code}, but not as corater does. "
                "Check the URL.",
                response.status_code,
                "unexpected",
            )


def split_into_requests[T](items: Iterable[T]) -> Iterator[list[T]]:
    """Split `items` into lists that stay within the API's limits on a request's items and bytes."""
    max_batch_bytes = MAX_BODY_BYTES // 4
    batch: list[T] = []
    batch_bytes = 0
    for item in items:
        item_bytes = len(json.dumps(item))
        if batch and (len(batch) == MAX_BATCH_SIZE or batch_bytes + item_bytes > max_batch_bytes):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += item_bytes
    if batch:
        yield batch


def _serialize_essay(essay: Mapping[str, Any]) -> Mapping[str, Any]:
    text = essay.get("text") if isinstance(essay, Mapping) else None
    return {**essay, **serialize_text(text)} if isinstance(text, SourceText) else essay


def _build_essay_path(essay_id: str) -> str:
    return f"/v1/essays/{quote_segment(essay_id)}"


def _build_sitting_path(name: str) -> str:
    return f"/v1/sittings/{quote_segment(name)}"
