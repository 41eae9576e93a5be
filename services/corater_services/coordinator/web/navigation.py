"""Which pages a key is offered in the navigation bar, and which one it starts on."""

from typing import NamedTuple

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.auth.permissions import Permission
from corater_services.schemas.auth import ApiKey, Role


class NavigationLink(NamedTuple):
    """An entry of the navigation bar."""

    path: str
    label: str
    permission: Permission


_NAVIGATION_LINKS = (
    NavigationLink("/", "Overview", permissions.can_monitor),
    NavigationLink("/sittings", "Sittings", permissions.can_view_sittings),
    NavigationLink("/essay", "Essays", permissions.can_open_essay_page),
    NavigationLink("/raters", "Readers", permissions.can_view_raters),
    NavigationLink("/read", "Read", permissions.can_rate),
    NavigationLink("/referrals", "Referrals", permissions.can_view_referrals),
)
_HOME_PATHS = frozendict({Role.RATE: "/read", Role.SUBMIT: "/essay", Role.REFER: "/referrals"})


def list_navigation_links(key: ApiKey) -> list[NavigationLink]:
    """Return the links to the pages that `key` may open."""
    return [link for link in _NAVIGATION_LINKS if link.permission(key)]


def get_home_path(key: ApiKey) -> str | None:
    """Return the page that the role of `key` starts on, or None if that is the overview."""
    return _HOME_PATHS.get(key.role)
