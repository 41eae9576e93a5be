"""The time and memory that processes and their children use, as Linux reports them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from corater_services.runtime_settings import SINGLE_THREAD_ENVIRONMENT

_MEMORY_POLL_SECONDS = 0.1
_CPU_TICK_FIELDS = slice(11, 15)
"""utime, stime, cutime and cstime, among the fields after the command name in /proc/PID/stat."""


class ResourceUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    """Includes the process's children."""
    peak_megabytes: float


def run_command(
    *arguments: object, exit_codes: Collection[int] = (0,), python: str = sys.executable
) -> ResourceUsage:
    """Run the `corater` of interpreter `python` with `arguments`, and measure it until it exits.

    Raises:
        RuntimeError: Its exit code is not in `exit_codes`.
    """
    command = [python, "-m", "corater_services", *map(str, arguments)]
    with tempfile.TemporaryFile() as stderr:
        start_time, peak_megabytes = time.perf_counter(), 0.0
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr)
        with ThreadPoolExecutor(1) as pool:
            # WNOWAIT leaves the process unreaped, so that /proc and wait4 can still report on it.
            exit_future = pool.submit(os.waitid, os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            # Poll for the peak: the one that wait4 reports is inherited from this process.
            while not wait([exit_future], _MEMORY_POLL_SECONDS).done:
                peak_megabytes = max(peak_megabytes, read_peak_megabytes(process.pid))
        wall_seconds = time.perf_counter() - start_time
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode not in exit_codes:
            stderr.seek(0)
            raise RuntimeError(
                f"corater {arguments[0]} exited with {process.returncode}; expected one of "
                f"{exit_codes}: {stderr.read().decode()}"
            )
    return ResourceUsage(wall_seconds, usage.ru_utime + usage.ru_stime, peak_megabytes)


def call_probe(python: str, function_name: str, **arguments: object) -> Any:
    """Call `function_name` of `probe.py` with `arguments`, in a new interpreter `python`."""
    command = [python, "-P", Path(__file__).with_name("probe.py"), function_name]
    environment = {**os.environ, **SINGLE_THREAD_ENVIRONMENT}
    output = subprocess.check_output(command, input=json.dumps(arguments).encode(), env=environment)
    return json.loads(output)


def create_spawn_pool(process_count: int = 1) -> ProcessPoolExecutor:
    """Create a pool of `process_count` new interpreters, whose caches are empty."""
    return ProcessPoolExecutor(process_count, get_context("spawn"))


def measure_wall_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of one call to `function`."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def list_process_tree(pid: int) -> list[int]:
    """List `pid` and the ids of all its running descendants."""
    pids = [pid]
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread has exited.
            for child_pid in path.read_text().split():
                pids += list_process_tree(int(child_pid))
    return pids


def read_cpu_seconds(pid: int) -> float:
    """Return the user and kernel time so far of `pid` and its descendants, running or exited."""
    tick_count = 0
    for member_pid in list_process_tree(pid):
        with suppress(OSError):  # It has exited, so its time now counts toward its parent's.
            fields = Path(f"/proc/{member_pid}/stat").read_text().rpartition(")")[2].split()
            tick_count += sum(map(int, fields[_CPU_TICK_FIELDS]))
    return tick_count / os.sysconf("SC_CLK_TCK")


def read_peak_megabytes(pid: int) -> float:
    """Return the peak resident memory of `pid`. Shared libraries count in full in each process."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else 0
