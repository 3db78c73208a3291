"""How kernels are compiled, loaded and run."""

import numpy as np
import pytest

from usmrt import compiler
from usmrt.errors import CompileError, KernelError, LaunchError

SOURCE = """
#include <hip/hip_runtime.h>
extern "C" __global__ void positions(unsigned* out) {
    unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    unsigned index = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[index] += index + 1;
}

extern __shared__ int everywhere[];
namespace sums {
template <class T> __device__ T total(T value) {
    extern __shared__ T scratch[];
    scratch[threadIdx.x] = value;
    for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) scratch[threadIdx.x] += scratch[threadIdx.x + step];
    }
    __syncthreads();
    return scratch[0];
}
__global__ void of_ints(int* out) { out[blockIdx.x] = total<int>(threadIdx.x) + everywhere[0]; }
__global__ void of_floats(float* out) { out[blockIdx.x] = total(0.5f); }
}

__global__ void __launch_bounds__(96, 2) reverse(int* data) {
    __shared__ int tile[96];
    __shared__ double scale;
    if (threadIdx.x == 0) scale = blockDim.x / 48;
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x] * scale;
}
template <int N> static __global__ __launch_bounds__(N * 2) void bounded(int* out) { *out = N; }

struct Mixed { char tag; double value; short last; };
__global__ void index(char first, Mixed mixed, short after, double* out) {
    *out = first + mixed.tag + mixed.value + mixed.last + after;
}

__device__ int counter = 5;
__global__ void count(int* out) { *out = ++counter; }

__global__ void store(int* address) { *address = 1; }
__global__ void store_after_barrier(int* address) { __syncthreads(); address[threadIdx.x] = 1; }
__global__ void divide(int* values) { values[0] /= values[1]; }
__global__ void insist(int bad) {
    assert(blockIdx.x * 10 + threadIdx.x != bad);
}
__device__ int descend(volatile int* depth) {
    volatile int frame[64] = {*depth + 1};
    return frame[0] < 0 ? 0 : descend(frame) + frame[1];
}
__global__ void overflow(int* out) { *out = descend(out); }
__global__ void overflow_on_fibre(int* out) { __syncthreads(); *out = descend(out); }

__global__ void take(size_t nbytes, int* succeeded) {
    void* block = malloc(nbytes);
    *succeeded = block != nullptr;
    __threadfence();
    free(block);
}
"""


@pytest.fixture(scope="module")
def module(rig):
    return rig.compile(SOURCE)


def test_every_thread_runs_once(rig, module):
    random = np.random.default_rng(0)
    for _ in range(40):
        grid, block = random.integers(1, 9, 3), random.integers(1, 9, 3)
        out = rig.zeros(grid.prod() * block.prod(), np.uint32)
        module.run("positions", grid, block, out)
        assert np.array_equal(out, np.arange(out.size) + 1)


def test_dynamic_shared_memory_is_one_area_under_any_name_and_type(rig, module):
    ints, floats = rig.zeros(50), rig.zeros(50, np.float32)
    module.run("sums::of_ints", 50, 1024, ints, shared=4096)
    module.run("sums::of_floats", 50, 64, floats, shared=256)
    assert set(ints) == {2 * sum(range(1024))}
    assert set(floats) == {32}


def test_static_shared_memory_and_bounds_belong_to_their_kernel(rig, module):
    assert module.function("reverse")[1:3] == (96, 96 * 4 + 8)
    assert module.function("positions")[1:3] == (1024, 0)
    data = rig.zeros(96)
    data[:] = range(96)
    module.run("reverse", 1, 96, data)
    assert np.array_equal(data, 2 * np.arange(96)[::-1])
    with pytest.raises(LaunchError, match="at most 96 threads"):
        module.launch("reverse", 1, 97, data)


def test_a_bound_may_depend_on_a_template_argument(rig, module):
    image = compiler.instantiate(module.source, rig.toolchain, "bounded<24>").image
    handle = rig.adapter.load_module(0, image.code)
    assert rig.adapter.function(0, handle, image.symbols["bounded<24>"]).max_block_size == 48


