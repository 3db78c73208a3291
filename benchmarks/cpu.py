"""The CPU device beside OpenCL and OpenMP: eleven kernels, equal threads, results checked.

    pip install pyopencl intel-opencl-rt intel-cmplr-lib-rt
    python benchmarks/cpu.py [--threads N] [--rounds 15] [KERNEL ...]

Each contender has a process of its own, and they take turns. A time runs from submitting the kernel
to the end of the wait. It is the median, over the rounds, of the best in each turn.
"""

from __future__ import annotations

import argparse
import ctypes
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from comparing import register_intel_opencl
from numpy.typing import NDArray

KERNELS = Path(__file__).with_name("cpu_kernels")
BARRIER_KERNELS = ("reduction", "scan", "matmul")
SHUFFLE_KERNELS = ("shuffle_sum", "spmv", "softmax", "layer_norm")  # OpenMP has none of these
OPENCL_PLATFORMS = {"Intel OpenCL": "Intel(R) OpenCL", "PoCL": "Portable Computing Language"}
TURN_SECONDS = 0.05
REST_SECONDS = 0.03  # lets the last contender's threads stop spinning

Array = NDArray[Any]
Runner = tuple[Callable[[], object], Callable[[], Array]]  # run and wait; read the output


@dataclass
class Case:
    """A kernel's parameters are `inputs`, then the output, which starts as zeros, then `n`."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    inputs: list[Array]
    n: int
    expected: Array


def make_case(name: str) -> Case:
    random = np.random.default_rng(0)
    floats = partial(random.random, dtype=np.float32)
    n = 1 << 22
    if name == "axpy":
        x, y = floats(n), floats(n)
        return Case((n // 256,), (256,), [x, y], n, 2.5 * x + y)
    if name == "stencil":
        n = 2048
        a, out = floats((n, n)), np.zeros((n, n), np.float32)
        out[1:-1, 1:-1] = a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]
        return Case((n // 64, n // 4), (64, 4), [a], n, 0.2 * out)
    if name.startswith("histogram"):
        n, bins = 1 << 20, 256 if name == "histogram" else 1 << 16
        data = random.integers(0, bins, n, np.uint16)
        counts = np.bincount(data, minlength=bins).astype(np.uint32)
        return Case((n // 256,), (256,), [data], n, counts)
    if name == "nbody":
        n = 4096
        bodies, out = floats((n, 4)), np.zeros((n, 4), np.float32)
        for index, body in enumerate(bodies):
            apart = bodies[:, :3] - body[:3]
            out[index, :3] = (bodies[:, 3] * ((apart**2).sum(1) + 0.01) ** -1.5) @ apart
        return Case((n // 256,), (256,), [bodies], n, out)
    if name in ("reduction", "shuffle_sum"):
        x = floats(n)
        return Case((n // 256,), (256,), [x], n, x.reshape(-1, 256).sum(1))
    if name == "scan":
        values = random.integers(0, 100, (n // 256, 256), np.int32)
        return Case((n // 256,), (256,), [values], n, values.cumsum(1, np.int32))
    if name == "spmv":
        n = 1 << 14
        starts = np.cumsum([0, *random.integers(1, 128, n)], dtype=np.int32)
        columns, values, x = (
            random.integers(0, n, starts[-1], np.int32),
            floats(starts[-1]),
            floats(n),
        )
        product = np.add.reduceat(values * x[columns], starts[:-1])
        return Case((n // 8,), (256,), [starts, columns, values, x], n, product)
    if name in ("softmax", "layer_norm"):
        rows = floats((n // 512, 512))
        if name == "softmax":
            out = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
        else:
            out = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
        return Case((len(rows) // 8,), (256,), [rows], 512, out)
    n = 512
    a, b = floats((n, n)), floats((n, n))
    return Case((n // 16, n // 16), (16, 16), [a, b], n, np.einsum("ik,kj", a, b))


class Usmrt:
    def __init__(self, options: tuple[str, ...] = (), check: bool = False) -> None:
        import usmrt

        self.queue = usmrt.Queue(context=usmrt.Context("cpu", check=check))
        self.program = self.queue.compile(KERNELS / "kernels.hip", options=options)
        self.version = self.queue.device.name

    def prepare(self, name: str, case: Case) -> Runner:
        queue, kernel = self.queue, self.program[name]
        hosts = [*case.inputs, np.zeros_like(case.expected)]
        if name == "nbody":
            hosts = [host.view(self.program.struct("float4").dtype) for host in hosts]
        arrays = [queue.asarray(host) for host in hosts]
        return (
            lambda: queue.launch(kernel, case.grid, case.block, *arrays, case.n).wait(),
            lambda: arrays[-1].to_host().view(case.expected.dtype),
        )


class OpenCL:
    def __init__(self, platform_name: str) -> None:
        os.environ["PYOPENCL_NO_CACHE"] = "1"
        import pyopencl as cl

        warnings.simplefilter("ignore", cl.CompilerWarning)
        self.cl = cl
        platforms = [item for item in cl.get_platforms() if item.name == platform_name]
        if not platforms:
            raise RuntimeError("it is not installed")
        device = platforms[0].get_devices(cl.device_type.CPU)[0]
        threads = int(os.environ["USMRT_CPU_THREADS"])
        if device.max_compute_units != threads:
            raise RuntimeError(f"it has {device.max_compute_units} threads, not {threads}")
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.program = cl.Program(self.context, (KERNELS / "kernels.cl").read_text()).build()
        self.version = device.driver_version

    def prepare(self, name: str, case: Case) -> Runner:
        cl, out = self.cl, np.zeros_like(case.expected)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(self.context, flags, hostbuf=host) for host in (*case.inputs, out)]
        kernel = cl.Kernel(self.program, name)
        kernel.set_args(*buffers, np.int32(case.n))
        size = tuple(blocks * each for blocks, each in zip(case.grid, case.block, strict=True))

        def read() -> Array:
            cl.enqueue_copy(self.queue, out, buffers[-1]).wait()
            return out

        return lambda: cl.enqueue_nd_range_kernel(self.queue, kernel, size, case.block).wait(), read


class OpenMP:
    def __init__(self) -> None:
        os.environ.setdefault("OMP_PROC_BIND", "true")
        flags = ["-O3", "-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math"]
        if os.uname().machine == "x86_64":
            flags.append("-mprefer-vector-width=512")
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/kernels.so"
            source = str(KERNELS / "kernels.cpp")
            subprocess.run(["g++", *flags, "-shared", "-fPIC", source, "-o", path], check=True)
            self.library = ctypes.CDLL(path)
        self.version = "g++ " + subprocess.getoutput("g++ -dumpfullversion")

    def prepare(self, name: str, case: Case) -> Runner:
        arrays = [aligned(host) for host in (*case.inputs, np.zeros_like(case.expected))]
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
        return partial(self.library[name], *pointers, case.n), lambda: arrays[-1]


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as the other contenders' buffers do."""
    storage = np.empty(array.nbytes + 64, np.uint8)
    start = -storage.ctypes.data % 64
    copy = storage[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def serve(make: Callable[[], Any], pipe: Connection) -> None:
    """In a contender's process: a case is prepared and checked; None asks for a turn."""
    try:
        contender = make()
    except Exception as error:
        pipe.send(RuntimeError(str(error).partition("\n")[0]))
        return
    pipe.send(contender.version)
    while True:
        try:
            request = pipe.recv()
        except EOFError:
            return
        if request is not None:
            name, case = request
            run, read = contender.prepare(name.removesuffix("64k"), case)
            run()
            tolerance = 1e-4 * np.abs(case.expected).max() if case.expected.dtype.kind == "f" else 0
            pipe.send(np.allclose(read(), case.expected, rtol=0, atol=tolerance))
            continue
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        pipe.send(min(times))


def start(label: str, make: Callable[[], Any], threads: int) -> Connection | None:
    for variable in ("USMRT_CPU_THREADS", "OMP_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT"):
        os.environ[variable] = str(threads)
    ours, theirs = multiprocessing.Pipe()
    spawner = multiprocessing.get_context("spawn")
    spawner.Process(target=serve, args=(make, theirs), daemon=True).start()
    theirs.close()
    try:
        version = ours.recv()
    except EOFError:
        version = RuntimeError("its process ended")
    if isinstance(version, Exception):
        print(f"{label}: left out, because {version}")
        return None
    print(f"{label}: {version}, {threads} threads")
    return ours


def measure(name: str, pipes: dict[str, Connection], rounds: int) -> dict[str, float]:
    case = make_case(name)
    if name in SHUFFLE_KERNELS:
        pipes = {label: pipe for label, pipe in pipes.items() if label != "OpenMP"}
    for label, pipe in pipes.items():
        pipe.send((name, case))
        if not pipe.recv():
            sys.exit(f"{label} gave a wrong result for {name}")
    turns: dict[str, list[float]] = {label: [] for label in pipes}
    for _ in range(rounds):
        for label, pipe in pipes.items():
            time.sleep(REST_SECONDS)
            pipe.send(None)
            turns[label].append(pipe.recv())
    return {label: statistics.median(times) for label, times in turns.items()}


def to_opencl(times: dict[str, float]) -> float | None:
    fastest = min((times[label] for label in OPENCL_PLATFORMS if label in times), default=None)
    return times["usmrt"] / fastest if fastest else None


def ratios(name: str, times: dict[str, float]) -> list[str]:
    """Each is a quotient of times; a star marks one that misses its target."""
    ours = times["usmrt"]
    opencl = min((times[label] for label in OPENCL_PLATFORMS if label in times), default=None)
    has_barriers = name in BARRIER_KERNELS
    cells = []
    for top, bottom, limit in (
        (ours, opencl, 1.25),
        (ours, times.get("OpenMP"), float("inf") if has_barriers else 1.15),
        (times.get("1 thread"), ours, float("inf")),
        (times.get("check"), ours, 20.0),
    ):
        is_known = top is not None and bottom is not None
        cells.append(f"{top / bottom:.2f}{'*' * (top > limit * bottom)}" if is_known else "-")
    return cells


def main() -> None:
    names = ["axpy", "stencil", "histogram", "histogram64k", "nbody", *BARRIER_KERNELS]
    names += SHUFFLE_KERNELS
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=", ".join(names))
    parser.add_argument("--threads", type=int, default=len(cores))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--peers-only", action="store_true", help="skip usmrt's slower modes")
    arguments = parser.parse_args()
    if unknown := set(arguments.kernels) - set(names):
        parser.error(f"unknown kernels: {', '.join(sorted(unknown))}")
    threads = arguments.threads
    if not 1 <= threads <= len(cores) or arguments.rounds < 1:
        parser.error(f"--threads must be from 1 to {len(cores)}, and --rounds at least 1")
    os.sched_setaffinity(0, cores[:threads])  # Intel's runtime takes its thread count from this

    contenders: list[tuple[str, Callable[[], Any], int]] = [("usmrt", Usmrt, threads)]
    contenders += [(key, partial(OpenCL, name), threads) for key, name in OPENCL_PLATFORMS.items()]
    contenders.append(("OpenMP", OpenMP, threads))
    if not arguments.peers_only:
        contenders.append(("1 thread", Usmrt, 1))
        contenders.append(("threads", partial(Usmrt, options=("-fno-split-kernels",)), threads))
        contenders.append(("check", partial(Usmrt, check=True), threads))
    with tempfile.TemporaryDirectory() as folder:
        register_intel_opencl(folder)
        started = {label: start(label, make, count) for label, make, count in contenders}
    pipes = {label: pipe for label, pipe in started.items() if pipe is not None}
    if "usmrt" not in pipes:
        sys.exit(1)

    quotients = ["usmrt/OpenCL", "usmrt/OpenMP", "1 thread/usmrt", "check/usmrt"]
    headings = ["ms".ljust(12), *(label.rjust(7) for label in (*pipes, *quotients))]
    print("\n" + " | ".join(headings))
    shares = []
    for name in arguments.kernels or names:
        times = measure(name, pipes, arguments.rounds)
        cells = [
            name.ljust(12),
            *(f"{times[key] * 1e3:.2f}" if key in times else "-" for key in pipes),
        ]
        shares += filter(None, [to_opencl(times)])
        cells += ratios(name, times)
        widths = map(len, headings)
        print(" | ".join(map(str.rjust, cells, widths)), flush=True)
    print("* misses its target")
    if shares:
        print(
            f"usmrt/OpenCL, geometric mean: {statistics.geometric_mean(shares):.2f} (target: 0.5)"
        )


if __name__ == "__main__":
    main()
