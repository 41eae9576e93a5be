"""The notifications at the top of the overview: everything that needs a person's attention."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from corater.schema.referral import Referral
from corater.schema.stage import Stage
from corater_services.coordinator.dashboard.prompt_rows import PromptRow
from corater_services.coordinator.referrals.repository import OpenReferralStats
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.web.formats import build_url, format_count, format_duration
from corater_services.schemas.status import ServiceStatus
from corater_services.schemas.webhooks import Subscription

type NotificationSeverity = Literal["bad", "warn"]
"""Each value is also the CSS class of the notification's badge."""

_SLOW_BACKLOG_SECONDS = 15 * 60
"""The wait for a score at which the Prometheus alert CoraterBacklogAgeing fires too."""
_MAX_LISTED_ITEMS = 5
_ATTENTION_FILTER_URL = build_url("/", attention=1) + "#prompts"


class NotificationLink(NamedTuple):
    """A link in a notification."""

    text: str
    url: str
    note: str = ""
    """Shown in parentheses after the link."""


class Notification(NamedTuple):
    """One problem."""

    severity: NotificationSeverity
    label: str
    text: str
    """What is wrong, and what to do about it."""
    links: Sequence[NotificationLink] = ()
    command: str = ""
    """A shell command to diagnose or fix the problem."""
    subject: NotificationLink | None = None
    """A link to the affected prompt, if there is exactly one. It is shown before `text`."""


def report_open_referrals(
    stats_by_kind: Mapping[Referral, OpenReferralStats],
) -> Iterator[Notification]:
    """Yield a notification for each kind of referral in `stats_by_kind`."""
    for kind, stats in stats_by_kind.items():
        subject = "1 referral is" if stats.total == 1 else f"{stats.total:,} referrals are"
        max_age = format_duration(time.time() - stats.oldest_raised_at)
        text = f"{subject} open, the oldest for {max_age}."
        severity: NotificationSeverity = "bad" if kind is Referral.WELFARE else "warn"
        link = NotificationLink("See the referrals", "/referrals")
        yield Notification(severity, kind.capitalize(), text, [link])


def report_service_problems(status: ServiceStatus, settings: Settings) -> Iterator[Notification]:
    """Yield the problems that `status` shows. `settings` decide how to start a missing worker."""
    if not status.ledger_up:
        text = "The ledger takes no writes, so no essay is accepted or scored."
        yield Notification("bad", "Ledger down", f"{text} Check its server and disk.")
    if not status.connected:
        text = "The queues cannot be reached. Essays are still accepted, and wait in the ledger."
        remedy = "Check Redis." if status.mode == "redis" else "See the coordinator's log."
        yield Notification("bad", "Not connected", f"{text} {remedy}")
    elif stages := [name for name, stage in status.stages.items() if not stage.workers]:
        yield _report_missing_workers(stages, settings)
    for release, worker_count in status.other_releases.items():
        workers = format_count(worker_count, "worker")
        text = f"corater {release} runs on {workers}, which will take no work."
        yield Notification("bad", "Another release", f"{text} Give all the coordinator's release.")
    if status.oldest_seconds > _SLOW_BACKLOG_SECONDS:
        text = f"An essay has waited {format_duration(status.oldest_seconds)} for the engine."
        link = NotificationLink("See the stages", "#stages")
        yield Notification("warn", "Slow", f"{text} The backlog is {status.backlog:,}.", [link])


def report_webhook_failures(failures: Mapping[str, Subscription]) -> Iterator[Notification]:
    """Yield a notification for each of `failures`, a failing subscription by its webhook's id."""
    for webhook_id, subscription in failures.items():
        delay = format_duration(time.time() - (subscription.failing_since or 0))
        text = f"Events for the webhook {webhook_id} have waited {delay}. {subscription.error}"
        yield Notification("bad", "Webhook failing", text, command="corater webhooks list")


def report_alarms(rows: Sequence[PromptRow]) -> Iterator[Notification]:
    """Yield a notification for each of the newest open alarms in `rows`, and one for the rest."""
    alarms = sorted((alarm for row in rows for alarm in row.alarms), key=lambda alarm: -alarm.id)
    for alarm in alarms[:_MAX_LISTED_ITEMS]:
        url = build_url("/prompt", name=alarm.prompt, version=alarm.model_version)
        label = f"{alarm.kind.capitalize()} alarm"
        yield Notification("bad", label, alarm.detail, subject=NotificationLink(alarm.prompt, url))
    if older_alarms := alarms[_MAX_LISTED_ITEMS:]:
        counts_by_prompt = Counter(alarm.prompt for alarm in older_alarms)
        text = f"Also open: {format_count(len(older_alarms), 'older alarm')}."
        alarm_rows = [row for row in rows if row.name in counts_by_prompt]
        links = _build_prompt_links(alarm_rows, lambda row: counts_by_prompt[row.name])
        yield Notification("bad", "More alarms", text, links)


