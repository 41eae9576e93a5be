"""The dispatcher sends each essay through the stages that its model lists."""

import threading
from contextlib import ExitStack

from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.jobs import job_prefetcher
from corater_services.coordinator.jobs.job_queue import QueuePriority
from tests.support.servers import wait_until
from tests.support.service import TOY_ENVIRONMENT, WorkerSubprocess, serve_in_process
from tests.support.toy import build_toy_model

MODEL_WITHOUT_CONCEPT = build_toy_model("short", skip=[Stage.CONCEPT])


def test_an_embedded_coordinator_skips_a_stage_that_the_model_does_not_list(sqlite_api):
    sqlite_api.install_model(MODEL_WITHOUT_CONCEPT)
    assert sqlite_api.submit("a", prompt="short").json()["final_score"] == 3
    assert sqlite_api.submit("b", prompt="p").json()["final_score"] == 3
    assert sqlite_api.get_metric("corater_stage_essays_total", stage="content") == 2
    assert sqlite_api.get_metric("corater_stage_essays_total", stage="concept") == 1


def test_a_stage_without_workers_delays_only_the_models_that_list_it(
    tmp_path, redis_url, monkeypatch
):
    window_size = 20
    monkeypatch.setattr(job_prefetcher, "WINDOW_SIZE", window_size)
    with ExitStack() as stack:
        for stage in MODEL_WITHOUT_CONCEPT.manifest.stages:
            stack.enter_context(WorkerSubprocess(stage, redis_url, environment=TOY_ENVIRONMENT))
        api = stack.enter_context(
            serve_in_process(tmp_path, MODEL_WITHOUT_CONCEPT, redis_url=redis_url, batch_size=4)
        )
        assert api.submit("alone", prompt="short").json()["final_score"] == 3
        assert api.get_metric("corater_stage_workers", stage="concept") is None

        api.install_model(build_toy_model("p"))
        api.submit_batch({f"waits-{n}": "one" for n in range(300)})
        api.submit("waits-live", wait=0)
        api.submit_batch({f"passes-{n}": "one" for n in range(100)}, prompt="short")
        assert api.submit("live", prompt="short").json()["final_score"] == 3
        wait_until(lambda: api.get_metric("corater_essays", status="scored") == 102)
        assert api.get("/readyz").is_success
        assert api.get_metric("corater_stage_workers", stage="concept") == 0
        assert api.get_metric("corater_stage_depth", stage="concept") < 20
        scheduler = api.coordinator.pipeline.dispatcher._scheduler
        assert scheduler.count_ready_jobs(QueuePriority.BULK, now=0) <= 2 * window_size

        stack.enter_context(WorkerSubprocess("concept", redis_url, environment=TOY_ENVIRONMENT))
        api.wait_until_drained()
        assert api.get_metric("corater_essays", status="scored") == 403


def test_a_slow_optional_stage_gets_small_batches_and_a_separate_process(
    stages, tmp_path, monkeypatch
):
    manifest = build_toy_model("p").manifest.model_copy(update={"stages": tuple(Stage)})
    model_with_encoder = ModelFile.build(manifest, {})
    may_finish, batch_sizes = threading.Event(), []

    def run_blocking_encoder(batch):
        batch_sizes.append(len(batch))
        assert not batch or may_finish.wait(60)
        return list(batch)

    def load_stage(stage, model):
        return run_blocking_encoder if stage is Stage.ENCODER else stages.load_stage(stage, model)

    monkeypatch.setattr("corater.stages.runner.load_stage", load_stage)
    with serve_in_process(tmp_path, MODEL_WITHOUT_CONCEPT, model_with_encoder) as api:
        api.submit_batch({f"waits-{n}": "word " * 1000 for n in range(30)})
        wait_until(lambda: any(batch_sizes))
        api.submit_batch({f"passes-{n}": "one" for n in range(300)}, prompt="short")
        wait_until(lambda: api.get_metric("corater_essays", status="scored") == 300)
        may_finish.set()
        api.wait_until_drained()
    assert sum(batch_sizes) == 30 and max(batch_sizes) == 3
