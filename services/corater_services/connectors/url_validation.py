"""Validation of webhook URLs, against server-side request forgery.

A cloud machine's metadata service serves credentials at a link-local address. Each connection
checks the resolved addresses, so neither another notation nor a DNS change bypasses the check.
"""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpcore
import httpx

from corater_services.schemas.errors import InvalidRequestError

_FORBIDDEN_NETWORKS = [
    ip_network(network)
    for network in (
        *("169.254.0.0/16", "fe80::/10"),  # link-local
        *("fd00:ec2::/32", "fd20:ce::254", "100.100.100.200"),  # some clouds' metadata services
        *("224.0.0.0/4", "ff00::/8", "0.0.0.0/8"),  # multicast or unspecified
    )
]
_IPV4_EMBEDDING_NETWORKS = [
    ip_network(network)
    for network in ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96", "64:ff9b:1::/48")
]
"""IPv6 networks in which the last four bytes of an address are an IPv4 address."""
_CONNECT_TIMEOUT_SECONDS = 5
_MAX_PORT = 65535


def parse_webhook_url(url: str) -> httpx.URL:
    """Parse `url`. Raise `InvalidRequestError` unless it is HTTP(S) and has no credentials."""
    try:
        parsed_url = httpx.URL(url)
        parsed_url.raw_host.decode().encode("idna")  # raises where the resolver would
        is_http = parsed_url.scheme in ("http", "https")
        has_valid_port = parsed_url.port is None or 0 < parsed_url.port <= _MAX_PORT
        if not is_http or not has_valid_port or not parsed_url.host or parsed_url.userinfo:
            raise ValueError
    except httpx.InvalidURL, ValueError:
        raise InvalidRequestError(
            "A webhook's URL has the form https://example.org/path, with no user or password."
        ) from None
    return parsed_url


def resolve_allowed_addresses(url: httpx.URL) -> list[str]:
    """Return the IP addresses of the host of `url`.

    Raises:
        InvalidRequestError: An address is forbidden, or is public while the scheme is not https.
        OSError: The host does not resolve.
    """
    records = socket.getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(socket_address[0]) for *_, socket_address in records))
    for address in addresses:
        destination = _unwrap_ipv4(ip_address(address))
        if any(destination in network for network in _FORBIDDEN_NETWORKS):
            raise InvalidRequestError(
                "The host has a link-local or other special address, which no webhook may use. "
                "Give the receiver's own."
            )
        if destination.is_global and url.scheme != "https":
            raise InvalidRequestError(
                "The host is on the internet, where scores need encryption. Use https."
            )
    return addresses


def _unwrap_ipv4(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Return the IPv4 address that an IPv6 one embeds or tunnels to, or else the address itself."""
    if isinstance(address, IPv4Address) or address.is_loopback:
        return address
    if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or (address.teredo and address.teredo[1]) or address


class ValidatingNetworkBackend(httpcore.AsyncNetworkBackend):
    """Connects only to the addresses that `resolve_allowed_addresses` has just returned."""

    def __init__(self, url: httpx.URL) -> None:
        """Serve connections to the host of `url` alone."""
        self._url, self._backend = url, httpcore.AnyIOBackend()

    async def connect_tcp(
        self, host: str, port: int, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        """Connect to `port` at the URL's first reachable address. `host` is ignored."""
        *addresses, last_address = await asyncio.to_thread(resolve_allowed_addresses, self._url)
        for address in addresses:
            try:
                return await self._backend.connect_tcp(address, port, _CONNECT_TIMEOUT_SECONDS)
            except httpcore.ConnectError, httpcore.ConnectTimeout:
                continue
        return await self._backend.connect_tcp(last_address, port)
