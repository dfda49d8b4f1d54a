"""Times every feature through every interface, on synthetic inputs of many shapes.

    python bench/survey.py [--device cpu] [--nodes 30000] [--csv survey.csv]

Each input is run with --nodes nodes and with ten times as many. Times are the best of a few runs,
in milliseconds.

compute  The device's time, as the reply gives it, with X already there as it is for the peer. Where
         the reply gives none (load, save, update), the time of the first interface below that
         offers it, less its wire.
floor    The operands and the result, once each, at the measured rate of the device's memory.
peer     The fastest of what a user would otherwise run, with its operands on the same device.
c++, python, command, oip
         A whole call through the C++ client, the Python client, the `tilegraph` command and the
         Open Inference Protocol.
wire     An empty call through that interface, and the call's bytes at the measured rates of plain
         TCP on loopback, of the bus to the GPU and, for the command, of a file. A reply of the
         Open Inference Protocol is one message, so it has one connection where the others have 8.
         A new graph that the server computes counts too: over the bus, and into fresh host memory.
growth   Of the compute time where the reply gives it, and otherwise of that whole call.

It ends with the gaps that survey_report.py defines, the worst first.
"""

import argparse
import contextlib
import csv
import math
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import floors
import torch
from cases import Case, Workload, cases, serve_models
from harness import BIN, SERVER, Server, best_ms, compute_ms, running, wall_ms
from inputs import INPUTS
from survey_report import GROWTH, INTERFACES, SHOWN, Row, print_gaps

REPEATS = 2  # at least, after a first call
COLUMNS = [
    *("feature", "input", "nodes", "entries", "compute_ms", "floor_ms", "growth"),
    *("peer", "peer_ms", "difference"),
    *(f"{name}{part}_ms" for name in INTERFACES for part in ("", "_wire")),
]


