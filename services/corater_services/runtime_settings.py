"""The thread, import and garbage collector settings of corater's programs.

A `ChildProcess` inherits its parent's environment and collector thresholds.
"""

import atexit
import gc
import importlib
import os
import sys

SINGLE_THREAD_ENVIRONMENT = frozendict(
    OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1"
)
"""Environment variables that limit a process to one core. To scale, run more processes."""

_GC_YOUNG_THRESHOLD = 20_000
"""Allocations between collections. Compared with Python 3.15's default of 2,000, this value saves
about 3% of a command's start-up time."""
_GC_SCORING_THRESHOLD = 1_000_000
"""More than the objects of a process that only scores, which makes almost no cyclic garbage."""
_SCIPY_PRIVATE_PREFIXES = ("scipy._lib.", "scipy.sparse._")
_THREAD_SWITCH_SECONDS = 0.001


def configure_process() -> None:
    """Limit native threads, and raise the collector's threshold. Call it before NumPy loads."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    gc.set_threshold(_GC_YOUNG_THRESHOLD)


def configure_scoring_process() -> None:
    """Tune a process that only scores. Call it before any other thread starts.

    Collections, which cost about 5% of its time, become rare. `scipy.sparse` is imported with the
    imports of its private modules made lazy, since they load every submodule of NumPy.
    """
    gc.set_threshold(_GC_SCORING_THRESHOLD)
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: importer.startswith(_SCIPY_PRIVATE_PREFIXES))
    sys.set_lazy_imports("all")
    try:
        importlib.import_module("scipy.sparse")
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)


def freeze_loaded_objects() -> None:
    """Exclude every existing object from later collections. Call it when start-up is complete."""
    gc.freeze()


def skip_collection_at_exit() -> None:
    """Freeze all objects at exit, so that the last collection does not traverse them."""
    atexit.register(gc.freeze)


def reduce_thread_switch_interval() -> None:
    """Shorten the GIL switch interval, since a live essay crosses several coordinator threads."""
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
