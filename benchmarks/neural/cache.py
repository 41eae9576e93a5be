"""An on-disk cache of the encoder's output, so that a later run encodes only new windows.

The vectors are stored exactly as the encoder returns them, so the cache changes no result. It takes
1.5 kB per token, and the essays' text can be recovered from it.
"""

import sqlite3
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from corater.stages.encoder.network import PretrainedEncoder
from corater.stages.encoder.sentences import TokenIds

_SPECIAL_TOKEN_COUNT = 2
"""The encoder adds one token at each end of a window."""


@dataclass
class CacheSavings:
    cpu_seconds: float = 0.0
    """The time that the windows found in the cache originally took to encode."""


@contextmanager
def use_encoding_cache(path: Path) -> Generator[CacheSavings]:
    """Make the default encoder use the SQLite cache at `path` within the `with` block."""
    compute_uncached_states, savings = PretrainedEncoder.compute_states, CacheSavings()

    def compute_states(
        network: PretrainedEncoder, windows: Iterable[TokenIds], thread_count: int = 1
    ) -> Iterator[tuple[TokenIds, np.ndarray]]:
        new_windows = []
        for window in dict.fromkeys(windows):
            query = "SELECT vectors, seconds FROM states WHERE tokens = ?"
            if row := connection.execute(query, [str(window)]).fetchone():
                vector_bytes, encoding_seconds = row
                savings.cpu_seconds += encoding_seconds
                token_count = len(window) + _SPECIAL_TOKEN_COUNT
                yield window, np.frombuffer(vector_bytes, np.float16).reshape(token_count, -1)
            else:
                new_windows.append(window)
        start_time = time.process_time()
        states_by_window = dict(compute_uncached_states(network, new_windows, thread_count))
        seconds_per_token = (time.process_time() - start_time) / max(sum(map(len, new_windows)), 1)
        rows = (
            (str(window), states.tobytes(), seconds_per_token * len(window))
            for window, states in states_by_window.items()
        )
        with connection:
            connection.executemany("INSERT OR REPLACE INTO states VALUES (?, ?, ?)", rows)
        yield from states_by_window.items()

    with (
        closing(sqlite3.connect(path, timeout=600)) as connection,
        patch.object(PretrainedEncoder, "compute_states", compute_states),
    ):
        connection.execute(
            "CREATE TABLE IF NOT EXISTS states (tokens PRIMARY KEY, vectors, seconds)"
        )
        yield savings
