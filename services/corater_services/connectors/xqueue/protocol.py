"""A client for the calls that an external grader makes to Open edX's XQueue API."""

import json
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import httpx
from pydantic import BaseModel, Json, ValidationError

from corater.errors import CoraterError, InputError
from corater_services.client import GATEWAY_ERROR_STATUSES, is_loopback_url

_TIMEOUT_SECONDS = 30
_LOGGED_OUT_STATUSES = frozenset(
    {HTTPStatus.MOVED_PERMANENTLY, HTTPStatus.FOUND, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
)
_UNAVAILABLE_STATUSES = GATEWAY_ERROR_STATUSES | {HTTPStatus.TOO_MANY_REQUESTS}


class XQueueError(CoraterError):
    """A call to the queue failed, and may succeed later."""


class XQueueRejectedError(XQueueError):
    """The queue replied, but rejected the call or broke the protocol."""


class XQueueSubmission(NamedTuple):
    """A student's response, as pulled from the queue."""

    header: str
    """Opaque JSON, which must be returned unchanged with the result."""
    submission_id: str
    grader: str | None
    """From the problem's grader payload. It names the prompt."""
    student_id: str | None
    """Open edX's anonymous id."""
    response: object
    """Any JSON value. An essay is a string."""
    has_files: bool


class XQueueResult(NamedTuple):
    """A grade, and a message for the student."""

    fraction: float | None
    """Of the problem's points. None stores no score: the server retries, and finally gives up."""
    message: str
    """One element of well-formed XML."""


class _SubmissionHeader(BaseModel):
    submission_id: int | str


class _GraderPayload(BaseModel):
    grader: str | None = None


class _StudentInfo(BaseModel):
    anonymous_student_id: str | None = None


class _SubmissionBody(BaseModel):
    student_response: Any
    grader_payload: Json[_GraderPayload]
    student_info: Json[_StudentInfo]


class XQueueClient:
    """A session with one queue, which logs in again when it expires."""

    def __init__(self, url: str, queue_name: str, username: str, password: str) -> None:
        """Prepare to use `queue_name` on the server at `url`, with `username` and `password`."""
        try:
            base_url = httpx.URL(url.rstrip("/").removesuffix("/xqueue") + "/xqueue/")
            if base_url.scheme not in ("http", "https") or not base_url.host or base_url.userinfo:
                raise ValueError
        except httpx.InvalidURL, ValueError:
            raise InputError("Open edX's URL must have the form https://lms.example.org.") from None
        self.host, self._queue_name = base_url.netloc.decode(), queue_name
        self._credentials = {"username": username, "password": password}
        self._http = httpx.Client(
            base_url=base_url,
            headers={"Referer": str(base_url), "Accept": "application/json"},
            timeout=_TIMEOUT_SECONDS,
            trust_env=not is_loopback_url(url),
            verify=httpx.create_ssl_context(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def log_in(self) -> None:
        """Start a new session. Raise `InputError` if the credentials are wrong."""
        self._http.cookies.clear()
        self._parse_content(self._send_request("GET", "login/"))  # sets the CSRF cookie
        response = self._send_request("POST", "login/", data=self._credentials)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            raise InputError(f"{self.host} refused the username or password. Check them.")
        self._parse_content(response)

    def pull_submission(self) -> XQueueSubmission | None:
        """Return the next submission, or None if the queue is empty."""
        query = {"queue_name": self._queue_name}
        response = self._send_authenticated("GET", "get_submission/", params=query)
        if response.status_code == HTTPStatus.FORBIDDEN:
            raise InputError(
                f"The user may not read queues on {self.host}. Put it in the group xqueue."
            )
        if (content := self._parse_content(response)) is None:
            return None
        try:
            return _parse_submission(content)
        except ValidationError, ValueError, LookupError, TypeError:
            raise XQueueRejectedError(
                f"{self.host} sent a submission that is not in XQueue's form."
            ) from None

    def put_result(self, submission: XQueueSubmission, result: XQueueResult) -> None:
        """Post `result` for `submission`, or raise `XQueueRejectedError`."""
        body = {"correct": bool(result.fraction), "score": result.fraction, "msg": result.message}
        form = {"xqueue_header": submission.header, "xqueue_body": json.dumps(body)}
        if self._parse_content(self._send_authenticated("POST", "put_result/", data=form)) is None:
            raise XQueueRejectedError(f"{self.host} did not take the result.")

    def _send_authenticated(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self._send_request(method, path, **options)
        if response.status_code in _LOGGED_OUT_STATUSES:
            self.log_in()
            response = self._send_request(method, path, **options)
        return response

    def _send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        headers = {"X-CSRFToken": self._http.cookies.get("csrftoken") or ""}
        try:
            response = self._http.request(method, path, headers=headers, **options)
        except httpx.RequestError as error:
            raise XQueueError(f"No answer from {self.host} ({error}). Check its URL.") from None
        if response.status_code in _UNAVAILABLE_STATUSES:
            raise XQueueError(f"{self.host} is busy or down: it answered {response.status_code}.")
        return response

    def _parse_content(self, response: httpx.Response) -> Any:
        """Return the reply's `content`, or None if its `return_code` is not 0."""
        try:
            reply = response.raise_for_status().json()
            return None if reply["return_code"] else reply["content"]
        except httpx.HTTPStatusError, ValueError, LookupError, TypeError:
            raise XQueueRejectedError(
                f"{self.host} answered {response.status_code} at {response.url.path}, "
                "which is not what a working XQueue does."
            ) from None


def _parse_submission(content: str) -> XQueueSubmission:
    envelope = json.loads(content)
    # Unlike pydantic's parser, `json` accepts a lone surrogate, as of a truncated emoji.
    body = _SubmissionBody.model_validate(json.loads(envelope["xqueue_body"]))
    header = envelope["xqueue_header"]
    return XQueueSubmission(
        header=header,
        submission_id=str(_SubmissionHeader.model_validate_json(header).submission_id),
        grader=body.grader_payload.grader,
        student_id=body.student_info.anonymous_student_id,
        response=body.student_response,
        has_files=bool(json.loads(envelope.get("xqueue_files") or "{}")),
    )
