"""Every rule of what a key's role allows, as predicates that take the `ApiKey`.

Routes, pages, templates and services call these predicates, and never test a role themselves.
A key's prompt and sitting limits are fields of `ApiKey`: see its `can_access_*` methods,
and `key_filters` for the same limits in SQL.
"""

from collections.abc import Collection

from corater.schema.referral import Referral
from corater_services.schemas.auth import ApiKey, Role
from corater_services.schemas.errors import ForbiddenError


class Permission:
    """A predicate on an API key, which guards routes. `require` raises an error with the reason."""

    def __init__(self, *roles: Role, all_prompts: bool = False, all_sittings: bool = False) -> None:
        """Define who has the permission.

        Args:
            roles: The permitted roles besides `admin`, which has every permission.
            all_prompts: Whether to reject a key that is limited to some prompts.
            all_sittings: Whether to reject a key that is limited to some sittings. Leave it false
                only where the service filters its results by the key's sittings.
        """
        self._roles = (*roles, Role.ADMIN)
        self._needs_all_prompts = all_prompts
        self._needs_all_sittings = all_sittings

    def __call__(self, key: ApiKey) -> bool:
        """Return whether `key` has this permission."""
        return (
            key.role in self._roles
            and not (self._needs_all_prompts and key.prompts is not None)
            and not (self._needs_all_sittings and key.sittings is not None)
        )

    def require(self, key: ApiKey) -> None:
        """Raise a 403 error that gives the reason, unless `key` has this permission."""
        if self(key):
            return
        if key.role not in self._roles:
            roles = " or ".join(self._roles)
            raise ForbiddenError(
                f"This needs a key with the role {roles}, and yours is {key.role}."
            )
        if self._needs_all_prompts and key.prompts is not None:
            raise ForbiddenError("This needs an admin key that is not limited to some prompts.")
        raise ForbiddenError("This concerns every sitting. Use a key that is not limited to some.")


# Essays

can_submit_essays = Permission(Role.SUBMIT)
can_view_outcomes = Permission(Role.SUBMIT)
"""Lookups, the feed, a sitting's results, and an essay's text, explanation and feedback."""
can_get_single_outcome = Permission(Role.SUBMIT, Role.REFER)
can_open_essay_page = Permission(Role.SUBMIT, Role.MONITOR)
can_appeal = Permission(Role.SUBMIT)
can_override = Permission()
can_rescore_essay = Permission()
can_erase_essay = Permission()
can_view_audit_log = Permission()
"""The audit trail, and an essay's history."""


def can_view_essay(
    key: ApiKey, prompt: str, sitting: str | None, referrals: Collection[Referral]
) -> bool:
    """Return whether `key` may know that an essay exists.

    A `refer` key finds only the essays that have a referral.

    Args:
        key: The caller's API key.
        prompt: The name of the essay's prompt.
        sitting: The name of the essay's sitting, or None if it has no sitting.
        referrals: The kinds of referral that the essay has.
    """
    if key.role is Role.REFER and not referrals:
        return False
    return key.can_access_essay(prompt, sitting)


# Ratings

can_rate = Permission(Role.RATE)
"""Claim, rate, release and refer essays."""
can_view_rating_queues = Permission(Role.RATE, Role.MONITOR)
can_view_ratings = Permission(Role.MONITOR)
can_view_rating_details = Permission()
"""A rating's note, which may quote the essay, and each rating's part in the final score."""
can_view_scores_while_rating = Permission()
"""The key can look up any score, so receipts show scores and its holder never rates blind."""
can_correct_any_rating = Permission()
"""Correct a rating, even if another key entered it."""
can_export_ratings = Permission()

# Raters

can_view_raters = Permission(Role.MONITOR, all_sittings=True)
"""Each rater's statistics and ratings, with the agreed scores of the validity essays among them."""
can_invalidate_ratings = Permission(all_sittings=True)
can_manage_validity_essays = Permission(all_sittings=True)
"""Add, view and erase validity essays."""

# Referrals

can_view_referrals = Permission(Role.REFER)
can_resolve_referrals = Permission(Role.REFER)

# Sittings

can_view_sittings = Permission(Role.SUBMIT, Role.MONITOR)
can_manage_sittings = Permission()
"""View what blocks a sitting's closing and who closed it, and request its closing."""
# A form, a total and a report span a sitting's prompts.
can_view_sitting_form = Permission(Role.SUBMIT, Role.MONITOR, all_prompts=True)
can_set_sitting_form = Permission(all_prompts=True)
can_view_candidates = Permission(Role.SUBMIT, all_prompts=True)
can_view_sitting_report = Permission(Role.MONITOR, all_prompts=True)


def can_close_sitting(key: ApiKey) -> bool:
    """Return whether `key` may close a sitting, which spans all prompts."""
    return can_manage_sittings(key) and key.prompts is None


# Prompts, models and the service

can_view_prompts = Permission(Role.SUBMIT, Role.RATE, Role.MONITOR)
can_monitor = Permission(Role.MONITOR, all_sittings=True)
"""Status, metrics, models, policies, agreement and alarms."""
can_manage_prompts = Permission(all_sittings=True)
"""Upload and download models, change a prompt's model, description or policy, and rescore it."""
can_acknowledge_alarms = Permission(all_sittings=True)
can_view_webhook_failures = Permission(Role.MONITOR, all_prompts=True, all_sittings=True)
can_manage_service = Permission(all_prompts=True, all_sittings=True)
"""Manage keys and webhooks, and replay the result stream."""
