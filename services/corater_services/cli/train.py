"""`corater train`: training a model for each prompt, or one pooled model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import corater
from corater.errors import InputError, format_list
from corater.evaluation.inspection import inspect_model
from corater.evaluation.report.layout import describe_routing_advice
from corater.model import Model, save_models
from corater.schema.prompt import DEFAULT_PROMPT, Prompt
from corater.serialization.manifest import Method, SamplingMethod
from corater.stages.encoder.checkpoint import DEFAULT_ENCODER
from corater.stages.parse import DEFAULT_PIPELINE
from corater.tables import Columns, Row, read_rows
from corater.tables.prompts import fill_questions, read_prompts
from corater.tables.rows import drop_coded_rows
from corater_services.cli.device import DeviceOption
from corater_services.cli.options import add_column_options, parse_scale
from corater_services.cli.output import print_table
from corater_services.cli.progress import show_progress

app = typer.Typer()

_PROGRESS_STEPS = 1000


@app.command("train")
@add_column_options("id", "prompt", "text", "score", "score2", "groups", "traits")
def train_models(
    essays_paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="ESSAYS...", help="One or more files or directories of scored essays."
        ),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The directory for the models.")
    ],
    method: Annotated[Method, typer.Option(case_sensitive=False)] = Method.ENSEMBLE,
    prompts_path: Annotated[
        Path | None,
        typer.Option(
            "--prompts",
            help="A TOML file of each prompt's question, passage, model answer and scale.",
        ),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="MIN,MAX[,STEP]", help="For every prompt.  [default: from the scores]"
        ),
    ] = None,
    readers_summed: Annotated[
        int | None, typer.Option(min=1, max=10, help="2 where a score is two readers' sum.")
    ] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Train one model on all prompts.")] = False,
    base_path: Annotated[
        Path | None,
        typer.Option(
            "--base", metavar="MODEL", help="A pooled model to build on.  [default: the base model]"
        ),
    ] = None,
    no_base: Annotated[bool, typer.Option("--no-base", help="Build on no model.")] = False,
    sample: Annotated[
        SamplingMethod, typer.Option(help="flat: about 270 essays, spread evenly over the scale.")
    ] = SamplingMethod.ALL,
    review_share: Annotated[
        float, typer.Option(metavar="SHARE", help="Also hold this share, the least certain.")
    ] = 0.0,
    screening: Annotated[
        bool, typer.Option(help="Off, as in the papers, padding earns credit like any other text.")
    ] = True,
    rescaling: Annotated[
        bool, typer.Option(help="Off, as in the papers, scores shrink towards the mean.")
    ] = True,
    thesaurus: Annotated[
        Path | None, typer.Option(help="Your own, in lines such as `size: little, small`.")
    ] = None,
    pipeline: Annotated[
        str, typer.Option(metavar="NAME", help="A spaCy pipeline, or its directory.")
    ] = DEFAULT_PIPELINE,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_DIR",
            help=f"For --method neural: on the Hugging Face hub.  [default: {DEFAULT_ENCODER}]",
        ),
    ] = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="For --method neural: adapt the encoder too.")
    ] = False,
    device: DeviceOption = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    *,
    columns: Columns,
) -> None:
    """Learn a model for each prompt from human-scored essays.

    It takes 10 essays or more, and builds on the base model as far as their scores bear it out.
    A model that the directory already has for a prompt is moved to its subdirectory `superseded`.

    \b
    Example:
      corater train marked.csv --out models --prompts prompts.toml
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file. Give --out a directory.")
    if base_path and no_base:
        raise InputError("--base and --no-base contradict each other. Give one of them.")
    base = corater.load(base_path) if base_path else not no_base
    prompts = read_prompts(prompts_path) if prompts_path else {}
    requested_scale = parse_scale(scale)
    rows, coded_rows_note = drop_coded_rows(_read_training_rows(essays_paths, columns))
    if coded_rows_note:
        typer.echo(coded_rows_note, err=True)
    rows_by_prompt = _group_by_prompt(rows, prompts, prompts_path)
    prompts = fill_questions(prompts, rows)

    def train_model(prompt: str | list[str], rows: Sequence[Row]) -> Model:
        """Train on `rows`. `prompt` is their one prompt, or for a pooled model each row's."""
        second_scores = [row.score2 for row in rows]
        has_second_scores = any(score is not None for score in second_scores)
        label = f"Training {'the pool' if pool else prompt}"
        with show_progress(label, _PROGRESS_STEPS) as advance_progress:
            return corater.train(
                [row.text for row in rows],
                [row.score for row in rows],
                method=method,
                prompt=prompt,
                prompts=prompts,
                scale=requested_scale,
                readers_summed=readers_summed,
                ids=[f"row {row.number} (id {row.id})" for row in rows],
                scores2=second_scores if has_second_scores else None,
                traits={trait: [row.traits[trait] for row in rows] for trait in columns.traits},
                groups={group: [row.groups.get(group) for row in rows] for group in columns.groups},
                base=base,
                sample=sample,
                review_share=review_share,
                screening=screening,
                rescaling=rescaling,
                thesaurus=thesaurus,
                pipeline=pipeline,
                encoder=encoder,
                fine_tune=fine_tune,
                device=device,
                seed=seed,
                progress=lambda fraction: advance_progress(round(_PROGRESS_STEPS * fraction)),
            )

    if pool:
        row_prompts = [row.prompt or next(iter(rows_by_prompt)) for row in rows]
        models = [train_model(row_prompts, rows).with_prompts(prompts)]
    else:
        models_by_prompt = {}
        # Train the smallest set first, so that too few essays raise an error early.
        for name in sorted(rows_by_prompt, key=lambda name: len(rows_by_prompt[name])):
            try:
                models_by_prompt[name] = train_model(name, rows_by_prompt[name])
            except InputError as error:
                raise InputError(f"Prompt {name!r}: {error}") from None
        models = [models_by_prompt[name] for name in rows_by_prompt]
    _print_summaries(models, save_models(models, output_directory))
    if not requested_scale and not any(prompt.scale for prompt in prompts.values()):
        typer.echo("The scale was read from the scores. If yours is wider, give --scale.", err=True)


