"""Leadership: one coordinator writes to a ledger, which survives its loss and a restore."""

import os
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from corater.errors import InputError
from corater_services.coordinator.db.database import Database
from corater_services.schemas.errors import StandbyError
from tests.support.proxy import Proxy
from tests.support.servers import block_next_write, wait_until
from tests.support.service import TOY_ENVIRONMENT, CoordinatorProcess, serve_in_process
from tests.support.toy import build_toy_model


def test_a_standby_rejects_writes_until_it_takes_over(stages, tmp_path, database_url):
    with ExitStack() as leader_stack:
        leader_api = leader_stack.enter_context(
            serve_in_process(tmp_path, build_toy_model(), database_url=database_url)
        )
        leader_api.coordinator.pipeline.dispatcher.drain(0)
        leader_api.submit("a", wait=0)
        with serve_in_process(tmp_path, database_url=database_url) as standby_api:
            assert standby_api.get("/healthz").status_code == 200
            assert standby_api.get("/readyz").status_code == 503
            assert standby_api.submit("b").json()["code"] == "standby"
            leader_stack.close()
            wait_until(lambda: standby_api.get("/readyz").is_success)
            assert standby_api.get_outcome("a")["final_score"] == 3


def test_a_leader_that_lost_its_lock_cannot_write(postgres_server, postgres_url):
    with (
        closing(Database(postgres_url)) as old_leader,
        closing(Database(postgres_url)) as new_leader,
    ):
        assert old_leader.try_take_over() and not new_leader.try_take_over()
        postgres_server.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
        )
        assert new_leader.try_take_over()
        with pytest.raises(StandbyError), old_leader.write():
            pass
        assert new_leader.verify_leadership() and not old_leader.verify_leadership()


@pytest.mark.parametrize("failure", ["host lost", "process frozen"])
def test_a_leader_that_fails_during_a_transaction_is_replaced(
    stages, tmp_path, postgres_server, postgres_url, failure
):
    with serve_in_process(tmp_path, build_toy_model(), database_url=postgres_url):
        pass
    with Proxy(postgres_server.port) as proxy:
        proxied_url = postgres_url.replace(f":{postgres_server.port}/", f":{proxy.port}/")
        with (
            CoordinatorProcess(
                environment=TOY_ENVIRONMENT, state_dir=tmp_path, database_url=proxied_url
            ) as leader,
            serve_in_process(tmp_path, database_url=postgres_url) as standby_api,
        ):
            assert leader.api.submit("before").status_code == 200
            with block_next_write(postgres_url):
                if failure == "host lost":
                    proxy.is_dropping = True
                    leader.kill()
                else:
                    leader.freeze()
            wait_until(lambda: standby_api.get("/readyz").is_success, 30)
            assert standby_api.submit("after").json()["revision"] > 1
            if failure == "process frozen":
                leader.resume()
                assert leader.api.submit("late").status_code == 503
                wait_until(lambda: leader.api.get("/readyz").json()["code"] == "standby")


def test_a_ledger_of_a_later_release_is_rejected(database_url):
    with closing(Database(database_url)) as database:
        database.try_take_over()
        with database.write() as tx:
            tx.connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(InputError, match="later release"):
            database.try_take_over()


def test_an_online_backup_restores_outcomes_keys_and_the_backlog(
    stages, tmp_path, database_url, request
):
    """The backup and restore commands are those of docs/operations.md."""
    restored_directory = tmp_path / "restored"
    restored_directory.mkdir()
    with serve_in_process(tmp_path, build_toy_model(), database_url=database_url) as api:
        scored_outcome, submit_client = (
            api.submit("scored").json(),
            api.create_role_client("submit"),
        )
        stages.unblocked.clear()
        api.submit("queued", "one", wait=0)
        if database_url.startswith("sqlite"):
            restored_url = None
            with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as connection:
                connection.execute("VACUUM INTO ?", [str(restored_directory / "ledger.sqlite3")])
        else:
            server, dump_path = request.getfixturevalue("postgres_server"), tmp_path / "ledger.dump"
            restored_url = server.create_database()
            for program, *arguments in (
                ("pg_dump", "--format=custom", "--file", dump_path, database_url),
                ("pg_restore", "--no-owner", "--dbname", restored_url, dump_path),
            ):
                subprocess.run([server.bin / program, *arguments], check=True)
        stages.unblocked.set()
        api.submit("after the backup")
    with serve_in_process(restored_directory, database_url=restored_url) as api:
        submit_client.base_url = api.base_url
        assert submit_client.get_outcome("scored") == scored_outcome
        assert submit_client.get_outcome("queued")["final_score"] == 1
        assert submit_client.submit("after the backup").json()["revision"] > 3
        error = submit_client.get("/v1/results?after=3").json()
        assert (error["code"], error["after"]) == ("cursor_ahead", 1)
        feed_ids = [outcome["id"] for outcome in submit_client.read_feed(1)]
        assert feed_ids == ["queued", "after the backup"]
        api.request_json("DELETE", "/v1/essays/scored")


def test_sigterm_stops_a_coordinator_whichever_thread_receives_it(tmp_path):
    """After SIGSTOP and SIGCONT, a signal may be delivered to a thread other than the main one."""
    with CoordinatorProcess(environment=TOY_ENVIRONMENT, state_dir=tmp_path) as server:
        pid = server.process.pid
        thread_ids = {int(path.name) for path in Path(f"/proc/{pid}/task").iterdir()}
        os.kill(min(thread_ids - {pid}), signal.SIGTERM)
        assert server.process.wait(30) == 0
