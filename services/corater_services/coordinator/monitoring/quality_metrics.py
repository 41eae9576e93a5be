"""Prometheus metrics of agreement, drift and the raters' queue."""

from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import Metric

from corater.drift.cusum import DriftKind
from corater_services.schemas.monitoring import DriftStatus, QualityReport
from corater_services.schemas.ratings import QueueStats

_MAX_LABEL_VALUES = 20
"""The maximum number of raters, and of groups, per prompt and model, ranked by rating count."""

_STATISTIC_TITLES = {
    "qwk": "Quadratic weighted kappa",
    "r": "Pearson's correlation",
    "smd": "Standardised mean difference (machine less human)",
    "exact": "Share of exact agreement",
    "adjacent": "Share of exact or adjacent agreement",
}
_HELP_TEXTS = {
    **{
        f"agreement_{name}{suffix}": f"{title} on the audit reads{qualifier}."
        for name, title in _STATISTIC_TITLES.items()
        for suffix, qualifier in (
            ("", ""),
            ("_low", ": lower 95% limit"),
            ("_high", ": upper 95% limit"),
        )
    },
    "agreement_baseline_qwk": "The QWK against one reader that cross-validation predicts.",
    "agreement_reads": "Audit reads that the agreement figures rest on.",
    "agreement_last_read_age_seconds": "Since the last audit read; absent before the first.",
    "audit_drawn": "Essays with a machine score that were drawn for the audit.",
    "drift_alarm": "1 from when an alarm is raised until it is acknowledged.",
    "drift_evidence": "Evidence of drift, as a share of the limit at which it raises an alarm.",
    "drift_state": "1 for the present state: too_few_reads, healthy, alarm or rechecking.",
    "group_reads": "Audit reads of a group's essays.",
    "group_smd": "Standardised mean difference on a group's audit reads.",
    "rater_reads": "A rater's audit reads, or all their comparable reads if those are too few.",
    "rater_severity": "How much lower than the other raters a rater marks, in SDs.",
    "reviews_waiting": "Essays that wait for a reader, for review or for the audit.",
    "reviews_oldest_seconds": "How long the essay at the head of the readers' queue has waited.",
}

type _Sample = tuple[str, float | None, dict[str, str]]
"""A metric's name without its prefix, its value, and its labels."""


def build_quality_metrics(
    quality_reports: Iterable[QualityReport], queues: Sequence[QueueStats], now: float
) -> list[Metric]:
    """Build the gauges. A statistic that cannot be estimated has no sample.

    Args:
        quality_reports: The quality report of each prompt and model version.
        queues: The size and age of each prompt's queue for raters.
        now: The current time, from which ages are computed.
    """
    samples: list[_Sample] = [
        (name, value, {"prompt": quality.prompt, "model_version": quality.model_version, **labels})
        for quality in quality_reports
        for name, value, labels in _iter_samples(quality, now)
    ]
    for queue in queues:
        labels = {"prompt": queue.prompt}
        samples.append(("reviews_waiting", queue.waiting, labels))
        samples.append(("reviews_oldest_seconds", now - (queue.oldest or now), labels))
    metrics = {name: Metric(f"corater_{name}", text, "gauge") for name, text in _HELP_TEXTS.items()}
    for name, value, labels in samples:
        if value is not None:
            metrics[name].add_sample(f"corater_{name}", labels, value)
    return list(metrics.values())


def _iter_samples(quality: QualityReport, now: float) -> Iterator[_Sample]:
    for name in _STATISTIC_TITLES:
        estimate = getattr(quality.agreement, name)
        yield f"agreement_{name}", estimate.value, {}
        yield f"agreement_{name}_low", estimate.low, {}
        yield f"agreement_{name}_high", estimate.high, {}
    yield "agreement_baseline_qwk", quality.baseline.qwk, {}
    yield "agreement_reads", quality.reads, {}
    yield "agreement_last_read_age_seconds", quality.last_read_at and now - quality.last_read_at, {}
    yield "audit_drawn", quality.drawn, {}
    for kind in DriftKind:
        yield "drift_alarm", any(alarm.kind is kind for alarm in quality.alarms), {"kind": kind}
        yield "drift_evidence", quality.evidence[kind], {"kind": kind}
    for state in DriftStatus:
        yield "drift_state", state is quality.state, {"state": state}

    all_groups = [(column, group) for column, groups in quality.groups.items() for group in groups]
    for column, group in sorted(all_groups, key=lambda pair: -pair[1].n)[:_MAX_LABEL_VALUES]:
        if group.agreement:
            labels = {"column": column, "group": group.name}
            yield "group_reads", group.n, labels
            yield "group_smd", group.agreement.smd.value, labels
    for severity in sorted(quality.raters, key=lambda rater: -rater.reads)[:_MAX_LABEL_VALUES]:
        yield "rater_reads", severity.reads, {"rater": severity.rater}
        yield "rater_severity", severity.against_others.value, {"rater": severity.rater}
