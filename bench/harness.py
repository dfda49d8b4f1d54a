"""What benchmarks that drive the real server share."""

import contextlib
import os
import re
import statistics
import subprocess
import time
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


def best_ms(run: Callable[[], float], at_least: int, budget_ms: float = 20) -> float:
    """The shortest of `at_least` runs, and of up to 20 while the budget lasts."""
    times = [run() for _ in range(at_least)]
    deadline = time.perf_counter() + (budget_ms - times[-1]) / 1e3
    while len(times) < 20 and time.perf_counter() < deadline:
        times.append(run())
    return min(times)


def wall_ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def compute_ms() -> float:
    """The device's time for this thread's last computation."""
    trace = tilegraph.last_trace()
    assert trace is not None
    return trace.compute_ms
