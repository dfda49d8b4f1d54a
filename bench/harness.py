"""What benchmarks that drive the real server share."""

import contextlib
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import tilegraph


@contextlib.contextmanager
def serving(program: Path, device: str) -> Iterator[tilegraph.Client]:
    options = ["--in-memory", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    command = [str(program), f"--device={device}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = server.stdout and re.search(r"grpc=(\S+)", server.stdout.readline())
            if not ready:
                raise SystemExit("the server did not start")
            yield tilegraph.Client(ready[1])
        finally:
            server.terminate()


def median_ms(run: Callable[[], float], repeats: int) -> float:
    return statistics.median([run() for _ in range(2 + repeats)][2:])
