"""The route for the style sheet, the scripts and the icon, which needs no session."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Response

from corater_services.schemas.errors import NotFoundError

_MEDIA_TYPES = frozendict(
    {
        "pages.css": "text/css",
        "reading.js": "text/javascript",
        "refresh.js": "text/javascript",
        "icon.svg": "image/svg+xml",
    }
)
_ASSET_HEADERS = frozendict(
    {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
)

router = APIRouter(include_in_schema=False)


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    """Serve the static file `name`."""
    if name not in _MEDIA_TYPES:
        raise NotFoundError("There is no such file.")
    return Response(_read_asset(name), media_type=_MEDIA_TYPES[name], headers=_ASSET_HEADERS)


@cache
def get_asset_url(name: str) -> str:
    """Return the URL of the static file `name`, with a content hash for cache busting."""
    return f"/static/{name}?v={hashlib.sha256(_read_asset(name)).hexdigest()[:12]}"


@cache
def _read_asset(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()
