"""A fake model and fake stages with predictable scores, for testing the code around them.

The score is the number of words plus the model's `bonus`, up to 6. A text with HOLD needs review,
one with STRAY is also proposed as off topic, and an empty one (or only an image) is blank. In the
content stage RAISE raises, KILL kills the process, SLOW takes a second and HANG ten minutes.
"""

import os
import signal
import threading
import time
from contextlib import nullcontext

import corater.model  # noqa: F401  (if first imported while patched, it would keep the toy stages)
from corater.release import RELEASE
from corater.schema.outcome import Advisory, ConditionCode, Status, Verdict
from corater.schema.scale import Scale
from corater.schema.stage import Stage
from corater.serialization.manifest import Baseline, Manifest, Method, SpacyPipeline
from corater.serialization.model_file import ModelFile
from corater.stages.registry import CORE_STAGES
lazy from corater_services.workers.local import LocalStageExecutor


def build_toy_model(*prompts, bonus=0, passes_acceptance=True, skip=()):
    """Return a model file with a manifest and no stage models.

    Args:
        *prompts: The prompts that it scores; by default "p".
        bonus: Added to every score. It is stored as the manifest's seed.
        passes_acceptance: Whether its baseline passes acceptance.
        skip: The core stages to omit.
    """
    human = tuple(float(1 + index % 6) for index in range(120))
    machine = human if passes_acceptance else tuple(reversed(human))
    manifest = Manifest(
        method=Method.CLASSIC,
        prompts=dict.fromkeys(prompts or ["p"], "Why?"),
        pooled=len(prompts) > 1,
        scale=Scale(min=1, max=6),
        pipeline=SpacyPipeline(name="none", digest="0"),
        essays=len(human),
        seed=bonus,
        stages=tuple(stage for stage in CORE_STAGES if stage not in skip),
        baseline=Baseline(human=human, machine=machine, unrounded=machine),
    )
    return ModelFile.build(manifest, {})


class ToyStages:
    """Replaces every stage, and lets a test pause and observe the pipeline."""

    def __init__(self):
        self.unblocked = threading.Event()
        """The first stage blocks while this event is clear."""
        self.unblocked.set()
        self.batch_started = threading.Event()
        """Set once a batch has reached the first stage."""
        self.failure_marker = "RAISE"
        """The content stage raises on a text that contains this. None disables that."""
        self.batches = []
        """The texts of each batch, in the order that they reached the first stage."""

    def install(self, monkeypatch):
        """Make an embedded coordinator run these stages in this process, not in a subprocess."""

        class InProcessExecutor(LocalStageExecutor):
            def __init__(self, stages, fetch_model):
                super().__init__(stages, fetch_model, lambda *_: nullcontext())

            def kill(self):
                pass

        monkeypatch.setattr("corater.stages.runner.load_stage", self.load_stage)
        monkeypatch.setattr(
            "corater_services.coordinator.jobs.embedded_transport.StageProcess", InProcessExecutor
        )

    def load_stage(self, stage, model):
        def run_stage(batch):
            if stage is Stage.PARSE and batch:
                self.batch_started.set()
                self.unblocked.wait(60)
                self.batches.append([payload.text for payload in batch])
            if stage is Stage.CONTENT:
                for payload in batch:
                    if self.failure_marker is not None and self.failure_marker in payload.text:
                        raise ZeroDivisionError(payload.text)
                    if "KILL" in payload.text:
                        os.kill(os.getpid(), signal.SIGKILL)
                    if "SLOW" in payload.text:
                        time.sleep(1)
                    if "HANG" in payload.text:
                        time.sleep(600)
            if stage is Stage.REGRESSION:
                bonus = model.manifest.seed
                return [
                    payload.model_copy(update={"verdict": build_toy_verdict(payload.text, bonus)})
                    for payload in batch
                ]
            return list(batch)

        return run_stage


def build_toy_verdict(text, bonus):
    if not text or text.startswith("<img"):
        fields = {"advisories": (Advisory.BLANK,), "reason": "Blank.", "release": RELEASE}
        return Verdict(status=Status.UNSCORABLE, condition_code=ConditionCode.BLANK, **fields)
    score = float(min(6, len(text.split()) + bonus))
    fields = {"machine_score": score, "unrounded_score": score, "traits": {"style": score}}
    fields["release"] = RELEASE
    if "STRAY" in text:
        fields["condition_code"] = ConditionCode.OFF_TOPIC
    if "HOLD" in text or "STRAY" in text:
        return Verdict(status=Status.NEEDS_REVIEW, advisories=(Advisory.OFF_TOPIC,), **fields)
    return Verdict(status=Status.SCORED, final_score=score, p_exact=0.5, **fields)
