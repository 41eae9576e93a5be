"""Locating a spaCy pipeline, and verifying by its digest that a model was trained with it.

A model names its pipeline, but a model file is untrusted. So the name is only looked up among the
installed pipeline packages, and a directory is read only if the operator specified it.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import corater_en
from corater.errors import InputError, ModelError
from corater.serialization.manifest import SpacyPipeline

DEFAULT_PIPELINE = "corater_en"
_SEARCH_PATH_VARIABLE = "CORATER_PIPELINE"

_directories_by_digest: dict[str, Path] = {}
"""The pipelines that were passed to `identify_pipeline` in this process, and so are trusted."""


def identify_pipeline(name_or_path: str) -> SpacyPipeline:
    """Return the name and digest of a pipeline, for a model that is being trained.

    Raises:
        InputError: `name_or_path` is neither an installed pipeline nor a pipeline's directory.
    """
    installed_directory = _find_installed_directory(name_or_path)
    directory = installed_directory or _find_data_directory(Path(name_or_path).expanduser())
    if directory is None:
        raise InputError(
            f"The pipeline {name_or_path!r} is neither an installed spaCy pipeline nor a directory "
            f"that holds one. Install it, give its directory, or use {DEFAULT_PIPELINE!r}."
        )
    digest = _compute_digest(directory)
    _directories_by_digest[digest] = directory.resolve()
    name = name_or_path if installed_directory else _read_pipeline_name(directory)
    return SpacyPipeline(name=name, digest=digest)


def locate_pipeline(pipeline: SpacyPipeline) -> Path:
    """Return a trusted directory whose contents have the digest of `pipeline`.

    Raises:
        ModelError: There is no such directory.
    """
    for directory in _iter_candidate_directories(pipeline):
        if _compute_digest(directory) == pipeline.digest:
            return directory
    is_installed = _find_installed_directory(pipeline.name) is not None
    problem = "differs from the installed one" if is_installed else "is not installed"
    raise ModelError(
        f"The model was trained with the spaCy pipeline {pipeline.name[:80]!r} (digest "
        f"{pipeline.digest[:16]!r}), which {problem}. Install that very pipeline, or set "
        f"{_SEARCH_PATH_VARIABLE} to its directory, or train the model again."
    )


def _iter_candidate_directories(pipeline: SpacyPipeline) -> Iterator[Path]:
    search_paths = filter(None, os.environ.get(_SEARCH_PATH_VARIABLE, "").split(os.pathsep))
    directories = [_find_data_directory(Path(path).expanduser()) for path in search_paths]
    directories += [_directories_by_digest.get(pipeline.digest), corater_en.PIPELINE_DIRECTORY]
    return filter(None, [_find_installed_directory(pipeline.name), *directories])


def _find_installed_directory(name: str) -> Path | None:
    if name == DEFAULT_PIPELINE:
        return corater_en.PIPELINE_DIRECTORY
    for entry_point in entry_points(group="spacy_models", name=name):
        if (spec := find_spec(entry_point.module)) and spec.origin:
            return _find_data_directory(Path(spec.origin).parent)
    return None


def _find_data_directory(directory: Path) -> Path | None:
    """Return `directory` if it holds a pipeline, or else the subdirectory that does."""
    configs = [*directory.glob("config.cfg"), *sorted(directory.glob("*/config.cfg"))]
    return next((path.parent for path in configs if path.with_name("meta.json").is_file()), None)


def _read_pipeline_name(directory: Path) -> str:
    """Return the name in `meta.json`. Models store the name, since a path is machine-specific."""
    metadata_path = directory / "meta.json"
    try:
        metadata = json.loads(metadata_path.read_bytes())
        return f"{metadata['lang']}_{metadata['name']}"
    except ValueError, LookupError, TypeError:
        raise InputError(f"{metadata_path} is damaged. Copy the pipeline again.") from None


def _compute_digest(directory: Path) -> str:
    """Hash the configuration and each component's files, skipping hidden files."""
    digest = hashlib.sha256()
    paths_by_name = {
        path.relative_to(directory).as_posix(): path
        for path in directory.glob("*/**/*")
        if path.is_file()
    }
    paths_by_name["config.cfg"] = directory / "config.cfg"
    for name, path in sorted(paths_by_name.items()):
        if "/." not in f"/{name}" and path.is_file():
            digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]
