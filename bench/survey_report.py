"""Turns the CSV of survey.py into Markdown tables and a chart.

    python bench/survey_report.py bench/results/survey.csv --chart docs/survey.svg

A gap is a computation slower than its peer, a call over twice its compute and wire together, or a
computation that grows faster than its input.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from charts import draw_dots

GROWTH = 10
INTERFACES = "c++", "python", "command", "oip"
SHOWN = "compute_ms", "floor_ms", "peer_ms", "c++_wire_ms", *(f"{name}_ms" for name in INTERFACES)

Row = dict[str, Any]


class Ratio(NamedTuple):
    """A figure over its bound, which is a gap if it is over 1."""

    factor: float
    feature: str
    bound: str  # "peer", "growth", or an interface
    figures: str


def read(path: Path) -> list[Row]:
    def parsed(key: str, cell: str) -> Any:
        return float(cell) if key.endswith("_ms") or key == "growth" else cell

    with path.open(newline="") as file:
        rows = csv.DictReader(file)
        return [{key: parsed(key, cell) for key, cell in row.items() if cell} for row in rows]


def ratios_of(row: Row) -> Iterator[Ratio]:
    def ratio(factor: float, bound: str, figures: str) -> Ratio:
        return Ratio(factor, row["feature"], bound, f"{row['input']} {row['nodes']}: {figures}")

    compute = row["compute_ms"]
    if peer := row.get("peer_ms"):
        yield ratio(compute / peer, "peer", f"{compute:.3f} ms, {row['peer']} {peer:.3f}")
    for name in INTERFACES:
        if took := row.get(f"{name}_ms"):
            wire = row[f"{name}_wire_ms"]
            figures = f"{took:.2f} ms, compute {compute:.2f}, wire {wire:.2f}"
            yield ratio(took / (2 * (compute + wire)), name, figures)
    if growth := row.get("growth"):
        yield ratio(growth / GROWTH, "growth", f"{growth:.1f} times")


def print_gaps(rows: list[Row]) -> None:
    found: dict[tuple[str, str], list[Ratio]] = defaultdict(list)
    for ratio in (ratio for row in rows for ratio in ratios_of(row)):
        found[ratio.feature, ratio.bound].append(ratio)
    print("| Gap | Feature | Bound | Cases | The worst |\n| ---: | --- | --- | ---: | --- |")
    for cases in sorted(found.values(), key=max, reverse=True):
        if over := sum(case.factor > 1 for case in cases):
            factor, feature, bound, figures = max(cases)
            print(f"| {factor:.1f}× | {feature} | {bound} | {over} of {len(cases)} | {figures} |")


def print_times(rows: list[Row]) -> None:
    """Each feature on the first input that has it, at the larger size."""
    print("| Feature | Input |", *(f"{key.removesuffix('_ms')} |" for key in SHOWN))
    print("| --- | --- |", *("---: |" for _ in SHOWN))
    first: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: -int(row["nodes"])):
        first.setdefault(row["feature"], row)
    for feature, row in first.items():
        times = (row.get(key) for key in SHOWN)
        cells = ("|" if ms is None else f"{ms:.{2 if ms < 10 else 0}f} |" for ms in times)
        print(f"| {feature} | {row['input']} |", *cells)


def draw(rows: list[Row], path: Path) -> None:
    dots: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for ratio in (ratio for row in rows for ratio in ratios_of(row)):
        dots[ratio.bound].append((ratio.feature, ratio.factor))
    panels = {
        "Compute time over the peer's": {"one case": dots["peer"]},
        "A call's time over twice its compute and wire": {name: dots[name] for name in INTERFACES},
    }
    draw_dots(list(dict.fromkeys(row["feature"] for row in rows)), panels, path)


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    rows = read(options.csv)
    print_times(rows)
    print()
    print_gaps(rows)
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
