"""Sets the CSV of `tilegraph-bench spmm` beside the peers' times, as Markdown tables and a chart.

python bench/spmm_report.py bench/results/spmm.csv --chart docs/spmm.svg
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from charts import draw_bars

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
    ratios = {
        graph: {dtype: speedup(row, "best_us") for dtype, row in by_type.items()}
        for graph, by_type in graphs.items()
    }
    fastest_first = dict(sorted(ratios.items(), key=lambda item: -item[1][DTYPES[0]]))
    draw_bars(fastest_first, f"Speed over the fastest peer, at width {PAR_WIDTH}", path)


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
