"""docker-compose.yml, run as local processes, since a Docker engine may not be available."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from corater import sample
from corater.schema.stage import Stage
from corater.stages.encoder.checkpoint import DEFAULT_ENCODER
from corater.stages.registry import CORE_STAGES
from corater_services.client import Client
from corater_services.simulation import simulate_drift
from tests.support.manual_examples import ROOT, build_environment
from tests.support.servers import (
    NotInstalledError,
    Server,
    find_free_port,
    find_program,
    wait_until,
)
from tests.support.service import ApiClient

OPS_DIRECTORY = ROOT / "ops"
PANEL_QUERIES = [
    pytest.param(target["expr"], id=f"{file.stem}: {panel['title']} {target['refId']}")
    for file in sorted(OPS_DIRECTORY.glob("grafana/dashboards/*.json"))
    for panel in json.loads(file.read_text())["panels"]
    for target in panel["targets"]
]


def run_compose(secrets_path, *arguments):
    for command in (["docker", "compose"], [ROOT / ".venv/conda/bin/docker-compose"]):
        if not shutil.which(command[0]):
            continue
        if subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return subprocess.run(
                [*command, "--env-file", secrets_path, *arguments],
                cwd=ROOT,
                capture_output=True,
                text=True,
            )
    raise NotInstalledError("docker-compose-plugin")


@pytest.fixture(scope="module")
def secrets_path(tmp_path_factory):
    file = tmp_path_factory.mktemp("compose") / "secrets"
    subprocess.run(["sh", OPS_DIRECTORY / "secrets.sh", file], check=True)
    return file


@pytest.fixture(scope="module")
def services(secrets_path):
    """The definition of each service, as Compose resolves it."""
    result = run_compose(secrets_path, "config", "--format", "json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


class ComposeService(Server):
    """A service's command and health check, run on the host."""

    def __init__(self, definition):
        super().__init__()
        self.definition = definition
        self.popen_options = {"env": build_environment(**definition.get("environment", {}))}
        if definition["image"].startswith("valkey/"):
            valkey_directory = Path(find_program("valkey-server")).parent
            self.popen_options["env"]["PATH"] += f"{os.pathsep}{valkey_directory}"

    def build_command(self):
        return [*(self.definition.get("entrypoint") or ()), *self.definition["command"]]

    def is_ready(self):
        return True  # so that all start at once

    def is_healthy(self):
        assert self.process.poll() is None, self.log
        check = self.definition["healthcheck"]["test"][1:]
        return subprocess.run(check, capture_output=True, **self.popen_options).returncode == 0


@pytest.fixture(scope="module")
def stack(services, secrets_path, postgres_server, sample_models, sample_essays, tmp_path_factory):
    """The running deployment, with the sample's model active and simulated raters who drift."""
    for program in ("valkey-server", "prometheus"):
        find_program(program)
    root_directory = tmp_path_factory.mktemp("stack")
    keys = dict(line.split("=") for line in secrets_path.read_text().split())
    ports = {"6379": find_free_port(), "8000": find_free_port(), "9090": find_free_port()}
    ports["5432"] = postgres_server.port

    def localize(text):
        """Replace the containers' host names, ports and paths with local ones."""
        text = re.sub(r"0\.0\.0\.0|\b(redis|postgres|coordinator)(?=:\d)", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
        text = re.sub(r'(?<=[ "=])/(etc|var|run|prometheus)\b', rf"{root_directory}\g<0>", text)
        return text.replace("_interval: 15s", "_interval: 1s")

    mounts = {
        volume["target"]: localize(Path(volume["source"]).read_text())
        for name in ("redis", "prometheus", "prometheus-secrets")
        for volume in services[name]["volumes"]
        if volume["type"] == "bind"
    }
    (root_directory / "run/secrets").mkdir(parents=True)
    mounts["/etc/redis/redis.conf"] += "bind 127.0.0.1\n"
    for target, content in mounts.items():
        Path(f"{root_directory}{target}").parent.mkdir(parents=True, exist_ok=True)
        Path(f"{root_directory}{target}").write_text(content)

    database = services["postgres"]["environment"]
    postgres_server.execute(
        "CREATE DATABASE {POSTGRES_DB} OWNER {POSTGRES_USER}".format(**database)
    )
    definitions = json.loads(localize(json.dumps(services)))
    check = definitions["postgres"]["healthcheck"]["test"][1:]
    subprocess.run([postgres_server.bin / check[0], *check[1:]], check=True)

    write_secrets(definitions["prometheus-secrets"])

    with ExitStack() as exit_stack:
        processes = {}
        for names in (["redis"], ["coordinator", *CORE_STAGES, "prometheus"]):
            processes |= {
                name: exit_stack.enter_context(ComposeService(definitions[name])) for name in names
            }
            for name in names:
                wait_until(processes[name].is_healthy, 120)
        url, key = f"http://127.0.0.1:{ports['8000']}", keys["CORATER_ADMIN_KEY"]
        prometheus = exit_stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{ports['9090']}/api/v1", trust_env=False)
        )
        prometheus.auth = get_grafana_credentials(services["grafana"])
        stack = SimpleNamespace(
            prometheus=prometheus,
            connection_options=["--url", url, "--key", key],
            api=exit_stack.enter_context(ApiClient(url, key)),
            definitions=definitions,
            processes=processes,
        )
        upload_command = [
            "corater",
            "models",
            "upload",
            sample_models,
            "--activate",
            *stack.connection_options,
        ]
        subprocess.run(
            [*upload_command, "--force", "--reason", "test"], env=build_environment(), check=True
        )
        wait_until(lambda: run_query(stack, "corater_judged_total"))
        assert get_firing_alerts(stack) == set()
        with Client(url, key) as client:
            simulate_drift(client, sample.PROMPT_NAME, sample_essays)
        yield stack


