"""Settings and fixtures that all tests share."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings
lazy from typer.testing import CliRunner

import corater
from tests.support.servers import NotInstalledError, PostgresServer, RedisServer
lazy from corater import sample
lazy from corater_services.cli.main import app

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

gc.set_threshold(20_000)  # with the default, collections take a seventh of a worker's time

for name in [name for name in os.environ if name.startswith("CORATER_")]:
    del os.environ[name]  # a developer's settings must not point a test at their own service


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Skip a test whose server is not installed. Under CI every skip is a failure."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(NotInstalledError):
        report.outcome = "skipped"
        report.longrepr = (report.location[0], report.location[1], str(call.excinfo.value))
    return _fail_skips_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


def _fail_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"Tests must not be skipped in CI. {reason}"
    return report


@pytest.fixture
def redis_server():
    """A new, empty Redis server, which the test may restart, freeze or kill."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture(scope="session")
def postgres_server():
    """A PostgreSQL server that all tests share. A test that stops it must restart it."""
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.create_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'ledger.sqlite3'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def sample_essays():
    return list(sample.essays())


@pytest.fixture(scope="session")
def sample_model(sample_essays):
    """A model of the default method, trained on the whole sample."""
    return corater.train(
        [essay.text for essay in sample_essays],
        [essay.score for essay in sample_essays],
        prompt=sample.PROMPT_NAME,
        prompts={sample.PROMPT_NAME: sample.prompt()},
    )


@pytest.fixture(scope="session")
def sample_models(sample_model, tmp_path_factory):
    """A directory that contains `sample_model`, for `--models`."""
    directory = tmp_path_factory.mktemp("models")
    sample_model.save(directory)
    return directory


@pytest.fixture
def cli():
    """Run `corater ARGUMENTS` in this process. The result has exit_code, stdout and stderr."""

    def run_command(*arguments, **options):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False, **options)

    return run_command
