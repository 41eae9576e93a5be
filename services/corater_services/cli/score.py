"""`corater score`: scoring a file of essays into a file of outcomes."""

from collections import Counter
from contextlib import ExitStack, closing
from itertools import tee
from pathlib import Path
from typing import Annotated

import typer

from corater.errors import format_list
from corater.referrals.phrases import read_phrases
from corater.schema.outcome import Outcome, Status
from corater.schema.payload import build_payloads
from corater.schema.referral import Checks, Referral
from corater.scoring import ScoringPool, score_stream
from corater.stages.registry import CORE_STAGES, import_stages
from corater.tables import Columns, Row, open_table, write_outcomes
from corater_services.cli.device import DeviceOption, select_device
from corater_services.cli.model_loading import (
    ForceOption,
    NewPromptsOption,
    OptionalModelsOption,
    PromptOption,
    load_selected_models,
    warn_about_unvalidated_models,
)
from corater_services.cli.options import (
    EssaysArgument,
    KeepColumnsOption,
    OutputFileOption,
    WelfarePhrasesOption,
    add_column_options,
)
from corater_services.cli.output import print_referral_counts
from corater_services.cli.progress import show_progress

app = typer.Typer()


@app.command("score")
@add_column_options("id", "prompt", "text")
def score_file(
    essays_path: EssaysArgument,
    models_path: OptionalModelsOption = None,
    output_path: OutputFileOption = Path("-"),
    prompt: PromptOption = None,
    prompts_path: NewPromptsOption = None,
    force: ForceOption = False,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Processes to score with.")] = 1,
    keep_columns: KeepColumnsOption = False,
    device: DeviceOption = None,
    referrals: Annotated[bool, typer.Option(help="Look for welfare and similar referrals.")] = True,
    welfare_phrases: WelfarePhrasesOption = None,
    *,
    columns: Columns,
) -> None:
    """Score a file of essays.

    Every essay gets a row, in the order given. The exit code is 1 if any row is `failed`.

    \b
    Example:
      corater score new.csv
      corater score new.csv --models models --out scores.csv
    """
    select_device(device)
    phrases = read_phrases(welfare_phrases) if welfare_phrases else ()
    checks = Checks(welfare=referrals, similar=referrals, phrases=phrases)
    status_counts, referral_counts = Counter[Status](), Counter[Referral]()
    with ExitStack() as stack:
        pool = stack.enter_context(closing(ScoringPool(jobs))) if jobs > 1 else None
        if pool is None:
            import_stages(CORE_STAGES)  # faster before the progress bar's thread starts
        table = stack.enter_context(open_table(essays_path, columns))
        models, default_prompt = load_selected_models(
            models_path, prompts_path, table.prompts, prompt
        )
        traits = dict.fromkeys(name for model in models.values() for name in model.manifest.traits)
        output_rows, input_rows = tee(table)
        payloads = (
            build_payloads([row.text], [row.id], row.prompt or default_prompt)[0]
            for row in input_rows
        )
        with (
            write_outcomes(
                output_path,
                traits=list(traits),
                input_columns=table.other_columns if keep_columns else (),
                input_path=essays_path,
                qti_results=table.qti_results,
            ) as write_outcome,
            show_progress("Scoring", len(table)) as advance_progress,
        ):
            outcomes = score_stream(models, payloads, pool, checks, force=force)
            for outcome, row in zip(outcomes, output_rows, strict=True):
                if row.read_error:
                    outcome = _build_unreadable_outcome(row, outcome)
                write_outcome(outcome, row.other_cells)
                status_counts[outcome.status] += 1
                referral_counts.update(outcome.referrals)
                advance_progress(1)
        unknown_prompts = [name for name in table.prompts if name not in models]
    summary = ", ".join(
        f"{status_counts[status]:,} {status}" for status in Status if status_counts[status]
    )
    destination = "to standard output" if output_path == Path("-") else output_path
    typer.echo(f"Wrote {destination}: {summary}.", err=True)
    warn_about_unvalidated_models(models, force)
    print_referral_counts(referral_counts)
    if unknown_prompts:
        message = f"{models_path} has no model for the prompt {format_list(unknown_prompts)}."
        typer.echo(message, err=True)
    if status_counts[Status.FAILED]:
        raise typer.Exit(1)


def _build_unreadable_outcome(row: Row, blank_outcome: Outcome) -> Outcome:
    """Mark an unreadable document as failed, since its empty text was scored as a blank essay."""
    identity = blank_outcome.model_dump(include={"id", "prompt", "model_version", "release"})
    return Outcome(**identity, status=Status.FAILED, reason=row.read_error)
