"""A killed process, exhausted memory or a full disk produces a one-line error with the cause."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import corater
from corater import InputError, sample
from corater.tables import write_table
from tests.support.servers import wait_until


def list_scoring_pids(parent_pid):
    """Return the process ids of the scoring subprocesses of `parent_pid`."""
    child_pids = Path(f"/proc/{parent_pid}/task/{parent_pid}/children").read_text().split()
    return [
        int(pid)
        for pid in child_pids
        if b"child_process" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def write_large_table(path):
    with write_table(path, ["n"]) as write_row:
        for index in range(3000):
            write_row([str(index)])


def test_a_killed_scoring_process_is_reported_and_leaves_no_output(sample_models, tmp_path):
    command = [sys.executable, "-m", "corater_services", "score", "-", "--jobs", "2"]
    with subprocess.Popen(
        [*command, "--models", sample_models, "--out", tmp_path / "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        wait_until(lambda: len(list_scoring_pids(process.pid)) == 2)
        os.kill(list_scoring_pids(process.pid)[0], signal.SIGKILL)
        _, stderr = process.communicate(sample.ESSAYS.read_bytes(), timeout=120)
    assert (process.returncode, list(tmp_path.iterdir())) == (2, [])
    assert b"A scoring process was killed" in stderr and b"Traceback" not in stderr


def test_a_memory_error_aborts_the_command_without_output(
    cli, sample_models, tmp_path, monkeypatch
):
    monkeypatch.setattr(corater.Model, "run", lambda model, batch: bytes(2**62))
    result = cli("score", sample.ESSAYS, "--models", sample_models, "--out", tmp_path / "out.csv")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert result.stderr.startswith("Error: Out of memory.")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx"])
def test_a_full_disk_error_names_the_file(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    path.symlink_to("/dev/full")
    with pytest.raises(InputError, match=rf"out\.{extension} cannot be written: No space left"):
        write_large_table(path)


@pytest.mark.parametrize(
    ("file_name", "message_pattern"), [("out.csv", r"out\.csv"), ("out.xlsx", "A copy in /")]
)
def test_a_write_over_the_file_size_limit_preserves_the_existing_file(
    tmp_path, file_name, message_pattern
):
    (tmp_path / file_name).write_text("earlier")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, hard_limit))
    try:
        with pytest.raises(InputError, match=f"{message_pattern}.*File too large"):
            write_large_table(tmp_path / file_name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
