"""Checking that an uploaded model scores an essay, in a process with limited memory and time."""

from collections.abc import Callable
from pathlib import Path

from corater.child_process import ChildDiedError, ChildProcess
from corater.errors import CoraterError, ModelError
from corater_services.runtime_settings import SINGLE_THREAD_ENVIRONMENT
lazy from corater.model import Model

MAX_MEMORY_BYTES = 2 * 2**30
TIMEOUT_SECONDS = 120


def validate_model_file(path: Path) -> None:
    """Raise `ModelError` unless `path` is a model that scores an essay in this installation."""
    with ChildProcess(
        _create_handler,
        # The memory limit does not cover a GPU.
        environment=SINGLE_THREAD_ENVIRONMENT | {"CORATER_DEVICE": "cpu"},
        max_memory_bytes=MAX_MEMORY_BYTES,
        discard_stderr=True,
    ) as process:
        try:
            error_message = process.call(path, timeout_seconds=TIMEOUT_SECONDS)
        except ChildDiedError:
            error_message = (
                f"The model does not score an essay within {MAX_MEMORY_BYTES >> 30} GB and "
                f"{TIMEOUT_SECONDS} s. Copy it again from where it was trained, or train it again."
            )
    if error_message is not None:
        raise ModelError(error_message)


def _create_handler() -> Callable[[Path], str | None]:
    return _find_model_error


def _find_model_error(path: Path) -> str | None:
    """Run in the child process. Return why the model is unusable, or None if it scores."""
    try:
        Model.from_bytes(path.read_bytes()).check()
    except CoraterError as error:
        return str(error).strip()
    return None
