"""A coordinator to test against, in this process or as `corater serve`, and its workers."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from corater_services.coordinator.server import serve_in_thread
from corater_services.coordinator.settings import Settings
from tests.support.servers import Server, wait_until

_ROOT = Path(__file__).parents[2]
ADMIN_KEY = "a-key-for-the-tests-only"
TOY_ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(map(str, (Path(__file__).with_name("toy_site"), _ROOT)))
}
"""The environment of a process that runs the toy stages."""


class ApiClient(httpx.Client):
    """An HTTP client for the coordinator's API, with shortcuts for common requests."""

    def __init__(self, url, key=ADMIN_KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=90, trust_env=False, verify=False)

    def request_json(self, method, path, **options):
        """Send a request, assert that it succeeds, and return its JSON body."""
        response = self.request(method, path, **options)
        assert response.is_success, (response.status_code, response.text)
        return response.json()

    def submit(self, id, text="one two three", prompt="p", wait=30, **fields):
        essay = {"id": id, "prompt": prompt, "text": text, **fields}
        return self.post("/v1/essays", json=essay, params={"wait": wait})

    def submit_batch(self, texts, prompt="p"):
        """Submit `texts`, keyed by essay id, as one batch."""
        essays = [{"id": id, "prompt": prompt, "text": text} for id, text in texts.items()]
        return self.request_json("POST", "/v1/batches", json={"essays": essays})

    def get_outcome(self, id, wait=30):
        return self.request_json("GET", f"/v1/essays/{id}", params={"wait": wait})

    def read_feed(self, after=0):
        """Return every result whose revision is greater than `after`."""
        results = []
        while (page := self.request_json("GET", "/v1/results", params={"after": after}))["results"]:
            results += page["results"]
            after = page["next"]
        return results

    def wait_until_drained(self, timeout_seconds=60):
        wait_until(lambda: self.request_json("GET", "/v1/status")["backlog"] == 0, timeout_seconds)

    def get_metric(self, name, **labels):
        """Return the sum of the samples of `name` that have `labels`, or None if none do."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def install_model(self, model):
        """Store and activate a model, in a coordinator that runs in this process."""
        models = self.coordinator.models
        models.add_model(model, actor="test")
        for prompt in model.manifest.prompts:
            models.activate_model(prompt, model.version, actor="test", force=True, reason="test")

    def create_role_client(self, role, prompts=None, **fields):
        """Create an API key with `role`, and return a client that uses it."""
        body = {"name": role, "role": role, "prompts": prompts, **fields}
        response = self.request_json("POST", "/v1/keys", json=body)
        return ApiClient(self.base_url, response["key"])


@contextmanager
def serve_in_process(state_dir, *models, **settings):
    """Run a coordinator in this process, and yield an admin `ApiClient` with `.coordinator`."""
    settings = {"port": 0, "admin_key": ADMIN_KEY, "audit_rate": 0, **settings}
    with (
        serve_in_thread(Settings(state_dir=state_dir, **settings)) as service,
        ApiClient(service.url) as api,
    ):
        api.coordinator = service.coordinator
        for model in models:
            api.install_model(model)
        yield api


class CommandProcess(Server):
    """A subprocess that runs `corater ARGUMENTS`, with `settings` as CORATER_* variables."""

    def __init__(self, *arguments, environment=None, **settings):
        super().__init__()
        self.arguments = [*map(str, arguments)]
        variables = {f"CORATER_{name.upper()}": str(value) for name, value in settings.items()}
        self.popen_options = {"env": os.environ | variables | (environment or {})}

    def build_command(self):
        return [sys.executable, "-m", "corater_services", *self.arguments]


class CoordinatorProcess(CommandProcess):
    startup_errors = httpx.TransportError

    def __init__(self, *arguments, **settings):
        super().__init__("serve", *arguments, admin_key=ADMIN_KEY, **settings)
        self.arguments += ["--port", str(self.port)]
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = ApiClient(self.url)

    def is_ready(self):
        return self.api.get("/healthz").is_success


class WorkerSubprocess(CommandProcess):
    def __init__(self, stage, redis_url, **settings):
        super().__init__("worker", stage, redis_url=redis_url, **settings)

    def is_ready(self):
        return True  # messages stay in its queue until it has started
