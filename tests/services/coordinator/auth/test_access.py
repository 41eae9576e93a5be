"""Authorization in the HTTP API: roles, prompt limits, key storage, and fuzzed requests."""

import re
import stat

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st

from corater_services.coordinator.models import upload_check
from tests.support.service import ADMIN_KEY, ApiClient, serve_in_process
from tests.support.toy import build_toy_model

ROLES = ("submit", "rate", "monitor", "refer", "admin")
# The roles besides admin that may use each route. A route that is not listed fails the test.
ROUTES_BY_ROLES = {
    "submit": """
        POST /v1/essays, POST /v1/batches, POST /v1/lookups, GET /v1/results,
        GET /v1/essays/{id}/explanation, GET /v1/essays/{id}/feedback,
        POST /v1/essays/{id}/appeal,
        GET /v1/sittings/{sitting}/results, GET /v1/sittings/{sitting}/candidates""",
    "rate": """
        POST /v1/essays/{id}/reads, POST /v1/reads, POST /v1/reviews/next,
        POST /v1/referrals, POST /v1/reviews/release, GET /v1/reviews/recent""",
    "monitor": """
        GET /metrics, GET /v1/status, GET /v1/models, GET /v1/models/{version}, GET /v1/alarms,
        GET /v1/essays/{id}/reads, GET /v1/prompts/{prompt}/activations,
        GET /v1/prompts/{prompt}/shadow, GET /v1/prompts/{prompt}/policy,
        GET /v1/prompts/{prompt}/quality, GET /v1/prompts/{prompt}/history,
        GET /v1/raters, GET /v1/raters/{rater}/reads, GET /v1/sittings/{sitting}/report""",
    "submit monitor": "GET /v1/sittings, GET /v1/sittings/{sitting}",
    "refer": "GET /v1/referrals, GET /v1/referrals/{id}, POST /v1/referrals/{id}/resolve",
    "submit refer": "GET /v1/essays/{id}",
    "rate monitor": "GET /v1/reviews",
    "submit rate monitor": "GET /v1/prompts, GET /v1/prompts/{prompt}",
    "submit rate monitor refer anonymous": "GET /healthz, GET /readyz",
    "": """
        DELETE /v1/essays/{id}, GET /v1/essays/{id}/history, POST /v1/essays/{id}/retry,
        POST /v1/essays/{id}/rescore, POST /v1/models, GET /v1/models/{version}/file,
        POST /v1/prompts/{prompt}/activate, POST /v1/prompts/{prompt}/rollback,
        PUT /v1/prompts/{prompt}/shadow, DELETE /v1/prompts/{prompt}/shadow,
        POST /v1/prompts/{prompt}/rescore, POST /v1/prompts/{prompt}/retry,
        PUT /v1/prompts/{prompt}/policy, GET /v1/prompts/{prompt}/export,
        POST /v1/alarms/{id}/acknowledge, POST /v1/keys, GET /v1/keys, DELETE /v1/keys/{id},
        GET /v1/trail, POST /v1/results/replay, POST /v1/essays/{id}/override,
        POST /v1/sittings/{sitting}/close, PUT /v1/sittings/{sitting}/form,
        PUT /v1/prompts/{prompt},
        POST /v1/webhooks, GET /v1/webhooks, DELETE /v1/webhooks/{id},
        POST /v1/webhooks/{id}/test, POST /v1/webhooks/{id}/resume,
        POST /v1/raters/{rater}/invalidate, POST /v1/prompts/{prompt}/validity-essays,
        GET /v1/prompts/{prompt}/validity-essays,
        DELETE /v1/prompts/{prompt}/validity-essays/{id}""",
}


