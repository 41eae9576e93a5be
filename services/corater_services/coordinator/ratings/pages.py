"""The raters' pages, and the forms for an appeal and an override.

The session's API key identifies the rater. Each rating form includes the essay id and the scale,
and ratings are idempotent, so a form that is sent twice or late cannot score another essay.
"""

import base64
from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated

from fastapi import Request, Response

from corater.schema.record import Record
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.auth.session_service import Session
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.ratings.blanks import has_embedded_media
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.ratings.validity_service import ValidityService
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.web import forms
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.coordinator.web.formats import format_score
from corater_services.coordinator.web.rendering import create_page_router, redirect, render_page
from corater_services.coordinator.web.sessions import Cookie, CurrentSession, get_cookie, set_cookie
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name, Note
from corater_services.schemas.errors import ApiError, ConflictError, InvalidRequestError
from corater_services.schemas.ratings import AssignedEssay, EssayRead, RatingReceipt, RecentRating
from corater_services.schemas.referrals import CreateReferralRequest
from corater_services.schemas.sittings import AppealRequest, OverrideRequest

type _EssayService = Annotated[EssayService, inject(EssayService)]
type _RatingService = Annotated[RatingService, inject(RatingService)]
type _RaterKey = Annotated[ApiKey, require(permissions.can_rate)]

_CORRECTION_FIELD = "again"
"""A form has this field if its essay was reopened to correct a rating."""

router = create_page_router()


class _PromptFilterForm(Record):
    prompt: Name | None = None
    """The only prompt whose essays the rater has asked for."""


class _EssayForm(_PromptFilterForm):
    id: Name


class _SkipForm(_EssayForm):
    reason: Note | None = None


class _AppealForm(AppealRequest):
    id: Name


class _OverrideForm(OverrideRequest):
    id: Name


class _LastAction(Record):
    """The rater's last rating or skip, kept in a signed cookie so the ledger has none to erase."""

    id: str
    """The essay's id."""
    receipt: RatingReceipt | None = None
    """None if the rater skipped the essay."""


@router.get("/read")
def show_rater_dashboard(
    request: Request,
    ratings: _RatingService,
    session: CurrentSession,
    key: _RaterKey,
    prompt: Name | None = None,
) -> Response:
    """Show the queues, with `prompt` selected, and the rater's recent ratings."""
    return render_page(
        request,
        "ratings/rater_dashboard.html",
        recent_ratings=ratings.queue.list_recent_ratings(key, session.rater),
        queues=ratings.queue.list_queue_stats(key),
        unqualified_prompts=ratings.queue.list_unqualified_prompts(key, session.rater),
        prompt_filter=prompt,
    )


@router.post("/read")
def start_rating(_key: _RaterKey, form: forms.SessionForm) -> Response:
    """Redirect to the first essay of the prompt that the form selects, or of any prompt."""
    prompt_filter = forms.parse_form(_PromptFilterForm, {"prompt": form.get("prompt")}).prompt
    return redirect("/read/next", prompt=prompt_filter)


@router.get("/read/next")
def show_next_essay(
    request: Request,
    ratings: _RatingService,
    session: CurrentSession,
    key: _RaterKey,
    prompt: Name | None = None,
) -> Response:
    """Claim and show the rater's next essay, on `prompt` if that is not None."""
    # A link on another site must not be able to claim an essay.
    if forms.is_cross_origin(request):
        return redirect("/read", prompt=prompt)
    assigned_essay = ratings.queue.claim_next_essay(key, session.rater, prompt)
    last_action = _load_last_action(request, session)
    return _render_rating_page(request, assigned_essay, prompt, last_action=last_action)


@router.get("/read/again")
def reopen_essay(
    request: Request,
    ratings: _RatingService,
    session: CurrentSession,
    key: _RaterKey,
    id: Name,
    prompt: Name | None = None,
) -> Response:
    """Show the essay `id` with its rating filled in, and keep `prompt` as the rater's filter."""
    assigned_essay, rating = ratings.queue.load_rated_essay(key, session.rater, id)
    return _render_rating_page(
        request, assigned_essay, prompt, field_values=_to_field_values(rating)
    )


@router.post("/read/score")
def submit_rating(
    request: Request,
    ratings: _RatingService,
    session: CurrentSession,
    key: _RaterKey,
    form: forms.SessionForm,
) -> Response:
    """Record the form's rating and redirect to the next essay, or render the error."""
    essay_form = _parse_essay_form(form)
    try:
        receipt = ratings.add_rating(key, _parse_rating(form, essay_form.id, session.rater))
    except (InvalidRequestError, ConflictError) as error:
        assigned_essay: AssignedEssay | None
        if _CORRECTION_FIELD in form:
            assigned_essay, _ = ratings.queue.load_rated_essay(key, session.rater, essay_form.id)
        else:
            assigned_essay = ratings.queue.claim_next_essay(key, session.rater, essay_form.prompt)
        # Refill the form only after a validation error, and only if the same essay is shown.
        is_same_essay = assigned_essay is not None and assigned_essay.id == essay_form.id
        return _render_rating_page(
            request,
            assigned_essay,
            essay_form.prompt,
            field_values=form if isinstance(error, InvalidRequestError) and is_same_essay else None,
            error=error,
            rejected_id=essay_form.id,
        )
    last_action = _LastAction(id=essay_form.id, receipt=receipt)
    return _redirect_to_next_essay(request, session, essay_form.prompt, last_action)


