"""Sets the CSV of `tilegraph-bench spmm` beside the peers' times, as Markdown tables and a chart.

python bench/spmm_report.py bench/results/spmm.csv --chart docs/spmm.svg
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

Row = dict[str, str]
DTYPES = ("float32", "float16")
PAR_WIDTH = "128"


def read(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def against_best_peer(rows: list[Row]) -> dict[str, dict[str, Row]]:
    """The rows that par.csv has a time for, by graph and type, with that time as `best_us`."""
    par = {(row["graph"], row["dtype"]): row for row in read(Path(__file__).with_name("par.csv"))}
    graphs: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        if row["width"] == PAR_WIDTH and (peers := par.get((row["graph"], row["dtype"]))):
            graphs[row["graph"]][row["dtype"]] = row | {"best_us": peers["best_us"]}
    return graphs


def speedup(row: Row, peer: str) -> float:
    return float(row[peer]) / float(row["time_us"])


def print_graphs(graphs: dict[str, dict[str, Row]]) -> None:
    print("| Graph | Kernel |", *(f"{dtype} µs | Floor | Over best peer |" for dtype in DTYPES))
    print("| --- | --- |", "---: | " * 5 + "---: |")
    for graph, by_type in graphs.items():
        rows = [by_type[dtype] for dtype in DTYPES]
        cells = (f"{r['time_us']} | {r['floor_us']} | {speedup(r, 'best_us'):.2f}× |" for r in rows)
        print(f"| {graph} | {rows[0]['kernel']} |", *cells)
    means = (geometric_mean(speedup(g[t], "best_us") for g in graphs.values()) for t in DTYPES)
    print("| **Geometric mean** | |", *(f"| | **{mean:.2f}×** |" for mean in means))


def print_widths(rows: list[Row]) -> None:
    print("| Width |", *(f"{dtype} over cuSPARSE | Worst |" for dtype in DTYPES))
    print("| ---: |", "---: | " * 3 + "---: |")
    for width in sorted({row["width"] for row in rows}, key=int):
        cells = []
        for dtype in DTYPES:
            cases = [row for row in rows if (row["width"], row["dtype"]) == (width, dtype)]
            ratios = [speedup(row, "cusparse_us") for row in cases]
            cells.append(f"{geometric_mean(ratios):.2f}× | {min(ratios):.2f}× |")
        print(f"| {width} |", *cells)


def draw(graphs: dict[str, dict[str, Row]], path: Path) -> None:
    names = sorted(graphs, key=lambda graph: speedup(graphs[graph][DTYPES[0]], "best_us"))
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    for shift, dtype in zip((0.2, -0.2), DTYPES, strict=True):
        ratios = [speedup(graphs[name][dtype], "best_us") for name in names]
        bars = axes.barh([i + shift for i in range(len(names))], ratios, 0.4, label=dtype)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel(f"Speed over the fastest peer, at width {PAR_WIDTH}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    rows = read(options.csv)
    graphs = against_best_peer(rows)
    print_graphs(graphs)
    print()
    print_widths(rows)
    if options.chart:
        draw(graphs, options.chart)


if __name__ == "__main__":
    main()
