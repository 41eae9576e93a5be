"""Batch concurrent requests into one call, and so into one query or commit."""

import asyncio
from collections.abc import Callable, Sequence

from fastapi.concurrency import run_in_threadpool


class RequestBatcher[Item, Result]:
    """Batches the items that arrive while the previous batch is being handled, with no timer."""

    def __init__(
        self,
        handle_batch: Callable[[list[Item]], Sequence[Result]],
        get_max_batch_size: Callable[[], int],
    ) -> None:
        """Create the batcher.

        Args:
            handle_batch: Runs in a thread, and returns one result for each item.
            get_max_batch_size: Called before each batch is formed.
        """
        self._handle_batch, self._get_max_batch_size = handle_batch, get_max_batch_size
        self._pending: list[tuple[Item, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        """Return the result for `item`, or raise what its batch raised."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._pending.append((item, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._process_pending())
        return await asyncio.shield(future)  # cancelling a request must not cancel `future`

    async def _process_pending(self) -> None:
        while batch := self._pending[: self._get_max_batch_size()]:
            del self._pending[: len(batch)]
            try:
                results = await run_in_threadpool(self._handle_batch, [item for item, _ in batch])
            except Exception as error:
                for _, future in batch:
                    future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    future.set_result(result)
