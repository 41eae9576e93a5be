"""Read the TOML file that describes prompts."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import ValidationError

from corater.documents.encoding import detect_encoding, read_lines
from corater.errors import InputError
from corater.schema.prompt import Prompt
from corater.schema.record import format_validation_error
from corater.tables.prompt_names import shorten_prompt_name
from corater.tables.rows import Row
from corater.tables.toml_parsing import parse_toml

_FORMAT_HINT = (
    'Give each prompt a table such as ["my prompt"], with any of question, passage, model_answer, '
    "known_texts, rubric, scale = {min = 1, max = 6, step = 1} and "
    "traits.NAME = {min = 1, max = 4}."
)


def read_prompts(path: Path) -> dict[str, Prompt]:
    """Read the TOML file at `path`: one table per prompt, named as in the essays' prompt column.

    Raises:
        InputError: The file is unreadable or empty, or a table is not a valid prompt.
    """
    try:
        source = "".join(read_lines(path, detect_encoding(path), str(path)))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a TOML file: {error}.") from None
    if not (tables := parse_toml(source, str(path))):
        raise InputError(f"{path} describes no prompt. {_FORMAT_HINT}")
    prompts = {}
    for label, table in tables.items():
        name = shorten_prompt_name(label)
        try:
            prompts[name] = Prompt.model_validate(table)
        except ValidationError as error:
            raise InputError(
                f"{path}, prompt {name!r}: {format_validation_error(error)}. {_FORMAT_HINT}"
            ) from None
    return prompts


def fill_questions(prompts: Mapping[str, Prompt], rows: Iterable[Row]) -> dict[str, Prompt]:
    """Return `prompts`, with each missing question that a prompt cell of `rows` spells out."""
    filled_prompts = dict(prompts)
    for row in rows:
        if row.prompt and row.question:
            prompt = filled_prompts.get(row.prompt, Prompt())
            if not prompt.question:
                filled_prompts[row.prompt] = prompt.model_copy(update={"question": row.question})
    return filled_prompts
