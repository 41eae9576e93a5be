"""Looking up essays, their histories and the feed, within the limits of an API key."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial

from fastapi.concurrency import run_in_threadpool

from corater.schema.outcome import Outcome, Status
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import audit_queries, change_log, long_polling
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays.long_polling import LongPollRegistry
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.essays.request_batcher import RequestBatcher
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import NotFoundError
from corater_services.schemas.essays import AuditLogPage, EssayHistory, LookupResponse
from corater_services.schemas.submissions import MAX_BATCH_SIZE

_RECENT_CHANGE_COUNT = 200
"""How many changes at the end of the feed are searched for recent outcomes."""


class EssayService:
    """Looks up essays, treating any that a key may not see as missing. Callers check the role."""

    def __init__(self, database: Database, long_polls: LongPollRegistry) -> None:
        """Read from `database`, and wait for its commits through `long_polls`."""
        self._database = database
        self._long_polls = long_polls
        # The long polls that one commit wakes share one query.
        self._essay_batcher: RequestBatcher[str, Essay | None] = RequestBatcher(
            self._fetch_essays, lambda: MAX_BATCH_SIZE
        )

    def get_essay(self, key: ApiKey, essay_id: str) -> Essay:
        """Return the essay `essay_id`, or raise `NotFoundError` unless `key` may see it."""
        return _require_visible(key, essay_id, self._fetch_essays([essay_id])[0])

    def find_essays(self, key: ApiKey, essay_ids: Collection[str]) -> dict[str, Essay]:
        """Return the essays with `essay_ids` that exist and that `key` may see, by id."""
        essays = self._fetch_essays(essay_ids)
        return {essay.id: essay for essay in essays if essay and _is_visible(key, essay)}

    def look_up_outcomes(self, key: ApiKey, essay_ids: Collection[str]) -> LookupResponse:
        """Return the outcomes of `essay_ids` in order, and the ids that `key` does not find."""
        essays = self.find_essays(key, essay_ids)
        return LookupResponse(
            results=[
                essays[essay_id].to_outcome(key) for essay_id in essay_ids if essay_id in essays
            ],
            missing=[essay_id for essay_id in essay_ids if essay_id not in essays],
        )

    def get_text(self, essay: Essay) -> str | None:
        """Return the text of `essay`, or None if it is erased."""
        with self._database.read() as connection:
            return essay_repository.load_texts(connection, [essay.number]).get(essay.number)

    def get_history(self, key: ApiKey, essay_id: str) -> EssayHistory:
        """Return the changes and audit log entries of the essay `essay_id`, if `key` may see it."""
        essay = self.get_essay(key, essay_id)
        with self._database.read() as connection:
            return EssayHistory(
                changes=change_log.list_essay_changes(connection, essay.number),
                trail=audit_queries.list_entries(connection, essay_id=essay_id),
            )

    def list_audit_entries(self, key: ApiKey, after: int, limit: int) -> AuditLogPage:
        """Return up to `limit` audit log entries that `key` may see, numbered above `after`."""
        with self._database.read() as connection:
            entries = audit_queries.list_entries(connection, after=after, limit=limit, key=key)
        return AuditLogPage(entries=entries, next=entries[-1].number if entries else after)

    def list_recent_outcomes(self, key: ApiKey, limit: int) -> list[Outcome]:
        """Return the outcomes of up to `limit` essays that `key` may see, last changed first.

        Only the feed's last `_RECENT_CHANGE_COUNT` changes are searched, so fewer may be returned.
        """
        with self._database.read() as connection:
            cursor = change_log.find_tail_cursor(connection, _RECENT_CHANGE_COUNT)
        page = change_log.read_page(
            self._database, cursor, _RECENT_CHANGE_COUNT, key.prompts, key.sittings
        )
        latest_by_id: dict[str, Outcome] = {}
        for outcome in map(Outcome.model_validate_json, reversed(page.outcomes)):
            latest_by_id.setdefault(outcome.id, outcome)
        return list(latest_by_id.values())[:limit]

    async def wait_for_verdict(
        self,
        key: ApiKey,
        essay_id: str,
        timeout_seconds: float,
        wait_for_disconnect: Callable[[], Awaitable[object]],
        submit: Callable[[], Awaitable[Essay]] | None = None,
    ) -> Essay:
        """Return an essay as soon as it is not queued, or as it is when the wait ends.

        Args:
            key: The caller's API key.
            essay_id: The essay to wait for.
            timeout_seconds: The longest wait. With 0, the essay is fetched once.
            wait_for_disconnect: Returns when the client has disconnected, which ends the wait.
            submit: Stores the essay and returns it, in place of the first fetch. It runs after the
                wait is registered, so that no change is missed.
        """
        fetch_essay: Callable[[], Awaitable[Essay]] = partial(
            self._fetch_visible_essay, key, essay_id
        )
        # Yields once, so every later call of the lambda falls back to `fetch_essay`.
        first_fetch = iter([submit or fetch_essay])
        return await self._long_polls.wait_until(
            [("essay", essay_id)],
            lambda: next(first_fetch, fetch_essay)(),
            lambda essay: essay.status is not Status.QUEUED,
            timeout_seconds,
            wait_for_disconnect,
        )

    async def wait_for_changes(
        self,
        key: ApiKey,
        *,
        after: int | None,
        limit: int,
        prompt: str | None,
        timeout_seconds: float,
        wait_for_disconnect: Callable[[], Awaitable[object]],
    ) -> change_log.ChangePage:
        """Return the next page of the feed as soon as it is not empty, or when the wait ends.

        Args:
            key: Limits the changes to its prompts and sittings.
            after: The revision to continue from, or None for the latest revision.
            limit: The maximum number of changes.
            prompt: If not None, the only prompt whose changes to return.
            timeout_seconds: The longest wait. With 0, the feed is read once.
            wait_for_disconnect: Returns when the client has disconnected, which ends the wait.
        """
        if prompt:
            key.require_prompt_access(prompt)
        cursor = await run_in_threadpool(self._database.read_revision) if after is None else after
        prompts = [prompt] if prompt else key.prompts
        topics: set[long_polling.Topic] = {("prompt", name) for name in prompts or ()}
        with_referrals = permissions.can_view_referrals(key)

        def read_next_page() -> change_log.ChangePage:
            nonlocal cursor
            page = change_log.read_page(
                self._database, cursor, limit, prompts, key.sittings, with_referrals=with_referrals
            )
            cursor = page.next_cursor
            return page

        return await self._long_polls.wait_until(
            topics or {long_polling.ANY_CHANGE},
            lambda: run_in_threadpool(read_next_page),
            lambda page: bool(page.outcomes),
            timeout_seconds,
            wait_for_disconnect,
        )

    async def _fetch_visible_essay(self, key: ApiKey, essay_id: str) -> Essay:
        return _require_visible(key, essay_id, await self._essay_batcher(essay_id))

    def _fetch_essays(self, essay_ids: Collection[str]) -> list[Essay | None]:
        with self._database.read() as connection:
            essays_by_id = essay_repository.load_by_ids(connection, essay_ids)
        return [essays_by_id.get(essay_id) for essay_id in essay_ids]


def _is_visible(key: ApiKey, essay: Essay) -> bool:
    return permissions.can_view_essay(key, essay.prompt, essay.sitting, essay.referrals)


def _require_visible(key: ApiKey, essay_id: str, essay: Essay | None) -> Essay:
    if essay and _is_visible(key, essay):
        return essay
    raise NotFoundError(f"There is no essay {essay_id!r}.")
