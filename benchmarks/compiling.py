"""How long a small kernel takes to compile and load on an NVIDIA GPU, beside CuPy.

python benchmarks/compiling.py [--rounds 15]

Every source is new, and both caches start empty. The device is open before the clock starts.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable
from functools import partial

from comparing import at_most, medians, show, timed

TARGET = 1.25
SOURCE = """
extern "C" __global__ void histogram_%s(const unsigned char* data, unsigned* bins, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[data[i]], 1u);
}"""


def with_usmrt() -> Callable[[str], object]:
    import usmrt

    queue = usmrt.Queue("nvidia")
    queue.malloc_device(1)
    return lambda tag: queue.compile(SOURCE % tag)[f"histogram_{tag}"]


def with_cupy() -> Callable[[str], object]:
    import cupy

    cupy.empty(1)
    return lambda tag: cupy.RawKernel(SOURCE % tag, f"histogram_{tag}").compile()


CONTENDERS = {"usmrt": with_usmrt, "CuPy": with_cupy}


def trial_of(name: str) -> Callable[[], float]:
    compile_one = CONTENDERS[name]()
    return timed(lambda: compile_one(uuid.uuid4().hex))


def in_new_process(name: str) -> float:
    return float(subprocess.check_output([sys.executable, __file__, "--once", name]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--once", choices=CONTENDERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.once:
        print(trial_of(arguments.once)())
        return

    with tempfile.TemporaryDirectory() as folder:
        for variable in ("USMRT_CACHE_DIR", "CUPY_CACHE_DIR"):
            os.environ[variable] = os.path.join(folder, variable)
        later = medians({name: trial_of(name) for name in CONTENDERS}, arguments.rounds)
        trials = {name: partial(in_new_process, name) for name in CONTENDERS}
        first = medians(dict(trials), max(arguments.rounds // 5, 1))
    for title, figures in (("A process's later kernels", later), ("Its first kernel", first)):
        show(title, figures, "ms", 1e3)
        at_most("usmrt / CuPy", figures["usmrt"] / figures["CuPy"], TARGET)


if __name__ == "__main__":
    main()
