"""The budget of retries that a grader may request from the queue for each essay.

`edx-submissions` offers an essay that has gone unanswered for five minutes at every pull, ahead of
all later ones. A result without a score sends it to the back, but the fifth such result fails it
permanently, and the server does not report the count. So only the grader that first submitted an
essay may request a retry, and it records each one beforehand. A lost record only costs retries.
"""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

MAX_RETRIES = 3
"""This leaves one retry for the real result, in case the server fails to store it."""


class RetryBudget:
    """Keeps a directory for each essay, with a file for each retry that has been used."""

    def __init__(self, directory: Path) -> None:
        """Store the records in `directory`, which several graders may share."""
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory

    def grant(self, essay_id: str) -> None:
        """Allow `essay_id` up to `MAX_RETRIES` retries."""
        with suppress(OSError):
            self._get_essay_directory(essay_id).mkdir(parents=True, exist_ok=True)

    def consume(self, essay_id: str) -> bool:
        """Record one retry of `essay_id`. Return False if it has none left."""
        for index in range(MAX_RETRIES):
            with suppress(OSError):  # already used, never granted, or the disk cannot be written
                (self._get_essay_directory(essay_id) / str(index)).touch(exist_ok=False)
                return True
        return False

    def delete(self, essay_id: str) -> None:
        """Remove the record of `essay_id`, and with it any unused retries."""
        shutil.rmtree(self._get_essay_directory(essay_id), ignore_errors=True)

    def _get_essay_directory(self, essay_id: str) -> Path:
        return self._directory / hashlib.sha256(essay_id.encode()).hexdigest()
