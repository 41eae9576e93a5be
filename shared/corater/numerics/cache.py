"""A bounded cache for values that are computed once for each distinct word."""

from collections.abc import Callable, Sized

_MAX_KEY_LENGTH = 40


class BoundedCache[K: Sized | int, V](dict[K, V]):
    """A dict that computes a missing value with `compute`, and holds at most `max_size` entries.

    A hit is a plain dict lookup, so `map(cache.__getitem__, words)` is faster than `lru_cache`.
    To bound memory, a full cache is cleared, and the value of a long key is not stored.
    """

    def __init__(self, compute: Callable[[K], V], max_size: int = 40_000) -> None:
        self._compute, self._max_size = compute, max_size

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if isinstance(key, int) or len(key) <= _MAX_KEY_LENGTH:
            if len(self) >= self._max_size:
                self.clear()
            self[key] = value
        return value
