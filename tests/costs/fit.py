"""Fits the weights of the matmul's cost model to the output of cost_samples.

usage: fit.py SAMPLES [TERMS]

TERMS is the output of a later build without a GPU, whose terms then replace those of SAMPLES.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Floats: TypeAlias = NDArray[np.float64]
SERIAL_TERMS = 5
SHARPNESS = 25  # of the soft choice: an estimate 4% higher is e times less likely
START = np.array([5, 1.5, 0.5, 4, 0.2, 1.1, 0.5, 0.5, 1.5])


@dataclass
class Sample:
    problem: str
    config: str
    family: str
    estimate: float
    terms: list[float]
    time: float


def read(path: str) -> list[Sample]:
    rows = (line.split("\t") for line in Path(path).read_text().splitlines())
    return [
        Sample(
            problem, config, family, float(guess), [float(x) for x in terms.split()], float(time)
        )
        for problem, config, family, guess, terms, time in rows
    ]


def with_later_terms(samples: list[Sample], later: list[Sample]) -> list[Sample]:
    times = {(sample.problem, sample.config): sample.time for sample in samples}
    for sample in later:
        sample.time = times.get((sample.problem, sample.config), 0)
    return [sample for sample in later if sample.time]


def weigh(weights: Floats, terms: Floats) -> tuple[Floats, Floats]:
    """The estimates, and each term's share in them."""
    shares = weights * terms
    fourths = shares[:, SERIAL_TERMS:] ** 4
    shares[:, SERIAL_TERMS:] = fourths / fourths.sum(axis=1, keepdims=True) ** 0.75
    estimates = shares.sum(axis=1)
    return estimates, shares / estimates[:, None]


def fit(samples: list[Sample], best: dict[str, float]) -> dict[str, Floats]:
    """Weights that predict the times near the best, and then also choose well among them."""
    names, family = np.unique([sample.family for sample in samples], return_inverse=True)
    _, problem = np.unique([sample.problem for sample in samples], return_inverse=True)
    terms = np.array([sample.terms for sample in samples])
    times = np.array([sample.time for sample in samples])
    regrets = np.log(times / [best[sample.problem] for sample in samples])
    importance = np.exp(-2 * regrets)
    start = np.tile(np.log(START), len(names))

    def loss(logs: Floats, choosing: float) -> tuple[float, Floats]:
        estimates, shares = weigh(np.exp(logs).reshape(len(names), -1)[family], terms)
        errors = np.log(estimates / times)
        misfits = np.hypot(errors, 0.05)
        chances = estimates**-SHARPNESS
        chances /= np.bincount(problem, chances)[problem]
        expected = np.bincount(problem, chances * regrets)
        slopes = importance * errors / misfits
        slopes -= choosing * SHARPNESS * chances * (regrets - expected[problem])
        gradient = np.array([np.bincount(family, slopes * share) for share in shares.T]).T
        total = importance @ misfits + choosing * expected.sum() + 0.2 * ((logs - start) ** 2).sum()
        return total, gradient.ravel() + 0.4 * (logs - start)

    logs = start
    for choosing in (0, 15):
        logs = minimize(loss, logs, args=(choosing,), jac=True, method="L-BFGS-B").x
    return dict(zip(names, np.exp(logs).reshape(len(names), -1), strict=True))


def print_regret(title: str, samples: list[Sample], best: dict[str, float]) -> None:
    chosen = {sample.problem: sample for sample in sorted(samples, key=lambda it: -it.estimate)}
    regrets = np.array([sample.time / best[problem] for problem, sample in chosen.items()])
    mean, tail = np.exp(np.log(regrets).mean()), np.percentile(regrets, 90)
    print(f"{title}: chosen over best {mean:.3f}, {tail:.2f} at 90%, {regrets.max():.2f} at worst")


def refit(samples: list[Sample]) -> None:
    """Prints each family's weights, and replaces the samples' estimates."""
    best = {it.problem: it.time for it in sorted(samples, key=lambda it: -it.time)}
    print_regret("As built", samples, best)
    for name, weights in fit(samples, best).items():
        members = [sample for sample in samples if sample.family == name]
        estimates, _ = weigh(weights, np.array([sample.terms for sample in members]))
        for sample, estimate in zip(members, estimates, strict=True):
            sample.estimate = estimate
        error = np.median([abs(sample.estimate / sample.time - 1) for sample in members])
        listed = ", ".join(f"{weight:.3g}" for weight in weights)
        print(f"{name}: {{{listed}}}; {len(members)} samples, median error {error:.1%}")
    print_regret("Fitted", samples, best)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    measured = read(sys.argv[1])
    refit(with_later_terms(measured, read(sys.argv[2])) if len(sys.argv) > 2 else measured)
