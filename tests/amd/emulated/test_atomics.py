"""No atomic is lost, on any machine: for each operation, type and kind of memory."""

import time
import warnings

import numpy as np
import pytest

import usmrt

from ..atomic_cases import CASES, DTYPES, MEANINGS, SOURCE
from . import machine
from .machine import NAME, only_on

THREADS = 150
HOST_KINDS = [] if NAME == "no-pcie-atomics" else ["host"]
WITH_PCIE_ATOMICS = ("single", "xnack", "linked-pair", "unlinked-pair", "evicting", "no-hmm")


def random_values(generator, case, count):
    dtype = np.dtype(DTYPES[case.type])
    if dtype.kind == "f":
        return generator.integers(-9, 10, count).astype(dtype)  # every sum is exact
    if case.operation in ("inc", "dec"):
        return generator.integers(1, 30, count).astype(dtype)
    values = generator.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    one_bit = dtype.type(1) << (values.view(f"u{dtype.itemsize}") % 15).astype(dtype)
    return {"and": ~one_bit, "or": one_bit}.get(case.operation, values)


def check(q, kernel, case, kind, generator, cells, in_lds=False):
    """Each thread saw a value that the start or exactly one other thread left there."""
    start, values = random_values(generator, case, 8), random_values(generator, case, THREADS)
    target, seen = q.asarray(start, kind), q.zeros(THREADS, start.dtype, "device")
    inputs = (q.asarray([target]), q.asarray(cells, "device"), q.asarray(values, "device"))
    q.launch(kernel, *((1, THREADS) if in_lds else (2, THREADS // 2)), *inputs, seen, in_lds)
    end, olds = target.to_host(), seen.to_host()
    news = MEANINGS[case.operation](olds, values)
    for cell in range(8):
        taken, left = olds[cells == cell].tolist(), news[cells == cell].tolist()
        assert sorted([*taken, end[cell]]) == sorted([*left, start[cell]]), (case, cell)


@pytest.mark.parametrize("kind", ["shared", *HOST_KINDS])
@pytest.mark.parametrize("spread", [1, 8], ids=["one address", "several"])
def test_every_atomic_is_exact(q, kind, spread):
    program, generator = q.compile(SOURCE), np.random.default_rng(spread)
    lost_before = machine.count("lost_atomics")
    for number, case in enumerate(CASES):
        cells = generator.integers(-1, spread, THREADS, np.int32)  # -1 takes no part
        check(q, program[f"case_{number}"], case, kind, generator, cells)
    assert machine.count("lost_atomics") == lost_before


@only_on("single")
def test_every_atomic_is_exact_in_the_lds(q):
    program, generator = q.compile(SOURCE), np.random.default_rng(0)
    for number, case in enumerate(CASES):
        cells = generator.integers(-1, 2, THREADS, np.int32)
        check(q, program[f"case_{number}"], case, "device", generator, cells, in_lds=True)


TALK = """
// Marks that it runs, waits for the host's word, and answers. Other threads count meanwhile.
__global__ void talk(volatile unsigned* words, unsigned* lowest) {
    atomicMin(lowest, 5 + threadIdx.x);
    if (threadIdx.x) return;
    atomicOr_system((unsigned*)&words[0], 2);
    for (int polls = 0; polls < 100000000 && !words[1]; ++polls) {}
    words[2] = words[1] + 1;
    atomicMin(lowest, 3);
}
"""


@only_on(*WITH_PCIE_ATOMICS)
@pytest.mark.parametrize("kind", ["shared", "host"])
def test_a_kernel_with_atomics_can_talk_to_the_host(q, kind):
    words, lowest = q.zeros(3, np.uint32, kind), q.asarray(np.uint32([99]), kind)
    view = words.numpy()
    done = q.launch(q.compile(TALK)["talk"], 1, 64, words, lowest)
    while not (view[0] or done.done):
        time.sleep(0.001)
    view[1] = 41
    assert (words.to_host().tolist(), lowest[0]) == ([2, 41, 42], 3)


MIN_AND_XOR = """
extern "C" __global__ void min_and_xor(unsigned* pair) {
    atomicMin(&pair[0], threadIdx.x + 5);
    atomicXor(&pair[1], 1u << threadIdx.x);
}
"""
HARDWARE = ["-DUSMRT_HARDWARE_ATOMICS"]
EXACT, UNTOUCHED = [5, 0xFFFF], [99, 0]


@only_on("single")
@pytest.mark.parametrize(
    ("prefetch", "options", "expected"),
    [
        ("never", HARDWARE, UNTOUCHED),
        ("needed", HARDWARE, EXACT),
        ("never", [], EXACT),
    ],
    ids=["neither protection", "no loops", "no prefetch"],
)
def test_min_and_xor_are_lost_only_with_every_protection_off(prefetch, options, expected):
    with usmrt.Context("amd", prefetch=prefetch) as context:
        q = usmrt.Queue(context=context)
        pair = q.asarray(np.uint32(UNTOUCHED))
        q.launch(q.compile(MIN_AND_XOR, options=options)["min_and_xor"], 1, 16, pair)
        assert pair.to_host().tolist() == expected


@only_on("no-pcie-atomics")
def test_where_nothing_can_help_there_is_one_warning(q):
    pair, kernel = q.asarray(np.uint32(UNTOUCHED), "host"), q.compile(MIN_AND_XOR)["min_and_xor"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            q.launch(kernel, 1, 16, pair)
    assert [warning.category for warning in caught] == [usmrt.HostAtomicsWarning]
    assert pair.to_host().tolist() == UNTOUCHED
