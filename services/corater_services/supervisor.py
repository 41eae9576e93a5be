"""Supervision of long-running programs: restarting those that exit, and stopping all together.

To call a function in another process, use `corater.child_process` instead.
"""

import ctypes
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from typing import Self

from corater.errors import CoraterError

_MIN_RESTART_INTERVAL_SECONDS = 2
_EXIT_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>


@dataclass
class Program:
    """How to start one supervised process, and what to do when it exits."""

    name: str
    """Unique in its supervisor, and shown in messages."""
    command: Sequence[str]
    _: KW_ONLY
    environment: Mapping[str, str] | None = field(default=None, repr=False)
    """Replaces this process's environment."""
    standard_input: str = field(default="", repr=False)
    """Text for the process's stdin. Use it for secrets: any local user can read a command line."""
    is_restartable: bool = False
    on_exit: Callable[[int, int], None] | None = None
    """Called with the process id and exit code before a restart, instead of printing a line."""
    log_location: str = "its log above"
    """Where an error message tells the user to look."""

    def start(self) -> subprocess.Popen[bytes]:
        """Start a process in a new session, and write `standard_input` to it."""
        process = subprocess.Popen(
            self.command,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,  # logs go to standard error
            start_new_session=True,  # Ctrl-C must not stop Redis before its clients
            preexec_fn=_set_parent_death_signal,
        )
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(self.standard_input.encode())
        return process


def _set_parent_death_signal() -> None:
    """Have Linux send this process SIGTERM when the supervisor exits, even by `kill -9`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Supervisor:
    """A context manager that starts programs in groups, and stops the groups in reverse order."""

    def __init__(self, drain_timeout_seconds: float = 30) -> None:
        """Give each group `drain_timeout_seconds` to exit after SIGTERM, before SIGKILL."""
        self._drain_timeout_seconds = drain_timeout_seconds
        self._groups: list[list[Program]] = []
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._started_at: dict[str, float] = {}
        self._reported_exits: set[str] = set()
        self.is_ready = False
        """Set by the caller after start-up. While False, any exit is a fatal set-up error."""

    def start_group(self, *programs: Program) -> None:
        """Start `programs`, which will be stopped together and before any earlier group."""
        self._groups.append([])
        for program in programs:
            self._start_program(program)
            self._groups[-1].append(program)

    def restart_exited(self) -> None:
        """Restart the programs that have exited. Raise `CoraterError` if one may not restart."""
        for program in chain.from_iterable(self._groups):
            name, process = program.name, self._processes[program.name]
            if (exit_code := process.poll()) is None:
                continue
            message = f"The {name} ended with code {exit_code}"
            if not (program.is_restartable and self.is_ready):
                raise CoraterError(f"{message}; see {program.log_location}.")
            if name not in self._reported_exits:
                self._reported_exits.add(name)
                if program.on_exit:
                    program.on_exit(process.pid, exit_code)
                else:
                    print(f"{message}. Restarting it.", file=sys.stderr)
            if time.monotonic() >= self._started_at[name] + _MIN_RESTART_INTERVAL_SECONDS:
                self._start_program(program)

    def _start_program(self, program: Program) -> None:
        self._processes[program.name] = program.start()
        self._started_at[program.name] = time.monotonic()
        self._reported_exits.discard(program.name)

    def _drain_group(self, programs: list[Program]) -> None:
        processes = [self._processes[program.name] for program in programs]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + self._drain_timeout_seconds
        while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for programs in reversed(self._groups):
                self._drain_group(programs)
        finally:  # also after a second Ctrl-C
            for process in self._processes.values():
                process.kill()
                process.wait()
