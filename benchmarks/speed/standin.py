"""A worker that replies with precomputed verdicts, so that the coordinator is measured alone."""

import sys
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from pydantic import TypeAdapter

from benchmarks.datasets import DatasetEssay
from corater.model import load_models_by_prompt
from corater.schema.payload import Payload, build_payloads
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import runner as stage_runner
from corater.stages.registry import CORE_STAGES
from corater.stages.runner import Runner
from corater_services.workers import runner as worker_runner
from corater_services.workers.config import WorkerConfig
from corater_services.workers.process import StageWorker
from tests.support.servers import Server

_PAYLOADS_BY_TEXT = TypeAdapter(dict[str, Payload])
_PAYLOADS_FILE_NAME = "payloads.json"


class StandInWorker(Server):
    """A worker process for all the core stages that looks each verdict up by the essay's text.

    Args:
        redis_url: The broker that it takes batches from.
        model_directory: The models that precompute the verdicts.
        essays: The only essays that it can reply to.
    """

    def __init__(
        self, redis_url: str, model_directory: Path, essays: Sequence[DatasetEssay]
    ) -> None:
        super().__init__()
        self._redis_url = redis_url
        models = load_models_by_prompt(model_directory)
        payloads_by_text: dict[str, Payload] = {}
        for model in set(models.values()):
            model_essays = [essay for essay in essays if models[essay.prompt] is model]
            texts = [essay.text for essay in model_essays]
            prompts = [essay.prompt for essay in model_essays]
            payloads = model.run(build_payloads(texts, None, prompts))
            payloads_by_text |= zip(texts, payloads, strict=True)
        path = self.directory / _PAYLOADS_FILE_NAME
        path.write_bytes(_PAYLOADS_BY_TEXT.dump_json(payloads_by_text))

    def build_command(self) -> list[str]:
        project_root = str(Path(__file__).parents[2])
        code = (
            f"import sys; sys.path.append({project_root!r}); "
            f"from {__name__} import run_worker; run_worker(sys.argv[1])"
        )
        return [sys.executable, "-c", code, self._redis_url]

    def is_ready(self) -> bool:
        return True


def run_worker(redis_url: str) -> None:
    """Serve the broker at `redis_url` from the payloads stored in the working directory."""
    payloads_by_text = _PAYLOADS_BY_TEXT.validate_json(Path(_PAYLOADS_FILE_NAME).read_bytes())

    def look_up_payloads(batch: Sequence[Payload]) -> list[Payload]:
        return [
            payloads_by_text[payload.text].model_copy(update={"id": payload.id})
            for payload in batch
        ]

    def load_stub_stage(stage: Stage, _model_file: ModelFile) -> Runner:
        return look_up_payloads if stage is Stage.PARSE else list

    config = WorkerConfig(
        stages=CORE_STAGES, redis_url=redis_url, max_cached_models=64, log_level="info", pool_id="s"
    )
    with (
        patch.object(stage_runner, "load_stage", load_stub_stage),
        # The stored payloads already have their referrals.
        patch.object(worker_runner, "attach_referrals", lambda batch, **_: batch),
    ):
        StageWorker(config).run()
