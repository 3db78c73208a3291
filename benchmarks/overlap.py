"""How well kernels and copies overlap, against an in-order queue and against CuPy.

python benchmarks/overlap.py [--device cpu] [--only kernels pinned pageable upload]
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import sections
from comparing import at_least, at_most
from sections import Contender, cupy_on, example, race

import usmrt

CHUNKS = 16
CUPY_BLOCK = 256


def xorshift(state: np.ndarray, rounds: int) -> np.ndarray:
    state = state.copy()
    for _ in range(rounds):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
    return state


def kernels(device: usmrt.Device) -> None:
    """eight kernels of one block each"""
    any_order = example("any_order")
    launches, threads, steps = any_order.LAUNCHES, any_order.THREADS, 100_000
    seeds = np.arange(launches)[:, None] * 65536 + np.arange(threads) + 1
    expected = xorshift(seeds.astype(np.uint32), steps)
    with usmrt.Context(device) as context:
        scramble = usmrt.Queue(context=context).compile(any_order.KERNELS)["scramble"]

        def contender(in_order: bool, is_any_order: bool) -> Contender:
            q = usmrt.Queue(context=context, in_order=in_order)
            out = q.malloc_device((launches, threads), np.uint32)
            rows = list(out)

            def run() -> None:
                for seed, row in enumerate(rows):
                    q.launch(scramble, 1, threads, row, seed, steps, any_order=is_any_order)
                q.wait()

            return Contender(
                run, lambda: np.array_equal(out.to_host(), expected), lambda: q.fill(out, 0).wait()
            )

        contenders = {
            "in order": contender(True, False),
            "any_order=True": contender(True, True),
            "out-of-order queue": contender(False, False),
        }
        seconds = race(contenders, rounds=11)
    for name in "any_order=True", "out-of-order queue":
        at_least(f"speed-up, {name}", seconds["in order"] / seconds[name], 6)


def pinned(device: usmrt.Device) -> None:
    """the pipeline example, from and to pinned memory"""
    _pipeline(device, is_pinned=True)


def pageable(device: usmrt.Device) -> None:
    """the pipeline example, from and to NumPy arrays"""
    _pipeline(device, is_pinned=False)


def _pipeline(device: usmrt.Device, is_pinned: bool) -> None:
    # On a GPU, these rounds make a chunk's kernel about as long as each of its copies.
    size, rounds = (2**21, 8) if device.platform == "cpu" else (2**26, 256)
    print(f"  {size * 4 // 2**20} MiB in {CHUNKS} chunks, {rounds} rounds")
    source = np.arange(1, size + 1, dtype=np.uint32)
    sample = slice(None, None, 4099)
    expected = xorshift(source[sample], rounds)
    pipeline = example("pipeline")

    def checked(run: Any, result: Any) -> Contender:
        def is_right() -> bool:
            values = np.asarray(result)
            return bool(values.all()) and np.array_equal(values[sample], expected)

        return Contender(run, is_right, lambda: np.asarray(result).fill(0))

    with usmrt.Context(device) as context:
        serial, q = usmrt.Queue(context=context), usmrt.Queue(context=context, in_order=False)
        mix = q.compile(pipeline.KERNELS)["mix"]
        data = q.asarray(source, kind="host") if is_pinned else source
        result = q.malloc_host(size, np.uint32) if is_pinned else np.empty_like(source)
        arguments = (mix, data, result, CHUNKS, rounds)
        contenders = {
            "usmrt, no events": checked(lambda: pipeline.pipeline(q, *arguments), result),
            "usmrt, in order": checked(lambda: pipeline.pipeline(serial, *arguments), result),
        }
        if cupy := cupy_on(device):
            by_hand = HandPlaced(cupy, pipeline.KERNELS.read_text(), source, is_pinned, rounds)
            contenders["CuPy, streams and events"] = checked(by_hand.run, by_hand.result)
        seconds = race(contenders, rounds=11 if is_pinned else 5)
    if cupy:
        ratio = seconds["usmrt, no events"] / seconds["CuPy, streams and events"]
        at_most("time against CuPy's", ratio, 1.1)


class HandPlaced:
    """The pipeline in CuPy, with a stream for each of its three stages."""

    def __init__(
        self, cupy: Any, code: str, source: np.ndarray, is_pinned: bool, rounds: int
    ) -> None:
        import cupyx

        allocate = cupyx.empty_like_pinned if is_pinned else np.empty_like
        self.source, self.result = allocate(source), allocate(source)
        self.source[...] = source
        self.mix, self.rounds = cupy.RawKernel(code, "mix"), np.int32(rounds)
        self.inputs, self.outputs = (cupy.empty(source.size, source.dtype) for _ in range(2))
        self.streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)]
        self.uploaded, self.computed = (
            [cupy.cuda.Event(disable_timing=True) for _ in range(CHUNKS)] for _ in range(2)
        )

    def run(self) -> None:
        up, compute, down = self.streams
        length = self.source.size // CHUNKS
        chunks = [slice(start, start + length) for start in range(0, self.source.size, length)]
        for index in range(CHUNKS + 1):
            if index < CHUNKS:
                data, mixed = self.inputs[chunks[index]], self.outputs[chunks[index]]
                data.set(self.source[chunks[index]], stream=up)
                compute.wait_event(up.record(self.uploaded[index]))
                arguments = (data, mixed, np.uint64(length), self.rounds)
                self.mix((length // CUPY_BLOCK,), (CUPY_BLOCK,), arguments, stream=compute)
                compute.record(self.computed[index])
            if index:  # a chunk behind, since a download to pageable memory blocks
                chunk = chunks[index - 1]
                down.wait_event(self.computed[index - 1])
                self.outputs[chunk].get(stream=down, out=self.result[chunk], blocking=False)
        down.synchronize()


def upload(device: usmrt.Device) -> None:
    """a NumPy array to device memory"""
    cupy = cupy_on(device)
    with usmrt.Context(device) as context:
        for kibibytes in (4**power for power in range(8 if device.platform == "cpu" else 10)):
            source = np.arange(1, kibibytes * 256 + 1, dtype=np.uint32)
            contenders = _usmrt_uploads(usmrt.Queue(context=context), source)
            contenders |= _cupy_uploads(cupy, source) if cupy else {}
            print(f"  {kibibytes:,} KiB")
            seconds = race(contenders, rounds=5 if kibibytes > 16 << 10 else 21)
            for ours, theirs in [("copy", "set"), ("asarray", "asarray")] if cupy else ():
                ratio = seconds[f"usmrt {ours}"] / seconds[f"CuPy {theirs}"]
                at_most(f"time of {ours} against CuPy's {theirs}", ratio, 1)


def _usmrt_uploads(q: usmrt.Queue, source: np.ndarray) -> dict[str, Contender]:
    target = q.malloc_device(source.shape, source.dtype)
    made: list[usmrt.Array] = []

    def create() -> None:
        made.clear()
        made.append(q.asarray(source, kind="device"))
        q.wait()

    return {
        "usmrt copy": Contender(
            lambda: q.copy(target, source).wait(),
            lambda: np.array_equal(target.to_host(), source),
            lambda: q.fill(target, 0).wait(),
        ),
        "usmrt asarray": Contender(create, lambda: np.array_equal(made[0].to_host(), source)),
    }


def _cupy_uploads(cupy: Any, source: np.ndarray) -> dict[str, Contender]:
    target = cupy.empty(source.shape, source.dtype)
    stream = cupy.cuda.get_current_stream()
    made: list[Any] = []

    def copy() -> None:
        target.set(source)
        stream.synchronize()

    def create() -> None:
        made.clear()
        made.append(cupy.asarray(source))
        stream.synchronize()

    return {
        "CuPy set": Contender(
            copy,
            lambda: np.array_equal(target.get(), source),
            lambda: target.data.memset(0, target.nbytes),
        ),
        "CuPy asarray": Contender(create, lambda: np.array_equal(made[0].get(), source)),
    }


if __name__ == "__main__":
    parts = (kernels, pinned, pageable, upload)
    sys.exit(sections.main(__doc__, {part.__name__: part for part in parts}))
