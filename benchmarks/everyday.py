"""What everyday commands cost the caller, beside CuPy's and beside the plain launch.

Microseconds: the median of 21 batches of 100 calls, in turns with the peer's. With no CuPy, or no
NVIDIA device, only usmrt's columns are printed.
"""

from __future__ import annotations

import importlib
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from comparing import Trial, at_most, medians, timed
from sections import cupy_on

import usmrt

SOURCE = """
struct View { float* p; int n; float a; };
extern "C" __global__ void axpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void by_struct(View v) { if (threadIdx.x < v.n) v.p[threadIdx.x] += v.a; }
extern "C" __global__ void by_vector(float3 v, float* y) { y[threadIdx.x] += v.z; }
extern "C" __global__ void follow(float* const* table) { table[0][threadIdx.x] += 1; }
extern "C" __global__ void bump(int* c) { atomicAdd(c, 1); }"""
CALLS, ROUNDS = 100, 21
FOREIGN = ("launch on PyTorch tensors", "launch on CuPy arrays")

Commands = dict[str, Callable[[], object]]


class Ours:
    def __init__(self) -> None:
        self.q, self.other = usmrt.Queue(), usmrt.Queue()
        self.timed, self.unordered = usmrt.Queue(profiling=True), usmrt.Queue(in_order=False)
        self.program = self.q.compile(SOURCE)
        self.h = np.ones(256, "f")
        self.x, self.y = self.q.asarray(self.h, "device"), self.q.asarray(self.h, "device")

    def wait(self) -> None:
        for q in (self.q, self.other, self.timed, self.unordered):
            q.wait()

    def everyday(self) -> Commands:
        q, other, profiled, h, x, y = self.q, self.other, self.timed, self.h, self.x, self.y
        axpy, by_struct, bump = (self.program[name] for name in ("axpy", "by_struct", "bump"))
        megabyte = np.ones(1 << 18, "f")
        big, flag = q.asarray(megabyte, "device"), q.zeros(1, "i")
        sx, sy = q.asarray(h), q.asarray(h)
        view, first = (
            self.program.struct("View")(p=y, n=32, a=1),
            q.launch(axpy, 1, 32, 1, x, y, 32),
        )
        with q.capture() as graph:
            for _ in range(3):
                q.launch(axpy, 1, 32, 1, x, y, 32)

        def ping_pong() -> None:
            q.launch(axpy, 1, 32, 1, x, y, 32)
            other.launch(axpy, 1, 32, 1, x, y, 32)

        def flag_loop() -> None:
            flag[0] = 0
            q.launch(bump, 1, 32, flag)
            assert flag[0] == 32

        return {
            "launch": lambda: q.launch(axpy, 1, 32, 1, x, y, 32),
            "launch, slices made in the call": lambda: q.launch(
                axpy, 1, 32, 1, x[32:64], y[32:64], 32
            ),
            "launch, struct by value": lambda: q.launch(by_struct, 1, 32, view),
            "launch, depends_on": lambda: q.launch(axpy, 1, 32, 1, x, y, 32, depends_on=[first]),
            "launch, timed": lambda: profiled.launch(axpy, 1, 32, 1, sx, sy, 32),
            "two launches across two queues": ping_pong,
            "launch and wait": lambda: q.launch(axpy, 1, 32, 1, x, y, 32).wait(),
            "launch, read one element": lambda: (q.launch(axpy, 1, 32, 1, x, y, 32), y[0]),
            "set flag, launch, read flag (shared)": flag_loop,
            "copy 1 KiB on the device": lambda: q.copy(y, x),
            "upload 1 KiB": lambda: q.copy(y, h),
            "upload 1 MiB": lambda: q.copy(big, megabyte),
            "download 1 KiB": lambda: y.to_host(),
            "fill 1 KiB": lambda: q.fill(y, 0),
            "zeros 1 KiB (device)": lambda: q.zeros(256, "f", "device"),
            "asarray 1 KiB (shared), launch": lambda: q.launch(axpy, 1, 32, 1, q.asarray(h), y, 32),
            "replay 3 nodes": lambda: q.replay(graph),
        }

    def less_common(self) -> Commands:
        """None of these waits."""
        q, unordered, h, x, y = self.q, self.unordered, self.h, self.x, self.y
        axpy, by_struct, by_vector, follow = (
            self.program[name] for name in ("axpy", "by_struct", "by_vector", "follow")
        )
        square, other_square = x.reshape(16, 16), y.reshape(16, 16)
        left, right = square[:, :8], other_square[:, 8:]
        doubles, shared, table = q.zeros(128, kind="device"), q.asarray(h), q.asarray([y])
        out, one, count, address = np.empty(256, "f"), np.float32(1), np.int64(32), x.device_ptr
        with q.capture() as graph:
            node = q.launch(axpy, 1, 32, 1, x, y, 32)
        q.replay(graph)
        return {
            "parallel_for": lambda: q.parallel_for(axpy, 32, 1, x, y, 32),
            "launch, NumPy scalars": lambda: q.launch(axpy, (1, 1), (32, 1), one, x, y, count),
            "launch, an address": lambda: q.launch(axpy, 1, 32, 1, address, y, 32),
            "launch, a tuple for a struct": lambda: q.launch(by_struct, 1, 32, (y, 32, 1)),
            "launch, a float3": lambda: q.launch(by_vector, 1, 32, (1, 2, 3), y),
            "launch, indirect": lambda: q.launch(follow, 1, 32, table),
            "launch, indirect=[…]": lambda: q.launch(follow, 1, 32, table, indirect=[y]),
            "launch, any order": lambda: q.launch(axpy, 1, 32, 0, x, y, 0, any_order=True),
            "launch, out of order": lambda: unordered.launch(axpy, 1, 32, 1, x, y, 32),
            "launch, a row of a matrix": lambda: q.launch(axpy, 1, 32, 1, square[3, 4:], y, 12),
            "copy, strided": lambda: q.copy(right, left),
            "queue a download of 1 KiB": lambda: q.copy(out, y),
            "fill with a double": lambda: q.fill(doubles, 0.1),
            "fill, strided": lambda: q.fill(right, 1),
            "asarray 1 KiB (device)": lambda: q.asarray(h, "device"),
            "zeros 1 KiB (shared)": lambda: q.zeros(256, "f"),
            "allocate and drop": lambda: q.malloc_device(256, "f"),
            "prefetch": lambda: q.prefetch(shared),
            "barrier": q.barrier,
            "host task": lambda: q.host_task(int),
            "update a node": lambda: node.update(args=(2, x, y, 32)),
        }


