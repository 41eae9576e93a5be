"""A pooled model, or a model on another scale, replaces a prompt's model only on request."""

import pytest

from corater.errors import ModelError
from corater.model import Model, load_models_by_prompt, save_models
from corater.schema.scale import Scale
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.models import startup, upload_check
from tests.support.service import ADMIN_KEY
from tests.support.toy import build_toy_model

OWN_MODEL = build_toy_model()
"""The model that the `api` fixtures activate on the prompt "p"."""
POOLED_MODEL = build_toy_model("p", "new")


def build_wider_model(**options):
    manifest = build_toy_model(**options).manifest
    return ModelFile.build(manifest.model_copy(update={"scale": Scale(min=0, max=6)}), {})


def get_active_versions(api):
    prompts = api.request_json("GET", "/v1/prompts")["prompts"]
    return {prompt["name"]: prompt["active"] for prompt in prompts}


def test_a_pool_replaces_a_prompts_own_model_only_if_the_prompt_is_named(
    sqlite_api, cli, tmp_path, monkeypatch
):
    def run_command(*arguments):
        result = cli("models", *arguments, "--url", sqlite_api.base_url, "--key", ADMIN_KEY)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    sqlite_api.coordinator.models.add_model(POOLED_MODEL, actor="test")
    assert "p: keeps its own model" in run_command("activate", POOLED_MODEL.version)
    assert get_active_versions(sqlite_api) == {"p": OWN_MODEL.version, "new": POOLED_MODEL.version}
    run_command("activate", POOLED_MODEL.version, "--prompt", "p")
    assert get_active_versions(sqlite_api)["p"] == POOLED_MODEL.version

    monkeypatch.setattr(upload_check, "validate_model_file", lambda path: None)
    save_models([Model(OWN_MODEL), Model(POOLED_MODEL)], tmp_path)
    run_command("upload", tmp_path, "--activate")
    assert get_active_versions(sqlite_api) == {"p": OWN_MODEL.version, "new": POOLED_MODEL.version}


def test_start_up_keeps_a_prompts_own_model_and_changes_its_scale_only_by_force(sqlite_api):
    registry, wider_model = sqlite_api.coordinator.models, build_wider_model()
    startup.install_models(registry, dict.fromkeys(("p", "new"), POOLED_MODEL))
    startup.install_models(registry, {"p": wider_model})
    assert get_active_versions(sqlite_api) == {"p": OWN_MODEL.version, "new": POOLED_MODEL.version}
    startup.install_models(registry, {"p": wider_model}, "The rubric has a new level.")
    assert registry.get_active_version("p") == wider_model.version


def test_a_refusal_for_acceptance_also_names_a_change_of_scale(sqlite_api):
    model = build_wider_model(passes_acceptance=False)
    sqlite_api.coordinator.models.add_model(model, actor="test")
    error = sqlite_api.post("/v1/prompts/p/activate", json={"version": model.version}).json()
    assert "fails acceptance" in error["detail"] and "scores from 0 to 6" in error["detail"]


def test_a_directory_loads_after_one_prompt_of_its_pool_is_retrained(tmp_path):
    save_models([Model(POOLED_MODEL)], tmp_path)
    save_models([Model(OWN_MODEL)], tmp_path)
    versions = {name: model.version for name, model in load_models_by_prompt(tmp_path).items()}
    assert versions == {"p": OWN_MODEL.version, "new": POOLED_MODEL.version}

    Model(build_toy_model("new", "other")).save(tmp_path)
    with pytest.raises(ModelError, match="two models for the prompt 'new'"):
        load_models_by_prompt(tmp_path)