@contextlib.contextmanager
def native_calls(address: str, folder: Path) -> Iterator[Callable[[str, str], float]]:
    """A function that makes one call from C++, and returns its time."""
    program = [str(BIN / "tilegraph-time-calls"), address]
    pipe = subprocess.PIPE
    with subprocess.Popen(program, cwd=folder, stdin=pipe, stdout=pipe, text=True) as process:

        def call(interface: str, feature: str) -> float:
            assert process.stdout
            print(interface, feature, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield call


class Survey:
    def __init__(self, server: Server, device: torch.device, folder: Path) -> None:
        self.client, self.address, _ = server
        self.device, self.folder = device, folder
        self.rates = floors.measure(device)
        self.models = serve_models(self.client)
        self.empty_ms = {
            "python": best_ms(partial(wall_ms, self.client.status), 20),
            "command": best_ms(partial(self.command_ms, "status"), 5),
        }

    def command_ms(self, arguments: str) -> float:
        line = [str(BIN / "tilegraph"), "--server", self.address, *arguments.split()]
        for earlier in self.folder.glob("out.*"):
            earlier.unlink()  # the file system would write a replacement to the disk at once
        run = partial(subprocess.run, line, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        return wall_ms(run)

    def wire_ms(self, interface: str, size: int) -> float:
        file = self.rates.file if interface == "command" else math.inf
        tcp = self.rates.connection if interface == "oip" else self.rates.loopback
        moving = sum(size / rate for rate in (tcp, self.rates.bus, file))
        return self.empty_ms[interface] + moving

    def time_python(self, case: Case) -> tuple[Row, Any]:
        """The row's part, and the result."""
        if (call := case.python) is None:
            return {}, None
        result = call()
        row = {"python_ms": best_ms(partial(wall_ms, call), REPEATS)}
        if case.traced:

            def compute() -> float:
                (case.resident or call)()
                return compute_ms()

            row["compute_ms"] = best_ms(compute, REPEATS)
        return row, result

    def time_peers(self, case: Case, result: Any) -> Row:
        row: Row = {}
        for name, peer in case.peers.items():
            try:
                expected = peer()
            except RuntimeError as error:  # such as a type that it lacks
                row.setdefault("peer", f"{name} failed: {error}")
                continue
            took = best_ms(partial(floors.device_ms, peer, self.device), REPEATS)
            if took < row.get("peer_ms", math.inf):
                row |= {"peer": name, "peer_ms": took}
            if case.comparable and result is not None and "difference" not in row:
                ours, theirs = (torch.asarray(part, copy=True) for part in (result, expected))
                ours, theirs = ours.to(self.device).double(), theirs.to(self.device).double()
                row["difference"] = float((ours - theirs).norm() / theirs.norm())
        return row

    def time_case(self, feature: str, case: Case, native: Callable[[str, str], float]) -> Row:
        row, result = self.time_python(case)
        for interface in case.native:
            # As in Python, a first call opens connections and warms the allocators.
            row[f"{interface}_ms"] = best_ms(partial(native, interface, feature), 1 + REPEATS)
        if case.command:
            row["command_ms"] = best_ms(partial(self.command_ms, case.command), REPEATS)
        used = [name for name in INTERFACES if f"{name}_ms" in row]
        stored = 4 * result.rows + 8 * result.entries if case.makes_graph else 0
        storing = stored / self.rates.bus + stored / self.rates.fresh
        row |= {f"{name}_wire_ms": self.wire_ms(name, case.wire_bytes) + storing for name in used}
        if case.traced:
            row["work_ms"] = row["compute_ms"]
        else:
            row["work_ms"] = row[f"{used[0]}_ms"]
            row["compute_ms"] = max(0, row["work_ms"] - row[f"{used[0]}_wire_ms"])
        if case.device_bytes:
            row["floor_ms"] = case.device_bytes / self.rates.memory
        return row | self.time_peers(case, result)

    def run(self, name: str, nodes: int, features: list[str]) -> Iterator[Row]:
        build, width, unfit = INPUTS[name]
        workload = Workload(self.client, build(nodes), width, self.folder, self.device)
        about = {"input": name, "nodes": nodes, "entries": workload.entries}
        with native_calls(self.address, self.folder) as native:
            table = cases(workload, self.models)
            native("oip", "query-cached")  # connects
            self.empty_ms["c++"] = best_ms(partial(native, "c++", "status"), 20)
            self.empty_ms["oip"] = self.empty_ms["c++"]
            if unknown := set(features) - set(table):
                raise SystemExit(f"{min(unknown)} is none of {', '.join(table)}")
            for feature, case in table.items():
                if feature not in unfit and feature in (features or table):
                    yield {"feature": feature} | about | self.time_case(feature, case, native)
        workload.release()


def rounded(cell: Any) -> Any:
    return float(f"{cell:.4g}") if isinstance(cell, float) else cell


def print_row(row: Row) -> None:
    figures = (f"{row[key]:10.3f}" if key in row else " " * 10 for key in SHOWN)
    growth = f"{row['growth']:7.1f}" if "growth" in row else ""
    print(f"{row['feature']:14}{row['input']:10}{row['nodes']:8}", *figures, growth, sep="")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    default_device = "cuda:0" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", type=torch.device, default=default_device)
    parser.add_argument("--nodes", type=int, default=30_000)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--features", nargs="+", default=[], help="by default all")
    parser.add_argument("--csv", type=Path, default="survey.csv")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_grad_enabled(False)
    if options.device.type == "cuda":
        torch.cuda.set_device(options.device)

    rows: list[Row] = []
    with (
        running(SERVER, str(options.device)) as server,
        tempfile.TemporaryDirectory() as folder,
        options.csv.open("w", newline="", buffering=1) as file,
    ):
        survey = Survey(server, options.device, Path(folder))
        rates = (f"{name} {rate / 1e6:.1f}" for name, rate in survey.rates._asdict().items())
        print(f"{server.client.status().devices[0].model}; GB/s:", ", ".join(rates))
        headings = (f"{key.removesuffix('_ms'):>10}" for key in SHOWN)
        print(f"{'feature':14}{'input':10}{'nodes':>8}", *headings, " growth", sep="")
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        for name in options.inputs:
            smaller: dict[str, float] = {}
            for nodes in options.nodes, GROWTH * options.nodes:
                for row in survey.run(name, nodes, options.features):
                    work = row.pop("work_ms")
                    if before := smaller.get(row["feature"]):
                        row["growth"] = work / before
                    smaller[row["feature"]] = work
                    row |= {key: rounded(cell) for key, cell in row.items()}
                    print_row(row)
                    writer.writerow(row)
                    rows.append(row)
    print()
    print_gaps(rows)


if __name__ == "__main__":
    main()
