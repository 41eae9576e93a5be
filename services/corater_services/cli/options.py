"""Options that several commands share, and the parsing of their values."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from corater.errors import InputError
from corater.schema.record import format_validation_error
from corater.schema.scale import Scale
from corater.tables import Columns

type CommandFunction = Callable[..., None]
type CommandDecorator = Callable[[CommandFunction], CommandFunction]

EssaysArgument = Annotated[
    Path,
    typer.Argument(
        metavar="ESSAYS",
        help="A table (CSV, TSV, JSON, xlsx), QTI results, a directory or zip of documents (txt, "
        "docx, html, pdf), or - for standard input.",
    ),
]
OutputFileOption = Annotated[
    Path,
    typer.Option("--out", help="A .csv, .tsv, .jsonl or .xlsx file, or - for standard output."),
]
KeepColumnsOption = Annotated[
    bool, typer.Option("--keep-columns", help="Carry the input's other columns into the output.")
]
WelfarePhrasesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="CORATER_WELFARE_PHRASES",
        help="Your own phrases, one to a line, that also make a welfare referral.",
    ),
]

_MAX_SCALE_DENOMINATOR = 1000
_COLUMN_HELP = frozendict(
    id="The essay's id. Without one, essays are numbered from 1.  [default: id]",
    prompt="The prompt's name. Without one, the file is one prompt.  [default: prompt]",
    text="The essay.  [default: text]",
    score="The human score.  [default: score]",
    score2="A second reader's score, on the same scale.  [default: score2]",
    machine="Take any engine's scores from this column.",
    p_exact="That engine's confidence; readers get the lowest first.  [default: p_exact]",
    rater="Who gave the score.  [default: rater]",
    groups="A group to check fairness for, such as first language. May repeat.",
    traits="A trait score, such as organisation. May repeat.",
)


def validate_html_path(path: Path | None) -> None:
    """Reject an unusable `path` for `--html`. Call it before any slow work.

    Requiring the suffix keeps a typo from overwriting the essays.
    """
    if path and (path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir()):
        raise InputError(f"--html needs a .html file in a directory that exists, not {path}.")


def parse_scale(text: str | None) -> Scale | None:
    """Parse `text` as MIN,MAX[,STEP], in which each number may be a fraction such as 1/3."""
    if text is None:
        return None
    try:
        numbers = [
            float(Fraction(number).limit_denominator(_MAX_SCALE_DENOMINATOR))
            for number in text.split(",")
        ]
        field_names = ("min", "max", "step")[: len(numbers)]
        return Scale.model_validate(dict(zip(field_names, numbers, strict=True)))
    except (ValueError, ArithmeticError) as error:
        cause = f" ({format_validation_error(error)})" if isinstance(error, ValidationError) else ""
        raise InputError(
            f"--scale is not a scale{cause}. Write it as 1,6 or 1,5,0.5 or 1,6,1/3."
        ) from None


def parse_named_numbers(assignments: Iterable[str], flag: str) -> dict[str, float]:
    """Parse `assignments` of the form NAME=NUMBER. An error names the option `flag`."""
    try:
        pairs = (assignment.rsplit("=", 1) for assignment in assignments)
        return {name.strip(): float(number) for name, number in pairs}
    except ValueError:
        raise InputError(f"{flag} takes a name and a number, with = between them.") from None


def drop_none_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` that are not None: the options that the user has set."""
    return {name: value for name, value in values.items() if value is not None}


def add_option_group(
    parameter_name: str,
    option_annotations: Mapping[str, Any],
    build_argument: Callable[..., AbstractContextManager[Any]],
) -> CommandDecorator:
    """Return a decorator that gives a command several options, which it receives as one argument.

    Args:
        parameter_name: The command's parameter that the options replace in its signature.
        option_annotations: The Typer annotation of each option, by name. Each defaults to None.
        build_argument: Takes the options that the user has set, as keyword arguments. It returns a
            context manager that yields the argument, and stays open while the command runs.
    """
    option_parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in option_annotations.items()
    ]

    def decorate_command(command: CommandFunction) -> CommandFunction:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            option_values = {name: arguments.pop(name) for name in option_annotations}
            with build_argument(**drop_none_values(option_values)) as argument:
                command(**arguments, **{parameter_name: argument})

        parameters = dict(inspect.signature(command, eval_str=True).parameters)
        del parameters[parameter_name]
        signature = inspect.Signature([*parameters.values(), *option_parameters])
        run_command.__signature__ = signature  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            name: parameter.annotation for name, parameter in signature.parameters.items()
        }
        return run_command

    return decorate_command


def add_column_options(*roles: str) -> CommandDecorator:
    """Return a decorator that adds a `--ROLE-column` option per role, passed as `columns`.

    Each of `roles` is a field of `Columns`. A plural role makes a repeatable option.
    """

    def annotate_option(flag: str, help: str, value_type: Any = str, metavar: str = "NAME") -> Any:
        return Annotated[value_type | None, typer.Option(flag, metavar=metavar, help=help)]

    def build_columns(**option_values: Any) -> AbstractContextManager[Columns]:
        fields = {name.removesuffix("_column"): value for name, value in option_values.items()}
        return nullcontext(Columns(**fields))

    options = {
        f"{role}_column": annotate_option(
            f"--{role.removesuffix('s').replace('_', '-')}-column",
            _COLUMN_HELP[role],
            list[str] if role.endswith("s") else str,
        )
        for role in roles
    }
    if "score" in roles:
        help = "A condition code of your own, such as -9, that stands in for a score. May repeat."
        options["codes"] = annotate_option("--code", help, list[str], "CODE")
    if "text" in roles:
        help = "Of QTI results, read only this item, perhaps as another prompt. May repeat."
        options["items"] = annotate_option("--item", help, list[str], "ITEM[=PROMPT]")
    options["sheet"] = annotate_option("--sheet", "The sheet, where several hold essays.")
    options["encoding"] = annotate_option("--encoding", "Such as cp1250.  [default: detected]")
    return add_option_group("columns", options, build_columns)
