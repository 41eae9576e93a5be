"""The options that name models and prompts, and the matching of models to a file's essays."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import typer

from corater.agreement.acceptance import MIN_ESSAYS, evaluate_model_acceptance
from corater.agreement.validation import find_unrated_prompts
from corater.errors import InputError, format_list
from corater.model import Model, load_base_model, load_models_by_prompt
from corater.schema.prompt import DEFAULT_PROMPT, Prompt
from corater.tables.prompts import read_prompts

_UNVALIDATED_NOTE = (
    "So its scores are not final: they are held as `unvalidated`. For final scores, have at least "
    f"{MIN_ESSAYS} essays of the prompt marked, and run `corater train` on them. Mark more until "
    "it passes acceptance. Or add --force to release the scores as they are."
)
_BASE_MODEL_NOTE = (
    "Without --models, the base model scores from 1 to 6. It learned from essays of US students in "
    "grades 6 to 10 that argue from a passage (ASAP 2.0). It ranks other essays well, but may be "
    "harsher or kinder than your readers. It does not suit short answers, and does not check that "
    "an essay answers the question."
)
_FORCED_NOTE = "Its scores are final only because of --force."

ModelsOption = Annotated[
    Path,
    typer.Option("--models", "--model", metavar="DIR", help="A directory of models, or one file."),
]
OptionalModelsOption = Annotated[
    Path | None,
    typer.Option(
        "--models",
        "--model",
        metavar="DIR",
        help="A directory of models, or one file.  [default: the base model]",
    ),
]
NewPromptsOption = Annotated[
    Path | None,
    typer.Option(
        "--prompts", help="A TOML file of new prompts, with model answers, for a pooled model."
    ),
]
PromptOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The prompt, where the file has no such column.")
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Give final scores even from a model that is not validated.")
]


def load_models(models_path: Path, prompts_path: Path | None) -> dict[str, Model]:
    """Return the models at `models_path`, by prompt.

    A pooled model is extended to the prompts in the file `prompts_path` that have no model.
    """
    models = load_models_by_prompt(models_path)
    prompts = read_prompts(prompts_path) if prompts_path else {}
    new_prompts = {name: prompt for name, prompt in prompts.items() if name not in models}
    pooled_models = deduplicate_models(model for model in models.values() if model.manifest.pooled)
    if new_prompts and len(pooled_models) > 1:
        raise InputError(
            f"{models_path} holds several pooled models. Give --models the one to use."
        )
    if new_prompts and pooled_models:
        models |= dict.fromkeys(new_prompts, pooled_models[0].with_prompts(new_prompts))
    return models


def load_selected_models(
    models_path: Path | None,
    prompts_path: Path | None,
    file_prompts: tuple[str, ...],
    requested_prompt: str | None,
) -> tuple[dict[str, Model], str]:
    """Load the models that a file of essays needs, and return them as `select_models` does.

    Args:
        models_path: The value of `--models`. If None, the base model scores every prompt.
        prompts_path: The value of `--prompts`.
        file_prompts: The prompts that the file's rows name. Empty if it has no prompt column.
        requested_prompt: The value of `--prompt`.
    """
    if models_path:
        return select_models(load_models(models_path, prompts_path), file_prompts, requested_prompt)
    prompts = read_prompts(prompts_path) if prompts_path else {}
    names = file_prompts or (
        [requested_prompt] if requested_prompt else list(prompts) or [DEFAULT_PROMPT]
    )
    model = load_base_model().with_prompts({name: prompts.get(name, Prompt()) for name in names})
    typer.echo(_BASE_MODEL_NOTE, err=True)
    return select_models(dict.fromkeys(names, model), file_prompts, requested_prompt)


def deduplicate_models(models: Iterable[Model]) -> list[Model]:
    """Return `models` deduplicated by version. A pooled model is listed under many prompts."""
    return list({model.version: model for model in models}.values())


def warn_about_unvalidated_models(models: Mapping[str, Model], force: bool) -> None:
    """Print why any of `models`, keyed by prompt, is not validated, and how to get final scores.

    `force` is the value of `--force`.
    """
    prompts_by_cause: dict[str, list[str]] = {}
    for prompt, model in models.items():
        if prompt not in model.validated_prompts:
            prompts_by_cause.setdefault(_describe_validation_failure(model, prompt), []).append(
                prompt
            )
    for cause, prompts in prompts_by_cause.items():
        typer.echo(f"Warning: for the prompt {format_list(prompts, 3)}, {cause}.", err=True)
    if prompts_by_cause:
        typer.echo(_FORCED_NOTE if force else _UNVALIDATED_NOTE, err=True)


def _describe_validation_failure(model: Model, prompt: str) -> str:
    if prompt in find_unrated_prompts(model.manifest):
        return f"model {model.version} has not been checked against marked essays"
    return f"model {model.version} {evaluate_model_acceptance(model.manifest)}"


def select_models(
    models: dict[str, Model], file_prompts: tuple[str, ...], requested_prompt: str | None
) -> tuple[dict[str, Model], str]:
    """Select the models that a file of essays needs.

    Args:
        models: The available models, by prompt.
        file_prompts: The prompts that the file's rows name. Empty if it has no prompt column.
        requested_prompt: The value of `--prompt`.

    Returns:
        The selected models by prompt, and the prompt of any row that names none.

    Raises:
        InputError: The prompt is ambiguous, or none of the file's prompts has a model.
    """
    if requested_prompt and file_prompts and file_prompts != (requested_prompt,):
        raise InputError("The file has its own prompt column. Leave out --prompt.")
    if not file_prompts and not requested_prompt and len(models) > 1:
        raise InputError(
            f"The essays name no prompt, and the models are for {format_list(list(models))}. Give "
            "--prompt NAME, or --prompt-column."
        )
    required_prompts = file_prompts or (requested_prompt or next(iter(models)),)
    if selected_models := {name: models[name] for name in required_prompts if name in models}:
        return selected_models, required_prompts[0]
    raise InputError(
        f"There is no model for the prompt {format_list(required_prompts)}, only for "
        f"{format_list(list(models))}. Use the same names in training and scoring; "
        "for a pooled model, give --prompts FILE."
    )
