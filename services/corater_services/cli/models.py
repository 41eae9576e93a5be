"""`corater models`: uploading, shadowing, activating and rolling back the service's models."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from corater.atomic_write import open_atomic
from corater.errors import InputError, format_list
from corater.serialization.model_file import SUFFIX
from corater_services.cli.connection import (
    PromptArgument,
    ReasonOption,
    add_client_options,
    build_prompt_path,
)
from corater_services.cli.output import JsonOption, format_timestamp, print_reply
from corater_services.client import Client, ServiceError, quote_segment
from corater_services.schemas.essays import QueuedResponse
from corater_services.schemas.models import (
    ActivationList,
    ModelInfo,
    ModelList,
    PromptInfo,
    ShadowComparison,
)

app = typer.Typer(
    name="models",
    no_args_is_help=True,
    help="Upload, shadow, activate and roll back models.\n\n\b\nExample:\n"
    "  corater models upload models --activate",
)

_VersionArgument = Annotated[
    str, typer.Argument(metavar="VERSION", help="From `corater models list`.")
]
_PromptsOption = Annotated[
    list[str] | None,
    typer.Option("--prompt", help="Only this prompt of a pooled model. May repeat."),
]
_ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Allow failed acceptance or another scale. Needs --reason."),
]


@app.command("upload")
@add_client_options
def upload_models(
    paths: Annotated[list[Path], typer.Argument(help="Model files, or directories of them.")],
    activate: Annotated[
        bool, typer.Option("--activate", help="Also activate the models that pass acceptance.")
    ] = False,
    force: _ForceOption = False,
    reason: ReasonOption = None,
    *,
    client: Client,
) -> None:
    """Send models to the service, and print the version of each.

    \b
    Example:
      corater models upload models --activate
    """
    files: list[Path] = []
    for path in paths:
        files += sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"No {SUFFIX} file is in {format_list(paths)}. Make one with `corater train`."
        )
    models = []
    for file in files:
        try:
            model = client.call(ModelInfo, "POST", "/v1/models", file.read_bytes(), repeatable=True)
        except ServiceError as error:
            raise ServiceError(f"{file}: {error}", error.status, error.code) from None
        status = "passes acceptance" if model.accepted else f"fails: {'; '.join(model.failures)}"
        if model.to_readers:
            status += f", with readers scoring {model.to_readers:.0%} of essays"
        typer.echo(f"{model.version}  {format_list(model.prompts)}  {status}")
        models.append(model)
    if activate:
        _activate_uploads(client, models, force, reason)


@app.command("list")
@add_client_options
def list_models(
    prompt: Annotated[str | None, typer.Option(help="Only this prompt's.")] = None,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """List the models, with their cross-validated agreement.

    \b
    Example:
      corater models list --prompt garden
    """
    reply = client.call(ModelList, "GET", "/v1/models", prompt=prompt)
    prompts = client.prompts()
    use_by_version = {info.shadow: "shadow" for info in prompts}
    use_by_version |= {info.active: "active" for info in prompts}
    header = ("version", "prompts", "use", "method", "essays", "QWK", "accepted")
    rows = (
        (
            model.version,
            format_list(model.prompts, 3),
            use_by_version.get(model.version),
            model.method,
            model.essays,
            model.qwk,
            model.accepted,
        )
        for model in reply.models
    )
    print_reply(reply, as_json, header, rows)


@app.command("shadow")
@add_client_options
def start_shadow(
    version: _VersionArgument, prompts: _PromptsOption = None, *, client: Client
) -> None:
    """Score new essays with this model too, releasing none of its scores.

    \b
    Example:
      corater models shadow 5d41402abc4b2a76
    """
    for prompt in prompts or _fetch_model_info(client, version).prompts:
        client.request("PUT", build_prompt_path(prompt, "shadow"), {"version": version})
        typer.echo(f"{prompt}: {version} runs in shadow. See `corater models compare`.")


@app.command("unshadow")
@add_client_options
def stop_shadow(prompt: PromptArgument, *, client: Client) -> None:
    """Stop a prompt's shadow model.

    \b
    Example:
      corater models unshadow garden
    """
    client.request("DELETE", build_prompt_path(prompt, "shadow"))
    typer.echo(f"{prompt}: no model runs in shadow.")


@app.command("compare")
@add_client_options
def compare_shadow(
    prompt: PromptArgument,
    version: Annotated[
        str | None, typer.Option(help="A model.  [default: the one in shadow, now or last]")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Another.  [default: the active one]")
    ] = None,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """Compare two models on the essays that both judged, and say which is closer to readers.

    \b
    Example:
      corater models compare garden
    """
    path = build_prompt_path(prompt, "shadow")
    comparison = client.call(ShadowComparison, "GET", path, version=version, against=against)
    first, second = comparison.shadow, comparison.against
    if not as_json:
        typer.echo(
            f"Of {comparison.essays} essays, {first} would score {comparison.changed} otherwise "
            f"than {second}. It holds {comparison.held_shadow} for review, and the other "
            f"{comparison.held_active}.\n{comparison.conclusion} The active model is "
            f"{comparison.active}."
        )
        if comparison.other_versions:
            other_versions = format_list(comparison.other_versions)
            typer.echo(f"It can also be compared --against {other_versions}.")
    pairs = (
        (f"{first} with {second}", comparison.essays, comparison.between),
        (f"{second} with readers", comparison.reads, comparison.active_with_readers),
        (f"{first} with readers", comparison.reads, comparison.shadow_with_readers),
    )
    rows = (
        (name, essay_count, agreement.qwk, agreement.exact, agreement.adjacent, agreement.smd)
        for name, essay_count, agreement in pairs
        if agreement
    )
    print_reply(comparison, as_json, ("", "essays", "QWK", "exact", "adjacent", "SMD"), rows)


@app.command("activate")
@add_client_options
def activate_model(
    version: _VersionArgument,
    prompts: _PromptsOption = None,
    force: _ForceOption = False,
    reason: ReasonOption = None,
    *,
    client: Client,
) -> None:
    """Score new essays with this model. Earlier essays keep their scores.

    A pooled model replaces a prompt's own model only if --prompt names that prompt.

    \b
    Example:
      corater models activate 5d41402abc4b2a76
    """
    prompts = prompts or _select_default_prompts(client, _fetch_model_info(client, version))
    _activate_versions(client, {version: prompts}, force, reason)


@app.command("rollback")
@add_client_options
def roll_back_model(prompt: PromptArgument, reason: ReasonOption = None, *, client: Client) -> None:
    """Go back to the model that was active before.

    \b
    Example:
      corater models rollback garden --reason "bias alarm"
    """
    info = client.call(
        PromptInfo, "POST", build_prompt_path(prompt, "rollback"), {"reason": reason}
    )
    typer.echo(f"{prompt}: {info.active} is active again.")
    if info.held:
        typer.echo("It fails acceptance, so its scores are held until it is activated by force.")


@app.command("rescore")
@add_client_options
def rescore_essays(prompt: PromptArgument, reason: ReasonOption = None, *, client: Client) -> None:
    """Score again, with the active model, every essay that another one scored.

    After a model is forced, this also releases the scores that it had to hold.

    \b
    Example:
      corater models rescore garden --reason "rolled back"
    """
    reply = client.call(
        QueuedResponse, "POST", build_prompt_path(prompt, "rescore"), {"reason": reason}
    )
    typer.echo(f"{prompt}: {reply.queued} essays are queued again.")


@app.command("history")
@add_client_options
def show_history(prompt: PromptArgument, as_json: JsonOption = False, *, client: Client) -> None:
    """Show who activated which model, and why.

    \b
    Example:
      corater models history garden
    """
    reply = client.call(ActivationList, "GET", build_prompt_path(prompt, "activations"))
    rows = (
        (
            format_timestamp(activation.activated_at),
            activation.version,
            activation.actor,
            activation.forced,
            activation.rolled_back,
            activation.reason,
        )
        for activation in reply.activations
    )
    print_reply(reply, as_json, ("at", "version", "by", "forced", "rolled back", "reason"), rows)


@app.command("download")
@add_client_options
def download_model(
    version: _VersionArgument,
    output_path: Annotated[Path, typer.Option("--out", help="The file to write.")],
    *,
    client: Client,
) -> None:
    """Fetch a model's file.

    \b
    Example:
      corater models download 5d41402abc4b2a76 --out garden.corater
    """
    with open_atomic(output_path) as file:
        file.write(client.request("GET", f"/v1/models/{quote_segment(version)}/file").content)


def _fetch_model_info(client: Client, version: str) -> ModelInfo:
    return client.call(ModelInfo, "GET", f"/v1/models/{quote_segment(version)}")


def _select_default_prompts(client: Client, model: ModelInfo) -> list[str]:
    """Return the prompts of `model`, except those where a pool would replace an unpooled model."""
    if not model.pooled:
        return model.prompts
    stored_models = client.call(ModelList, "GET", "/v1/models").models
    unpooled_versions = {stored.version for stored in stored_models if not stored.pooled}
    skipped_prompts = {info.name for info in client.prompts() if info.active in unpooled_versions}
    for prompt in sorted(skipped_prompts.intersection(model.prompts)):
        typer.echo(
            f"{prompt}: keeps its own model. To replace it, run "
            f"`corater models activate {model.version} --prompt PROMPT`."
        )
    return [prompt for prompt in model.prompts if prompt not in skipped_prompts]


def _activate_uploads(
    client: Client, models: list[ModelInfo], force: bool, reason: str | None
) -> None:
    """Activate each model on its prompts, unless two of them compete for a prompt.

    As in a model directory, a model takes precedence over a pool that has all its prompts and more.
    """
    eligible_models = [model for model in models if force or model.accepted]
    prompts_by_version = {}
    for model in models:
        excluded_prompts = {
            prompt
            for other_model in eligible_models
            if set(other_model.prompts) < set(model.prompts)
            for prompt in other_model.prompts
        }
        prompts_by_version[model.version] = [
            prompt
            for prompt in _select_default_prompts(client, model)
            if prompt not in excluded_prompts
        ]
    model_counts = Counter(
        prompt for model in eligible_models for prompt in prompts_by_version[model.version]
    )
    if contested_prompts := sorted(prompt for prompt, count in model_counts.items() if count > 1):
        raise InputError(
            f"None is activated, since several are for {format_list(contested_prompts)}. "
            "Choose with `corater models activate VERSION`."
        )
    _activate_versions(client, prompts_by_version, force, reason)


def _activate_versions(
    client: Client, prompts_by_version: dict[str, list[str]], force: bool, reason: str | None
) -> None:
    """Activate each version on its prompts. Report those that fail acceptance only at the end."""
    rejections = []
    for version, prompts in prompts_by_version.items():
        body = {"version": version, "force": force, "reason": reason}
        for prompt in prompts:
            try:
                client.request("POST", build_prompt_path(prompt, "activate"), body)
            except ServiceError as error:
                if error.code != "not_accepted":
                    raise
                rejections.append(str(error))
            else:
                typer.echo(f"{prompt}: {version} is active.")
    if rejections:
        causes = "\n".join(dict.fromkeys(rejections))
        raise InputError(f"{causes} On the command line: --force --reason TEXT.")
