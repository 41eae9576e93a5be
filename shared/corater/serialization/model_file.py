"""The stored form of a model: a zip of JSON and plain arrays, named by the hash of its content.

    manifest.json       a `Manifest`
    STAGE.json          what one stage learned; each array in it is {"$array": ENTRY}
    STAGE/N.npy         those arrays
    fingerprints.json   hashes of the training essays, stored like a stage model

A part is one JSON document with its arrays: a stage model, or the fingerprints.

Nothing in the file is unpickled or executed, and its unpacked size is bounded before it is read.
"""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from pydantic import ValidationError

from corater.errors import ModelError
from corater.schema.record import Record, format_validation_error
from corater.serialization.manifest import FORMAT_VERSION, Manifest
from corater.serialization.migrations import upgrade

SUFFIX = ".corater"
MAX_BYTES = 256 * 2**20
"""The maximum size of a model, compressed or uncompressed."""
_MAX_JSON_BYTES = 16 * 2**20
_MANIFEST_ENTRY = "manifest.json"

_array_cache = WeakValueDictionary[bytes, np.ndarray]()
"""Keyed by content hash, so that models share their word lists, a third of each model's size."""
_part_cache = WeakValueDictionary[tuple[str, str], Record]()
"""Keyed by version and part name, so that explanations reuse the stage models already loaded."""


@dataclass(frozen=True)
class ModelFile:
    """The bytes of a model file, with its version and manifest. Parts load on demand."""

    data: bytes = field(repr=False)
    version: str
    manifest: Manifest = field(repr=False)
    stored_format: int = field(repr=False)
    """The format of `data`. The manifest and the parts are upgraded from it as they load."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Open the file contents `data` without loading a stage. `Model.check` tests the stages."""
        with _open_archive(data) as archive:
            document = json.loads(_read_entry(archive, _MANIFEST_ENTRY))
            stored_format = document["format"]
            if stored_format > FORMAT_VERSION:
                raise ModelError(
                    f"The model has format {stored_format}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade corater."
                )
            # Hash the uncompressed content, so that the version does not depend on zlib.
            digest = hashlib.sha256()
            for name in sorted(archive.namelist()):
                digest.update(name.encode() + hashlib.sha256(_read_entry(archive, name)).digest())
            if stored_format < 1:
                raise ValueError(f"format must be >= 1, got {stored_format}")
            document = upgrade(
                "manifest", document, stored_format, partial(_read_stored_document, archive)
            )
            manifest = Manifest.model_validate(document)
            return cls(data, digest.hexdigest()[:16], manifest, stored_format)

    @classmethod
    def build(
        cls, manifest: Manifest, parts: Mapping[str, Record], base: ModelFile | None = None
    ) -> Self:
        """Serialize a model.

        Args:
            manifest: The metadata, which lists the model's parts.
            parts: The stage models and the fingerprints, by name.
            base: The file from which to copy any part that `manifest` lists and `parts` lacks.
        """
        entries = {_MANIFEST_ENTRY: manifest.model_dump_json().encode()}
        for part_name, part in parts.items():
            entries |= _serialize_part(part_name, part)
        if base:
            with _open_archive(base.data) as archive:
                for part_name in manifest.part_names:
                    if part_name not in parts:
                        entries |= _copy_part(archive, part_name, base.stored_format)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in entries.items():
                # A bare ZipInfo has a fixed date, which keeps the file reproducible.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        return cls.from_bytes(buffer.getvalue())

    def load_part[R: Record](self, part_name: str, record_type: type[R]) -> R:
        """Load only the part `part_name`, a stage or `FINGERPRINTS`, as a `record_type`."""
        if isinstance(part := _part_cache.get((self.version, part_name)), record_type):
            return part
        with _open_archive(self.data) as archive:
            read_document = partial(_read_stored_document, archive)
            document = read_document(part_name)
            document = upgrade(part_name, document, self.stored_format, read_document)
            _part_cache[self.version, part_name] = part = record_type.model_validate(document)
            return part