def list_routes(api):
    paths = api.request_json("GET", "/openapi.json")["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def list_keys(api):
    return api.request_json("GET", "/v1/keys")["keys"]


def test_each_route_allows_exactly_the_documented_roles(sqlite_api):
    api = sqlite_api
    roles_by_route = {
        tuple(route.split()): {"admin", *roles.split()}
        for roles, routes in ROUTES_BY_ROLES.items()
        for route in routes.split(",")
    }
    assert set(list_routes(api)) == set(roles_by_route)
    revoked_key = api.request_json("POST", "/v1/keys", json={"name": "revoked", "role": "admin"})
    api.request_json("DELETE", f"/v1/keys/{revoked_key['id']}")
    clients_by_role = {role: api.create_role_client(role) for role in ROLES}
    unauthenticated_clients = [
        ApiClient(api.base_url, secret) for secret in (None, "wrong", revoked_key["key"])
    ]
    for (method, path), allowed_roles in roles_by_route.items():
        url = re.sub(r"{\w+}", "1", path)
        for role, client in clients_by_role.items():
            status_code = client.request(method, url, json={}).status_code
            assert (status_code == 403) == (role not in allowed_roles), (method, path, role)
            assert status_code != 401, (method, path, role)
        expected_status_code = 200 if "anonymous" in allowed_roles else 401
        for client in unauthenticated_clients:
            status_code = client.request(method, url, json={}).status_code
            assert status_code == expected_status_code, (method, path)
    assert unauthenticated_clients[0].get("/openapi.json").status_code == 401


def test_a_key_limited_to_a_prompt_gets_no_data_of_another_prompt(stages, tmp_path):
    other_model = build_toy_model("theirs")
    with serve_in_process(tmp_path, build_toy_model("ours"), other_model) as api:
        api.submit("hidden", "HOLD this", prompt="theirs", sitting="s")
        api.submit("visible", prompt="ours")
        api.submit("hidden too", "HOLD this", prompt="theirs")
        api.request_json("POST", "/v1/essays/hidden/reads", json={"rater": "r", "score": 1})
        limited_api = api.create_role_client("admin", ["ours"])
        default_body = {"version": other_model.version}
        bodies_by_action = {
            "reads": {"rater": "r", "score": 1},
            "invalidate": {"reason": "r"},
            "policy": {},
            "rollback": {},
            "appeal": {"reason": "r"},
            "override": {"score": 1, "reason": "r"},
            "close": {},
            "validity-essays": {"essays": [{"text": "t", "score": 1}]},
        }
        for method, path in list_routes(api):
            url = path.format(
                id="1" if "validity" in path else "hidden",
                prompt="theirs",
                version=other_model.version,
                sitting="s",
                rater="r",
            )
            body = bodies_by_action.get(path.split("/")[-1], default_body)
            response = limited_api.request(method, url, json=body)
            if re.match(r"/v1/(essays|prompts|models|sittings|raters)/{|/v1/(keys|webhooks)", path):
                assert response.status_code in (403, 404), (method, path)
            else:
                assert "theirs" not in response.text, (method, path)
                assert "hidden" not in response.text, (method, path)
        assert [outcome["id"] for outcome in limited_api.read_feed()] == ["visible"]
        assert limited_api.get("/v1/results?prompt=theirs").status_code == 403
        assert limited_api.submit("new", prompt="theirs").status_code == 403
        lookup = limited_api.request_json("POST", "/v1/lookups", json={"ids": ["hidden"]})
        assert lookup["results"] == []
        assert limited_api.post("/v1/reviews/next", json={"rater": "s"}).status_code == 204
        assert limited_api.get_metric("corater_essays") == 1


def test_a_key_needs_every_prompt_of_a_pooled_model_to_upload_or_download_it(
    sqlite_api, monkeypatch
):
    # The check runs the real stages in a subprocess, which a toy model would fail.
    monkeypatch.setattr(upload_check, "validate_model_file", lambda path: None)
    model = build_toy_model("ours", "theirs")
    partial_api = sqlite_api.create_role_client("admin", ["ours"])
    full_api = sqlite_api.create_role_client("admin", ["ours", "theirs"])
    model_path = f"/v1/models/{model.version}"
    assert partial_api.post("/v1/models", content=model.data).status_code == 403
    assert full_api.get(model_path).status_code == 404
    full_api.request_json("POST", "/v1/models", content=model.data)
    assert partial_api.request_json("GET", model_path)["prompts"] == ["ours"]
    assert partial_api.get(f"{model_path}/file").status_code == 403
    assert full_api.get(f"{model_path}/file").content == model.data


def test_the_last_unlimited_admin_key_cannot_be_revoked_despite_limited_or_revoked_ones(sqlite_api):
    api = sqlite_api
    (admin_key,) = list_keys(api)
    api.create_role_client("admin", ["p"])
    api.create_role_client("admin", sittings=["s"])
    revoked_key = api.request_json("POST", "/v1/keys", json={"name": "revoked", "role": "admin"})
    api.request_json("DELETE", f"/v1/keys/{revoked_key['id']}")
    assert api.delete(f"/v1/keys/{admin_key['id']}").status_code == 409


def test_secrets_are_stored_hashed_and_state_files_are_owner_only(stages, tmp_path):
    state_directory = tmp_path / "state"
    with serve_in_process(state_directory, admin_key=None) as api:
        admin_api = ApiClient(api.base_url, (state_directory / "admin.key").read_text().strip())
        body = {"name": "delivery", "role": "submit"}
        secret = admin_api.request_json("POST", "/v1/keys", json=body)["key"]
        assert secret not in admin_api.get("/v1/keys").text + admin_api.get("/v1/trail").text
        for path in state_directory.iterdir():
            assert stat.S_IMODE(path.stat().st_mode) == 0o600
            assert secret.encode() not in path.read_bytes()
        admin_key_id = list_keys(admin_api)[0]["id"]
        assert "last admin key" in admin_api.delete(f"/v1/keys/{admin_key_id}").json()["detail"]


def test_a_new_key_in_the_settings_replaces_the_old_one_and_a_revoked_key_stays_revoked(
    stages, tmp_path
):
    def can_get_metrics(api, secret):
        return ApiClient(api.base_url, secret).get("/metrics").is_success

    with serve_in_process(tmp_path, admin_key="old", monitor_key="watch") as api:
        assert can_get_metrics(api, "old") and can_get_metrics(api, "watch")
        assert ApiClient(api.base_url, "watch").get("/v1/keys").status_code == 403
    with serve_in_process(tmp_path, monitor_key="watch") as api:
        assert not can_get_metrics(api, "old") and can_get_metrics(api, ADMIN_KEY)
        (monitor_key_id,) = [key["id"] for key in list_keys(api) if key["role"] == "monitor"]
        api.request_json("DELETE", f"/v1/keys/{monitor_key_id}")
    with serve_in_process(tmp_path, monitor_key="watch") as api:
        assert not can_get_metrics(api, "watch")


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_schemathesis_finds_no_server_error(api):
    """Half of the requests name existing resources, so that they get past the lookup."""
    api.submit_batch({"a": "one two", "b": "HOLD it", "c": ""})
    api.submit("d", sitting="s")
    api.wait_until_drained()
    schema = schemathesis.openapi.from_dict(api.request_json("GET", "/openapi.json"))
    existing_ids = {"prompt": "p", "version": build_toy_model().version, "id": "b", "sitting": "s"}
    status_codes = set()
    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        strategies = [
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        ]

        @settings(max_examples=2 if operation.label == "POST /v1/models" else 16, database=None)
        @given(case=st.one_of(strategies), uses_existing_ids=st.booleans())
        def send_request(case, uses_existing_ids):
            if uses_existing_ids:
                for parameters in (case.path_parameters, case.query, case.body):
                    if isinstance(parameters, dict):
                        for name in existing_ids.keys() & parameters.keys():
                            parameters[name] = existing_ids[name]
                if case.path.endswith(("/explanation", "/feedback")):
                    case.path_parameters["id"] = "none"  # the toy model cannot explain a score
            if isinstance(case.query, dict) and "wait" in case.query:
                case.query["wait"] = 0
            if isinstance(case.body, dict) and "url" in case.body:
                case.body["url"] = "none"  # so that no host is resolved or contacted
            headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
            response = case.call(base_url=str(api.base_url), headers=headers)
            status_codes.add(response.status_code)
            assert response.status_code < 500, case.as_curl_command()

        send_request()
    assert {200, 201, 404, 409, 422} <= status_codes
