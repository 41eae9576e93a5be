"""`corater prompts`: each prompt's description, quality, policy and alarms."""

from pathlib import Path
from typing import Annotated

import typer

from corater.errors import InputError, format_list
from corater.schema.outcome import ConditionCode, Status
from corater.tables.prompts import read_prompts
from corater_services.cli.connection import PromptArgument, add_client_options, build_prompt_path
from corater_services.cli.options import drop_none_values, parse_named_numbers
from corater_services.cli.output import JsonOption, format_timestamp, print_reply
from corater_services.client import Client, ServiceError, quote_segment
from corater_services.schemas.essays import QueuedResponse
from corater_services.schemas.models import PromptInfo, PromptList
from corater_services.schemas.monitoring import AlarmList, QualityReport
from corater_services.schemas.ratings import PolicyKind, PromptDescription, ScoringPolicy

app = typer.Typer(
    name="prompts",
    no_args_is_help=True,
    help="Open and watch prompts, set policies and acknowledge alarms.\n\n\b\nExample:\n"
    "  corater prompts quality garden",
)


@app.command("list")
@add_client_options
def list_prompts(as_json: JsonOption = False, *, client: Client) -> None:
    """List the prompts, with their models and their essays by status.

    \b
    Example:
      corater prompts list
    """
    reply = client.call(PromptList, "GET", "/v1/prompts")
    rows = (
        (
            info.name,
            info.scale,
            info.active,
            info.accepted,
            info.shadow,
            *(info.essays.get(status, 0) for status in Status),
        )
        for info in reply.prompts
    )
    print_reply(reply, as_json, ("prompt", "scale", "model", "accepted", "shadow", *Status), rows)


@app.command("open")
@add_client_options
def open_prompts(
    file: Annotated[Path, typer.Argument(help="A prompts file, as for `corater train`.")],
    prompt: Annotated[list[str] | None, typer.Option(help="Only this one. May repeat.")] = None,
    *,
    client: Client,
) -> None:
    """Give readers each prompt's question, passage, rubric and scales.

    A prompt that has no model is opened for essays, and readers mark them all until one is active.

    \b
    Example:
      corater prompts open prompts.toml
    """
    prompts = read_prompts(file)
    if unknown_names := [name for name in prompt or () if name not in prompts]:
        raise InputError(
            f"{file} describes {format_list(list(prompts))}, not {format_list(unknown_names)}."
        )
    for name in prompt or prompts:
        body = prompts[name].model_dump(include=set(PromptDescription.model_fields))
        try:
            info = client.call(PromptInfo, "PUT", f"/v1/prompts/{quote_segment(name)}", body)
        except ServiceError as error:
            raise ServiceError(f"Prompt {name!r}: {error}", error.status, error.code) from None
        scorer_clause = f"model {info.active} scores it" if info.active else "readers mark it"
        typer.echo(f"{name} is open, and {scorer_clause} from {info.scale}.")


@app.command("quality")
@add_client_options
def show_quality(prompt: PromptArgument, as_json: JsonOption = False, *, client: Client) -> None:
    """Show the agreement with audit reads, and any alarm.

    \b
    Example:
      corater prompts quality garden
    """
    quality = client.call(QualityReport, "GET", build_prompt_path(prompt, "quality"))
    if not as_json:
        _print_quality_summary(prompt, quality)
    agreement, baseline = quality.agreement, quality.baseline
    metrics = (
        ("QWK", agreement.qwk, baseline.qwk),
        ("SMD", agreement.smd, baseline.smd),
        ("exact", agreement.exact, None),
        ("adjacent", agreement.adjacent, None),
    )
    rows = (
        (name, estimate.value, estimate.low, estimate.high, baseline_value)
        for name, estimate, baseline_value in metrics
    )
    print_reply(quality, as_json, ("", "now", "95% from", "to", "cross-validated"), rows)


def _print_quality_summary(prompt: str, quality: QualityReport) -> None:
    typer.echo(
        f"{prompt}, model {quality.model_version}: {quality.state.replace('_', ' ')}. "
        f"{quality.essays} essays, {quality.drawn} drawn for the audit, "
        f"{quality.reads} of them read. With rescores, it has given {quality.scores} scores."
    )
    for alarm in quality.alarms:
        typer.echo(f"Alarm {alarm.id} ({alarm.kind}): {alarm.detail}")
    for rater in quality.raters:
        if rater.finding in ("harsh", "lenient"):
            difference = abs(rater.against_others.value or 0)
            typer.echo(
                f"{rater.rater} is {rater.finding}: {difference:.2f} SD from the others on "
                f"{rater.judged_reads} reads."
            )


