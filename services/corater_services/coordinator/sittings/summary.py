"""A sitting's counts, what prevents its closing, and which results it will lack."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from corater.errors import format_list
from corater.schema.outcome import Status
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.db.database import Connection
from corater_services.coordinator.essays import sitting_repository, sitting_totals
from corater_services.coordinator.essays.sitting_repository import SittingRow
from corater_services.coordinator.essays.sitting_totals import SittingCountKey
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.referrals import repository as referral_repository
from corater_services.coordinator.sittings import repository
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.candidates import SittingForm
from corater_services.schemas.errors import NotFoundError
from corater_services.schemas.sittings import Sitting, WaitsFor

_WAITS_FOR_LABELS = frozendict(
    {
        WaitsFor.ENGINE: "the engine",
        WaitsFor.READER: "a reader",
        WaitsFor.SECOND_READER: "a second reader",
        WaitsFor.ADJUDICATOR: "an adjudicator",
        WaitsFor.APPEAL: "an appeal's readers",
    }
)


def list_sittings(connection: Connection, key: ApiKey) -> list[Sitting]:
    """Read from `connection` the sittings whose form or essays `key` may see, newest first."""
    totals_by_sitting: dict[str, dict[SittingCountKey, int]] = defaultdict(dict)
    for count_key, total in sitting_totals.read_counts(connection, key).items():
        totals_by_sitting[count_key.sitting][count_key] = total
    sittings = (
        _summarize_sitting(connection, key, row, totals_by_sitting[row.name])
        for row in sitting_repository.load_sittings(connection, key.sittings).values()
    )
    return [sitting for sitting in sittings if sitting.essays or sitting.form]


def require_sitting(connection: Connection, key: ApiKey, name: str) -> Sitting:
    """Read from `connection` the summary of the sitting `name`, without its warnings.

    Raises:
        NotFoundError: `key` may see neither its form nor any of its essays.
    """
    row = sitting_repository.load_sittings(connection, [name]).get(name)
    if row and key.can_access_sitting(name):
        totals = sitting_totals.read_counts(connection, key, name)
        sitting = _summarize_sitting(connection, key, row, totals)
        if sitting.essays or sitting.form:
            return sitting
    raise NotFoundError(f"There is no sitting {name!r}. The first essay that names one opens it.")


def list_warnings(
    connection: Connection, models: ModelRegistry, key: ApiKey, sitting: Sitting
) -> list[str]:
    """Describe the scores and totals that a sitting lacks, although they do not prevent closing.

    Args:
        connection: The connection to query.
        models: The source of the scales.
        key: Limits the essays to its prompts.
        sitting: The sitting's summary for `key`.
    """
    code_counts: Counter[str] = Counter()
    for count_key, total in sitting_totals.read_counts(connection, key, sitting.name).items():
        if count_key.code and count_key.status == Status.UNSCORABLE:
            code_counts[count_key.code] += total
    warnings = []
    if code_counts:
        codes = ", ".join(f"{code} {count:,}" for code, count in sorted(code_counts.items()))
        remedy = (
            "Only an appeal or an override gives one."
            if sitting.closed_at or sitting.closing
            else "To give one, set what each code is worth in the prompt's policy before closing."
        )
        subject = _format_subject(code_counts.total(), "coded essay has", "coded essays have")
        warnings.append(f"{subject} no score ({codes}). {remedy}")
    if sitting.form:
        warnings += _list_form_warnings(connection, sitting, sitting.form)
        warnings += _list_scale_warnings(connection, models, sitting.name)
    return warnings


def _list_form_warnings(connection: Connection, sitting: Sitting, form: SittingForm) -> list[str]:
    faults = repository.count_candidate_faults(connection, sitting.name, form.weights)
    warnings = [
        f"{_format_subject(count, f'{noun} has', f'{noun}s have')} {fault}."
        for count, noun, fault in (
            (faults.missing_count, "candidate", "a missing essay, and no total"),
            (faults.duplicate_count, "candidate", "several essays on one prompt, and no total"),
            (faults.unassigned_count, "essay", "no candidate, and no part in any total"),
        )
        if count
    ]
    if other_prompts := [repr(name) for name in sitting.prompts if name not in form.weights]:
        warnings.append(
            f"The form has no weight for {format_list(other_prompts)}, so no total includes those "
            "essays."
        )
    return warnings


def _list_scale_warnings(connection: Connection, models: ModelRegistry, name: str) -> list[str]:
    scales_by_prompt = defaultdict(set)
    for prompt, version in repository.list_scoring_versions(connection, name):
        scale = models.get_rater_instructions(connection, prompt, version).scale
        scales_by_prompt[prompt].add(str(scale))
    return [
        f"The prompt {prompt!r} has scores on several scales ({'; '.join(sorted(scales))}), so "
        "totals are not comparable. Rescore it with one model."
        for prompt, scales in sorted(scales_by_prompt.items())
        if len(scales) > 1
    ]


def _summarize_sitting(
    connection: Connection, key: ApiKey, row: SittingRow, totals: Mapping[SittingCountKey, int]
) -> Sitting:
    def count_by_field(field: str) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for count_key, total in totals.items():
            counts[getattr(count_key, field)] += total
        return {label: total for label, total in sorted(counts.items()) if label}

    essay_count = sum(totals.values())
    waiting_counts, decided_counts = count_by_field("waits_for"), count_by_field("decided_by")
    can_view_form = permissions.can_view_sitting_form(key)
    stored_form = repository.find_form(connection, row.name) if can_view_form else None
    sitting = Sitting(
        name=row.name,
        opened_at=row.opened_at,
        closed_at=None if row.closing else row.closed_at,
        closing=row.closing,
        prompts=list(count_by_field("prompt")),
        essays=essay_count,
        undecided=sum(waiting_counts.values()),
        waiting_for={waits_for: waiting_counts.get(waits_for, 0) for waits_for in WaitsFor},
        decided_by=decided_counts,
        codes=count_by_field("code"),
        erased=essay_count - sum(waiting_counts.values()) - sum(decided_counts.values()),
        form=stored_form.form if stored_form else None,
    )
    if not permissions.can_manage_sittings(key):
        return sitting
    obstacles = [
        f"{_format_subject(count, 'essay waits', 'essays wait')} for {_WAITS_FOR_LABELS[waits_for]}"
        for waits_for, count in sitting.waiting_for.items()
        if count
    ]
    # The kinds are omitted, since this text is printed and passed on.
    referral_stats = referral_repository.summarize_open_referrals(connection, key, row.name)
    if referral_count := sum(stats.total for stats in referral_stats.values()):
        obstacles.append(f"{_format_subject(referral_count, 'referral is', 'referrals are')} open")
    admin_fields = {
        "closed_by": row.closed_by,
        "forced": row.forced,
        "reason": row.reason,
        "obstacles": obstacles,
    }
    return sitting.model_copy(update=admin_fields)


def _format_subject(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"
