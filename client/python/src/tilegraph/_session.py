"""What both clients share: their settings, and the choice of when and where to try again."""

import os
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from tilegraph._errors import UnavailableError
from tilegraph._exchange import Exchange, HeldTensor
from tilegraph._replicas import Replica, Replicas, Tls
from tilegraph._steps import Blocking, Plan, Sleep, T

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5


def _tls_from_environment() -> Tls | bool:
    """What the `tilegraph` command makes of the same variables."""
    parts = [
        os.environ.get(f"TILEGRAPH_TLS_{part}") for part in ("CA", "CERT", "KEY", "SERVER_NAME")
    ]
    if any(parts):
        return Tls(*(part or None for part in parts))
    return os.environ.get("TILEGRAPH_TLS", "").lower() not in ("", "0", "false", "no", "off")


def _token_from_environment() -> str:
    file = os.environ.get("TILEGRAPH_TOKEN_FILE")
    return Path(file).read_text() if file else os.environ.get("TILEGRAPH_TOKEN", "")


class Session:
    _grpc_api: ClassVar[Any]

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls: Tls | bool | None = None,
        timeout: float | None = None,
        retry_for: float = 5.0,
        connections: int = 8,
    ) -> None:
        """Connects on the first call.

        Args:
            address: HOST:PORT, or several replicas in a list or joined by commas. Every IP address
                of a host is a replica. By default $TILEGRAPH_SERVER, or else 127.0.0.1:8001.
            token: By default that in $TILEGRAPH_TOKEN_FILE, or else $TILEGRAPH_TOKEN. Without TLS
                it is sent to loopback only.
            tls: True for the default roots, or the certificates to use. By default as
                $TILEGRAPH_TLS and $TILEGRAPH_TLS_CA, _CERT, _KEY and _SERVER_NAME say.
            timeout: Seconds for one call, with its transfers and retries.
            retry_for: Seconds to go on trying, from the first failure, while no server answers.
            connections: How many a large tensor is spread over.
        """
        address = address or os.environ.get("TILEGRAPH_SERVER") or "127.0.0.1:8001"
        addresses = address.split(",") if isinstance(address, str) else address
        tls = _tls_from_environment() if tls is None else tls
        security = Tls() if tls is True else tls or None
        self._replicas = Replicas(
            [each.strip() for each in addresses], security, connections, self._grpc_api
        )
        token = (_token_from_environment() if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token has characters other than printable ASCII")
        if token and security is None and not self._replicas.all_loopback():
            raise ValueError("a token would travel in the clear: pass tls=True or a tilegraph.Tls")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self.timeout = timeout
        self.retry_for = retry_for

    def _holder(self, arguments: Sequence[Any]) -> Replica | None:
        """The replica that holds the tensors among a call's arguments, if there are any."""
        holders = {each._replica for each in arguments if isinstance(each, HeldTensor)}
        if len(holders) > 1:
            raise ValueError("the held tensors of one call must be on one replica")
        if any(holder.owner is not self._replicas for holder in holders):
            raise ValueError("a held tensor belongs to the client that made it")
        return holders.pop() if holders else None

    def _attempts(
        self, call: Callable[..., Plan[T]], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Plan[T]:
        """Runs the whole call again, transfers included, for as long as that is safe."""
        holder = self._holder((*arguments, *options.values()))
        deadline = None if self.timeout is None else time.monotonic() + self.timeout
        call_id = os.urandom(16)
        give_up = None
        failures = 0
        while True:
            if self._replicas.stale():
                yield Blocking(self._replicas.resolve)
            exchange = None
            try:
                replica = holder or self._replicas.pick()
                exchange = Exchange(replica, self._metadata, deadline, call_id)
                return (yield from call(exchange, *arguments, **options))
            except UnavailableError:
                if exchange is not None:
                    self._replicas.report_failure(exchange.replica)
                    if not exchange.safe_to_repeat:
                        raise
                failures += 1
                rounds = failures - (1 if holder else len(self._replicas))
                now = time.monotonic()
                give_up = give_up or min(now + self.retry_for, deadline or float("inf"))
                if rounds < 0:
                    continue  # there is a replica not yet tried
                longest = min(_FIRST_PAUSE_SECONDS * 2 ** min(rounds, 10), _LONGEST_PAUSE_SECONDS)
                pause = random.uniform(longest / 2, longest)
                if now + pause >= give_up:
                    raise
            finally:
                if exchange is not None:
                    yield from exchange.clean_up()
            yield Sleep(pause)
