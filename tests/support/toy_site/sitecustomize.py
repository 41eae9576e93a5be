"""With this directory on PYTHONPATH, a corater process runs the toy stages of `support.toy`."""

# ruff: noqa: E402
import os

import corater.release

corater.release.RELEASE = os.environ.get("TOY_RELEASE", corater.release.RELEASE)

import corater.stages.registry
import corater.stages.runner
from corater_services.workers import config
from tests.support.toy import ToyStages

corater.stages.runner.load_stage = ToyStages().load_stage
config.STAGE_TIMEOUT_SECONDS = int(os.environ.get("TOY_TIME_LIMIT", config.STAGE_TIMEOUT_SECONDS))
# So that a worker starts without the libraries of the real stages.
corater.stages.registry.import_stages = lambda stages: None
