"""A child process that runs a function for its parent, with limits on time and memory.

Messages are pickled over the child's standard input and output. The child is a new interpreter
that never imports `__main__`, so a calling script needs no `__main__` guard. The child exits when
the parent's end of the pipe closes, even if the parent was killed.

The child uses its parent's garbage collector thresholds.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import IO, Any, NamedTuple, Self
lazy import resource
lazy import traceback

_READY_LINE = b"corater child process is ready\n"


class ChildDiedError(Exception):
    """The child process crashed, was killed or exceeded a limit before it replied."""

    def __init__(self, exit_code: int) -> None:
        super().__init__(f"the child process exited with code {exit_code}")
        self.exit_code = exit_code


class _MessageKind(Enum):
    """What a message from the child holds."""

    REPLY = auto()
    ERROR = auto()
    CALLBACK = auto()


class _Channel(NamedTuple):
    """One process's ends of the two pipes."""

    reader: IO[bytes]
    writer: IO[bytes]

    def send(self, message: object) -> None:
        """Write `message` as one pickle."""
        self.writer.write(pickle.dumps(message))
        self.writer.flush()

    def receive(self) -> Any:
        """Block until the next message arrives, and return it."""
        return pickle.load(self.reader)


_parent_channel: _Channel
"""Set only in a child process."""


class ChildProcess[Request, Reply]:
    """A handle on a child process that passes each request to one handler.

    One thread at a time may use `call`, and any thread may use `kill`. As a context manager, it
    kills the child on exit.
    """

    def __init__(
        self,
        create_handler: Callable[[], Callable[[Request], Reply]],
        *,
        forwarded_errors: tuple[type[Exception], ...] = (),
        callback: Callable[[Any], object] | None = None,
        environment: Mapping[str, str] = frozendict(),
        max_memory_bytes: int | None = None,
        discard_stderr: bool = False,
        new_session: bool = False,
    ) -> None:
        """Start the child, without waiting for it to become ready.

        Args:
            create_handler: Runs once in the child, and returns the function that handles requests.
                It must be picklable: a module's function or class, or a `partial` of one.
            forwarded_errors: The types of the handler's exceptions that `call` raises again. Any
                other exception ends the child, so its message never reaches the caller.
            callback: Answers the handler's `call_parent`, in the thread that is inside `call`.
            environment: Variables that override this process's environment in the child.
            max_memory_bytes: The child's `RLIMIT_DATA`. Windows has no such limit.
            discard_stderr: Whether to discard what the child prints, which may quote its input.
                Otherwise the output goes to this process's standard error.
            new_session: Whether to shield the child from signals that are sent to this process's
                group, such as Ctrl-C.
        """
        self._callback = callback
        self._is_ready = False
        entry_point = f"import {__name__} as module; module.{_run_child.__name__}()"
        settings = (max_memory_bytes or 0, *gc.get_threshold())
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", entry_point, *map(str, settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if discard_stderr else None,
            env={**os.environ, **environment},
            start_new_session=new_session,
        )
        assert self._process.stdout and self._process.stdin
        self._channel = _Channel(self._process.stdout, self._process.stdin)
        with suppress(OSError):  # the first call reports a child that has already died
            self._channel.send((create_handler, forwarded_errors))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def is_alive(self) -> bool:
        """Whether the child is still running."""
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        """Block until the child has created its handler. Raise `ChildDiedError` if it cannot."""
        while not self._is_ready:
            with self._translate_pipe_errors():
                if not (line := self._channel.reader.readline()):
                    raise EOFError
            # Earlier lines are whatever the interpreter printed on start-up.
            self._is_ready = line.endswith(_READY_LINE)

    def call(self, request: Request, *, timeout_seconds: float | None = None) -> Reply:
        """Return the handler's reply to `request`, or raise the error that it forwarded.

        Raises:
            ChildDiedError: The child died, or was killed for not replying within
                `timeout_seconds`, which includes any wait for it to become ready. Every later
                call fails too.
        """
        with self._kill_after(timeout_seconds):
            self.wait_until_ready()
            kind, value = self._exchange(request)
            while kind is _MessageKind.CALLBACK:
                assert self._callback, "the handler used call_parent, but callback is None"
                kind, value = self._exchange(self._callback(value))
        if kind is _MessageKind.ERROR:
            raise value
        reply: Reply = value
        return reply

    def kill(self) -> None:
        """Kill the child, wait for it to exit, and close the pipes."""
        self._process.kill()
        self._process.wait()
        for stream in self._channel:
            with suppress(OSError):  # unsent bytes cannot be flushed to a dead process
                stream.close()

    def _exchange(self, message: object) -> tuple[_MessageKind, Any]:
        with self._translate_pipe_errors():
            self._channel.send(message)
            kind, value = self._channel.receive()
        return kind, value

    @contextmanager
    def _translate_pipe_errors(self) -> Iterator[None]:
        try:
            yield
        # A pipe that another thread's `kill` has closed raises ValueError.
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            self.kill()
            raise ChildDiedError(self._process.returncode) from None

    @contextmanager
    def _kill_after(self, timeout_seconds: float | None) -> Iterator[None]:
        if timeout_seconds is None:
            yield
            return
        timer = threading.Timer(timeout_seconds, self.kill)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()  # let a concurrent `kill` finish, so that `is_alive` is accurate


def call_parent(message: object) -> Any:
    """From a handler, pass `message` to the parent's `callback` and return the result."""
    _parent_channel.send((_MessageKind.CALLBACK, message))
    return _parent_channel.receive()


def _run_child() -> None:
    """Handle requests until the parent closes the pipe."""
    global _parent_channel
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit on Ctrl-C without a traceback
    max_memory_bytes, *gc_thresholds = map(int, sys.argv[1:])
    _limit_memory(max_memory_bytes)
    gc.set_threshold(*gc_thresholds)
    _parent_channel = channel = _detach_standard_streams()
    try:
        create_handler, forwarded_errors = channel.receive()
        handler = create_handler()
        gc.freeze()  # later collections then skip everything that was imported
        channel.writer.write(_READY_LINE)
        channel.writer.flush()
        while True:
            channel.send(_handle_request(handler, channel.receive(), forwarded_errors))
    except EOFError, BrokenPipeError, pickle.UnpicklingError:  # the parent has closed the pipe
        os._exit(0)  # a normal exit would try to flush the broken pipe


def _handle_request(
    handler: Callable[[Any], Any], request: object, forwarded_errors: tuple[type[Exception], ...]
) -> tuple[_MessageKind, object]:
    try:
        return _MessageKind.REPLY, handler(request)
    except forwarded_errors as error:
        frames = "".join(traceback.format_tb(error.__traceback__))  # a pickle omits them
        error.add_note(f"In the child process:\n{frames}")
        return _MessageKind.ERROR, error


def _limit_memory(max_bytes: int) -> None:
    if max_bytes and sys.platform != "win32":
        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))


def _detach_standard_streams() -> _Channel:
    """Move the pipes to new descriptors, where a library's `print` cannot corrupt them."""
    stdin, stdout, stderr = 0, 1, 2
    # The copies stay open until exit, so that the parent sees the real exit code after EOF.
    reader = os.fdopen(os.dup(stdin), "rb", closefd=False)
    writer = os.fdopen(os.dup(stdout), "wb", closefd=False)
    null_device = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_device, stdin)
    os.close(null_device)
    os.dup2(stderr, stdout)
    return _Channel(reader, writer)
