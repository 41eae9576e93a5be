"""How much referrals reduce the scoring speed and the coordinator's throughput."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch
from uuid import uuid4

from benchmarks import datasets
from benchmarks.datasets import DatasetEssay
from benchmarks.speed.service import Deployment
from benchmarks.speed.standin import StandInWorker
from benchmarks.training import train_model
from corater import Checks, Model
from tests.support.servers import wait_until

_REFERRAL_VARIABLES = "CORATER_WELFARE_REFERRALS", "CORATER_SIMILAR_REFERRALS"
_BATCH_SIZE = 50
_ROUND_COUNT = 3
_SITTING_COUNT = 5


def measure_cost(data_directory: Path) -> Iterator[str]:
    """Yield the scoring cost on three prompts from `data_directory`, then the coordinator's.

    The coordinator is measured on the last prompt.
    """
    splits = {
        "ASAP-SAS": datasets.load_asap_sas(data_directory)[0],
        "ASAP": datasets.load_asap(data_directory)[0],
        "PERSUADE": datasets.load_persuade(data_directory)[0],
    }
    for name, split in splits.items():
        model = train_model(split)
        yield f"{name}: {_measure_scoring_cost(model, [essay.text for essay in split.test])}"
    with TemporaryDirectory() as model_directory:
        model.save(model_directory)
        yield _measure_coordinator_cost(Path(model_directory), [*split.train, *split.test])


def _measure_scoring_cost(model: Model, texts: list[str]) -> str:
    """Score each batch with and without referrals, alternating which goes first."""
    model.score(texts)  # Fill the caches, so that neither configuration pays for that.
    texts = texts * _ROUND_COUNT
    cpu_seconds = {Checks(): 0.0, Checks(welfare=False, similar=False): 0.0}
    for index, batch in enumerate(batched(texts, _BATCH_SIZE, strict=False)):
        for checks in list(cpu_seconds)[:: 1 if index % 2 else -1]:
            start_time = time.process_time()
            model.score(batch, checks=checks)
            cpu_seconds[checks] += time.process_time() - start_time
    enabled_ms, disabled_ms = (1000 * seconds / len(texts) for seconds in cpu_seconds.values())
    return (
        f"{disabled_ms:.2f} ms an essay without referrals, {enabled_ms:.2f} with: "
        f"{1 - disabled_ms / enabled_ms:.1%} less"
    )


def _measure_coordinator_cost(model_directory: Path, essays: list[DatasetEssay]) -> str:
    """Alternate between coordinators with and without referrals, each with a stand-in worker."""
    disabled_seconds, scoring_seconds, total_seconds = [], [], []
    with ExitStack() as stack:

        def start_deployment(*, has_referrals: bool) -> Deployment:
            with patch.dict(os.environ, dict.fromkeys(_REFERRAL_VARIABLES, str(has_referrals))):
                deployment = stack.enter_context(Deployment(model_directory, worker_stages=()))
            worker = StandInWorker(deployment.redis.url, model_directory, essays)
            deployment.start_server("stand-in", worker)
            return deployment

        with_referrals = start_deployment(has_referrals=True)
        without_referrals = start_deployment(has_referrals=False)
        for _ in range(1 + _ROUND_COUNT):  # The first round only fills the caches.
            disabled_seconds.append(_measure_sittings(without_referrals, essays))
            scoring_seconds.append(_measure_sittings(with_referrals, essays))
            comparison_seconds = with_referrals.measure_cpu_seconds(
                partial(_wait_until_compared, with_referrals, essays[0])
            )
            total_seconds.append(scoring_seconds[-1] + comparison_seconds["coordinator"])
    disabled_ms, scoring_ms, total_ms = (
        1000 * median(round_seconds[1:]) / (_SITTING_COUNT * len(essays))
        for round_seconds in (disabled_seconds, scoring_seconds, total_seconds)
    )
    return (
        f"The coordinator: {disabled_ms:.3f} ms an essay without referrals. With them, "
        f"{scoring_ms:.3f} until the last is scored ({1 - disabled_ms / scoring_ms:.1%} less), and "
        f"{total_ms:.3f} until the last is compared ({1 - disabled_ms / total_ms:.1%} less)"
    )


def _measure_sittings(deployment: Deployment, essays: list[DatasetEssay]) -> float:
    """Return the coordinator's CPU seconds to score the essays once in each of several sittings.

    The sittings are new, so that no essay is compared with a copy of itself.
    """

    def score_sittings() -> None:
        deployment.skip_to_feed_end()
        for _ in range(_SITTING_COUNT):
            deployment.submit_batches(essays, sitting=uuid4().hex)
        deployment.collect_outcomes(_SITTING_COUNT * len(essays))

    return deployment.measure_cpu_seconds(score_sittings)["coordinator"]


def _wait_until_compared(deployment: Deployment, essay: DatasetEssay) -> None:
    """Submit two copies of an essay and wait for their referral: essays are compared in order."""
    sitting = uuid4().hex
    deployment.submit_batches([essay, essay], sitting=sitting)

    def is_referred() -> bool:
        time.sleep(0.5)  # Poll rarely, because each request adds to the coordinator's CPU time.
        return "similar" in deployment.api.get(f"/v1/sittings/{sitting}").text

    wait_until(is_referred, 300)
