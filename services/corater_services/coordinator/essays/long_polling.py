"""Wake the requests that long-poll an essay or the feed, when a commit changes an outcome."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Literal

type Topic = tuple[Literal["essay", "prompt", "any"], str]
"""What a request waits on: an essay by id, a prompt by name, or `ANY_CHANGE`."""
ANY_CHANGE: Topic = "any", ""


class LongPollRegistry:
    """The waiting requests, by topic. Any thread may notify them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: dict[Topic, set[Callable[[], object]]] = defaultdict(set)
        self._is_closed = False

    def notify(self, prompts_by_essay_id: Mapping[str, str]) -> None:
        """Wake the requests that wait on the changed essays in `prompts_by_essay_id`."""
        essay_topics: list[Topic] = [("essay", essay_id) for essay_id in prompts_by_essay_id]
        prompt_topics: list[Topic] = [
            ("prompt", prompt) for prompt in set(prompts_by_essay_id.values())
        ]
        self._wake_topics([ANY_CHANGE, *essay_topics, *prompt_topics])

    def notify_all(self) -> None:
        """Wake every waiting request."""
        self._wake_topics(list(self._waiters))

    def close(self) -> None:
        """Make every present and future wait return at once, because the server is stopping."""
        self._is_closed = True
        self.notify_all()

    async def wait_until[Result](
        self,
        topics: Collection[Topic],
        fetch: Callable[[], Awaitable[Result]],
        is_done: Callable[[Result], bool],
        timeout_seconds: float,
        wait_for_disconnect: Callable[[], Awaitable[object]],
    ) -> Result:
        """Fetch a result now, and again at each change, until `is_done` returns true.

        Args:
            topics: What to watch for changes.
            fetch: Returns the current result.
            is_done: Returns whether a result ends the wait.
            timeout_seconds: The longest time to wait.
            wait_for_disconnect: Returns once the client has disconnected, which also ends the wait.

        Returns:
            The last result fetched, whether or not it satisfies `is_done`.
        """
        loop, change_event = asyncio.get_running_loop(), asyncio.Event()
        deadline, disconnect_task = loop.time() + timeout_seconds, None

        def wake() -> None:
            loop.call_soon_threadsafe(change_event.set)

        with self._lock:
            for topic in topics:
                self._waiters[topic].add(wake)
        try:
            while (
                not is_done(result := await fetch())
                and loop.time() < deadline
                and not self._is_closed
            ):
                if disconnect_task is None:
                    disconnect_task = asyncio.ensure_future(wait_for_disconnect())
                    disconnect_task.add_done_callback(lambda _: change_event.set())
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await change_event.wait()
                change_event.clear()
                if disconnect_task.done():
                    break
            return result
        finally:
            if disconnect_task:
                disconnect_task.cancel()
            with self._lock:
                for topic in topics:
                    self._waiters[topic].discard(wake)
                    if not self._waiters[topic]:
                        del self._waiters[topic]

    def _wake_topics(self, topics: Iterable[Topic]) -> None:
        with self._lock:
            for wake in {wake for topic in topics for wake in self._waiters.get(topic, ())}:
                wake()
