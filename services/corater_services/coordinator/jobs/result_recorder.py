"""Record the workers' results in the ledger: verdicts, and failures up to the retry limit."""

import hashlib
import logging
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from corater.release import RELEASE
from corater.schema.outcome import Status, Verdict
from corater.schema.referral import Referral
from corater_services.coordinator.db.database import Transaction
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.jobs import job_queue
from corater_services.coordinator.jobs.job_queue import Job, QueuePriority
from corater_services.coordinator.models import shadow_repository
from corater_services.coordinator.ratings.score_service import ScoreService
from corater_services.coordinator.referrals import repository as referral_repository
from corater_services.coordinator.referrals.repository import NewReferral
from corater_services.logs import log_event

MAX_FAILURES = 3

logger = logging.getLogger(__name__)

_FINGERPRINT_KEY = secrets.token_bytes(16)


class WorkerResult(NamedTuple):
    """What the stages computed for one job."""

    verdict: Verdict
    indicators: dict[str, float]
    """The values that the population drift test monitors."""
    fingerprint: str
    """Identifies the essay and the model that the verdict was computed from."""
    referrals: tuple[Referral, ...] = ()


def compute_fingerprint(digest: bytes, version: str) -> str:
    """Hash an essay's content `digest` and a model `version`.

    The hash is keyed, so that a worker cannot use it to guess the essay's id.
    """
    message = digest + version.encode()
    return hashlib.blake2b(message, digest_size=12, key=_FINGERPRINT_KEY).hexdigest()


def record_results(
    tx: Transaction, results: Mapping[int, WorkerResult], score_service: ScoreService
) -> list[Job]:
    """Store verdicts and their referrals, and complete their jobs.

    A result is ignored if its job is no longer open, as after an earlier verdict, a rescore or an
    erasure. A result with the wrong fingerprint is ignored too, and its job stays open.

    Args:
        tx: The transaction to write in.
        results: The result for each job id.
        score_service: Applies each prompt's scoring policy to the verdicts.

    Returns:
        The jobs that were completed.
    """
    jobs = job_queue.complete_jobs(tx, results)
    essays = essay_repository.load_by_numbers(tx.connection, {job.essay_number for job in jobs})
    if mismatched_jobs := [
        job
        for job in jobs
        if results[job.job_id].fingerprint
        != compute_fingerprint(essays[job.essay_number].digest, job.model_version)
    ]:
        mismatched_ids = [job.job_id for job in mismatched_jobs]
        log_event(logger, "verdicts.mismatched", logging.ERROR, tickets=mismatched_ids)
        job_queue.restore_jobs(tx, mismatched_jobs)
        jobs = sorted(set(jobs) - set(mismatched_jobs))
    primary_results = [
        (essays[job.essay_number], results[job.job_id])
        for job in jobs
        if job.priority != QueuePriority.SHADOW
    ]
    essays_with_verdicts = [
        essay.with_verdict(result.verdict, result.indicators, tx.now)
        for essay, result in primary_results
    ]
    if essays_with_verdicts:
        essays_with_verdicts = score_service.apply_policies(tx, essays_with_verdicts)
    transitions = [(essays[essay.number], essay) for essay in essays_with_verdicts]
    for essay in essay_repository.update_essays(tx, transitions):
        log_event(logger, "essay.judged", logging.DEBUG, id=essay.id, status=essay.status)
    new_referrals = [
        NewReferral(essay.number, kind)
        for essay, result in primary_results
        for kind in result.referrals
        if not (
            kind is Referral.SIMILAR
            and referral_repository.is_older_than_model(tx.connection, essay)
        )
    ]
    referral_repository.add_referrals(tx, new_referrals)
    shadow_repository.record_verdicts(
        tx,
        [
            (essays[job.essay_number], job.model_version, results[job.job_id].verdict)
            for job in jobs
            if job.priority == QueuePriority.SHADOW
        ],
    )
    return jobs


def record_failures(
    tx: Transaction, causes: Mapping[int, str], score_service: ScoreService
) -> list[Job]:
    """Count one failure for each job, and fail the essays that reach `MAX_FAILURES`.

    Args:
        tx: The transaction to write in.
        causes: A description of the error for each job id.
        score_service: Sends the failed essays to raters.

    Returns:
        The jobs that may be retried.
    """
    jobs = job_queue.increment_failure_counts(tx, causes)
    essays = essay_repository.load_by_numbers(tx.connection, {job.essay_number for job in jobs})
    failed_results: dict[int, WorkerResult] = {}
    for job in jobs:
        cause, is_exhausted = causes[job.job_id], job.failure_count >= MAX_FAILURES
        event_name = "essay.failed" if is_exhausted else "essay.struck"
        essay = essays[job.essay_number]
        log_event(logger, event_name, logging.WARNING, id=essay.id, ticket=job.job_id, cause=cause)
        if is_exhausted:
            reason = f"Scoring failed {MAX_FAILURES} times: {cause}. Retry it, or have it read."
            failed_results[job.job_id] = WorkerResult(
                Verdict(status=Status.FAILED, reason=reason, release=RELEASE),
                {},
                compute_fingerprint(essay.digest, job.model_version),
            )
    record_results(tx, failed_results, score_service)
    return [job for job in jobs if job.job_id not in failed_results]
