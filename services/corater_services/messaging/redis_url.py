"""Parsing one Redis URL into connection settings for both redis-py and Celery.

redis://[USER]:PASSWORD@HOST:PORT/DB
rediss://...?ssl_ca_certs=FILE&ssl_certfile=FILE&ssl_keyfile=FILE
sentinel://[USER]:PASSWORD@HOST:PORT,HOST:PORT/DB?master=NAME&sentinel_password=PASSWORD
"""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from corater.errors import InputError

_TIMEOUT_SECONDS = 5
"""After this long without a reply, Redis counts as down."""
_TIMEOUT_OPTIONS = frozendict(
    socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS
)
_DEFAULT_PORTS = frozendict(redis=6379, rediss=6379, sentinel=26379)
_TLS_FILE_OPTIONS = frozenset({"ssl_ca_certs", "ssl_certfile", "ssl_keyfile"})
_HOST_LIST = re.compile(r"//(?:[^/?#]*@)?(?P<hosts>[^/?#]*)")
"""Captures a URL's comma-separated hosts, which follow the optional `USER:PASSWORD@`."""


class _FailoverConnection(redis.Connection):
    """Follows a failover behind one address, after which the old primary stays up as a replica.

    When any connection of this process receives READONLY, every connection reconnects, since a
    connection that only reads would never receive that error.
    """

    _process_failover_count = 0
    _handled_failover_count = 0

    def connect(self) -> None:
        """Connect, or reconnect after a failover. The pool calls this on every checkout."""
        if self._handled_failover_count != _FailoverConnection._process_failover_count:
            self._handled_failover_count = _FailoverConnection._process_failover_count
            self.disconnect()  # type: ignore[no-untyped-call]
        super().connect()  # type: ignore[no-untyped-call]

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        """Pass `args` and `kwargs` to redis-py, and count READONLY as a failover."""
        try:
            return super().read_response(*args, **kwargs)
        except redis.ReadOnlyError:
            _FailoverConnection._process_failover_count += 1
            raise


class _TlsFailoverConnection(_FailoverConnection, redis.SSLConnection):
    pass


@dataclass(frozen=True, repr=False)
class RedisAddress:
    """A parsed Redis URL. Its string form has only the hosts, and so is safe to log."""

    hosts: tuple[tuple[str, int], ...]
    """The host and port of the server, or of each sentinel."""
    userinfo: str
    """The URL's `USER:PASSWORD`, still percent-encoded."""
    db: int
    tls_options: dict[str, Any] = field(default_factory=dict)
    master: str | None = None
    """The name under which the sentinels know the primary. None without Sentinel."""
    sentinel_password: str | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Parse `url`, or raise an `InputError` that omits `url`, which may hold a password."""
        try:
            return cls._parse_url(url)
        except KeyError, ValueError:
            raise InputError(
                "The Redis URL must be redis://default:PASSWORD@HOST:PORT/DB, the same with "
                f"rediss:// and any of {', '.join(sorted(_TLS_FILE_OPTIONS))} as its query, or "
                "sentinel://:PASSWORD@HOST:PORT,HOST:PORT/DB?master=NAME."
            ) from None

    @classmethod
    def _parse_url(cls, url: str) -> Self:
        # urlsplit rejects a bracketed IPv6 host inside a list, so each host is parsed separately.
        if (match := _HOST_LIST.search(url)) is None:
            raise ValueError
        parts = urlsplit(url[: match.start("hosts")] + url[match.end("hosts") :])
        nodes = [urlsplit(f"//{node}") for node in match["hosts"].split(",")]
        default_port = _DEFAULT_PORTS[parts.scheme]
        options: dict[str, Any] = dict(parse_qsl(parts.query))
        is_sentinel = parts.scheme == "sentinel"
        master = options.pop("master") if is_sentinel else None
        sentinel_password = options.pop("sentinel_password", None) if is_sentinel else None
        if options.keys() - _TLS_FILE_OPTIONS or (len(nodes) > 1 and not is_sentinel):
            raise ValueError
        if options or parts.scheme == "rediss":
            # By default, Celery does not verify the certificate.
            options |= {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
        return cls(
            hosts=tuple(
                (node.hostname or "127.0.0.1", node.port or default_port) for node in nodes
            ),
            userinfo=parts.netloc.removesuffix("@"),
            db=int(parts.path.strip("/") or 0),
            tls_options=options,
            master=master,
            sentinel_password=sentinel_password,
        )

    def __str__(self) -> str:
        return ",".join(self._format_hosts())

    def create_client(self) -> redis.Redis:
        """Return a new client, which connects on first use and follows failovers."""
        username, _, password = self.userinfo.partition(":")
        options: dict[str, Any] = self._build_connection_options() | {
            "db": self.db,
            "username": unquote(username) or None,
            "password": unquote(password) or None,
        }
        if self.master is None:
            host, port = self.hosts[0]
            uses_tls = options.pop("ssl", False)
            connection_class = _TlsFailoverConnection if uses_tls else _FailoverConnection
            pool = redis.ConnectionPool(
                connection_class=connection_class, host=host, port=port, **options
            )
            return redis.Redis.from_pool(pool)
        sentinel_options = self._build_sentinel_options()
        sentinels = redis.Sentinel(self.hosts, sentinel_kwargs=sentinel_options, **options)
        primary: redis.Redis = sentinels.master_for(self.master)
        return primary

    def build_celery_settings(self) -> dict[str, Any]:
        """Return the Celery settings that make this Redis the broker."""
        scheme = "sentinel" if self.master else "redis"
        userinfo = f"{self.userinfo}@" if self.userinfo else ""
        url = ";".join(f"{scheme}://{userinfo}{host}/{self.db}" for host in self._format_hosts())
        transport_options: dict[str, Any] = dict(_TIMEOUT_OPTIONS)
        if self.master:
            transport_options["master_name"] = self.master
            transport_options["sentinel_kwargs"] = self._build_sentinel_options()
        return {
            # Unlike broker_url, these are not overridden by another program's CELERY_BROKER_URL.
            "broker_read_url": url,
            "broker_write_url": url,
            "broker_use_ssl": self.tls_options or None,
            "broker_transport_options": transport_options,
        }

    def _build_connection_options(self) -> dict[str, Any]:
        tls_options = {"ssl": True, **self.tls_options} if self.tls_options else {}
        # redis-py must not retry: each caller retries from the state in the ledger.
        return {**_TIMEOUT_OPTIONS, "retry": Retry(NoBackoff(), 0), "protocol": 2, **tls_options}

    def _build_sentinel_options(self) -> dict[str, Any]:
        return self._build_connection_options() | {"password": self.sentinel_password}

    def _format_hosts(self) -> list[str]:
        return [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.hosts
        ]
