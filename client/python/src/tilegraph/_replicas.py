"""The servers behind a client's address, and the connections to each."""

import ipaddress
import itertools
import os
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from tilegraph._errors import Error, UnavailableError

_RESOLVE_EVERY_SECONDS = 10.0
_AVOID_SECONDS = 1.0

_CHANNEL_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),  # or all channels would share one connection
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 20_000),  # notices a replica that vanished during a call
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 3000),  # despite its name, the time allowed for connecting
)


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. Without `ca`, gRPC's default roots verify the server."""

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None  # the name in the server's certificate, if not the address's

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.cert is None) != (self.key is None):
            raise ValueError("a client certificate needs both cert and key")
        files = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"the server's address is {address!r}; expected HOST:PORT")
    return host.strip("[]"), int(port)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Replica:
    """One server process. Connections open on first use."""

    def __init__(self, owner: "Replicas", address: str, authority: str) -> None:
        self.owner = owner
        self.address = address
        self.connections = owner.connections
        self.avoid_until = 0.0
        self.channels: dict[int, Any] = {}
        self._options = (*_CHANNEL_OPTIONS, ("grpc.default_authority", authority))
        self._stubs: dict[tuple[int, str], Any] = {}

    def stub(self, connection: int, path: str) -> Any:
        """A callable from a request's bytes to its response's."""
        self.owner.check_open()
        if (stub := self._stubs.get((connection, path))) is None:
            channel = self.channels.get(connection)
            if channel is None:
                channel = self.channels.setdefault(connection, self._connect())
            stub = self._stubs[connection, path] = channel.unary_unary(path)
        return stub

    def _connect(self) -> Any:
        target = f"{'ipv6' if self.address.startswith('[') else 'ipv4'}:{self.address}"
        if self.owner.credentials is None:
            return self.owner.grpc_api.insecure_channel(target, self._options)
        return self.owner.grpc_api.secure_channel(target, self.owner.credentials, self._options)


class Replicas:
    """Takes turns among every IP address of every host, avoiding those that just failed.

    gRPC's own round_robin cannot do this, because the calls of a transfer must reach one process.
    """

    def __init__(
        self, addresses: Sequence[str], tls: Tls | None, connections: int, grpc_api: Any
    ) -> None:
        if connections < 1:
            raise ValueError(f"connections is {connections}, under 1")
        self.connections = connections
        self.credentials = tls.credentials() if tls else None
        self.grpc_api = grpc_api  # grpc or grpc.aio
        self.threads = ThreadPoolExecutor(connections, "tilegraph")  # each starts when needed
        self._closed = False
        self._server_name = tls.server_name if tls else None
        self._hosts = {address: _split(address) for address in addresses}
        self._replicas: dict[str, Replica] = {}
        self._turns = itertools.count(os.getpid())  # many short-lived clients spread out too
        self._resolved_at = -_RESOLVE_EVERY_SECONDS
        self._named = not all(_ip(host) for host, _ in self._hosts.values())
        if not self._named:
            self.resolve()

    def __len__(self) -> int:
        return len(self._replicas)

    def check_open(self) -> None:
        if self._closed:
            raise Error("the client is closed")

    def all_loopback(self) -> bool:
        hosts = (host for host, _ in self._hosts.values())
        return all(ip.is_loopback if (ip := _ip(host)) else host == "localhost" for host in hosts)

    def stale(self) -> bool:
        age = time.monotonic() - self._resolved_at
        return self._named and (age >= _RESOLVE_EVERY_SECONDS or not self._replicas)

    def resolve(self) -> None:
        """Blocks on DNS. While no name resolves, the replicas found earlier stay."""
        self._resolved_at = time.monotonic()
        found = {}
        for given, (host, port) in self._hosts.items():
            try:
                answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except socket.gaierror:
                continue
            for family, *_, (ip, *_) in answers:
                address = f"[{ip}]:{port}" if family == socket.AF_INET6 else f"{ip}:{port}"
                known = self._replicas.get(address)
                found[address] = known or Replica(self, address, self._server_name or given)
        self._replicas = found or self._replicas

    def pick(self) -> Replica:
        now = time.monotonic()
        replicas = list(self._replicas.values())
        if not replicas:
            raise UnavailableError(f"cannot resolve {', '.join(self._hosts)}")
        usable = [replica for replica in replicas if replica.avoid_until <= now]
        if not usable:
            return min(replicas, key=lambda replica: replica.avoid_until)
        return usable[next(self._turns) % len(usable)]

    def report_failure(self, replica: Replica) -> None:
        replica.avoid_until = time.monotonic() + _AVOID_SECONDS
        self._resolved_at = -_RESOLVE_EVERY_SECONDS

    def close(self) -> Iterator[Any]:
        """Refuses further calls, and gives the channels for the caller to close."""
        self._closed = True
        self.threads.shutdown(wait=False)
        return (c for replica in self._replicas.values() for c in list(replica.channels.values()))