def _read_stored_document(archive: zipfile.ZipFile, part_name: str) -> Any:
    """Read a part's JSON as stored, with each array reference replaced by its array."""
    unread_names = set(archive.namelist())

    def resolve_array(node: dict[str, Any]) -> Any:
        if "$array" not in node:
            return node
        unread_names.remove(node["$array"])  # a repeated reference would bypass the size limit
        content = _read_entry(archive, node["$array"])
        return _array_cache.setdefault(hashlib.sha256(content).digest(), _parse_array(content))

    return json.loads(_read_entry(archive, f"{part_name}.json"), object_hook=resolve_array)


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read the entry `name` up to its declared size. `ZipFile.read` could decompress far more."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has compression {entry.compress_type}; expected deflate or none")
    with archive.open(entry) as stream:
        return stream.read(entry.file_size)


def _copy_part(archive: zipfile.ZipFile, part_name: str, stored_format: int) -> dict[str, bytes]:
    """Return a part's zip entries: its JSON in the current format, and its arrays unchanged."""
    document = json.loads(_read_entry(archive, f"{part_name}.json"))
    document = upgrade(part_name, document, stored_format, partial(_read_stored_document, archive))
    array_names = (name for name in archive.namelist() if name.startswith(f"{part_name}/"))
    arrays = {name: _read_entry(archive, name) for name in array_names}
    return {f"{part_name}.json": _encode_json(document)} | arrays


def _serialize_part(part_name: str, part: Record) -> dict[str, bytes]:
    """Return a part's zip entries: one for each array, then its JSON."""
    entries: dict[str, bytes] = {}

    def store_array(array: np.ndarray) -> dict[str, str]:
        name, content = f"{part_name}/{len(entries)}.npy", io.BytesIO()
        np.save(content, np.ascontiguousarray(array), allow_pickle=False)
        entries[name] = content.getvalue()
        return {"$array": name}

    encoded_json = _encode_json(part.model_dump(), store_array)
    return entries | {f"{part_name}.json": encoded_json}


def _encode_json(
    document: object, store_array: Callable[[np.ndarray], object] | None = None
) -> bytes:
    return json.dumps(document, default=store_array, separators=(",", ":")).encode()


def _parse_array(content: bytes) -> np.ndarray:
    """Return a view of a .npy file. `np.load` would allocate whatever size the header claims."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    # The allowed kinds are bool, signed and unsigned integer, and float.
    if dtype.kind not in "biuf" or max(shape, default=0) > MAX_BYTES:
        raise ValueError(f"expected a numeric array of bounded size, got {dtype} of shape {shape}")
    array = np.frombuffer(content, dtype, math.prod(shape), stream.tell()).reshape(shape)
    if dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError("expected finite values, got NaN or infinity")
    return array


@contextmanager
def _open_archive(data: bytes) -> Iterator[zipfile.ZipFile]:
    """Open `data` as a zip, and convert any parsing error in the block to a ModelError."""
    remedy = "Copy it again from where it was trained, or train it again."
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            total_bytes = sum(entry.file_size for entry in entries)
            json_bytes = sum(
                entry.file_size for entry in entries if not entry.filename.endswith(".npy")
            )
            if max(len(data), total_bytes) > MAX_BYTES or json_bytes > _MAX_JSON_BYTES:
                raise ModelError(
                    f"The model is over the limit of {MAX_BYTES >> 20} MB unpacked, "
                    f"{_MAX_JSON_BYTES >> 20} MB of it JSON. Train it on fewer essays."
                )
            yield archive
    except ValidationError as error:
        raise ModelError(
            f"The model file is damaged ({format_validation_error(error)}). {remedy}"
        ) from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        AttributeError,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ):
        raise ModelError(f"This is not a corater model file, or it is damaged. {remedy}") from None
