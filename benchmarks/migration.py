"""Runtime migration beside device memory, pinned copies, and CuPy. It needs a GPU, and 6 GB."""

from __future__ import annotations

import sys
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np
from comparing import Trial, at_most, medians, show, timed

import usmrt

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import wordcount

AXPY = """
__global__ void axpy(float a, const float* x, float* y, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""


def queue(migration: str = "runtime") -> usmrt.Queue:
    return usmrt.Queue(context=usmrt.Context(migration=migration))


def axpy() -> None:
    q, n, rounds = queue(), 64 << 20, 9
    kernel = q.compile(AXPY)["axpy"]
    data = np.random.default_rng(0).integers(1, 9, n, np.uint8).astype(np.float32)
    pairs = {kind: (q.asarray(data, kind), q.zeros(n, "f4", kind)) for kind in ("shared", "device")}

    def run(x: usmrt.Array, y: usmrt.Array) -> None:
        for _ in range(100):
            q.parallel_for(kernel, n, 1.0, x, y, n)
        q.wait()

    times = medians({kind: timed(lambda p=pair: run(*p)) for kind, pair in pairs.items()}, rounds)
    for _, y in pairs.values():
        np.testing.assert_array_equal(y.to_host(), data * 100 * (rounds + 1))
    show("100 axpy launches on 64M floats", times, "ms", 1e3)
    at_most("shared / device", times["shared"] / times["device"], 1.05)


def bandwidth() -> None:
    q, n = queue(), 1 << 28
    shared, pinned, on_device = (q.zeros(n, "f4", kind) for kind in ("shared", "host", "device"))
    trials = {
        "migration to the host": timed(shared.numpy),
        "migration to the device": timed(
            lambda: q.prefetch(shared).wait(), then=lambda: q.fill(shared, 3).wait()
        ),
        "pinned copy to the host": timed(lambda: q.copy(pinned, on_device).wait()),
        "pinned copy to the device": timed(lambda: q.copy(on_device, pinned).wait()),
    }
    times = medians(trials, 5)
    show("1 GiB", {name: 4 * n / seconds for name, seconds in times.items()}, "GB/s", 1e-9)
    for way in ("to the host", "to the device"):
        ratio = times[f"migration {way}"] / times[f"pinned copy {way}"]
        at_most(f"time {way}, migration / pinned", ratio, 1 / 0.85)
    before = q.context.stats.migrated_bytes
    np.testing.assert_equal(shared[n // 3], 3)
    at_most("MiB moved to read one element", (q.context.stats.migrated_bytes - before) / 2**20, 2)


def first_use() -> None:
    q, arrays = queue(), []
    steps = {
        "malloc_shared": lambda: arrays.append(q.malloc_shared(1 << 30, "f4")),
        "the first fill": lambda: q.fill(arrays[0], 3).wait(),
        "reading one element": lambda: np.testing.assert_equal(arrays[0][12345], 3),
    }
    show("4 GiB, once", {name: timed(step)() for name, step in steps.items()}, "ms", 1e3)
    q.context.close()


def library_text(nbytes: int) -> tuple[bytes, int]:
    """Python's own sources, and how many times they fit."""
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    text = b"\n".join(path.read_bytes() for path in files if "-packages" not in str(path))
    text = text[:10_000_000] + b"\n"
    return text, -(-nbytes // len(text))


def word_count(nbytes: int) -> None:
    """From text in host memory to the table in host memory."""
    unit, repeats = library_text(nbytes)
    data = unit * repeats
    tables: dict[str, np.ndarray] = {}

    def with_usmrt(migration: str) -> Trial:
        q = queue(migration)
        program, text = q.compile(wordcount.KERNEL), q.asarray(data)

        def run() -> None:
            tables.pop(migration, None)
            tables[migration] = wordcount.fill_table(q, program, text).numpy()

        return timed(run, then=text.numpy)  # a view makes the text the host's again

    trials = {"usmrt, migration='runtime'": with_usmrt("runtime"), **cupy_trials(data, tables)}
    times = medians(trials, 7)
    times["usmrt, migration='none' (one run)"] = with_usmrt("none")()  # its atomics cross the bus
    expected = Counter({word: count * repeats for word, count in Counter(unit.split()).items()})
    for name, table in tables.items():
        if wordcount.words_in(table, data) != expected:
            raise RuntimeError(f"{name} miscounted")
    show(f"Word count on {len(data) / 1e9:.2f} GB", times, "ms", 1e3)
    for name in ("CuPy, pageable text", "CuPy, pinned text"):
        at_most(f"runtime / {name}", times["usmrt, migration='runtime'"] / times[name], 1)


def cupy_trials(data: bytes, tables: dict[str, np.ndarray]) -> dict[str, Trial]:
    import cupy
    import cupyx

    program = queue().compile(wordcount.KERNEL)
    slot, block = program.struct("Slot").dtype, program["count_words"].best_block_size()[1]
    kernel = cupy.RawKernel(wordcount.KERNEL.read_text(), "count_words")
    size, slots = len(data), wordcount.table_size(len(data))
    pageable, pinned = np.frombuffer(data, np.uint8), cupyx.empty_pinned(size, np.uint8)
    pinned[:] = pageable
    result = cupyx.empty_pinned(slots * slot.itemsize, np.uint8)
    tables["CuPy"] = result.view(slot)

    def run(source: np.ndarray) -> None:
        text = cupy.empty(size, np.uint8)
        text.set(source)
        table, is_full = cupy.zeros(result.size, np.uint8), cupy.zeros(1, np.uint32)
        kernel(
            (-(-size // block),),
            (block,),
            (text, np.uint64(size), table, np.uint64(slots), is_full),
        )
        if is_full.item():
            raise RuntimeError("the table is full")
        table.get(out=result)

    return {
        "CuPy, pageable text": timed(lambda: run(pageable)),
        "CuPy, pinned text": timed(lambda: run(pinned)),
    }


if __name__ == "__main__":
    print(usmrt.Device().name)
    first_use()
    axpy()
    bandwidth()
    word_count(10**9)
