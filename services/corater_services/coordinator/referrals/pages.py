"""The pages for referrals: the open ones, one with its highlighted text, and resolving it."""

from typing import Annotated

from fastapi import Request, Response
from pydantic import Field

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.tables import MAX_BIG_INTEGER
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.web import forms
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import QueryRowId, inject, require
from corater_services.coordinator.web.rendering import create_page_router, redirect, render_page
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.referrals import ResolveReferralRequest

type _ReferralService = Annotated[ReferralService, inject(ReferralService)]
type _ReferralKey = Annotated[ApiKey, require(permissions.can_view_referrals)]

_MAX_LISTED_REFERRALS = 100

router = create_page_router()


class _ResolveReferralForm(ResolveReferralRequest):
    id: int = Field(ge=0, le=MAX_BIG_INTEGER)


@router.get("/referrals")
def show_open_referrals(
    request: Request, referrals: _ReferralService, key: _ReferralKey
) -> Response:
    """List the oldest open referrals of each kind."""
    open_referrals = referrals.list_open_referrals(key, _MAX_LISTED_REFERRALS)
    return render_page(
        request,
        "referrals/referrals.html",
        stats_by_kind=open_referrals.stats,
        welfare_referrals=open_referrals.welfare,
        similar_groups=open_referrals.similar_groups,
    )


@router.get("/referral", dependencies=[limit_concurrency(ConcurrencyGroup.EXPLANATION)])
def show_referral(
    request: Request, referrals: _ReferralService, key: _ReferralKey, id: QueryRowId
) -> Response:
    """Show the referral `id` with its essay's text, and the other referrals of its group."""
    referral = referrals.get_referral_detail(key, id)
    group_members = []
    if referral.group:
        group_members = referrals.list_group_members(key, referral.group, _MAX_LISTED_REFERRALS)
    return render_page(
        request, "referrals/referral.html", referral=referral, group_members=group_members
    )


@router.post("/referral/resolve")
def resolve_referral(
    referrals: _ReferralService,
    key: Annotated[ApiKey, require(permissions.can_resolve_referrals)],
    form: forms.SessionForm,
) -> Response:
    """Resolve the referral that the form names."""
    resolve_form = forms.parse_form(_ResolveReferralForm, form)
    referrals.resolve_referral(key, resolve_form.id, resolve_form)
    return redirect("/referrals")
