"""Timing contenders side by side, and printing how they compare."""

from __future__ import annotations

import gc
import mmap
import os
import statistics
import sys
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


def at_most(what: str, figure: float, target: float) -> None:
    _verdict(what, figure, f"at most {target:g}", figure <= target)


def at_least(what: str, figure: float, target: float) -> None:
    _verdict(what, figure, f"at least {target:g}", figure >= target)


def _verdict(what: str, figure: float, target: str, is_met: bool) -> None:
    print(f"  => {what}: {figure:.3f} (target: {target}, {'met' if is_met else 'MISSED'})")


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def register_intel_opencl(folder: str) -> bool:
    """Shows PyPI's intel-opencl-rt to the OpenCL loader of child processes, if that is needed."""
    library = Path(sys.prefix, "lib", "libintelocl.so")
    if not library.exists() or "OCL_ICD_VENDORS" in os.environ:
        return False
    for installed in Path("/etc/OpenCL/vendors").glob("*.icd"):
        Path(folder, installed.name).write_bytes(installed.read_bytes())
    Path(folder, "intel.icd").write_text(f"{library}\n")
    os.environ["OCL_ICD_VENDORS"] = folder
    paths = [str(library.parent), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    return True
