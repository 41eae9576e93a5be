"""Real servers on free loopback ports, for the tests and the fault benchmark."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import redis

_CONDA_BIN_DIRECTORY = Path(__file__).parents[2] / ".venv/conda/bin"


class NotInstalledError(Exception):
    """A program that a test needs is missing. Outside CI, the test is skipped."""

    def __init__(self, package):
        super().__init__(f"{package} is not installed: sudo apt-get install {package}")


def find_program(name, package=None):
    """Return the path of the program `name`, which the Debian package `package` provides."""
    # Debian installs PostgreSQL's programs and nginx outside an unprivileged user's PATH.
    postgres_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    directories = [os.environ["PATH"], *postgres_directories, "/usr/sbin", _CONDA_BIN_DIRECTORY]
    if path := shutil.which(name, path=os.pathsep.join(map(str, directories))):
        return path
    raise NotInstalledError(package or name)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=60, ignored_errors=()):
    """Poll `condition()`, retrying on `ignored_errors`, and return its first true value."""
    deadline = time.monotonic() + timeout_seconds
    interval_seconds, last_error = 0.01, None
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except ignored_errors as error:
            last_error = error
        time.sleep(interval_seconds)
        interval_seconds = min(interval_seconds * 1.5, 0.25)
    raise TimeoutError(f"{condition} was not true within {timeout_seconds} s") from last_error


def is_running(pid):
    """Return whether the process `pid` exists and is not a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


class Server:
    """A subprocess that keeps its port and working directory across restarts.

    As a context manager it starts on entry, and on exit stops and removes its directory.
    """

    stop_signal = signal.SIGTERM
    startup_errors = ()
    """The exceptions that `is_ready` raises while the server is starting."""

    def __init__(self):
        self.port = find_free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="corater-test-"))
        self.process = None
        self.popen_options = {}

    def build_command(self):
        raise NotImplementedError

    def is_ready(self):
        raise NotImplementedError

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def start(self):
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.build_command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                **self.popen_options,
            )
        wait_until(
            lambda: self.process.poll() is not None or self.is_ready(), 120, self.startup_errors
        )
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log}")

    def stop(self, signal_number=None):
        if self.process and self.process.poll() is None:
            self.resume()
            self.process.send_signal(signal_number or self.stop_signal)
            try:
                self.process.wait(60)
            finally:
                self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def list_child_pids(self):
        tasks = Path(f"/proc/{self.process.pid}/task")
        return [int(pid) for file in tasks.glob("*/children") for pid in file.read_text().split()]

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)


class RedisServer(Server):
    """A Redis server, which restarts empty unless `options` enable persistence."""

    startup_errors = redis.ConnectionError

    def __init__(self, *options, password=None):
        self.program = find_program("redis-server")
        super().__init__()
        self.options = [*options, *(["--requirepass", password] if password else [])]
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"

    def build_command(self):
        listen_options = ["--bind", "127.0.0.1", "--port", str(self.port)]
        return [self.program, *listen_options, "--save", "", *map(str, self.options)]

    def create_client(self, **options):
        return redis.Redis.from_url(self.url, **options)

    def is_ready(self):
        with self.create_client() as client:
            return client.ping()

    def fail_over_to(self, successor, proxy):
        """Promote `successor` to primary, point `proxy` at it, and become its replica."""
        with self.create_client() as old_primary, successor.create_client() as new_primary:
            old_primary.config_set("repl-diskless-sync-delay", 0)
            new_primary.replicaof("127.0.0.1", self.port)
            wait_until(lambda: new_primary.info()["master_link_status"] == "up")
            new_primary.replicaof("NO", "ONE")
            proxy.target = successor.port
            old_primary.replicaof("127.0.0.1", successor.port)


class PostgresServer(Server):
    """A PostgreSQL server that keeps its data across restarts. `kill` forces crash recovery."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to disconnect
    startup_errors = psycopg.OperationalError

    def __init__(self):
        initdb = find_program("initdb", "postgresql")
        super().__init__()
        self.bin = Path(initdb).resolve().parent
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.directory, "postgres", "postgres")
            self.popen_options = {"user": "postgres", "group": "postgres", "extra_groups": []}
        subprocess.run(
            [initdb, "-D", "data", "-U", "corater", "-A", "trust", "-E", "UTF8", "--no-sync"],
            cwd=self.directory,
            check=True,
            capture_output=True,
            **self.popen_options,
        )

    def build_command(self):
        listen_options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [self.bin / "postgres", "-D", "data", *listen_options, "-c", "fsync=off"]

    def get_url(self, database="postgres"):
        return f"postgresql://corater@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(statement)

    def is_ready(self):
        self.execute("SELECT 1")
        return True

    def kill(self):
        self.stop(signal.SIGQUIT)  # SIGKILL would leave its backends running

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        self._signal_children(signal.SIGSTOP)

    def resume(self):
        self._signal_children(signal.SIGCONT)  # first, while their list cannot change
        self.process.send_signal(signal.SIGCONT)

    def _signal_children(self, signal_number):
        for pid in self.list_child_pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)

    def set_read_only(self, is_read_only):
        self.execute(f"ALTER SYSTEM SET default_transaction_read_only = {is_read_only}")
        self.execute("SELECT pg_reload_conf()")

    def take_base_backup(self):
        """Take a base backup, which stands for a replica that stops replicating now."""
        options = "-D", "copy", "--checkpoint=fast", "--no-sync", "--dbname", self.get_url()
        subprocess.run(
            [self.bin / "pg_basebackup", *options],
            cwd=self.directory,
            check=True,
            **self.popen_options,
        )

    def fail_over(self):
        """Kill the server, and start the base backup on the same port."""
        self.kill()
        shutil.rmtree(self.directory / "data")
        (self.directory / "copy").rename(self.directory / "data")
        self.start()

    def create_database(self):
        """Create an empty database, and return its URL."""
        name = f"ledger_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)


@contextmanager
def block_next_write(database_url):
    """Lock the head row, enter once a coordinator's write waits for it, and unlock on exit."""
    with psycopg.connect(database_url) as connection:
        connection.execute("SELECT * FROM head FOR UPDATE")
        count_waiters_sql = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_until(lambda: connection.execute(count_waiters_sql).fetchone()[0])
        yield
