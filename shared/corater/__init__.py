"""Automated essay scoring: learn a prompt from human-scored essays, then score new ones."""

# Lazy, so that `corater --help` and each worker load only what they use.
lazy from corater.errors import CoraterError, InputError, ModelError
lazy from corater.evaluation.run import evaluate
lazy from corater.model import Model, load, load_base_model
lazy from corater.schema.outcome import Advisory, Outcome, Status
lazy from corater.schema.prompt import Prompt
lazy from corater.schema.referral import Checks, Referral
lazy from corater.schema.scale import Scale
lazy from corater.training import train

__all__ = [
    "Advisory",
    "Checks",
    "CoraterError",
    "InputError",
    "Model",
    "ModelError",
    "Outcome",
    "Prompt",
    "Referral",
    "Scale",
    "Status",
    "evaluate",
    "load",
    "load_base_model",
    "train",
]
