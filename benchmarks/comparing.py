"""Timing contenders side by side, and printing how they compare."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path

Trial = Callable[[], float]
"""Runs once and gives the seconds that count."""


def timed(action: Callable[[], object], then: Callable[[], object] | None = None) -> Trial:
    """`then` runs off the clock."""

    def trial() -> float:
        started = time.perf_counter()
        action()
        seconds = time.perf_counter() - started
        if then is not None:
            then()
        return seconds

    return trial


def medians(trials: dict[str, Trial], rounds: int) -> dict[str, float]:
    """The contenders take turns, after a round to warm up."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds + 1):
        for name, trial in trials.items():
            samples[name].append(trial())
    return {name: statistics.median(seconds[1:]) for name, seconds in samples.items()}


def show(title: str, figures: dict[str, float], unit: str, scale: float) -> None:
    print(f"\n{title}")
    for name, figure in figures.items():
        print(f"  {name:<44}{figure * scale:>10.3f} {unit}")


def verdict(what: str, figure: float, at_most: float) -> None:
    outcome = "met" if figure <= at_most else "MISSED"
    print(f"  => {what}: {figure:.3f} (target: at most {at_most:g}, {outcome})")


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096
