"""Draws bsk's gain in every case as a bar."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

WON, TIED, LOST = "#2b6cb0", "#a0aec0", "#c53030"
TIE = 0.03  # cards of one model differ by about this much


class Gain(NamedTuple):
    case: str
    ratio: float
    yardstick: str


def draw(gains: list[Gain], device: str, path: Path) -> None:
    """The file's ending picks the format. The same gains give the same file."""
    plt.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "bsk"})
    figure, axes = plt.subplots(figsize=(8, 1 + 0.16 * len(gains)), layout="constrained")
    colours = [TIED if abs(g.ratio - 1) <= TIE else WON if g.ratio > 1 else LOST for g in gains]
    axes.barh([g.case for g in gains], [g.ratio - 1 for g in gains], left=1, color=colours)
    for place, gain in enumerate(gains):
        label = f"{gain.ratio:.2f}  {gain.yardstick}"
        axes.text(1.03 * max(gain.ratio, 1), place, label, va="center")

    ratios = [gain.ratio for gain in gains]
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
    axes.set_xlim(0.9 * min(1, *ratios), 2.5 * max(1, *ratios))
    axes.set_ylim(len(gains), -1)
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(f"The other's time over bsk's, on an {device}")
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {})
