"""Which kernels use atomics, and which globals."""

import pytest

from usmrt.compiler import Source, build

SOURCE = """
__device__ int a, b;
__device__ int* to_b = &b;
__device__ void add(int* p) { atomicAdd(p, 1); }
template <class T> __device__ void through_template(T* p) { add(p); }
__device__ int recursive(int n) { return n ? recursive(n - 1) : a; }
__device__ int defaulted(int value = b) { return value; }
struct Guard { int* p; __device__ ~Guard() { add(p); } };
struct Holder { Guard guard; };
struct Counter { int* p; __device__ void operator++() { add(p); } };
#ifndef USMRT_FRONT_END
#define unread() 1
#endif
struct Point { float x, y; };
__device__ int* remember(int* p) { static int* last; int* old = last; last = p; return old; }

__global__ void pure(float* p) {
    Point point;
    point.x = sqrtf(p[threadIdx.x]);
    float values[2] = {point.x, 1};
    for (float value : values) p[0] += value;
}
__global__ void reads_a(int* p) { *p = recursive(3); }
__global__ void reads_b(int* p) { *p = defaulted(); }
__global__ void reads_through(int* p) { *p = *to_b; }
__global__ void templated(int* p) { through_template(p); }
__global__ void destructor(int* p) { Holder holder{{p}}; }
__global__ void method(int* p) { Counter counter{p}; ++counter; }
__global__ void lambda(int* p) { auto f = [=] { add(p); }; f(); }
__global__ void builtin(int* p) { __atomic_fetch_add(p, 1, __ATOMIC_RELAXED); }
__global__ void by_pointer(void (*f)()) { f(); }
__global__ void vendor(int* p) { *p = unread(); }
__global__ void stashes(int* p) { *remember(p) = 1; }
"""
ALL = ("a", "b", "to_b", "usmrt_statics")


@pytest.fixture(scope="module")
def kernels(toolchain):
    return build(Source.load(SOURCE), toolchain).kernels


@pytest.mark.parametrize(
    ("name", "uses_atomics", "variables"),
    [
        ("pure", False, ()),
        ("reads_a", False, ("a",)),
        ("reads_b", False, ("b",)),
        ("reads_through", False, ("b", "to_b")),
        ("templated", True, ()),
        ("destructor", True, ()),
        ("method", True, ()),
        ("lambda", True, ()),
        ("builtin", True, ()),
        ("by_pointer", True, ALL),
        ("vendor", True, ALL),  # only the toolchain knows it
    ],
)
def test_calls_are_followed(kernels, name, uses_atomics, variables):
    assert (kernels[name].uses_atomics, kernels[name].variables) == (uses_atomics, variables)


def test_a_pointer_in_a_static_local_is_reported(kernels):
    assert [name for name, kernel in kernels.items() if kernel.has_hidden_pointers] == ["stashes"]


def test_common_intrinsics_leave_no_doubt(toolchain):
    text = """
    #include <cmath>
    #include <hip/hip_fp16.h>
    __global__ void k(half* p, float4* v) {
        float x = std::exp(__half2float(__hadd(p[0], p[1]))) + __fdividef(1, rsqrtf(v->x));
        v[1] = v[0] * make_float4(x, min(x, 1.0f), __popc(threadIdx.x), __shfl_down(x, 1));
        assert(x < FLT_MAX);
    }"""
    assert not build(Source.load(text), toolchain).kernels["k"].uses_atomics


INDIRECT_SYNCS = """
#include <cooperative_groups.h>
__device__ void meet() { cooperative_groups::this_grid().sync(); }
struct Base { __device__ virtual void step() {} __device__ virtual void rest() {} };
struct Derived : Base { __device__ void step() override { meet(); } };
struct Range { __device__ int* begin() { return meet(), nullptr; } __device__ int* end(); };
__device__ int* Range::end() { return nullptr; }
__device__ void idle() {}
__global__ void choose(void (**chosen)()) { *chosen = CHOSEN; }
__global__ void by_pointer(void (**chosen)()) { (*chosen)(); }
__global__ void by_virtual(Base* object) { object->step(); }
__global__ void by_another_virtual(Base* object) { object->rest(); }
__global__ void by_range(int* out) { for (int item : Range()) *out = item; }
"""


@pytest.mark.parametrize(("chosen", "also"), [("meet", {"by_pointer"}), ("idle", set())])
def test_a_grid_sync_is_found_behind_an_indirect_call(toolchain_for, chosen, also):
    source = Source.load(INDIRECT_SYNCS, [f"-DCHOSEN={chosen}"])
    kernels = build(source, toolchain_for("sm_90")).kernels
    syncing = {name for name, kernel in kernels.items() if kernel.syncs_grid}
    assert syncing - {"choose"} == {"by_virtual", "by_range", *also}
