"""Which request paths belong to the API, and which to the pages."""

HEALTH_PATHS = ("/healthz", "/readyz")
"""Paths that need no key, and that a standby also serves."""
API_PATH_PREFIXES = ("/v1/", "/metrics", "/openapi.json")
"""Prefixes of the paths that need a bearer key."""


def is_page_path(path: str) -> bool:
    """Return whether `path` is outside the API and the health checks."""
    return not path.startswith((*API_PATH_PREFIXES, *HEALTH_PATHS))
