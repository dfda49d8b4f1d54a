"""What benchmarks that drive the real server share."""

import contextlib
import os
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import tilegraph

BIN = Path(os.environ.get("TILEGRAPH_BIN", Path(__file__).resolve().parents[1] / "build" / "bin"))
SERVER = BIN / "tilegraph-server"


class Server(NamedTuple):
    client: tilegraph.Client
    address: str
    pid: int


@contextlib.contextmanager
def running(program: Path, device: str, storage: str = "--in-memory") -> Iterator[Server]:
    """A server on free ports, which ends by SIGKILL."""
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    command = [str(program), f"--device={device}", storage, *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            ready = process.stdout and re.search(r"grpc=(\S+)", process.stdout.readline())
            if not ready:
                raise SystemExit("the server did not start")
            with tilegraph.Client(ready[1]) as client:
                yield Server(client, ready[1], process.pid)
        finally:
            process.kill()


def median_ms(run: Callable[[], float], repeats: int) -> float:
    return statistics.median([run() for _ in range(2 + repeats)][2:])
