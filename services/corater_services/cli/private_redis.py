"""The Redis server that `corater up` starts, with its data and URL in the state directory."""

import fcntl
import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from corater.errors import InputError
from corater_services.supervisor import Program


@contextmanager
def prepare_private_redis(state_dir: Path) -> Iterator[tuple[Program, str]]:
    """Lock the Redis directory in `state_dir`, and yield the server to start and its URL.

    The URL is also written to STATE_DIR/redis/url, for producers. The previous run's password
    is reused, as is its port if still free.
    """
    executable = shutil.which("redis-server") or shutil.which("valkey-server")
    if executable is None:
        raise InputError(
            "redis-server is not installed. Install it (sudo apt-get install redis-server, or "
            "brew install redis), give --redis-url, or use `corater serve`, which needs no Redis."
        )
    redis_directory = state_dir / "redis"
    state_dir.mkdir(0o700, parents=True, exist_ok=True)
    redis_directory.mkdir(0o700, exist_ok=True)
    url_path = redis_directory / "url"
    url_path.touch(0o600)
    with url_path.open("r+") as url_file:
        try:  # two servers would write to one append-only file
            fcntl.flock(url_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another `corater up` is using {state_dir}. Stop it, or give another --state-dir."
            ) from None
        previous_url = urlsplit(url_file.read().strip())
        port = _find_free_port(previous_url.port or 0)
        password = previous_url.password or secrets.token_hex(24)
        url = f"redis://default:{password}@127.0.0.1:{port}/0"
        url_file.seek(0)
        url_file.truncate()
        print(url, file=url_file, flush=True)
        # Every write is synced, since Redis has the only copy of a submission that is still unread.
        configuration = (
            f"bind 127.0.0.1\nport {port}\nrequirepass {password}\n"
            'appendonly yes\nappendfsync always\nsave ""\nlogfile log\nloglevel warning\n'
        )
        server = Program(
            "Redis server",
            (executable, "-", "--dir", str(redis_directory.resolve())),
            standard_input=configuration,
            is_restartable=True,
            log_location=str(redis_directory / "log"),
        )
        yield server, url


def _find_free_port(preferred_port: int) -> int:
    """Return `preferred_port`, or any free port if it is 0 or in use."""
    try:
        with socket.create_server(("127.0.0.1", preferred_port)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred_port:
            raise
        return _find_free_port(0)
