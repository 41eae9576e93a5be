"""The errors with which the service rejects a request, and their JSON body."""

from corater.errors import CoraterError
from corater.schema.record import Record


class ErrorResponse(Record):
    """The body of an error response."""

    detail: str
    code: str
    after: int | None = None
    """Only with `cursor_ahead`: the cursor to read again from."""


class ApiError(CoraterError):
    """A rejected request. Each subclass has an HTTP `status` and a stable `code`."""

    status: int
    code: str


class UnauthenticatedError(ApiError):
    status, code = 401, "unauthenticated"


class ForbiddenError(ApiError):
    status, code = 403, "forbidden"


class NotFoundError(ApiError):
    status, code = 404, "not_found"


class ConflictError(ApiError):
    status, code = 409, "conflict"


class NotAcceptedError(ConflictError):
    """The model fails acceptance, and has not been forced."""

    code = "not_accepted"


class SittingClosedError(ConflictError):
    code = "sitting_closed"


class ScaleChangedError(ConflictError):
    """A rating was made on a scale that the essay no longer has."""

    code = "scale_changed"


class CursorAheadError(ConflictError):
    """A consumer of the feed has seen changes that the ledger has lost."""

    code = "cursor_ahead"

    def __init__(self, after: int) -> None:
        """Tell the consumer to continue from the revision `after`."""
        super().__init__(
            f"The ledger went back to revision {after}, as after a restore or a failover. Forget "
            f"the changes that you were given after it, and read again from {after}."
        )
        self.after = after


class PayloadTooLargeError(ApiError):
    status, code = 413, "too_large"


class InvalidRequestError(ApiError):
    status, code = 422, "invalid"


class UnknownPromptError(InvalidRequestError):
    code = "unknown_prompt"


class RetryableError(ApiError):
    """The same request can succeed after `retry_after_seconds`."""

    retry_after_seconds = 2


class BacklogFullError(RetryableError):
    status, code, retry_after_seconds = 429, "backlog_full", 5


class UnavailableError(RetryableError):
    status, code = 503, "unavailable"


class StandbyError(UnavailableError):
    """This coordinator is not the leader."""

    code = "standby"

    def __init__(self) -> None:
        super().__init__("This coordinator does not hold the ledger. Use the one that is ready.")
