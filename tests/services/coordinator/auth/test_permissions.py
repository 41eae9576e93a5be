"""The permission rules, against the roles that the manual gives for each action.

The expected values come from docs/api.md, pages.md, drift.md, readers.md, referrals.md and
sittings.md.
"""

import pytest

from corater.schema.referral import Referral
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.auth.permissions import Permission
from corater_services.coordinator.web.navigation import list_navigation_links
from corater_services.schemas.auth import ApiKey, Role
from corater_services.schemas.errors import ForbiddenError

# "x" in a role's column: it is allowed. "x" in the last two columns: an admin key is still allowed
# when it is limited to some prompts, or to some sittings.
PERMISSION_TABLE = """
permission                      submit  rate  monitor  refer  admin  prompts  sittings
can_submit_essays               x       -     -        -      x      x        x
can_view_outcomes               x       -     -        -      x      x        x
can_get_single_outcome          x       -     -        x      x      x        x
can_open_essay_page             x       -     x        -      x      x        x
can_appeal                      x       -     -        -      x      x        x
can_override                    -       -     -        -      x      x        x
can_rescore_essay               -       -     -        -      x      x        x
can_erase_essay                 -       -     -        -      x      x        x
can_view_audit_log              -       -     -        -      x      x        x
can_rate                        -       x     -        -      x      x        x
can_view_rating_queues          -       x     x        -      x      x        x
can_view_ratings                -       -     x        -      x      x        x
can_view_rating_details         -       -     -        -      x      x        x
can_view_scores_while_rating    -       -     -        -      x      x        x
can_correct_any_rating          -       -     -        -      x      x        x
can_export_ratings              -       -     -        -      x      x        x
can_view_raters                 -       -     x        -      x      x        -
can_invalidate_ratings          -       -     -        -      x      x        -
can_manage_validity_essays      -       -     -        -      x      x        -
can_view_referrals              -       -     -        x      x      x        x
can_resolve_referrals           -       -     -        x      x      x        x
can_view_sittings               x       -     x        -      x      x        x
can_manage_sittings             -       -     -        -      x      x        x
can_close_sitting               -       -     -        -      x      -        x
can_view_sitting_form           x       -     x        -      x      -        x
can_set_sitting_form            -       -     -        -      x      -        x
can_view_candidates             x       -     -        -      x      -        x
can_view_sitting_report         -       -     x        -      x      -        x
can_view_prompts                x       x     x        -      x      x        x
can_monitor                     -       -     x        -      x      x        -
can_manage_prompts              -       -     -        -      x      x        -
can_acknowledge_alarms          -       -     -        -      x      x        -
can_view_webhook_failures       -       -     x        -      x      -        -
can_manage_service              -       -     -        -      x      -        -
"""
HEADER, *ROWS = (line.split() for line in PERMISSION_TABLE.strip().splitlines())


def make_key(role, **limits):
    return ApiKey(id="1", name="test", role=role, created_at=0, **limits)


KEYS_BY_COLUMN = {role.value: make_key(role) for role in Role} | {
    "prompts": make_key(Role.ADMIN, prompts=("p",)),
    "sittings": make_key(Role.ADMIN, sittings=("s",)),
}


def test_the_table_covers_every_permission_and_role():
    predicate_names = {name for name in vars(permissions) if name.startswith("can_")}
    assert {row[0] for row in ROWS} == predicate_names - {"can_view_essay"}
    assert set(HEADER[1:]) == set(KEYS_BY_COLUMN)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_a_permission_allows_exactly_the_documented_keys(row):
    predicate = getattr(permissions, row[0])
    for column, cell in zip(HEADER[1:], row[1:], strict=True):
        key, is_allowed = KEYS_BY_COLUMN[column], cell == "x"
        assert predicate(key) is is_allowed, column
        if isinstance(predicate, Permission) and is_allowed:
            predicate.require(key)
        elif isinstance(predicate, Permission):
            with pytest.raises(ForbiddenError):
                predicate.require(key)


@pytest.mark.parametrize(
    ("permission", "key", "expected_message"),
    [
        (
            permissions.can_view_sittings,
            make_key(Role.RATE),
            "the role submit or monitor or admin, and yours is rate",
        ),
        (permissions.can_monitor, make_key(Role.RATE, sittings=("s",)), "yours is rate"),
        (permissions.can_monitor, make_key(Role.MONITOR, sittings=("s",)), "every sitting"),
        (
            permissions.can_manage_service,
            make_key(Role.ADMIN, prompts=("p",), sittings=("s",)),
            "not limited to some prompts",
        ),
    ],
)
def test_a_rejection_names_the_first_rule_that_fails(permission, key, expected_message):
    with pytest.raises(ForbiddenError, match=expected_message):
        permission.require(key)


@pytest.mark.parametrize(
    ("key", "sitting", "referrals", "is_visible"),
    [
        (make_key(Role.SUBMIT), None, (), True),
        (make_key(Role.REFER), None, (), False),
        (make_key(Role.REFER), None, (Referral.SIMILAR,), True),
        (make_key(Role.REFER, prompts=("other",)), None, (Referral.WELFARE,), False),
        (make_key(Role.ADMIN, prompts=("p",)), "s", (), True),
        (make_key(Role.ADMIN, sittings=("s",)), "s", (), True),
        (make_key(Role.ADMIN, sittings=("s",)), "other", (), False),
        (make_key(Role.ADMIN, sittings=("s",)), None, (), False),
    ],
)
def test_an_essay_is_visible_only_within_the_keys_limits(key, sitting, referrals, is_visible):
    assert permissions.can_view_essay(key, "p", sitting, referrals) is is_visible


@pytest.mark.parametrize(
    ("column", "expected_labels"),
    [
        ("submit", "Sittings Essays"),
        ("rate", "Read"),
        ("monitor", "Overview Sittings Essays Readers"),
        ("refer", "Referrals"),
        ("admin", "Overview Sittings Essays Readers Read Referrals"),
        ("sittings", "Sittings Essays Read Referrals"),
    ],
)
def test_the_navigation_bar_offers_only_the_pages_that_a_key_may_open(column, expected_labels):
    links = list_navigation_links(KEYS_BY_COLUMN[column])
    assert [link.label for link in links] == expected_labels.split()


def test_an_empty_limit_allows_nothing_rather_than_everything():
    no_prompts_key = make_key(Role.ADMIN, prompts=())
    no_sittings_key = make_key(Role.ADMIN, sittings=())
    for key in (no_prompts_key, no_sittings_key):
        assert not permissions.can_view_essay(key, "p", "s", ())
        assert not permissions.can_manage_service(key)
