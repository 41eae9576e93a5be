"""`--device`, for the commands that can run the encoder."""

import os
from typing import Annotated

import typer

lazy from corater.stages.encoder import DEVICE_VARIABLE, check_device

DeviceOption = Annotated[
    str | None,
    typer.Option(
        envvar="CORATER_DEVICE",
        metavar="NAME",
        help="Where a neural model's encoder runs, such as cuda or mps.  [default: cpu]",
    ),
]


def select_device(device: str | None) -> None:
    """Check that PyTorch can use `device`, and select it for this process and its children."""
    if device:
        check_device(device)
        os.environ[DEVICE_VARIABLE] = device
