"""The emulator itself, through HIP alone: against AMD's tables and the kernel driver's rules."""

import signal
import time

import pytest

from . import machine, raw_hip
from .machine import HOST, NAME, location, only_on
from .raw_hip import COARSE_GRAIN, PREFER, advise, allocate, prefetch, run, words

MIB = 1 << 20
WITH_HMM = ("single", "xnack", "linked-pair", "unlinked-pair", "evicting", "no-pcie-atomics")
SOURCE = r"""
#define CHANGES(name, change) extern "C" __global__ void name(unsigned* word, unsigned* out) { \
    *(volatile unsigned*)word = 6; \
    out[0] = change; \
    out[1] = *(volatile unsigned*)word; }
CHANGES(add, atomicAdd(word, 1u))
CHANGES(exchange, atomicExch(word, 1u))
CHANGES(compare, atomicCAS(word, 6u, 1u))
CHANGES(minimum, atomicMin(word, 1u))
CHANGES(exclusive_or, atomicXor(word, 1u))
CHANGES(system_or, atomicOr_system(word, 1u))
CHANGES(increment, atomicInc(word, 100u))
CHANGES(float_add, __float_as_uint(unsafeAtomicAdd((float*)word, 1.0f)))

extern "C" __global__ void watch(volatile unsigned* flag, volatile unsigned* talk) {
    talk[0] = 1 + *flag;
    for (int polls = 0; polls < 100000000 && !talk[1]; ++polls) {}
    talk[2] = *flag;
}

extern "C" __global__ void reverse_across_blocks(unsigned* data) {
    unsigned count = gridDim.x * blockDim.x, i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned taken = data[count - 1 - i];
    __ockl_grid_sync();
    data[i] = taken;
}

extern "C" __global__ void follow_the_next_block(volatile unsigned* data) {
    unsigned next = blockIdx.x + 1 == gridDim.x;
    for (int polls = 0; polls < 100000 && !next; ++polls) next = data[blockIdx.x + 1];
    data[blockIdx.x] = next ? next + 1 : 0;
}
"""
ON_THE_BUS = {"add", "exchange", "compare"}
INTEGER = ON_THE_BUS | {"minimum", "exclusive_or", "system_or", "increment"}
EVERY = INTEGER | {"float_add"}
OVER_THE_BUS = set() if NAME == "no-pcie-atomics" else ON_THE_BUS


def carried_out(word, before=lambda: None):
    """The atomics that work there. Any other must change nothing, and return 0."""
    out, working = allocate("pinned"), set()
    for name in EVERY:
        before()
        lost_before = machine.count("lost_atomics")
        run(SOURCE, name, word, out)
        old, new = words(out)[:2]
        if machine.count("lost_atomics") == lost_before:
            assert old == 6 and new != 6, name
            working.add(name)
        else:
            assert (old, new) == (0, 6), name
    return working


@pytest.mark.parametrize(
    ("kind", "expected"), [("device", EVERY), ("coarse pinned", EVERY), ("pinned", OVER_THE_BUS)]
)
def test_atomics_on_memory_that_does_not_move(kind, expected):
    assert carried_out(allocate(kind)) == expected


@only_on(*WITH_HMM)
def test_atomics_on_managed_memory():
    word = allocate("managed")
    assert carried_out(word) == (INTEGER if NAME == "xnack" else OVER_THE_BUS)
    after_a_prefetch = ON_THE_BUS if NAME == "unlinked-pair" else INTEGER
    assert carried_out(word, lambda: prefetch(word)) == after_a_prefetch
    prefetch(word, HOST)
    advise(word, COARSE_GRAIN)
    assert carried_out(word) == EVERY


@only_on("single")
def test_a_touch_brings_back_the_2_mib_around_it():
    memory = allocate("managed", 8 * MIB)
    first = memory.value + -memory.value % (2 * MIB)
    prefetch(memory, nbytes=8 * MIB)
    words(memory, 2 * MIB)[(first + 3 * MIB - memory.value) // 4] = 1
    edges = (2 * MIB - 1, 2 * MIB, 4 * MIB - 1, 4 * MIB)
    assert [location(first + offset) for offset in edges] == [0, HOST, HOST, 0]


@only_on("linked-pair", "unlinked-pair")
def test_a_prefetch_moves_pages_only_within_a_hive():
    word = allocate("managed")
    prefetch(word, 1)
    is_linked = NAME == "linked-pair"
    assert location(word.value) == (1 if is_linked else HOST)
    assert carried_out(word) == (INTEGER if is_linked else ON_THE_BUS)


@only_on("xnack")
def test_a_fault_leaves_a_page_that_prefers_the_host():
    word = allocate("managed")
    advise(word, PREFER, HOST)
    assert carried_out(word) == ON_THE_BUS


@only_on("evicting")
def test_pages_are_evicted_and_a_large_prefetch_fails_in_silence():
    word, large = allocate("managed"), allocate("managed", 65 * MIB)
    prefetch(word)
    prefetch(large, nbytes=65 * MIB)
    assert (location(word.value), location(large.value)) == (0, HOST)
    run(SOURCE, "add", word, allocate("pinned"))
    assert location(word.value) == HOST


@only_on("single")
@pytest.mark.parametrize("is_coarse", [False, True])
def test_a_running_kernel_sees_the_hosts_write_only_to_fine_grained_memory(is_coarse):
    flag, talk = allocate("managed"), allocate("pinned")
    if is_coarse:
        advise(flag, COARSE_GRAIN)
    raw_hip.start(SOURCE, "watch", flag, talk)
    while not words(talk)[0]:
        time.sleep(0.001)
    words(flag)[0] = 7
    words(talk)[1] = 1
    raw_hip.call("hipDeviceSynchronize")
    assert (words(talk)[2], words(flag)[0]) == (0 if is_coarse else 7, 7)


@only_on("single")
def test_a_cooperative_grid_has_a_barrier():
    data = allocate("pinned")
    words(data)[:] = range(1024)
    run(SOURCE, "reverse_across_blocks", data, grid=8, block=128, is_cooperative=True)
    assert words(data).tolist() == list(reversed(range(1024)))


@only_on("single")
def test_a_block_can_wait_for_a_later_one():
    data = allocate("pinned")
    run(SOURCE, "follow_the_next_block", data, grid=20)
    assert words(data)[:20].tolist() == list(range(21, 1, -1))


@only_on("single")
@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("*(int*)0x7000000 = 1;", -signal.SIGABRT, "access fault by the GPU in global memory"),
        ('asm volatile("s_ttracedata");', 97, "not modelled: the instruction s_ttracedata"),
    ],
)
def test_a_fault_or_a_gap_ends_the_process(body, status, message):
    source = f'extern "C" __global__ void k() {{ {body} }}'
    result = machine.run_script(f"from {__package__} import raw_hip; raw_hip.run({source!r}, 'k')")
    assert result.returncode == status and message in result.stderr
