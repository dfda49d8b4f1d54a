"""The charts of docs/performance.md. Each shows ratios, with a line at 1."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt


def _new_figure(panels: int, names: list[str]) -> tuple[Any, Any]:
    """Panels side by side, with a row for each name, the first on top."""
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tilegraph"}
    figure, (row,) = plt.subplots(
        ncols=panels, sharey=True, squeeze=False, figsize=(5 + 2 * panels, 6), layout="constrained"
    )
    row[0].set_yticks(range(len(names)), names)
    row[0].invert_yaxis()
    for axes in row:
        axes.axvline(1, color="black", linewidth=0.8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def draw_bars(ratios: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """`ratios` are by row, and then by series."""
    figure, (axes,) = _new_figure(1, list(ratios))
    series = list(dict.fromkeys(name for row in ratios.values() for name in row))
    height = 0.8 / len(series)
    for place, name in enumerate(series):
        shift = (place + 0.5) * height - 0.4
        bars = {i + shift: row[name] for i, row in enumerate(ratios.values()) if name in row}
        drawn = axes.barh(list(bars), list(bars.values()), height, label=name)
        axes.bar_label(drawn, fmt="%.1f", padding=2, fontsize=7)
    axes.set_xlabel(title)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})


def draw_dots(
    names: list[str], panels: dict[str, dict[str, list[tuple[str, float]]]], path: Path
) -> None:
    """`panels` are by title, and then by series. A dot is its row's name and its ratio."""
    figure, row = _new_figure(len(panels), names)
    for axes, (title, series) in zip(row, panels.items(), strict=True):
        for place, (label, dots) in enumerate(series.items()):
            shift = 0.7 * ((place + 0.5) / len(series) - 0.5)
            heights = [names.index(name) + shift for name, _ in dots]
            axes.plot([ratio for _, ratio in dots], heights, ".", markersize=5, label=label)
        axes.set(xscale="log", xlabel=title)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(axis="y", linewidth=0.3)
        axes.legend(frameon=False, ncols=len(series), loc="lower center", bbox_to_anchor=(0.5, 1))
    figure.savefig(path, metadata={"Date": None})