def _read_training_rows(paths: Sequence[Path], columns: Columns) -> list[Row]:
    """Read all the files. Keep only the last row for each (prompt, id, text)."""
    unique_rows: dict[tuple[str | None, str, str], Row] = {}
    for path in paths:
        rows = read_rows(path, columns, need=("text", "score"))
        unique_rows |= {(row.prompt, row.id, row.text): row for row in rows}
    prompt_names = {prompt for prompt, _, _ in unique_rows}
    if None in prompt_names and len(prompt_names) == 2:  # only some files name the one prompt
        (prompt,) = prompt_names - {None}
        unique_rows = {
            (prompt, id, text): replace(row, prompt=prompt)
            for (_, id, text), row in unique_rows.items()
        }
    elif None in prompt_names and len(prompt_names) > 2:
        raise InputError("Some of the files name several prompts, so each needs a prompt column.")
    return list(unique_rows.values())


def _group_by_prompt(
    rows: Sequence[Row], prompts: Mapping[str, Prompt], prompts_path: Path | None
) -> dict[str, list[Row]]:
    """Group the rows, and check their prompts against the prompts file, if there is one."""
    default_prompt = next(iter(prompts)) if len(prompts) == 1 else DEFAULT_PROMPT
    rows_by_prompt = defaultdict(list)
    for row in rows:
        rows_by_prompt[row.prompt or default_prompt].append(row)
    missing_names = [name for name in rows_by_prompt if name not in prompts]
    if prompts_path and len(missing_names) == len(rows_by_prompt):
        raise InputError(
            f"{prompts_path} describes {format_list(list(prompts)) or 'nothing'}, but the essays' "
            f"prompt is {format_list(missing_names)}. Use the same names in both, or give "
            "--prompt-column."
        )
    if prompts_path and missing_names:
        typer.echo(
            f"{prompts_path} says nothing of the prompt {format_list(missing_names)}.", err=True
        )
    return rows_by_prompt


def _print_summaries(models: Sequence[Model], paths: Sequence[Path]) -> None:
    summaries = [inspect_model(model) for model in models]
    rows = [
        (
            format_list(summary.prompts, 2),
            summary.essay_count,
            summary.scale,
            summary.qwk,
            summary.exact,
            summary.adjacent,
            summary.held_fraction,
        )
        for summary in summaries
    ]
    print_table(("prompt", "essays", "scale", "QWK", "exact", "adjacent", "held"), rows)
    typer.echo("Agreement is with the human scores, on essays held out from training.")
    for path, summary in zip(paths, summaries, strict=True):
        typer.echo(f"Wrote {path}, which {summary.acceptance}.")
        if summary.routing and not summary.acceptance.passed:
            typer.echo(f"  {describe_routing_advice(summary.routing)}")
    if not all(summary.acceptance.passed for summary in summaries):
        typer.echo(
            "A model that fails acceptance gives machine scores, but no final score without "
            "--force. Mark more essays, and train again."
        )
