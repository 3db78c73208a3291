"""The machine code of atomics on the AMD GPUs that are not emulated, from the real hiprtc."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import pytest

from usmrt.adapter import AtomicsNeed
from usmrt.adapters.hip.library import Library
from usmrt.adapters.hip.platforms.amd.atomics import Machine
from usmrt.adapters.hip.platforms.amd.toolchain import Hiprtc
from usmrt.signature import Unit
from usmrt.support.elf import Elf

pytestmark = pytest.mark.slow

NOTHING, PREFETCH, COARSE_GRAIN = AtomicsNeed
SOURCE = """
#define KERNEL(name, T, body) extern "C" __global__ void name(T* p, T v) { p += threadIdx.x; body; }
KERNEL(on_the_bus, long, p[1] = atomicAdd(p, v) + atomicExch(p, v) + atomicCAS(p, v, 1))
KERNEL(subtract, int, atomicSub(p, v))
KERNEL(constant, unsigned, *p = *p * 0xdd284567u + 0xdd00ffffu ^ 0xdd50ffffu)
KERNEL(in_lds, int, __shared__ int s; atomicMin(&s, v); __syncthreads(); *p = s)
KERNEL(minimum, int, atomicMin(p, v))
KERNEL(exclusive_or, unsigned long long, atomicXor(p, v))
KERNEL(increment, unsigned, atomicInc(p, v))
KERNEL(real, float, unsafeAtomicAdd(p, v))
"""
SAFE = ("on_the_bus", "subtract", "constant", "in_lds")
LOST_ON_THE_HOST = ("minimum", "exclusive_or", "increment")
HARDWARE = ("-DUSMRT_HARDWARE_ATOMICS", "-munsafe-fp-atomics")


@cache
def compiled(folder, processor, options, source):
    toolchain = Hiprtc(processor, str(folder / "libamdhip64.so.6"))
    return toolchain.compile(Unit(source, "k.hip", options=options)).code


@pytest.fixture
def needs(vendor):
    def of_each_kernel(processor, options=(), source=SOURCE, ask=Machine.need_of, **changes):
        folder = vendor("rocm") / "lib"
        Library(folder / "libamd_comgr.so")
        code = compiled(folder, processor, options, source)
        machine = replace(Machine(processor, False, True, ()), **changes)
        kernels = [s.name[:-3] for s in Elf(code).definitions if s.name.endswith(".kd")]
        return {name: ask(machine, code, name) for name in kernels}

    return of_each_kernel


@pytest.mark.parametrize("processor", ["gfx906", "gfx90a", "gfx1030", "gfx1100"])
def test_what_usmrt_compiles_has_no_atomic_that_can_be_lost(needs, processor):
    assert set(needs(processor).values()) == {NOTHING}


@pytest.mark.parametrize(
    ("processor", "real"),
    [("gfx90a", COARSE_GRAIN), ("gfx1030", NOTHING), ("gfx1100", COARSE_GRAIN)],
)
def test_the_hardwares_atomics_are_found(needs, processor, real):
    expected = dict.fromkeys(SAFE, NOTHING) | dict.fromkeys(LOST_ON_THE_HOST, PREFETCH)
    assert needs(processor, HARDWARE) == expected | {"real": real}


def test_what_they_need_depends_on_the_machine(needs):
    assert needs("gfx90a", HARDWARE, unlinked_peers=(1,))["minimum"] == COARSE_GRAIN
    assert needs("gfx90a", has_pcie_atomics=False)["on_the_bus"] == PREFETCH
    assert needs("gfx1100", HARDWARE, is_coherent=True)["minimum"] == NOTHING
    assert set(needs("gfx942", HARDWARE).values()) == {NOTHING}


@pytest.mark.parametrize("processor", ["gfx90a", "gfx1030", "gfx1100"])
def test_every_way_of_polling_is_found(needs, processor):
    source = """
    #define KERNEL(name, flag) extern "C" __global__ void name(int* p) \\
        { while (!(flag)) {} atomicMin(p + 1 + threadIdx.x, 3); }
    KERNEL(by_volatile, *(volatile int*)p)
    KERNEL(by_load, __hip_atomic_load(p, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM))
    KERNEL(by_update, atomicAdd_system(p, 0))
    KERNEL(by_fence, (__threadfence_system(), *p))
    KERNEL(by_maximum, atomicMax(p + threadIdx.x, 1) > 1)
    KERNEL(minimum, (__syncthreads(), p[threadIdx.x]))"""
    found = needs(processor, HARDWARE, source, ask=Machine.may_poll, has_xnack=True)
    assert (found.pop("minimum"), list(found.values())) == (False, [True] * 5)
    found = needs(processor, HARDWARE, source, ask=Machine.may_poll)
    assert (found["by_maximum"], found["by_update"]) == (False, True)


def test_the_device_librarys_own_atomics_do_not_count(needs):
    source = """extern "C" __global__ void minimum(void** p) {
        free(p[0]);
        printf("%p", p[1] = malloc(8));
    }"""
    assert needs("gfx90a", source=source)["minimum"] == NOTHING


def test_assembly_in_a_function_that_is_called_is_found(needs):
    source = """
    __device__ __noinline__ void flip(int* p) {
        asm volatile("flat_atomic_xor %0, %1" ::"v"(p), "v"(1));
    }
    extern "C" __global__ void exclusive_or(int* p) { flip(p); }"""
    assert needs("gfx90a", source=source)["exclusive_or"] == PREFETCH


CALLS = """
#define FUNCTION(name, body) static __device__ __noinline__ void name(int* p) { body; }
FUNCTION(flip, atomicXor(p, 3))
FUNCTION(store, *p += 3)
FUNCTION(flip_last, ++p[1]; flip(p))
FUNCTION(store_last, ++p[1]; store(p))
#define KERNEL(name, body) extern "C" __global__ void name(int* p, void (*f)(int*)) { body; }
KERNEL(calls_nothing, *p = 1)
KERNEL(calls_others, store_last(p); store(p))
KERNEL(calls_it, flip_last(p))
KERNEL(calls_a_pointer, f(p))
KERNEL(calls_either, (*p ? f : store)(p))
#ifdef __GFX9__
KERNEL(scalar, asm volatile("s_atomic_xor %1, %0, 0" ::"s"(p), "s"(blockIdx.x)))
#endif
"""


@pytest.mark.parametrize("processor", ["gfx90a", "gfx1100"])
def test_a_kernel_has_the_atomics_of_only_the_functions_that_it_may_call(needs, processor):
    expected = dict.fromkeys(("calls_it", "calls_a_pointer", "calls_either"), PREFETCH)
    expected |= dict.fromkeys(("calls_nothing", "calls_others"), NOTHING)
    expected |= {"scalar": PREFETCH} if processor == "gfx90a" else {}
    assert needs(processor, HARDWARE, CALLS) == expected


@pytest.mark.parametrize("field", ["kind", "size"])
def test_atomics_are_found_in_code_that_no_symbol_covers(needs, field):
    """As when local symbols are stripped, or assembly has no .type or .size."""

    def need_without_it(machine, code, name):
        table = next(section for section in Elf(code).sections if section.kind == 2)
        changed, (at, size) = bytearray(code), {"kind": (4, 1), "size": (16, 8)}[field]
        for start in range(table.offset + at, table.offset + table.size, table.entry_size):
            changed[start : start + size] = bytes(size)
        return machine.need_of(bytes(changed), name)

    found = needs("gfx90a", HARDWARE, CALLS, ask=need_without_it)
    assert (found["calls_it"], found["calls_nothing"]) == (PREFETCH, NOTHING)
