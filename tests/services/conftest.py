import pytest

from tests.support.service import serve_in_process
from tests.support.toy import ToyStages, build_toy_model


@pytest.fixture
def stages(monkeypatch):
    """The toy stages, installed so that an embedded coordinator runs them in this process."""
    toy_stages = ToyStages()
    toy_stages.install(monkeypatch)
    yield toy_stages
    toy_stages.unblocked.set()


@pytest.fixture
def api(stages, tmp_path, database_url):
    """An embedded coordinator on each database, with a toy model on the prompt "p"."""
    with serve_in_process(tmp_path, build_toy_model(), database_url=database_url) as api:
        yield api
        stages.unblocked.set()


@pytest.fixture
def sqlite_api(stages, tmp_path):
    """Like `api` but on SQLite only, for behaviour that does not depend on the database."""
    with serve_in_process(tmp_path, build_toy_model()) as api:
        yield api
        stages.unblocked.set()
