"""Locating an encoder's checkpoint, and verifying it against the digest that a model stores.

Only training downloads, and only the checkpoint that the caller names. A model file is untrusted,
so its checkpoint name is looked up only in the local cache, and a directory is read only if the
operator supplied it.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from pydantic import Field
lazy from huggingface_hub import constants, snapshot_download  # only in the neural extra

from corater.errors import InputError, ModelError, format_list
from corater.schema.record import Record

DEFAULT_ENCODER = "distilbert/distilroberta-base"
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DIRECTORIES_VARIABLE = "CORATER_ENCODER"
CHECKPOINT_FILES = ("config.json", "model.safetensors", "tokenizer.json")
"""The only files of a checkpoint that are read. None of them can contain code."""

_directories_by_digest: dict[str, Path] = {}
"""The checkpoints that were passed to `identify_checkpoint` in this process."""


class Checkpoint(Record):
    """The identity of a pretrained encoder."""

    name: str = Field(pattern=r"^[A-Za-z0-9_./-]{1,200}$")
    """The name on the Hugging Face hub, or a directory's base name, as its path is not portable."""
    revision: str | None = Field(pattern=r"^[0-9a-f]{40}$")
    """The commit on the hub, or None for a directory."""
    digest: str = Field(pattern=r"^[0-9a-f]{32}$")
    """A hash of the contents of `CHECKPOINT_FILES`."""


PINNED_CHECKPOINTS = frozendict(
    {
        DEFAULT_ENCODER: Checkpoint(
            name=DEFAULT_ENCODER,
            revision="fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b",
            digest="9ef463e012db9f2b2ff065bc47d2c986",
        ),
        SMALL_ENCODER: Checkpoint(
            name=SMALL_ENCODER,
            revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
            digest="e94335ea03094cbe337bac9fb1a37541",
        ),
    }
)
"""The encoders that corater itself uses. A later commit on the hub does not change them."""


def is_extra_installed() -> bool:
    """Return whether the `neural` extra is installed, without importing it."""
    return all(find_spec(package) for package in ("torch", "transformers"))


def require_extra() -> None:
    """Raise `ModelError` unless the `neural` extra is installed."""
    if not is_extra_installed():
        raise ModelError(
            "The neural method needs PyTorch and transformers, which are not installed. In "
            'corater\'s directory, run: pip install -c constraints.txt ".[neural]"'
        )


def identify_checkpoint(name_or_directory: str) -> Checkpoint:
    """Identify the checkpoint `name_or_directory` for training, downloading it if necessary.

    A name on the hub may end in `@REVISION`. Without that, a name in `PINNED_CHECKPOINTS` means its
    pinned revision, and any other name means the latest revision.

    Raises:
        InputError: The checkpoint cannot be downloaded, lacks one of `CHECKPOINT_FILES`, or differs
            from its pinned digest.
    """
    require_extra()
    directory = Path(name_or_directory).expanduser()
    if directory.is_dir():
        name, revision = re.sub(r"[^A-Za-z0-9_.]+", "-", directory.resolve().name)[:200], None
    elif pinned_checkpoint := PINNED_CHECKPOINTS.get(name_or_directory):
        return _fetch_pinned_checkpoint(pinned_checkpoint)
    else:
        name, _, requested_revision = name_or_directory.partition("@")
        directory = _download_checkpoint(name, requested_revision or None)
        revision = directory.name
    if missing_files := _list_missing_files(directory):
        raise InputError(
            f"The encoder {name_or_directory!r} has no {format_list(missing_files)}. Use one "
            f"that has {format_list(CHECKPOINT_FILES)}, such as {DEFAULT_ENCODER}. Other formats "
            "of weights can run code, so they are never loaded."
        )
    checkpoint = Checkpoint(name=name, revision=revision, digest=_compute_digest(directory))
    _directories_by_digest[checkpoint.digest] = directory.resolve()
    return checkpoint


def locate_checkpoint(checkpoint: Checkpoint) -> Path:
    """Return a local directory whose files have the digest of `checkpoint`.

    Raises:
        ModelError: There is no such directory, or the `neural` extra is not installed.
    """
    require_extra()
    if directory := find_checkpoint(checkpoint):
        return directory
    has_candidates = any(not _list_missing_files(path) for path in _iter_candidates(checkpoint))
    cause = "differs from those on this machine" if has_candidates else "is not on this machine"
    remedy = f"Set {DIRECTORIES_VARIABLE} to a directory that holds it"
    if checkpoint.revision:
        file_names = " ".join(CHECKPOINT_FILES)
        command = f"hf download {checkpoint.name} {file_names} --revision {checkpoint.revision}"
        remedy += f", or fetch it with `{command}`"
    raise ModelError(
        f"The model was trained with the encoder {checkpoint.name!r} "
        f"(digest {checkpoint.digest[:16]}), which {cause}. {remedy}."
    )


def find_checkpoint(checkpoint: Checkpoint) -> Path | None:
    """Return a local directory whose files have the digest of `checkpoint`, if there is one."""
    for directory in _iter_candidates(checkpoint):
        if not _list_missing_files(directory) and _compute_digest(directory) == checkpoint.digest:
            return directory
    return None


def _fetch_pinned_checkpoint(checkpoint: Checkpoint) -> Checkpoint:
    if not find_checkpoint(checkpoint):
        directory = _download_checkpoint(checkpoint.name, checkpoint.revision)
        if not find_checkpoint(checkpoint):
            raise InputError(
                f"The files of the encoder {checkpoint.name!r} do not have the pinned digest "
                f"{checkpoint.digest}. Delete {directory.parents[1]}, and train again."
            )
    return checkpoint


def _iter_candidates(checkpoint: Checkpoint) -> Iterator[Path]:
    if checkpoint.digest in _directories_by_digest:
        yield _directories_by_digest[checkpoint.digest]
    for directory in filter(None, os.environ.get(DIRECTORIES_VARIABLE, "").split(os.pathsep)):
        yield Path(directory).expanduser()
    cache_directory = Path(constants.HF_HUB_CACHE, f"models--{checkpoint.name.replace('/', '--')}")
    yield from sorted(cache_directory.glob("snapshots/*"))


def _download_checkpoint(name: str, revision: str | None) -> Path:
    try:
        patterns = list(CHECKPOINT_FILES)
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's client raises its own types and its HTTP library's
        raise InputError(
            f"The encoder {name!r} is not a directory, and could not be downloaded from the "
            f"Hugging Face hub ({type(error).__name__}). Check the name and the connection, or "
            f"give a directory that holds {format_list(CHECKPOINT_FILES)}."
        ) from None


def _list_missing_files(directory: Path) -> list[str]:
    return [name for name in CHECKPOINT_FILES if not (directory / name).is_file()]


def _compute_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    for name in CHECKPOINT_FILES:
        with (directory / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]
