#!/usr/bin/env python3
"""Draws when a sparse layer beats a dense one.

usage: bsk-bench --sweep tokens --json | tokens_chart.py CHART.svg
"""

import json
import sys
from collections import defaultdict

import matplotlib.pyplot as plt


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    rows = [row for row in map(json.loads, sys.stdin) if row.get("dense_ms")]
    if not rows:
        sys.exit("tokens_chart.py: the input has no timed problems")
    gains: dict[int, dict[int, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        percent = round(100 * row["blocks"] * row["block"] ** 2 / (row["rows"] * row["cols"]))
        gains[row["block"]][percent][row["n"]] = row["dense_ms"] / row["ms"]

    plt.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "bsk"})
    figure = plt.figure(figsize=(9, 3), layout="constrained")
    panels = figure.subplots(1, len(gains), sharey=True, squeeze=False)[0]
    tokens = sorted({row["n"] for row in rows})
    for axes, (block, curves) in zip(panels, gains.items(), strict=True):
        for percent, curve in curves.items():
            axes.loglog(list(curve), list(curve.values()), ".-", label=f"{percent}%")
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(title=f"blocks of {block}", xlabel="tokens")
        axes.set_xticks(tokens, map(str, tokens))
        axes.set_yticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(ncols=2, frameon=False, loc="upper left", fontsize=7)
    panels[0].set_ylim(0.33, 16)
    figure.suptitle(f"Dense time over bsk's, by the share of stored blocks: {rows[0]['device']}")
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
