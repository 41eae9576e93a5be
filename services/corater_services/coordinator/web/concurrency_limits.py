"""Limits on how many slow requests of each kind run at once. Waiting requests hold no thread.

All routes share one thread pool. If slow requests took every thread, a live essay would wait too.
"""

import asyncio
from collections.abc import AsyncIterator
from enum import Enum, auto
from typing import Any

from fastapi import Depends, Request

from corater_services.schemas.errors import UnavailableError


class ConcurrencyGroup(Enum):
    """A kind of slow request. The requests of a group share one semaphore."""

    EXPLANATION = auto()
    UPLOAD = auto()
    BULK_WRITE = auto()
    REQUEUE = auto()
    REPORT = auto()
    DOWNLOAD = auto()


_MAX_CONCURRENT_REQUESTS = frozendict(
    {
        ConcurrencyGroup.EXPLANATION: 1,
        ConcurrencyGroup.UPLOAD: 1,
        ConcurrencyGroup.BULK_WRITE: 4,
        ConcurrencyGroup.REQUEUE: 2,
        ConcurrencyGroup.REPORT: 2,
        ConcurrencyGroup.DOWNLOAD: 1,
    }
)


def create_semaphores() -> dict[ConcurrencyGroup, asyncio.Semaphore]:
    """Create one application's semaphores, to be stored as `app.state.semaphores`."""
    return {group: asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS[group]) for group in ConcurrencyGroup}


def get_semaphore(request: Request, group: ConcurrencyGroup) -> asyncio.Semaphore:
    """Return the semaphore of `group` in the application that is serving `request`."""
    semaphore: asyncio.Semaphore = request.app.state.semaphores[group]
    return semaphore


def limit_concurrency(group: ConcurrencyGroup) -> Any:
    """Return a dependency that holds the semaphore of `group` while the route function runs."""

    async def hold_semaphore(request: Request) -> AsyncIterator[None]:
        async with get_semaphore(request, group):
            if request.method == "GET" and await request.is_disconnected():
                raise UnavailableError("The client left before its turn.")
            yield

    return Depends(hold_semaphore, scope="function")
