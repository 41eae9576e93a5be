"""Keeps PyTorch out of processes that only parse."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from importlib.util import find_spec


@contextmanager
def block_torch_import() -> Iterator[None]:
    """Make `import torch` fail inside the block, which should enclose the import of spaCy.

    spaCy imports PyTorch if PyTorch is installed, which costs seconds and 200 MB. Only a plug-in
    such as spacy-transformers needs PyTorch, so nothing is blocked if a plug-in is installed.
    """
    if "torch" in sys.modules or not find_spec("torch") or entry_points(group="spacy_factories"):
        yield
        return
    sys.modules["torch"] = None  # type: ignore[assignment]  # so that importing it fails
    try:
        yield
    finally:
        del sys.modules["torch"]
