"""Keeping memory free in a Redis that has a `maxmemory` limit.

A full Redis rejects the batches whose verdicts would free memory. So when memory is low,
submissions move to the ledger early, and old models and results are deleted.
"""

from typing import Any, NamedTuple

import redis

from corater_services.messaging import broker

_MIN_RESERVE_BYTES, _RESERVE_FRACTION = 32 * 2**20, 0.1
"""The reserve is this many bytes or this fraction of the limit, whichever is larger, but at most
half of the limit."""
_MAX_RESULTS_FRACTION = 0.25
"""The fraction of the limit that the result stream may keep when memory is low."""


class RedisMemory(NamedTuple):
    """A Redis server's memory use and limit."""

    used_bytes: int
    limit_bytes: int
    """0 if there is no limit, or if it is unknown."""

    def is_low(self, extra_bytes: int = 0) -> bool:
        """Return whether `extra_bytes` more would leave too little for models and queues."""
        limit = self.limit_bytes
        reserve_bytes = min(max(_MIN_RESERVE_BYTES, limit * _RESERVE_FRACTION), limit / 2)
        return bool(limit) and self.used_bytes + extra_bytes > limit - reserve_bytes


def measure_memory(client: redis.Redis) -> RedisMemory:
    """Return the memory use and limit of the server behind `client`."""
    try:
        info = client.info("memory")
    except redis.ResponseError:  # the account may not use INFO
        return RedisMemory(0, 0)
    used_bytes = info["used_memory"] - info.get("mem_not_counted_for_evict", 0)
    return RedisMemory(used_bytes, info.get("maxmemory", 0))


def drop_old_models(client: redis.Redis, required_bytes: int) -> None:
    """Delete models through `client`, oldest first, until `required_bytes` more fit.

    The coordinator supplies a deleted model again when a worker reports it missing.
    """
    if measure_memory(client).is_low(required_bytes):
        keys: list[Any] = [*client.scan_iter(broker.format_model_key("*"), count=1000)]
        for key in sorted(keys, key=client.ttl):
            client.delete(key)
            if not measure_memory(client).is_low(required_bytes):
                return


def trim_results(client: redis.Redis) -> int:
    """Trim the result stream through `client` if memory is low, and return the entries dropped.

    Nothing is trimmed if Redis would be full even without the stream.
    """
    memory = measure_memory(client)
    if not memory.is_low():
        return 0
    stream_bytes = client.memory_usage(broker.RESULTS_KEY) or 0
    max_stream_bytes = memory.limit_bytes * _MAX_RESULTS_FRACTION
    if stream_bytes <= max_stream_bytes or memory.used_bytes - stream_bytes >= memory.limit_bytes:
        return 0
    max_length = int(client.xlen(broker.RESULTS_KEY) * max_stream_bytes / stream_bytes)
    return int(client.xtrim(broker.RESULTS_KEY, maxlen=max_length, approximate=True))