@router.post("/read/skip")
def skip_essay(
    request: Request,
    ratings: _RatingService,
    session: CurrentSession,
    key: _RaterKey,
    form: forms.SessionForm,
) -> Response:
    """Release the form's essay to other raters, and redirect to the next essay."""
    skip_form = forms.parse_form(_SkipForm, form)
    ratings.queue.release_essay(key, session.rater, skip_form.id, skip_form.reason)
    return _redirect_to_next_essay(request, session, skip_form.prompt, _LastAction(id=skip_form.id))


@router.post("/read/refer")
def create_referral(
    request: Request,
    essays: _EssayService,
    ratings: _RatingService,
    referrals: Annotated[ReferralService, inject(ReferralService)],
    validity: Annotated[ValidityService, inject(ValidityService)],
    session: CurrentSession,
    key: _RaterKey,
    form: forms.SessionForm,
) -> Response:
    """Refer the form's essay, and show it again so that it can be rated."""
    essay_form = _parse_essay_form(form)
    fields = {"essay_id": essay_form.id, "kind": form.get("kind"), "reason": form.get("reason")}
    referral = forms.parse_form(CreateReferralRequest, fields)
    if not validity.intercept_referral(key, referral):
        referrals.create_referral(key, essays.get_essay(key, referral.essay_id), referral)
    assigned_essay: AssignedEssay | None
    if _CORRECTION_FIELD in form:
        assigned_essay, rating = ratings.queue.load_rated_essay(key, session.rater, essay_form.id)
    else:
        assigned_essay = ratings.queue.claim_next_essay(key, session.rater, essay_form.prompt)
        rating = None
    # No redirect: a proxy would log a URL that named the referred essay.
    return _render_rating_page(
        request,
        assigned_essay,
        essay_form.prompt,
        field_values=_to_field_values(rating),
        referred_id=essay_form.id,
    )


@router.post("/essay/appeal")
def appeal_result(
    essays: _EssayService,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_appeal)],
    form: forms.SessionForm,
) -> Response:
    """Open an appeal on the form's essay, and redirect to the essay's page."""
    appeal = forms.parse_form(_AppealForm, form)
    ratings.appeals.open_appeal(essays.get_essay(key, appeal.id), appeal.reason, actor=key.actor)
    return redirect("/essay", id=appeal.id)


@router.post("/essay/override")
def override_result(
    essays: _EssayService,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_override)],
    form: forms.SessionForm,
) -> Response:
    """Set the final score of the form's essay, and redirect to the essay's page."""
    fields = forms.parse_rating_values(form) | {"id": form.get("id"), "reason": form.get("reason")}
    override = forms.parse_form(_OverrideForm, fields)
    ratings.appeals.override_result(essays.get_essay(key, override.id), override, actor=key.actor)
    return redirect("/essay", id=override.id)


def _parse_essay_form(form: Mapping[str, str]) -> _EssayForm:
    return forms.parse_form(_EssayForm, {"id": form.get("id"), "prompt": form.get("prompt")})


def _parse_rating(form: Mapping[str, str], essay_id: str, rater: str) -> EssayRead:
    fields = {
        "id": essay_id,
        "rater": rater,
        "note": form.get("note"),
        **forms.parse_rating_values(form),
        "scale": forms.parse_prefixed_numbers(form, "scale:") or None,
    }
    return forms.parse_form(EssayRead, fields)


def _to_field_values(rating: RecentRating | None) -> dict[str, str]:
    if rating is None:
        return {}
    scores = {"score": rating.score}
    scores |= {f"trait:{trait}": score for trait, score in rating.traits.items()}
    values = {field: format_score(score) for field, score in scores.items() if score is not None}
    return values | {"code": rating.code or "", "note": rating.note or ""}


def _render_rating_page(
    request: Request,
    assigned_essay: AssignedEssay | None,
    prompt_filter: str | None,
    *,
    field_values: Mapping[str, str] | None = None,
    last_action: _LastAction | None = None,
    referred_id: str | None = None,
    rejected_id: str | None = None,
    error: ApiError | None = None,
) -> Response:
    """Render an essay to rate, or the page for an empty queue.

    Args:
        request: The request to answer.
        assigned_essay: The essay and its instructions, or None if no essay waits.
        prompt_filter: The only prompt whose essays the rater has asked for, if any.
        field_values: The initial values of the form's fields, by name.
        last_action: The rating or skip to confirm.
        referred_id: The essay whose referral to confirm.
        rejected_id: The essay whose rating was rejected.
        error: Why that rating was rejected. It sets the response's status.
    """
    return render_page(
        request,
        "ratings/rating_form.html",
        error.status if error else HTTPStatus.OK,
        assigned_essay=assigned_essay,
        prompt_filter=prompt_filter,
        has_embedded_media=assigned_essay is not None and has_embedded_media(assigned_essay.text),
        field_values=field_values or {},
        last_action=last_action,
        referred_id=referred_id,
        rejected_id=rejected_id,
        error=error,
    )


def _redirect_to_next_essay(
    request: Request, session: Session, prompt_filter: str | None, last_action: _LastAction
) -> Response:
    response = redirect("/read/next", prompt=prompt_filter)
    encoded_action = base64.urlsafe_b64encode(last_action.model_dump_json().encode()).decode()
    signature = session.sign(f"done {encoded_action}")
    set_cookie(request, response, Cookie.RECEIPT, f"{encoded_action}.{signature}")
    return response


def _load_last_action(request: Request, session: Session) -> _LastAction | None:
    encoded_action, _, signature = get_cookie(request, Cookie.RECEIPT).partition(".")
    if not session.is_valid_signature(f"done {encoded_action}", signature):
        return None
    return _LastAction.model_validate_json(base64.urlsafe_b64decode(encoded_action))
