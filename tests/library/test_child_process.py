"""`ChildProcess`: calls, errors, limits and lifetime."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pytest

from corater.child_process import ChildDiedError, ChildProcess, call_parent
from tests.support.servers import is_running, wait_until


def start_child(handler, **options):
    """Start a child whose handler is an importable function: `partial(handler)` wraps it."""
    return ChildProcess(partial(partial, handler), **options)


def test_one_process_handles_every_request():
    with start_child(eval) as child:
        pids = {child.call("__import__('os').getpid()") for _ in range(3)}
        assert child.call("b'x' * 2**22") == b"x" * 2**22
    assert len(pids) == 1 and os.getpid() not in pids
    assert not child.is_alive


def test_printing_does_not_corrupt_the_replies(tmp_path, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('on start-up', end='', flush=True)")
    with start_child(eval, environment={"PYTHONPATH": str(tmp_path)}) as child:
        assert child.call("print('noise', flush=True) or 7") == 7
    assert capfd.readouterr() == ("", "noise\n")


def test_a_forwarded_error_is_raised_and_the_child_survives():
    with start_child(int, forwarded_errors=(ValueError,)) as child:
        with pytest.raises(ValueError, match="invalid literal"):
            child.call("word")
        assert child.call("7") == 7


def test_any_other_error_ends_the_child_without_revealing_its_message(capfd):
    with start_child(int, discard_stderr=True) as child:
        for request in ("secret", "7"):
            with pytest.raises(ChildDiedError) as excinfo:
                child.call(request)
            assert excinfo.value.exit_code == 1 and "secret" not in str(excinfo.value)
    assert capfd.readouterr() == ("", "")


def test_a_child_that_cannot_create_its_handler_is_reported():
    child = ChildProcess(partial(sys.exit, 5))
    with pytest.raises(ChildDiedError, match="code 5"):
        child.wait_until_ready()


def test_the_timeout_applies_to_one_call():
    with start_child(time.sleep) as child:
        child.wait_until_ready()
        child.call(0, timeout_seconds=2)
        child.call(2.5)
        with pytest.raises(ChildDiedError) as excinfo:
            child.call(60, timeout_seconds=0.1)
    assert excinfo.value.exit_code == -signal.SIGKILL


def test_another_thread_can_kill_the_child_during_a_call():
    with start_child(time.sleep) as child:
        threading.Timer(0.5, child.kill).start()
        with pytest.raises(ChildDiedError):
            child.call(60)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_the_memory_limit_is_enforced():
    with start_child(eval, max_memory_bytes=2**27, forwarded_errors=(MemoryError,)) as child:
        assert child.call("len(bytearray(2**20))") == 2**20
        with pytest.raises(MemoryError):
            child.call("len(bytearray(2**28))")


def test_the_handler_can_call_its_parent():
    with start_child(call_parent, callback=str.upper) as child:
        assert child.call("word") == "WORD"


def test_the_child_has_its_parents_collector_thresholds():
    thresholds = gc.get_threshold()
    gc.set_threshold(12_345)
    try:
        with start_child(eval) as child:
            assert child.call("__import__('gc').get_threshold()[0]") == 12_345
    finally:
        gc.set_threshold(*thresholds)


@pytest.mark.parametrize("new_session", [False, True])
def test_only_a_new_session_leaves_the_process_group(new_session):
    with start_child(os.getpgid, new_session=new_session) as child:
        assert (child.call(0) != os.getpgid(0)) == new_session


UNGUARDED_SCRIPT = """
import functools, os, signal
from corater.child_process import ChildProcess
child = ChildProcess(functools.partial(functools.partial, eval), new_session=True)
print(child.call("__import__('os').getpid()"), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_script_without_a_main_guard_leaves_no_orphan(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, timeout=60
    )
    assert result.stderr == b""
    wait_until(lambda: not is_running(int(result.stdout)))
