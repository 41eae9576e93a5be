"""What a user gets from the wheel, and from `corater demo` and `corater up`."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile

import pytest
from redis import Redis

from corater import sample
from corater_services.client import Client
from tests.support.manual_examples import ROOT
from tests.support.servers import find_program, is_running, wait_until
from tests.support.service import CommandProcess


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The wheel, built from the sdist, as `build` does by default."""
    directory = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT]
    subprocess.run(command, check=True)
    return next(directory.glob("*.whl"))


def test_the_wheel_contains_every_file_of_the_three_packages(wheel):
    expected = {
        file.relative_to(package.parent).as_posix()
        for name in ("shared/corater", "services/corater_services", "models/corater_en")
        for package in [ROOT / name]
        for file in package.rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert {"corater/py.typed", "corater_services/py.typed", "corater_en/py.typed"} < expected


def test_the_wheel_contains_the_notice_of_third_party_data(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (notice,) = [name for name in archive.namelist() if name.endswith("/licenses/NOTICE.md")]
        assert archive.read(notice) == (ROOT / "NOTICE.md").read_bytes()


def test_the_demo_runs_from_the_installed_wheel_and_leaves_no_files(wheel, tmp_path):
    site_packages, directory = tmp_path / "site", tmp_path / "empty"
    directory.mkdir()
    pip_arguments = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--target",
        site_packages,
    ]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments, wheel], check=True)
    # A demo must ignore the settings of a real service.
    variables = {"PYTHONPATH": str(site_packages), "CORATER_DATABASE_URL": "sqlite:///real.sqlite3"}
    options = {"cwd": directory, "env": os.environ | variables, "text": True}
    script = "import corater, corater_en, corater_services as s; print(corater, corater_en, s)"
    module_paths = subprocess.check_output([sys.executable, "-c", script], **options)
    assert module_paths.count(str(site_packages)) == 3

    output = subprocess.check_output([site_packages / "bin/corater", "demo"], **options)
    assert "model-written and model-labelled" in output
    assert output.index("mean machine score") < output.index("Training on")
    assert len(re.findall(r"^s\d+ +[1-6] +[1-6] ", output, re.MULTILINE)) == 24
    assert re.search(r"^blank +- +- +- +unscorable", output, re.MULTILINE)
    assert float(re.search(r"QWK (\S+),", output)[1]) > 0.7
    assert list(directory.iterdir()) == []


class ServingCommand(CommandProcess):
    """A command that is ready once it has printed its URL. The demo prints a key after it."""

    def is_ready(self):
        match = re.search(r"(?:up at|Open) (http://\S+).*?(\S+)$", self.log, re.MULTILINE)
        if match:
            self.url, self.printed_key = match.groups()
        return match is not None


def test_up_scores_as_the_library_does_restarts_a_dead_child_and_stops_all_children(
    sample_model, sample_models, sample_essays
):
    find_program("redis-server")
    with ServingCommand("up", "--models", sample_models, "--port", "0") as up:
        child_pids = up.list_child_pids()
        assert len(child_pids) == 8
        os.kill(child_pids[0], signal.SIGKILL)  # its Redis
        wait_until(lambda: "Restarting" in up.log)

        essays = sample_essays[:10]
        admin_key = (up.directory / "corater-state/admin.key").read_text()
        with Client(up.url, admin_key) as client:
            client.submit_many(
                {"id": essay.id, "prompt": sample.PROMPT_NAME, "text": essay.text}
                for essay in essays
            )
            scores = [client.outcome(essay.id, wait=90).unrounded_score for essay in essays]
        expected_outcomes = sample_model.score([essay.text for essay in essays])
        assert scores == [outcome.unrounded_score for outcome in expected_outcomes]

        child_pids = up.list_child_pids()
        up.stop(signal.SIGINT)
        assert up.process.returncode == 0
        assert not any(map(is_running, child_pids))


def test_up_keeps_its_address_and_an_unconsumed_stream_entry_after_a_crash(sample_models, cli):
    find_program("redis-server")
    with ServingCommand("up", "--models", sample_models, "--port", "0") as up:
        state_directory = up.directory / "corater-state"
        url = (state_directory / "redis/url").read_text().strip()
        assert (state_directory / "redis/url").stat().st_mode & 0o777 == 0o600
        assert (
            "Another `corater up`"
            in cli("up", "--state-dir", state_directory, "--port", "0").stderr
        )

        redis_pid, coordinator_pid, *_ = child_pids = up.list_child_pids()
        os.kill(coordinator_pid, signal.SIGSTOP)
        essay = {"id": "waiting", "prompt": sample.PROMPT_NAME, "text": "A garden is good."}
        Redis.from_url(url).xadd("corater:submissions", {"data": json.dumps(essay)})
        for pid in (up.process.pid, redis_pid, coordinator_pid):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, child_pids)))

        (up.directory / "log").unlink()
        up.start()
        assert (state_directory / "redis/url").read_text().strip() == url
        wait_until(lambda: "waiting" in repr(Redis.from_url(url).xrange("corater:results")))


def test_the_demo_can_serve_a_prompt_that_drifts():
    with (
        ServingCommand("demo", "--serve", "--port", "0") as demo,
        Client(demo.url, demo.printed_key) as client,
    ):
        alarms = client.request("GET", "/v1/alarms").json()["alarms"]
        assert {alarm["prompt"] for alarm in alarms} == {"simulated-drift"}
        assert "bias" in {alarm["kind"] for alarm in alarms}
        response = client.request("POST", "/v1/reviews/next", {"rater": "ann"})
        assert response.json()["prompt"] == sample.PROMPT_NAME
        demo.stop()
        assert demo.process.returncode == 0