def cupys(cp: Any, ours: Ours) -> tuple[Commands, Commands]:
    """CuPy's commands, and usmrt's on other libraries' arrays."""
    torch = importlib.import_module("torch")
    module = cp.RawModule(code=SOURCE)
    axpy, by_struct, bump = map(module.get_function, ("axpy", "by_struct", "bump"))
    stream, other = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
    x, y, big, flag = cp.ones(256, "f"), cp.ones(256, "f"), cp.ones(1 << 18, "f"), cp.zeros(1, "i")
    h, megabyte, a, n = ours.h, np.ones(1 << 18, "f"), np.float32(1), np.int32(32)
    tx, ty = torch.ones(256, device="cuda"), torch.ones(256, device="cuda")
    ox, oy = cp.ones(256, "f"), cp.ones(256, "f")
    cp.cuda.Device().synchronize()
    stream.use()
    view = np.array([(y.data.ptr, 32, 1)], [("p", "u8"), ("n", "i4"), ("a", "f4")])

    def go() -> None:
        axpy((1,), (32,), (a, x, y, n))

    go()
    done, start, end = stream.record(), cp.cuda.Event(), cp.cuda.Event()
    ping, pong = (cp.cuda.Event(disable_timing=True) for _ in range(2))
    stream.begin_capture()
    for _ in range(3):
        go()
    graph = stream.end_capture()

    def ping_pong() -> None:
        go()
        stream.record(ping)
        other.wait_event(ping)
        with other:
            go()
        other.record(pong)
        stream.wait_event(pong)

    def flag_loop() -> None:
        flag.fill(0)
        bump((1,), (32,), (flag,))
        assert flag.get()[0] == 32

    theirs: Commands = {
        "launch": go,
        "launch, slices made in the call": lambda: axpy((1,), (32,), (a, x[32:64], y[32:64], n)),
        "launch, struct by value": lambda: by_struct((1,), (32,), (view,)),
        "launch, depends_on": lambda: (stream.wait_event(done), go()),
        "launch, timed": lambda: (start.record(), go(), end.record()),
        "two launches across two queues": ping_pong,
        "launch and wait": lambda: (go(), stream.synchronize()),
        "launch, read one element": lambda: (go(), y[0].item()),
        "set flag, launch, read flag (shared)": flag_loop,
        "copy 1 KiB on the device": lambda: cp.copyto(y, x),
        "upload 1 KiB": lambda: y.set(h),
        "upload 1 MiB": lambda: big.set(megabyte),
        "download 1 KiB": lambda: y.get(),
        "fill 1 KiB": lambda: y.fill(0),
        "zeros 1 KiB (device)": lambda: cp.zeros(256, "f"),
        "asarray 1 KiB (shared), launch": lambda: axpy((1,), (32,), (a, cp.asarray(h), y, n)),
        "replay 3 nodes": lambda: graph.launch(stream),
        FOREIGN[0]: lambda: axpy((1,), (32,), (a, tx.data_ptr(), ty.data_ptr(), n)),
        FOREIGN[1]: go,
    }
    q, kernel = ours.q, ours.program["axpy"]
    return theirs, {
        FOREIGN[0]: lambda: q.launch(kernel, 1, 32, 1, tx, ty, 32),
        FOREIGN[1]: lambda: q.launch(kernel, 1, 32, 1, ox, oy, 32),
    }


