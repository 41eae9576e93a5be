"""`corater explain`: why one essay got its score."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from corater.atomic_write import open_atomic
from corater.documents.encoding import detect_encoding, read_lines
from corater.errors import InputError, format_list
from corater.explanation import Explanation, page
from corater.tables import Columns, Row, open_table
from corater_services.cli.model_loading import (
    ForceOption,
    NewPromptsOption,
    OptionalModelsOption,
    PromptOption,
    load_selected_models,
    warn_about_unvalidated_models,
)
from corater_services.cli.options import add_column_options, validate_html_path
from corater_services.cli.output import JsonOption, print_table

app = typer.Typer()

_LAYER_STYLES = frozendict(
    cue="bold cyan",
    error="underline red",
    uncredited="strike dim",
    suspected="italic",
    unscored="dim",
)
_LAYER_DELIMITERS = frozendict(
    argument=("({}) ", ""),
    cue=("*", "*"),
    clause=("[", "]"),
    error=("", "{{{}}}"),
    uncredited=("<{}: ", ">"),
    suspected=("<perhaps {}: ", ">"),
    unscored=("<{}: ", ">"),
)
"""The format strings before and after an annotation. Unlike styles, they appear in piped output."""


@app.command("explain")
@add_column_options("id", "prompt", "text")
def explain_essay(
    essays_path: Annotated[
        Path, typer.Argument(metavar="ESSAYS", help="A .txt essay, or a file of essays with --id.")
    ],
    models_path: OptionalModelsOption = None,
    id: Annotated[str | None, typer.Option(help="The essay, where the file has several.")] = None,
    prompt: PromptOption = None,
    prompts_path: NewPromptsOption = None,
    force: ForceOption = False,
    html_path: Annotated[
        Path | None, typer.Option("--html", help="Also write a self-contained page.")
    ] = None,
    as_json: JsonOption = False,
    *,
    columns: Columns,
) -> None:
    """Show what raised and lowered an essay's score, its marked text, and its concepts.

    \b
    Example:
      corater explain new.csv --id 007 --models models --html 007.html
    """
    validate_html_path(html_path)
    if essays_path.suffix.lower() == ".txt" and id is None:
        encoding = columns.encoding or detect_encoding(essays_path)
        id, text = essays_path.stem, "".join(read_lines(essays_path, encoding, str(essays_path)))
    else:
        row = _find_row(essays_path, columns, id, prompt)
        id, text, prompt = row.id, row.text, row.prompt or prompt
    models, prompt = load_selected_models(models_path, prompts_path, (), prompt)
    explanation = models[prompt].explain(text, id=id, prompt=prompt, force=force)
    if html_path:
        with open_atomic(html_path) as file:
            file.write(page.render(explanation).encode())
    if as_json:
        typer.echo(explanation.model_dump_json(indent=2))
    else:
        _print_explanation(explanation)
    warn_about_unvalidated_models(models, force)


def _find_row(essays_path: Path, columns: Columns, id: str | None, prompt: str | None) -> Row:
    with open_table(essays_path, columns) as table:
        if id is None and len(table) > 1:
            raise InputError(f"{table.name} holds {len(table):,} essays. Choose one with --id.")
        matches = [
            row
            for row in table
            if id in (None, row.id) and (prompt is None or row.prompt in (None, prompt))
        ]
        if not matches:
            prompt_clause = f" for the prompt {prompt!r}" if prompt else ""
            raise InputError(
                f"{table.name} has no essay {id!r}{prompt_clause}. Check --id and --id-column."
            )
    if len(matches) > 1:
        names = format_list([row.prompt for row in matches])
        raise InputError(f"The id {id!r} stands under the prompts {names}. Choose with --prompt.")
    if matches[0].read_error:
        raise InputError(matches[0].read_error)
    return matches[0]


def _print_explanation(explanation: Explanation) -> None:
    outcome, console = explanation.outcome, Console(markup=False, highlight=False, emoji=False)
    console.print(f"Essay {outcome.id}, prompt {outcome.prompt}: {outcome.status}", style="bold")
    if outcome.machine_score is not None:
        console.print(
            f"Machine score {outcome.machine_score:g} on the scale of {explanation.scale}. A "
            f"reader would give the same score about {outcome.p_exact:.0%} of the time."
        )
    for name, score in outcome.traits.items():
        console.print(f"  {name}: {score:g}")
    if outcome.advisories:
        console.print(f"Held for a person ({', '.join(outcome.advisories)}). {outcome.reason}")
    if breakdown := explanation.breakdown:
        rows = [
            ("An average essay", page.format_points(breakdown.start), ""),
            *(
                (reason.topic, page.format_points(reason.points, "+"), reason.sentence)
                for reason in breakdown.reasons
            ),
            (
                "Total",
                page.format_points(breakdown.total),
                f"It rounds to {outcome.machine_score:g}.",
            ),
        ]
        console.print()
        print_table(("what counted", "points", "why"), rows)
    if explanation.text:
        legend = "(argument), *cue term*, [clause], {error}, <no credit>"
        console.print(f"\nThe text: {legend}", style="bold")
        console.print(_render_annotated_text(explanation))
    if missing_words := [concept.word for concept in explanation.concepts if not concept.covered]:
        lead = "The model answer has" if explanation.model_answer_given else "The best essays have"
        console.print(f"\n{lead} ideas that this one lacks: {', '.join(missing_words)}.")


def _render_annotated_text(explanation: Explanation) -> Text:
    output = Text()
    segments = explanation.iter_segments()
    for text, active_annotations, opened_annotations, closed_annotations in segments:
        for annotation in opened_annotations:
            opening, _ = _LAYER_DELIMITERS[annotation.layer]
            output.append(opening.format(annotation.label), style="dim")
        styles = (_LAYER_STYLES.get(annotation.layer, "") for annotation in active_annotations)
        output.append(text, style=" ".join(styles))
        for annotation in reversed(closed_annotations):
            _, closing = _LAYER_DELIMITERS[annotation.layer]
            label = annotation.label
            if annotation.correction:
                label += f": {annotation.correction}"
            if annotation.sure is False:
                label += "?"
            output.append(closing.format(label), style="dim")
    return output
