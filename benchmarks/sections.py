"""What overlap.py and graphs.py share: independent sections, and contenders timed in turn."""

from __future__ import annotations

import argparse
import importlib.util
import random
import statistics
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import usmrt

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"

Section = Callable[[usmrt.Device], None]


@dataclass
class Contender:
    run: Callable[[], object]  # timed, so it must wait for its work
    is_right: Callable[[], object]
    reset: Callable[[], object] = lambda: None  # so that an old result cannot pass


def race(contenders: Mapping[str, Contender], rounds: int) -> dict[str, float]:
    """Prints and gives median seconds. A warm-up round and a last one are checked, not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    _check(contenders)
    shuffled = random.Random(0).sample  # what ran just before decides how warm the caches are
    for _ in range(rounds):
        for name, contender in shuffled(list(contenders.items()), len(contenders)):
            started = time.perf_counter()
            contender.run()
            seconds[name].append(time.perf_counter() - started)
    _check(contenders)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"  {name:<44}{median * 1e3:>10.3f} ms  (best {min(seconds[name]) * 1e3:.3f})")
    return medians


def _check(contenders: Mapping[str, Contender]) -> None:
    for name, contender in contenders.items():
        contender.reset()
        contender.run()
        if not contender.is_right():
            raise RuntimeError(f"{name} gave a wrong result")


def example(name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def cupy_on(device: usmrt.Device) -> ModuleType | None:
    if device.platform != "nvidia" or importlib.util.find_spec("cupy") is None:
        print("  (no comparison with CuPy, which needs to be installed and an NVIDIA device)")
        return None
    cupy = importlib.import_module("cupy")
    cupy.cuda.Device(int(device.selector.partition(":")[2])).use()
    return cupy


def main(description: str | None, sections: Mapping[str, Section]) -> int:
    """The exit status is 1 if a section failed. A missed target, set for GPUs, is only printed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="a selector; the best device by default")
    parser.add_argument("--only", nargs="+", choices=list(sections), default=list(sections))
    options = parser.parse_args()
    try:
        device = usmrt.Device(options.device)
    except usmrt.Error as error:
        parser.error(str(error))
    print(f"{device.selector}: {device.name}")
    status = 0
    for name in options.only:
        print(f"{name}: {sections[name].__doc__}", flush=True)
        started = time.perf_counter()
        try:
            sections[name](device)
        except Exception:
            print(f"  FAILED\n{traceback.format_exc()}")
            status = 1
        print(f"  ({time.perf_counter() - started:.1f} s)", flush=True)
    return status
