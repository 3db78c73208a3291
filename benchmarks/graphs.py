"""What graphs cost to replay, build and update, against C, CuPy and eager launches.

python benchmarks/graphs.py [--device cpu] [--only chain solver updates scale]
"""

from __future__ import annotations

import ctypes
import gc
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import sections
from comparing import at_least, at_most, resident_bytes
from sections import Contender, cupy_on, example, race

import usmrt
from usmrt.kernels.kernel import plan_on

ADD = "__global__ void add(unsigned* counter, unsigned amount) { *counter += amount; }"
CHAIN_NODES = 1000
UPDATES = 100_000


def chain(device: usmrt.Device) -> None:
    """1,000 tiny kernels, each behind the last, submitted and waited for"""
    with usmrt.Context(device) as context:
        q = usmrt.Queue(context=context)
        add, counter = q.compile(ADD)["add"], q.zeros(1, np.uint32, kind="device")

        def submit() -> None:
            for _ in range(CHAIN_NODES):
                q.launch(add, 1, 1, counter, 1)

        def eager() -> None:
            submit()
            q.wait()

        with q.capture() as graph:
            submit()
        runs = {"usmrt, eager": eager, "usmrt, replay": lambda: q.replay(graph).wait()}
        if device.platform == "nvidia":
            runs["C, replay"] = _chain_in_c(
                plan_on(add, device).function.handle, counter.device_ptr
            )
        contenders = {
            name: Contender(
                run, lambda: counter[0] == CHAIN_NODES, lambda: q.fill(counter, 0).wait()
            )
            for name, run in runs.items()
        }
        seconds = race(contenders, rounds=51)
    at_least("speed-up over eager", seconds["usmrt, eager"] / seconds["usmrt, replay"], 4)
    if "C, replay" in seconds:
        at_most("time against C's", seconds["usmrt, replay"] / seconds["C, replay"], 1.1)


def _chain_in_c(function: int, counter: int) -> Callable[[], None]:
    """The same loaded kernel on the same memory. usmrt has made its context current."""
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("graph_chain.c"), f"{folder}/graph_chain.so"
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        library = ctypes.CDLL(built)

    def check(status: int) -> None:
        if status:
            raise RuntimeError(f"graph_chain.c got status {status} from the driver")

    check(library.build_chain(ctypes.c_void_p(function), ctypes.c_uint64(counter), 1, CHAIN_NODES))
    return lambda: check(library.replay_chain())


def solver(device: usmrt.Device) -> None:
    """the conjugate gradients example, from restart to convergence"""
    cg = example("conjugate_gradients")
    matrix, b = cg.poisson(32 if device.platform == "cpu" else 256)
    print(f"  {b.size:,} unknowns")

    def solves(x: np.ndarray) -> bool:
        return bool(np.linalg.norm(matrix @ x - b) < 100 * cg.TOLERANCE * np.linalg.norm(b))

    with usmrt.Context(device) as context:
        q = usmrt.Queue(context=context)
        ours = cg.Solver(q, matrix, b)
        with q.capture() as graph:
            ours.submit_batch()
        contenders = {
            "usmrt, eager": Contender(
                lambda: ours.solve(ours.submit_batch), lambda: solves(ours.x.to_host())
            ),
            "usmrt, graph": Contender(
                lambda: ours.solve(lambda: q.replay(graph)), lambda: solves(ours.x.to_host())
            ),
        }
        if cupy := cupy_on(device):
            theirs = CuPySolver(cupy, cg, matrix, b)
            contenders["CuPy, graph"] = Contender(theirs.solve, lambda: solves(theirs.x.get()))
        seconds = race(contenders, rounds=11)
        print(f"  {ours.solve(ours.submit_batch)} iterations")
    if cupy:
        at_most("time against CuPy's", seconds["usmrt, graph"] / seconds["CuPy, graph"], 1)


