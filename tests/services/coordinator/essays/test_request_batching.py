"""Request batching: single essays that arrive during a commit share the next commit."""

from concurrent.futures import ThreadPoolExecutor

from corater_services.coordinator.essays import repository as essay_repository
from tests.support.servers import wait_until
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model


def submit_in_one_commit(api, *submissions):
    """Queue each (client, id, text, prompt) behind the essay "first"; return the status codes."""
    batcher = api.coordinator.submissions._batcher
    with ThreadPoolExecutor(len(submissions) + 1) as pool, api.coordinator.database.write():
        pool.submit(api.submit, "first", wait=0)
        wait_until(lambda: batcher._task and not batcher._pending)
        futures = []
        for client, *essay_fields in submissions:
            futures.append(pool.submit(client.submit, *essay_fields, wait=0))
            wait_until(lambda: len(batcher._pending) == len(futures))
    return [future.result().status_code for future in futures]


def test_each_essay_of_a_shared_commit_gets_its_own_status_code(api):
    with api.create_role_client("submit", prompts=["other"]) as restricted_client:
        status_codes = submit_in_one_commit(
            api,
            (api, "a", "one", "p"),
            (api, "a", "one", "p"),
            (api, "a", "another", "p"),
            (restricted_client, "b", "one", "p"),
            (api, "c", "one", "unknown"),
            (api, "d", "one", "p"),
        )
    assert status_codes == [202, 202, 409, 403, 422, 202]
    with api.coordinator.database.read() as connection:
        essays = essay_repository.load_by_ids(connection, ["first", *"abcd"])
    assert essays.keys() == {"first", "a", "d"}
    assert essays["first"].accepted_at < essays["a"].accepted_at == essays["d"].accepted_at


def test_concurrent_essays_are_accepted_until_the_backlog_is_full(stages, tmp_path):
    stages.unblocked.clear()
    with serve_in_process(tmp_path, build_toy_model(), max_backlog=3) as api:
        submissions = [(api, essay_id, "one", "p") for essay_id in "abcd"]
        assert submit_in_one_commit(api, *submissions) == [202, 202, 429, 429]
        stages.unblocked.set()
