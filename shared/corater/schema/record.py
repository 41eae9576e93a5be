"""The base of every typed record, and the array types that records hold."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

# Pydantic validates these fields with `isinstance`, which needs the plain class at run time.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.floating[Any]]
    Ints = NDArray[np.integer[Any]]
    Bools = NDArray[np.bool_]
else:
    from numpy import ndarray

    Floats = Ints = Bools = ndarray

MAX_NAME_LENGTH = 200
"""The longest id, prompt name or rater, in a file and in the service."""
_MAX_REPORTED_ERRORS = 5


class Record(BaseModel):
    """A frozen record. Validation errors omit the input, which may contain essay text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
        # A field's alias is its name in stored data.
        validate_by_name=True,
        serialize_by_alias=True,
    )


def format_validation_error(error: ValidationError) -> str:
    """Summarize `error` in one line that names the invalid fields but omits their values."""
    messages = []
    for details in error.errors(include_input=False)[:_MAX_REPORTED_ERRORS]:
        field_path = ".".join(map(str, details["loc"]))
        messages.append(": ".join(filter(None, (field_path, details["msg"]))))
    return "; ".join(messages).replace("Value error, ", "")