def main() -> None:
    ours = Ours()
    print(f"{ours.q.device.name}, migration={ours.q.context.migration!r}")
    cp = cupy_on(ours.q.device)
    commands, theirs = ours.everyday(), {}
    if cp is not None:
        theirs, foreign = cupys(cp, ours)
        commands |= foreign

    def settle() -> None:
        ours.wait()
        if cp is not None:
            cp.cuda.Device().synchronize()

    def batch(command: Callable[[], object]) -> Trial:
        def run() -> None:
            for _ in range(CALLS):
                command()

        return timed(run, then=settle)

    print(f"{'':40}{'usmrt':>9}{'/ launch':>10}{'CuPy':>9}{'ratio':>9}")
    ratios = {}
    for name, command in (commands | ours.less_common()).items():
        trials = {"ours": batch(command), "launch": batch(commands["launch"])}
        if name in theirs:
            trials["theirs"] = batch(theirs[name])
        seconds = medians(trials, ROUNDS)
        row = f"{name:40}{seconds['ours'] / CALLS * 1e6:9.2f}"
        row += f"{seconds['ours'] / seconds['launch']:10.1f}"
        if name in theirs:
            ratios[name] = seconds["ours"] / seconds["theirs"]
            row += f"{seconds['theirs'] / CALLS * 1e6:9.2f}{ratios[name]:9.2f}"
        print(row, flush=True)
    if ratios:
        at_most("geometric mean", statistics.geometric_mean(ratios.values()), 0.8)
        at_most("the worst row", max(ratios[name] for name in ratios.keys() - FOREIGN), 1.25)
        at_most("the worst on others' arrays", max(ratios[name] for name in FOREIGN), 2)


if __name__ == "__main__":
    main()