def report_rechecks(rows: Sequence[PromptRow]) -> Iterator[Notification]:
    """Yield a notification if any of `rows` has an acknowledged alarm that is being rechecked."""
    if rechecking_rows := [row for row in rows if row.rechecks]:
        text = (
            f"Alarms were acknowledged on {format_count(len(rechecking_rows), 'prompt')}, and "
            "nothing shows yet that the drift has stopped."
        )
        links = _build_prompt_links(rechecking_rows, lambda row: len(row.rechecks))
        yield Notification("warn", "Rechecking", text, links)


def report_rater_problems(rows: Sequence[PromptRow]) -> Iterator[Notification]:
    """Yield a notification each for the flagged raters and missing validity essays in `rows`."""
    if flagged_raters := [rater for row in rows for rater in row.flagged_raters]:
        links = [
            NotificationLink(
                rater.rater,
                build_url("/rater", name=rater.rater),
                f"{'differs' if rater.finding == 'unclear' else rater.finding} on {rater.prompt}",
            )
            for rater in flagged_raters[:_MAX_LISTED_ITEMS]
        ]
        if omitted_count := len(flagged_raters) - len(links):
            links.append(NotificationLink(f"and {omitted_count:,} more", "/raters"))
        text = "Some marking is out of line. Check it, and invalidate it if it cannot stand."
        yield Notification("warn", "Readers", text, links)
    if short_rows := [row for row in rows if row.validity_shortage]:
        text = "No new reader can qualify, because these prompts lack validity essays."
        links = _build_prompt_links(short_rows, lambda row: row.validity_shortage)
        yield Notification("warn", "Qualification", text, links)


def report_undecided_essays(rows: Sequence[PromptRow]) -> Iterator[Notification]:
    """Yield a notification each for the held models, failures and raters' queues in `rows`."""
    if held_rows := [row for row in rows if row.prompt.held]:
        text = (
            f"The model fails acceptance on {format_count(len(held_rows), 'prompt')}, so readers "
            "must give every score. Activate a better one, or force it with a reason."
        )
        links = _build_prompt_links(held_rows, lambda row: row.unscored_count)
        yield Notification("warn", "Held", text, links)
    if failed_rows := [row for row in rows if row.failed_count]:
        essays = format_count(sum(row.failed_count for row in failed_rows), "essay")
        text = (
            f"The engine failed on {essays}. "
            "Each one's page says why. Have them read, or send them through again."
        )
        links = _build_prompt_links(failed_rows, lambda row: row.failed_count)
        yield Notification("warn", "Failed", text, links, "corater prompts retry PROMPT")
    if waiting_rows := [row for row in rows if row.waiting_count]:
        now = time.time()
        max_wait = format_duration(now - min(row.queue.oldest or now for row in waiting_rows))
        essays = format_count(sum(row.waiting_count for row in waiting_rows), "essay")
        text = f"Readers are needed for {essays}. The oldest has waited {max_wait}."
        links = _build_prompt_links(waiting_rows, lambda row: row.waiting_count)
        yield Notification("warn", "To read", text, links)


def _report_missing_workers(stages: Sequence[Stage], settings: Settings) -> Notification:
    text, command = f"Essays wait until a worker runs for {', '.join(stages)}. ", ""
    if Stage.ENCODER in stages:
        text += "The encoder needs the neural extra to be installed. "
    if settings.redis_url is None:
        text += "The coordinator runs the stages itself. If this lasts, its log says why."
    elif url_file := settings.redis_url_file:
        text += "corater up restarts a worker that ends. If this lasts, its output says why. "
        text += "To start one by hand on its machine:"
        quoted_path = shlex.quote(str(url_file.absolute()))
        command = f"CORATER_REDIS_URL=$(cat {quoted_path}) corater worker {stages[0]}"
    else:
        text += "Start one for each, where URL is the coordinator's Redis URL:"
        command = f"corater worker {stages[0]} --redis-url URL"
    return Notification("bad", "No worker", text, command=command)


def _build_prompt_links(
    rows: Sequence[PromptRow], get_count: Callable[[PromptRow], int]
) -> list[NotificationLink]:
    """Link to the prompts with the highest counts, and add one link for any others."""
    top_rows = sorted(rows, key=get_count, reverse=True)[:_MAX_LISTED_ITEMS]
    links = [
        NotificationLink(row.name, build_url("/prompt", name=row.name), f"{get_count(row):,}")
        for row in top_rows
    ]
    if omitted_count := len(rows) - len(top_rows):
        links.append(NotificationLink(f"and {omitted_count:,} more", _ATTENTION_FILTER_URL))
    return links
