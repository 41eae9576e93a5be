"""A worker's `StageRunner`, and the parsing of Redis URLs."""

import subprocess
import sys
from contextlib import nullcontext

import pytest

from corater.errors import InputError
from corater.schema.payload import Payload
from corater.schema.stage import Stage
from corater.stages.runner import load_stage
from corater_services.messaging.batch import Batch
from corater_services.messaging.redis_url import RedisAddress
from corater_services.workers.runner import StageRunner
from tests.support.toy import build_toy_model

REMAINING_STAGES_SCRIPT = """
import contextlib, pathlib, sys
import corater_services.workers.process
from corater_services.workers.runner import Batch, StageRunner
model_bytes = pathlib.Path(sys.argv[1]).read_bytes()
runner = StageRunner(lambda _: model_bytes, lambda *_: contextlib.nullcontext())
batch = Batch.model_validate_json(sys.stdin.buffer.read())
while stage := batch.get_next_stage():
    batch = runner.advance(batch, stage)
print(batch.payloads[0].verdict.unrounded_score, "spacy" in sys.modules)
"""


def test_the_stages_after_parse_run_without_spacy(sample_model, sample_models, sample_essays):
    (prompt,), text = sample_model.manifest.prompts, sample_essays[0].text
    run_parse_stage = load_stage(Stage.PARSE, sample_model.file)
    batch = Batch(
        id="b",
        model_version=sample_model.version,
        stages=sample_model.manifest.stages,
        payloads=run_parse_stage([Payload(id="1", prompt=prompt, text=text)]),
        stage_seconds={"parse": 0},
    )
    output = subprocess.check_output(
        [sys.executable, "-c", REMAINING_STAGES_SCRIPT, *sample_models.iterdir()],
        input=batch.model_dump_json().encode(),
    )
    expected_score = sample_model.score([text])[0].unrounded_score
    assert output.decode().split() == [str(expected_score), "False"]


def test_a_worker_caches_the_most_recently_used_models_and_verifies_their_hashes(monkeypatch):
    monkeypatch.setattr("corater.stages.runner.load_stage", lambda *_: list)
    models = [build_toy_model(bonus=n) for n in range(3)]
    bytes_by_version = {model.version: model.data for model in models} | {"forged": models[0].data}
    fetched_versions = []

    def fetch_model(version):
        fetched_versions.append(version)
        return bytes_by_version[version]

    runner = StageRunner(fetch_model, lambda *_: nullcontext(), max_cached_models=2)

    def run_batch(version):
        payloads = [Payload(id="1", prompt="p")]
        batch = Batch(id="b", model_version=version, stages=[Stage.PARSE], payloads=payloads)
        return runner.advance(batch, Stage.PARSE)

    for index in (0, 1, 0, 2, 0, 1):
        assert run_batch(models[index].version).model_error is None
    assert fetched_versions == [models[index].version for index in (0, 1, 2, 1)]
    assert run_batch("forged").model_error == "model_missing"


@pytest.mark.parametrize("error_type", [ZeroDivisionError, InputError])
def test_an_error_of_any_type_in_a_stage_loses_no_essay(monkeypatch, error_type):
    def run_failing_stage(payloads):
        if any(payload.id == "1" for payload in payloads):
            raise error_type
        return list(payloads)

    monkeypatch.setattr("corater.stages.runner.load_stage", lambda *_: run_failing_stage)
    model = build_toy_model()
    payloads = [Payload(id=essay_id, prompt="p") for essay_id in "012"]
    batch = Batch(id="b", model_version=model.version, stages=list(Stage), payloads=payloads)
    runner = StageRunner(lambda _: model.data, lambda *_: nullcontext())
    result = runner.advance(batch, Stage.PARSE)
    assert "1" in {failure.id for failure in result.failures}
    assert sorted(item.id for item in (*result.payloads, *result.failures)) == ["0", "1", "2"]


def test_a_sentinel_url_lists_several_hosts_and_is_displayed_without_its_password():
    address = RedisAddress.from_url("sentinel://user:secret@one,[::1]:5/2?master=exam")
    assert (address.db, address.master, str(address)) == (2, "exam", "one:26379,[::1]:5")
    assert address.build_celery_settings()["broker_read_url"] == (
        "sentinel://user:secret@one:26379/2;sentinel://user:secret@[::1]:5/2"
    )


@pytest.mark.parametrize(
    ("url", "hosts", "userinfo", "db"),
    [
        ("redis://", "127.0.0.1:6379", "", 0),
        ("redis://default:p@ss@[::1]:7/3", "[::1]:7", "default:p@ss", 3),
        ("rediss://:secret@host?ssl_ca_certs=/a@b/ca.pem", "host:6379", ":secret", 0),
        ("sentinel://[::1],[::2]:5,c/1?master=m", "[::1]:26379,[::2]:5,c:26379", "", 1),
        ("sentinel://:secret@a:1,b:2/0?master=m&sentinel_password=x", "a:1,b:2", ":secret", 0),
    ],
)
def test_a_redis_url_is_split_into_hosts_userinfo_and_database(url, hosts, userinfo, db):
    address = RedisAddress.from_url(url)
    assert (str(address), address.userinfo, address.db) == (hosts, userinfo, db)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:6379",
        "redis://:secret@host:port",
        "redis://:secret@one,two/0",
        "rediss://:secret@host?ssl_cert_reqs=none",
        "sentinel://:secret@host/0",
        "sentinel://:secret@one,[::1/0?master=exam",
    ],
)
def test_an_invalid_redis_url_is_rejected_without_revealing_its_password(url):
    with pytest.raises(InputError, match="must be redis://") as excinfo:
        RedisAddress.from_url(url)
    assert "secret" not in str(excinfo.value)
