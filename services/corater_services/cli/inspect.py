"""`corater inspect`: what a model learned, and how well."""

from pathlib import Path
from typing import Annotated

import typer

from corater.errors import format_list
from corater.evaluation.inspection import Inspection, inspect_model
from corater.evaluation.report.layout import describe_routing_advice
from corater.model import load_models_by_prompt
from corater.serialization.manifest import SamplingMethod
from corater_services.cli.model_loading import deduplicate_models
from corater_services.cli.output import JsonOption, print_table

app = typer.Typer()


@app.command("inspect")
def inspect_models(
    model: Annotated[Path, typer.Argument(help="A model file, or a directory of them.")],
    as_json: JsonOption = False,
) -> None:
    """Show a model's chosen features, their weights, and its cross-validated agreement.

    With --json, each model is one line.

    \b
    Example:
      corater inspect models
    """
    for summary in map(inspect_model, deduplicate_models(load_models_by_prompt(model).values())):
        if as_json:
            typer.echo(summary.model_dump_json())
        else:
            _print_configuration(summary)
            _print_agreement(summary)
            _print_weights(summary)


def _print_configuration(summary: Inspection) -> None:
    rater_count = summary.scale.readers_summed
    scale_note = f", the sum of {rater_count} readers" if rater_count > 1 else ""
    encoder_note = f"; encoder {summary.encoder.name}" if summary.encoder else ""
    encoder_note += ", fine-tuned" if summary.fine_tuned else ""
    disabled_note = "" if summary.screening else "; no screening"
    disabled_note += "" if summary.rescaling else "; no rescaling"
    base_note = f" and built on model {summary.base_version}" if summary.base_version else ""
    typer.echo(
        f"Model {summary.version} for {format_list(summary.prompts)}\n"
        f"Method {summary.method}, trained on {summary.essay_count:,} essays{base_note}; "
        f"scale {summary.scale}{scale_note}; pipeline {summary.pipeline.name}{encoder_note}\n"
        f"Trained by corater {summary.release}; stages {', '.join(summary.stages)}{disabled_note}"
    )


def _print_agreement(summary: Inspection) -> None:
    is_flat = summary.sample is SamplingMethod.FLAT
    source = "essays that the flat sample left" if is_flat else "cross-validated"
    typer.echo(f"\nAgreement ({source})")
    print_table(
        ("essays", "QWK", "r", "exact", "adjacent", "held"),
        [
            (
                summary.held_out_count,
                summary.qwk,
                summary.r,
                summary.exact,
                summary.adjacent,
                summary.held_fraction,
            )
        ],
    )
    typer.echo(f"It {summary.acceptance}.")
    if summary.routing and not summary.acceptance.passed:
        typer.echo(describe_routing_advice(summary.routing))
    if summary.advisory_rates:
        rates = ", ".join(f"{code} {rate:.1%}" for code, rate in summary.advisory_rates.items())
        typer.echo(f"Advisories: {rates}.")
    if summary.traits:
        typer.echo()
        rows = [(name, trait.scale, trait.qwk) for name, trait in summary.traits.items()]
        print_table(("trait", "scale", "QWK"), rows)


def _print_weights(summary: Inspection) -> None:
    typer.echo(
        "\nFeatures. A weight is the points for one standard deviation, at an average essay."
    )
    header = ("feature", "family", "weight", "coefficient")
    rows = [(row.feature, row.family, row.weight, row.coefficient) for row in summary.weights]
    if summary.intercept is None:  # only a linear model has coefficients
        print_table(header[:-1], [row[:-1] for row in rows])
    else:
        print_table(header, [*rows, ("(intercept)", None, None, summary.intercept)])
    typer.echo()
