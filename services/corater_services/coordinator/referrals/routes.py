"""Routes for referrals."""

from typing import Annotated

from fastapi import APIRouter

from corater.schema.referral import Referral
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.referrals.service import ReferralService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import (
    Cursor,
    PageSize,
    PathRowId,
    inject,
    require,
)
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.referrals import (
    ReferralDetail,
    ReferralInfo,
    ReferralList,
    ResolveReferralRequest,
)

type _ReferralService = Annotated[ReferralService, inject(ReferralService)]
type _ReferralKey = Annotated[ApiKey, require(permissions.can_view_referrals)]

router = APIRouter(prefix="/v1/referrals", tags=["referrals"])


@router.get("")
def list_referrals(
    referrals: _ReferralService,
    key: _ReferralKey,
    kind: Referral | None = None,
    resolved: bool = False,
    after: Cursor = 0,
    limit: PageSize = 1000,
) -> ReferralList:
    """The open ones, or else the resolved ones, oldest first."""
    return referrals.list_referrals(key, kind, resolved, after, limit)


@router.get("/{id}", dependencies=[limit_concurrency(ConcurrencyGroup.EXPLANATION)])
def get_referral(id: PathRowId, referrals: _ReferralService, key: _ReferralKey) -> ReferralDetail:
    """With the essay's text, and the reason marked in it."""
    return referrals.get_referral_detail(key, id)


@router.post("/{id}/resolve")
def resolve_referral(
    id: PathRowId,
    body: ResolveReferralRequest,
    referrals: _ReferralService,
    key: Annotated[ApiKey, require(permissions.can_resolve_referrals)],
) -> ReferralInfo:
    """Close a referral, or its whole group, with a note. `confirmed` sends the essay to readers."""
    return referrals.resolve_referral(key, id, body)