def test_most_threads_are_resident_in_blocks_of_256(rig, module):
    def resident(name, block, shared=0):
        return block * rig.adapter.occupancy(0, module.function(name).handle, block, shared)

    assert max(range(1024, 0, -1), key=lambda block: resident("positions", block)) == 256
    assert resident("positions", 256, 40_000) == 256
    assert resident("reverse", 128) == 0
    assert resident("reverse", 96, 65536) == 0


def test_arguments_are_padded_as_in_a_struct(rig, module):
    out = rig.zeros(1, np.float64)
    module.run("index", 1, 1, 1, (2, 0.5, 4), 8, out)
    assert out[0] == 15.5


def test_each_load_has_its_own_globals(rig, module):
    out, other = rig.zeros(1), rig.compile(SOURCE)
    for loaded, expected in ((module, 6), (module, 7), (other, 6)):
        loaded.run("count", 1, 1, out)
        assert out[0] == expected
    address, nbytes = module.variable("counter")
    assert (rig.array_at(address, 1)[0], nbytes) == (7, 4)


@pytest.mark.parametrize(
    ("kernel", "is_null", "message"),
    [
        ("store", True, "null"),
        ("store_after_barrier", True, "null"),
        ("divide", False, "division by zero"),
        ("overflow", False, "stack overflow"),
        ("overflow_on_fibre", False, "stack overflow"),
    ],
)
def test_a_crash_is_reported_once_and_the_stream_works_afterwards(
    rig, module, kernel, is_null, message
):
    with pytest.raises(KernelError, match=f"'{kernel}'.*{message}"):
        module.run(kernel, 8, 8, 0 if is_null else rig.zeros(2))
    out = rig.zeros(2, np.float32)
    module.run("sums::of_floats", 2, 8, out, shared=32)
    assert list(out) == [4, 4]


def test_a_failed_assertion_names_its_place(module):
    line = SOURCE.split("assert(")[0].count("\n") + 1
    place = rf"kernel.hip:{line}, block \(2, 0, 0\), thread \(3, 0, 0\): assertion failed"
    with pytest.raises(KernelError, match=place):
        module.run("insist", 4, 10, 23)


def test_the_heap_has_a_limit(rig, module):
    succeeded = rig.zeros(1)
    outcomes = []
    for limit in (1 << 20, 8 << 20):
        rig.adapter.set_heap_size(0, limit)
        module.run("take", 1, 16, 2 << 20, succeeded)
        outcomes.append(succeeded[0])
    assert outcomes == [0, 1]


def test_errors_carry_the_users_file_and_line(rig, tmp_path):
    path = tmp_path / 'my "odd" kernel $(x).hip'
    path.write_text("__global__ void\n__launch_bounds__(\n64)\nk() {\n  missing();\n}\n")
    with pytest.raises(CompileError) as raised:
        rig.compile(path)
    assert f"{path}:5:" in raised.value.log


def test_too_much_static_shared_memory_does_not_compile(rig):
    source = "__global__ void k(int* p) { __shared__ int a[20000]; a[p[0]] = 1; p[2] = a[p[1]]; }"
    with pytest.raises(CompileError, match="80000 bytes"):
        rig.compile(source)


@pytest.mark.parametrize("mode", ["rig", "checked"])
def test_host_code_beside_the_kernels_does_no_harm(request, mode):
    rig = request.getfixturevalue(mode)
    module = rig.compile("""
    #include <iostream>
    struct Owner { int* cell = new int(1); ~Owner() { delete cell; } } owner;
    void report() { std::cout << *owner.cell; }
    __global__ void k(int* out) { *out = 5; }""")
    out = rig.zeros(1)
    module.run("k", 1, 1, out)
    rig.adapter.unload_module(0, module.handle)
    assert out[0] == 5
