"""ops/nginx.conf in a real nginx: the API, a model's upload and the pages, over TLS."""

import re
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from corater import sample
from corater_services.client import Client
from tests.support.browsers import launch_chromium
from tests.support.manual_examples import ROOT
from tests.support.servers import Server, find_program
from tests.support.service import ADMIN_KEY, ApiClient, serve_in_process

SITE_CONFIG = (ROOT / "ops/nginx.conf").read_text()
NGINX_DEFAULT_BODY_LIMIT = 2**20


class NginxServer(Server):
    """nginx with the shipped configuration, changed only in its addresses and certificate path."""

    startup_errors = httpx.TransportError

    def __init__(self, upstream_url):
        self.program, openssl = find_program("nginx"), find_program("openssl")
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = self.directory / "fullchain.pem"
        openssl_arguments = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=corater "
            "-addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
        )
        subprocess.run([openssl, *openssl_arguments.split()], cwd=self.directory, check=True)
        site_config = (
            SITE_CONFIG.replace("listen 443", f"listen 127.0.0.1:{self.port}")
            .replace("http://127.0.0.1:8000", upstream_url)
            .replace("/etc/ssl/corater", str(self.directory))
        )
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temp_path_directives = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; error_log stderr warn; events {}\n"
            f"http {{ access_log off; {temp_path_directives}\n{site_config} }}"
        )

    def build_command(self):
        return [self.program, "-e", "stderr", "-p", self.directory, "-c", "nginx.conf"]

    def is_ready(self):
        tls_context = ssl.create_default_context(cafile=self.certificate)
        return httpx.get(f"{self.url}/readyz", verify=tls_context, trust_env=False).is_success


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, sample_model):
    with (
        serve_in_process(tmp_path_factory.mktemp("state"), sample_model.file) as direct_api,
        NginxServer(str(direct_api.base_url).rstrip("/")) as nginx,
        ApiClient(nginx.url) as nginx.api,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SSL_CERT_FILE", str(nginx.certificate))
        yield nginx


def test_a_model_is_uploaded_and_a_file_is_scored(proxy, cli, tmp_path, sample_models):
    (model_path,) = sample_models.iterdir()
    connection_options = "--url", proxy.url, "--key", ADMIN_KEY
    assert cli("models", "upload", model_path, *connection_options).exit_code == 0
    assert (
        cli("submit", sample.ESSAYS, "--out", tmp_path / "out.jsonl", *connection_options).exit_code
        == 0
    )
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 120


def test_large_bodies_reach_the_coordinator_and_never_a_temporary_file(proxy):
    api = proxy.api
    invalid_model_response = api.post("/v1/models", content=bytes(20 * NGINX_DEFAULT_BODY_LIMIT))
    assert invalid_model_response.status_code == 422
    assert "model" in invalid_model_response.json()["detail"]
    essay = {"id": "e", "prompt": "unknown", "text": "word " * 3000}
    batch = api.request_json("POST", "/v1/batches", json={"essays": [essay] * 100})
    assert len(batch["results"]) == 100
    oversized_response = api.post("/v1/essays", content=bytes(9 * NGINX_DEFAULT_BODY_LIMIT))
    assert (oversized_response.status_code, oversized_response.json()["code"]) == (413, "too_large")
    with ApiClient(proxy.url, "a-wrong-key") as unauthorized_api:
        assert unauthorized_api.post("/v1/models", content=bytes(20 * 2**20)).status_code == 401
    assert "temporary file" not in proxy.log


@pytest.mark.parametrize("id", ["exam-7/001", "a//b/reads", "../50% é?#"])
def test_any_id_passes_unchanged(proxy, id):
    with Client(proxy.url, ADMIN_KEY) as client:
        client.submit(id, sample.PROMPT_NAME, "A garden is good.", wait=30)
        assert client.outcome(id).id == id


def test_a_long_poll_is_answered_and_the_proxy_timeout_exceeds_the_longest_wait(proxy):
    api = proxy.api
    api.wait_until_drained()
    latest_revision = max((result["revision"] for result in api.read_feed()), default=0)
    with ThreadPoolExecutor() as pool:
        query = {"after": latest_revision, "wait": 300}
        poll = pool.submit(api.request_json, "GET", "/v1/results", params=query)
        api.submit("polled", prompt=sample.PROMPT_NAME)
        assert poll.result()["results"][0]["id"] == "polled"
    manual = (ROOT / "docs/delivery.md").read_text()
    max_wait_seconds = re.search(r"seconds \((\d+) at most\)", manual)[1]
    assert int(re.search(r"proxy_read_timeout (\d+)s", SITE_CONFIG)[1]) > int(max_wait_seconds)


def test_the_pages_sign_in_with_a_secure_cookie_and_accept_forms(proxy):
    with launch_chromium() as browser:
        context = browser.new_context(base_url=proxy.url, ignore_https_errors=True)
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Your key").fill(ADMIN_KEY)
        page.keyboard.press("Enter")
        prompts = page.get_by_role("region", name="Prompts")
        prompts.get_by_role("link", name=sample.PROMPT_NAME).click()
        assert page.url.startswith(f"{proxy.url}/prompt")
        assert [cookie["secure"] for cookie in context.cookies()] == [True]
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Your key")).to_be_visible(timeout=30_000)