@app.command("policy")
@add_client_options
def show_or_update_policy(
    prompt: PromptArgument,
    policy: Annotated[PolicyKind | None, typer.Argument(help="How a final score is made.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The widest gap that calls no further reader.")
    ] = None,
    audit_rate: Annotated[float | None, typer.Option(help="The share drawn for the audit.")] = None,
    double_rate: Annotated[
        float | None, typer.Option(help="The share that is read twice while there is no model.")
    ] = None,
    validity_rate: Annotated[
        float | None, typer.Option(help="The share of a reader's essays that are validity essays.")
    ] = None,
    qualification_count: Annotated[
        int | None, typer.Option(help="How many validity essays a reader must first pass.")
    ] = None,
    automatic_code: Annotated[
        list[ConditionCode] | None,
        typer.Option(help="A code that needs no reader. May repeat, and replaces the list."),
    ] = None,
    code_score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE=SCORE",
            help="What a code is worth. May repeat, and replaces the list; `none` empties it.",
        ),
    ] = None,
    as_json: JsonOption = False,
    *,
    client: Client,
) -> None:
    """Show a prompt's policy, or change the parts that are given.

    \b
    Example:
      corater prompts policy garden second-reader --tolerance 1
      corater prompts policy garden --automatic-code not_english --code-score blank=0
    """
    changes = drop_none_values(
        {
            "policy": policy,
            "tolerance": tolerance,
            "audit_rate": audit_rate,
            "double_rate": double_rate,
            "validity_rate": validity_rate,
            "qualification_count": qualification_count,
            "automatic_codes": automatic_code or None,
        }
    )
    if code_score:
        changes["code_scores"] = parse_named_numbers(set(code_score) - {"none"}, "--code-score")
    path = build_prompt_path(prompt, "policy")
    scoring_policy = client.call(ScoringPolicy, "PUT" if changes else "GET", path, changes or None)
    code_scores = " ".join(
        f"{code}={score:g}" for code, score in scoring_policy.code_scores.items()
    )
    row = (
        scoring_policy.policy,
        scoring_policy.tolerance,
        scoring_policy.audit_rate,
        scoring_policy.double_rate,
        " ".join(dict.fromkeys((ConditionCode.BLANK, *scoring_policy.automatic_codes))),
        code_scores or None,
        scoring_policy.validity_rate,
        scoring_policy.qualification_count,
    )
    header: tuple[str, ...] = (
        "policy",
        "tolerance",
        "audit rate",
        "double rate",
        "automatic codes",
        "code scores",
    )
    header += ("validity rate", "qualification count")
    print_reply(scoring_policy, as_json, header, [row])


@app.command("alarms")
@add_client_options
def list_alarms(as_json: JsonOption = False, *, client: Client) -> None:
    """List the drift alarms that are not yet acknowledged.

    \b
    Example:
      corater prompts alarms
    """
    reply = client.call(AlarmList, "GET", "/v1/alarms")
    rows = (
        (alarm.id, alarm.prompt, alarm.kind, format_timestamp(alarm.raised_at), alarm.detail)
        for alarm in reply.alarms
    )
    print_reply(reply, as_json, ("id", "prompt", "kind", "raised", "detail"), rows)


@app.command("acknowledge")
@add_client_options
def acknowledge_alarm(
    id: Annotated[int, typer.Argument(help="From `corater prompts alarms`.")],
    note: Annotated[str | None, typer.Option(help="What was found, or done.")] = None,
    *,
    client: Client,
) -> None:
    """Close an alarm. If the drift goes on, a new one is raised.

    \b
    Example:
      corater prompts acknowledge 1 --note "one reader was retrained"
    """
    client.request("POST", f"/v1/alarms/{id}/acknowledge", {"note": note})
    typer.echo(f"Alarm {id} is acknowledged.")


@app.command("retry")
@add_client_options
def retry_failed_essays(prompt: PromptArgument, *, client: Client) -> None:
    """Queue a prompt's failed essays again.

    \b
    Example:
      corater prompts retry garden
    """
    reply = client.call(QueuedResponse, "POST", build_prompt_path(prompt, "retry"))
    typer.echo(f"{prompt}: {reply.queued} essays are queued again.")