class CuPySolver:
    """The example's kernels and steps, on device memory under CuPy's stream capture."""

    def __init__(self, cupy: Any, cg: ModuleType, matrix: Any, b: np.ndarray) -> None:
        self.cg, self.b = cg, b
        self.module = cupy.RawModule(code=cg.KERNELS.read_text())
        multiply, descend, turn, advance = map(
            self.module.get_function, ("multiply", "descend", "turn", "advance")
        )
        parts = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
        self.matrix = [cupy.asarray(part) for part in parts]
        self.x, self.r, self.p, self.Ap = (cupy.empty(b.size) for _ in range(4))
        self.scalars = cupy.empty(3)
        n, grid, block = np.int32(b.size), (-(-b.size // cg.BLOCK),), (cg.BLOCK,)
        cupy.cuda.get_current_stream().synchronize()
        self.stream = cupy.cuda.Stream(non_blocking=True)
        with self.stream:
            self.stream.begin_capture()
            for _ in range(cg.BATCH):
                multiply(grid, block, (*self.matrix, self.p, self.Ap, self.scalars, n))
                descend(grid, block, (self.p, self.Ap, self.x, self.r, self.scalars, n))
                turn(grid, block, (self.r, self.p, self.scalars, n))
                advance((1,), (1,), (self.scalars,))
            self.graph = self.stream.end_capture()

    def solve(self) -> None:
        with self.stream:
            self.x.data.memset_async(0, self.x.nbytes, self.stream)
            self.r.set(self.b, self.stream)
            self.p.set(self.b, self.stream)
            residual = self.b @ self.b
            self.scalars.set(np.array([residual, 0, 0]), self.stream)
            goal, iterations = self.cg.TOLERANCE**2 * residual, 0
            while residual > goal and iterations < 2 * self.b.size:
                self.graph.launch(self.stream)
                residual = self.scalars.get()[0]
                iterations += self.cg.BATCH


def updates(device: usmrt.Device) -> None:
    """resident memory over 100,000 node updates, each of them replayed"""
    width, warm_up = 50, 5000
    with usmrt.Context(device) as context:
        q = usmrt.Queue(context=context)
        add, counter = q.compile(ADD)["add"], q.zeros(1, np.uint32, kind="device")
        with q.capture() as graph:
            nodes = [q.launch(add, 1, 1, counter, 0) for _ in range(width)]

        def update(count: int) -> int:
            for first in range(0, count, width):
                for amount, node in enumerate(nodes, first):
                    node.update(args=(counter, amount))
                q.replay(graph).wait()
            return sum(range(count))

        expected = update(warm_up)
        before, started = resident_bytes(), time.perf_counter()
        expected += update(UPDATES)
        seconds, growth = time.perf_counter() - started, resident_bytes() - before
        if counter[0] != expected % 2**32:
            raise RuntimeError("the replays did not add up to the updated amounts")
    print(f"  {'an update, with its share of a replay':<44}{seconds / UPDATES * 1e6:>10.1f} us")
    print(f"  {'growth':<44}{growth / 1024:>10.0f} KiB ({growth / UPDATES:.1f} bytes an update)")


def scale(device: usmrt.Device) -> None:
    """capture and first replay, of 10,000 nodes and of 100,000"""
    for shape in "chain", "fan":
        _build(device, shape, 100)
        first, large, second = (_build(device, shape, n) for n in (10_000, 100_000, 10_000))
        small = statistics.mean((first, second))
        print(f"  {shape}: {first:.3f} s and {second:.3f} s, against {large:.3f} s")
        at_most(f"cost of ten times the nodes, {shape}", large / small, 12)


def _build(device: usmrt.Device, shape: str, nodes: int) -> float:
    """A fill, then kernels that all add to one counter (a chain) or each to its own (a fan)."""
    with usmrt.Context(device) as context:
        q = usmrt.Queue(context=context, in_order=shape == "chain")
        add = q.compile(ADD)["add"]
        counters = q.malloc_device((1 if shape == "chain" else nodes, 1), np.uint32)
        targets = [counters] * nodes if shape == "chain" else list(counters)
        gc.collect()
        started = time.perf_counter()
        with q.capture() as graph:
            q.fill(counters, 0)
            for target in targets:
                q.launch(add, 1, 1, target, 1)
        q.replay(graph).wait()
        seconds = time.perf_counter() - started
        if not (counters.to_host() == nodes // counters.size).all():
            raise RuntimeError(f"the {shape} of {nodes} nodes gave a wrong result")
        graph.close()
    return seconds


if __name__ == "__main__":
    parts = (chain, solver, updates, scale)
    sys.exit(sections.main(__doc__, {part.__name__: part for part in parts}))
