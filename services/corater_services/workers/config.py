"""The configuration that `corater worker` passes to each of its processes."""

from pydantic import Field

from corater.schema.record import Record
from corater.schema.stage import Stage

STAGE_TIMEOUT_SECONDS = 120
"""The timeout for one stage on one batch. SIGALRM then ends the process, even in native code."""


class WorkerConfig(Record):
    """Sent as JSON on a process's standard input, which keeps the password out of `ps`."""

    stages: tuple[Stage, ...]
    redis_url: str = Field(repr=False)
    max_cached_models: int
    """The maximum number of models that each stage keeps in memory."""
    log_level: str
    pool_id: str
    """A random id that the processes of one `corater worker` share."""

    def format_worker_name(self, pid: int) -> str:
        """Return the name under which the process `pid` sends its heartbeats."""
        return f"{self.pool_id}-{pid}"
