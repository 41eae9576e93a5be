"""An essay's states, and which actions each of them allows.

    acceptance -> queued, or straight to undecided if its prompt has no model
    verdict    queued -> decided by the engine, or undecided under an advisory or the policy
    rating     undecided -> decided by raters; a correction can undo that
               decided -> undecided, if an audit rating or a double rating is discrepant
    request    decided -> undecided, when it is sent to raters or its rating is invalidated
    appeal     decided -> under appeal, with its result locked
    rating     under appeal -> decided by the appeal
    override   undecided | decided | under appeal -> decided by the override
    rescore    any but erased -> queued; ratings and locked results apply again after the verdict
    erasure    any -> erased, permanently

Closing a sitting leaves its essays' states unchanged, except that a queued essay gets back the
result that it had before a rescore, or else becomes undecided. `decision` computes the result of
each transition, and the essay repository stores it.
"""

from enum import StrEnum

from corater.schema.outcome import Status
from corater_services.coordinator.essays.repository import Essay
from corater_services.schemas.errors import ConflictError, SittingClosedError


class EssayState(StrEnum):
    """An essay's stage in scoring. Each value appears in error messages."""

    QUEUED = "queued"
    UNDECIDED = "undecided"
    """The essay has neither a final score nor a settled code, and waits for raters."""
    DECIDED = "decided"
    UNDER_APPEAL = "under appeal"
    ERASED = "erased"


class EssayAction(StrEnum):
    """An action that a person can request. Each value appears in error messages and templates."""

    RATE = "read"
    APPEAL = "appeal"
    OVERRIDE = "override"
    RESCORE = "rescore"


_STATES_WITH_VERDICT = {EssayState.UNDECIDED, EssayState.DECIDED, EssayState.UNDER_APPEAL}
_ALLOWED_IN_OPEN_SITTING: frozendict[EssayAction, set[EssayState]] = frozendict(
    {
        EssayAction.RATE: {EssayState.QUEUED, *_STATES_WITH_VERDICT},
        EssayAction.APPEAL: {EssayState.DECIDED},
        EssayAction.OVERRIDE: _STATES_WITH_VERDICT,
        EssayAction.RESCORE: {EssayState.QUEUED, *_STATES_WITH_VERDICT},
    }
)
_ALLOWED_IN_CLOSED_SITTING: frozendict[EssayAction, set[EssayState]] = frozendict(
    {
        EssayAction.RATE: {EssayState.UNDER_APPEAL},
        EssayAction.APPEAL: {EssayState.DECIDED, EssayState.UNDECIDED},
        EssayAction.OVERRIDE: _STATES_WITH_VERDICT,
        EssayAction.RESCORE: set(),
    }
)
_REMEDIES = frozendict(
    {
        EssayState.QUEUED: "Wait for the engine's verdict.",
        EssayState.UNDECIDED: "Wait for its readers, or override it.",
        EssayState.UNDER_APPEAL: "Wait for the appeal's readers, or override it.",
        EssayState.ERASED: "It has no text any more.",
    }
)


def derive_state(essay: Essay) -> EssayState:
    """Return the state that the outcome of `essay` implies."""
    if essay.status is Status.ERASED:
        return EssayState.ERASED
    if essay.status is Status.QUEUED:
        return EssayState.QUEUED
    if essay.appeal_open:
        return EssayState.UNDER_APPEAL
    return EssayState.DECIDED if essay.decided_by else EssayState.UNDECIDED


def is_action_allowed(action: EssayAction, essay: Essay, *, is_sitting_closed: bool) -> bool:
    """Return whether `essay` allows `action`, given `is_sitting_closed`."""
    allowed_states = _ALLOWED_IN_CLOSED_SITTING if is_sitting_closed else _ALLOWED_IN_OPEN_SITTING
    return derive_state(essay) in allowed_states[action]


def require_action_allowed(action: EssayAction, essay: Essay, *, is_sitting_closed: bool) -> None:
    """Raise a 409 error with a remedy unless `essay` allows `action`, given `is_sitting_closed`."""
    if is_action_allowed(action, essay, is_sitting_closed=is_sitting_closed):
        return
    if is_action_allowed(action, essay, is_sitting_closed=False):
        raise SittingClosedError(
            f"The sitting of essay {essay.id!r} is closed, so it takes no {action}. Only an appeal "
            "or an override changes it."
        )
    state = derive_state(essay)
    raise ConflictError(
        f"Essay {essay.id!r} is {state}, so it takes no {action}. {_REMEDIES[state]}"
    )
