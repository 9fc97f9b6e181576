#!/usr/bin/env python3
"""Runs bsk-bench, times the Python peers on the same patterns, and prints each ratio."""

from __future__ import annotations

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Result = dict[str, Any]
Target = dict[str, str]

# cuBLAS, called from C, and a copy, on the card on which a targets file's times were taken.
REFERENCE_DENSE_TFLOPS = 797.0
REFERENCE_COPY_GBPS = 2993.0


def parse_results(lines: str) -> list[Result]:
    return [json.loads(line) for line in lines.splitlines() if line.strip()]


def run_bench(program: Path, arguments: list[str], pattern_dir: Path) -> list[Result]:
    command = [str(program.resolve()), *arguments, "--json", "--device", "cuda"]
    command += ["--save-patterns", str(pattern_dir)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if output.returncode:
        sys.exit(f"peers.py: {program} failed:\n{output.stdout}")
    return parse_results(output.stdout)


def time_peers(result: Result, pattern_dir: Path) -> None:
    """Adds each Python peer's time to the result. One that cannot run is named and left out."""
    # Imported here, so that --no-python needs no PyTorch.
    from python_peers import attention, matmul, memory, two_four
    from python_peers.common import Case

    fields = {key: result[key] for key in ("rows", "cols", "n", "batch", "block", "type")}
    case = Case(name=result["case"], pattern_dir=pattern_dir, **fields)
    for family in (attention, matmul, memory, two_four):
        for name, peer in family.peers(case).items():
            try:
                result["peers"][name] = peer(case)
            except Exception as error:  # Peers fail in ways of their own.
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                print(f"{case.name}: {name} did not run ({cause})", file=sys.stderr)


def card_slowness(result: Result, results: list[Result]) -> float:
    """This card's time over the reference card's, for the kind of work that bounds a case."""
    if (result["copy_ms"] or 0) > result["ms"] / 2:
        # Shorter copies do not reach the memory's full rate.
        copies = [r for r in results if r["gbps"] * r["ms"] >= 1000]
        ratios = [REFERENCE_COPY_GBPS * r["copy_ms"] / (r["gbps"] * r["ms"]) for r in copies]
    else:
        cubes = [r for r in results if r["dense_ms"] and r["rows"] == r["cols"] == r["n"] == 8192]
        reference_ms = 2 * 8192**3 / REFERENCE_DENSE_TFLOPS / 1e9
        ratios = [
            r["dense_ms"] / reference_ms for r in cubes if r["type"] == "bf16" and r["batch"] == 1
        ]
    return float(statistics.median(ratios or [1]))


def yardstick(result: Result, target: Target, results: list[Result]) -> tuple[str, float] | None:
    """What a case is measured against: by default, its fastest peer."""
    kind = target.get("yardstick", "peer")
    if kind in ("copy", "dense"):
        ms = result[f"{kind}_ms"]
        return (kind, ms) if ms else None
    if kind != "peer":
        return next(((kind, other["ms"]) for other in results if other["case"] == kind), None)
    times: dict[str, float] = dict(result["peers"])
    # The recorded time stays in the running, so that a missing or untuned peer flatters nobody.
    if target.get("peer_ms", "-") != "-":
        recorded = float(target["peer_ms"]) * card_slowness(result, results)
        times[f"{target['fastest_peer']} (recorded)"] = recorded
    return min(times.items(), key=lambda item: item[1], default=None)


def report(result: Result, target: Target, results: list[Result]) -> bool:
    """Prints one row, and returns whether its floor, if it has one, was reached."""
    row = f"{result['case']:24} {result['variant']:16} {result['ms']:8.4f} ms"
    against = yardstick(result, target, results)
    if against is None:
        print(f"{row}  nothing to compare with")
        return True
    name, ms = against
    ratio, floor = ms / result["ms"], float(target.get("floor") or 0)
    verdict = f"  floor {floor:.2f} {'met' if ratio >= floor else 'MISSED'}" if floor else ""
    peers = ", ".join(f"{peer} {time:.4f}" for peer, time in result["peers"].items())
    print(f"{row} {ratio:6.2f}x {name}{verdict}  [{peers}]", flush=True)
    return bool(ratio >= floor)


def draw_chart(results: list[Result], targets: dict[str, Target], path: Path) -> None:
    """A case without a peer is held against a copy of its bytes, unless a target says otherwise."""
    from chart import Gain, draw  # Only the chart needs Matplotlib.

    gains = []
    for result in results:
        against = yardstick(result, targets.get(result["case"], {}), results)
        name, ms = against or ("copy", result["copy_ms"])
        gains.append(Gain(result["case"], ms / result["ms"], name))
    draw(gains, results[0]["device"], path)


def read_targets(path: Path | None) -> dict[str, Target]:
    if path is None:
        return {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {row["case"]: row for row in csv.DictReader(file, delimiter="\t")}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to bsk-bench.", allow_abbrev=False
    )
    built = Path(__file__).resolve().parent.parent / "build/bench/bsk-bench"
    parser.add_argument("--bench", type=Path, default=built, help="the bsk-bench program")
    parser.add_argument("--targets", type=Path, help="a table of yardsticks and floors")
    parser.add_argument("--no-python", action="store_true", help="time no Python peer")
    parser.add_argument("--save", type=Path, help="write the results here, as JSON lines")
    parser.add_argument("--load", type=Path, help="time nothing, and report these saved results")
    parser.add_argument("--chart", type=Path, help="draw the ratios here, as .svg or .png")
    options, bench_arguments = parser.parse_known_args()

    try:
        targets = read_targets(options.targets)
        with tempfile.TemporaryDirectory() as folder:
            if options.load:
                results = parse_results(options.load.read_text(encoding="utf-8-sig"))
            else:
                results = run_bench(options.bench, bench_arguments, Path(folder))
            reached = True
            for result in results:
                if not options.no_python and not options.load:
                    time_peers(result, Path(folder))
                reached &= report(result, targets.get(result["case"], {}), results)
                if options.save:  # After each case, since peers take minutes and may crash.
                    options.save.write_text("".join(json.dumps(each) + "\n" for each in results))
        if options.chart and results:
            draw_chart(results, targets, options.chart)
    except (OSError, ImportError, ValueError) as error:
        sys.exit(f"peers.py: {error}")
    except KeyError as column:
        sys.exit(f"peers.py: the targets or the results lack the column or field {column}")
    return 0 if reached else 1


if __name__ == "__main__":
    sys.exit(main())