def write_secrets(definition):
    environment = build_environment(**definition["environment"])
    subprocess.run(definition["command"], env=environment, check=True)


def get_grafana_credentials(definition):
    source = (OPS_DIRECTORY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    variable = re.search(r"basicAuthPassword: \$(\w+)", source)[1]
    return re.search(r"basicAuthUser: (\w+)", source)[1], definition["environment"][variable]


def start_coordinator(stack):
    stack.processes["coordinator"].start()
    wait_until(stack.processes["coordinator"].is_healthy)


def run_query(stack, expression):
    """Return the series that the PromQL `expression` gives, except those whose value is NaN."""
    response = stack.prometheus.get("/query", params={"query": expression}).json()
    assert response["status"] == "success", response
    return [series for series in response["data"]["result"] if series["value"][1] != "NaN"]


def get_firing_alerts(stack):
    alerts = run_query(stack, 'ALERTS{alertstate="firing"}')
    return {(alert["metric"]["alertname"], alert["metric"].get("prompt")) for alert in alerts}


def test_compose_refuses_to_start_without_secrets(tmp_path):
    (tmp_path / "empty").touch()
    result = run_compose(tmp_path / "empty", "config")
    assert result.returncode != 0
    assert "ops/secrets.sh" in result.stderr


def test_secrets_are_private_distinct_and_generated_only_once(secrets_path):
    original_text = secrets_path.read_text()
    subprocess.run(["sh", OPS_DIRECTORY / "secrets.sh", secrets_path], check=True)
    assert secrets_path.read_text() == original_text
    assert secrets_path.stat().st_mode & 0o777 == 0o600
    assert len(set(re.findall(r"=([0-9a-f]{48})$", original_text, re.MULTILINE))) == 6


def test_every_service_has_a_health_check_and_binds_loopback_and_workers_can_scale(services):
    for name, service in services.items():
        assert service["restart"] == "no" or service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        bind_mounts = [volume for volume in service.get("volumes", ()) if "bind" in volume]
        assert all(Path(volume["source"]).exists() for volume in bind_mounts)
        if name in list(Stage):
            assert not {"ports", "container_name", "volumes"} & service.keys()
            assert list(service["environment"]) == ["CORATER_REDIS_URL"]


def test_one_image_is_built_at_every_start_and_never_pulled(services):
    corater_services = {
        name: service for name, service in services.items() if service["image"] == "corater"
    }
    assert [name for name, service in services.items() if "build" in service] == ["coordinator"]
    assert corater_services.pop("coordinator")["pull_policy"] == "build"
    assert {*CORE_STAGES} <= corater_services.keys()
    assert {service["pull_policy"] for service in corater_services.values()} == {"never"}


def test_the_neural_profile_adds_the_encoders_worker_and_builds_for_it(
    secrets_path, services, monkeypatch
):
    monkeypatch.setenv("COMPOSE_PROFILES", "neural")
    neural_services = json.loads(run_compose(secrets_path, "config", "--format", "json").stdout)[
        "services"
    ]
    assert neural_services.keys() - services.keys() == {"encoder"}
    expected_worker = json.loads(json.dumps(services["parse"]).replace("parse", "encoder"))
    assert neural_services["encoder"] == expected_worker | {"profiles": ["neural"]}
    assert neural_services["coordinator"]["build"]["args"] == {
        "PROFILES": "neural",
        "ENCODER": DEFAULT_ENCODER,
    }


def test_prometheus_rejects_requests_without_its_credentials(stack):
    for credentials in (None, ("admin", "a guess")):
        assert stack.prometheus.get("/query?query=up", auth=credentials).status_code == 401


def test_every_alert_has_a_passing_case_and_a_runbook_entry():
    cases_path = OPS_DIRECTORY / "prometheus/alerts.test.yml"
    subprocess.run(
        [find_program("promtool", "prometheus"), "test", "rules", cases_path], check=True
    )
    alerts = re.findall(r"- alert: (\w+)", (OPS_DIRECTORY / "prometheus/alerts.yml").read_text())
    entries = re.findall(r"### (Corater\w+)", (ROOT / "docs/deployment.md").read_text())
    assert alerts == entries
    assert set(re.findall(r"alertname: (\w+)\n", cases_path.read_text())) == set(alerts)


def test_every_metric_that_an_alert_reads_is_exported(stack):
    names = set(re.findall(r"corater_\w+", (OPS_DIRECTORY / "prometheus/alerts.yml").read_text()))
    assert len(names) > 5
    metric_without_samples = "corater_other_release_workers"
    assert f"# TYPE {metric_without_samples} " in stack.api.get("/metrics").text
    for name in names - {metric_without_samples}:
        assert wait_until(lambda name=name: run_query(stack, name), 20)


@pytest.mark.parametrize("expression", PANEL_QUERIES)
def test_every_panel_has_data(stack, expression):
    expression = expression.replace("$prompt", ".+").replace("$__rate_interval", "10m")
    assert wait_until(lambda: run_query(stack, expression), 20)


def test_drifting_raters_fire_the_alert_until_it_is_acknowledged(stack, cli):
    alert = ("CoraterBiasDrift", sample.PROMPT_NAME)
    wait_until(lambda: alert in get_firing_alerts(stack))
    stack.processes["coordinator"].stop()
    wait_until(lambda: run_query(stack, "max_over_time(up[4s]) == 0"))
    assert alert in get_firing_alerts(stack)
    start_coordinator(stack)
    assert "bias" in cli("prompts", "alarms", *stack.connection_options).stdout
    for alarm in json.loads(cli("prompts", "alarms", "--json", *stack.connection_options).stdout)[
        "alarms"
    ]:
        assert cli("prompts", "acknowledge", alarm["id"], *stack.connection_options).exit_code == 0
    wait_until(lambda: alert not in get_firing_alerts(stack))


def test_the_documented_backup_and_restore_run_and_prometheus_uses_a_rotated_key(
    stack, postgres_server, tmp_path
):
    """The two are tested together because each needs a slow restart of the coordinator."""

    def run_postgres_command(command):
        variables = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres_server.port)}
        subprocess.run(
            f"{postgres_server.bin}/{command}",
            shell=True,
            cwd=tmp_path,
            env=build_environment(**variables),
            check=True,
        )

    manual = (ROOT / "docs/deployment.md").read_text()
    dump_command, *restore_commands = re.findall(
        r"^\$ docker compose exec -T postgres (.*)", manual, re.MULTILINE
    )
    backed_up_outcome = stack.api.submit("before the backup", prompt=sample.PROMPT_NAME).json()
    run_postgres_command(dump_command)
    assert stack.api.submit("after the backup", prompt=sample.PROMPT_NAME).is_success

    coordinator, new_key = stack.processes["coordinator"], {"CORATER_MONITOR_KEY": "a-new-key" * 4}
    coordinator.stop()
    for command in restore_commands:
        run_postgres_command(command)
    coordinator.popen_options["env"] |= new_key
    start_coordinator(stack)
    restored_outcome = stack.api.get_outcome("before the backup")
    assert restored_outcome["machine_score"] == backed_up_outcome["machine_score"]
    assert stack.api.get("/v1/essays/after the backup").status_code == 404

    def get_last_scrape_error():
        return stack.prometheus.get("/targets").text.partition("lastError")[2][:50]

    wait_until(lambda: "401" in get_last_scrape_error())
    stack.definitions["prometheus-secrets"]["environment"] |= new_key
    write_secrets(stack.definitions["prometheus-secrets"])
    wait_until(lambda: run_query(stack, "up == 1"))
