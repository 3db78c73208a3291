"""The same source means the same to each of the three compilers."""

import re

import numpy as np
import pytest
from usmrt_conformance.language_table import topics

from usmrt import language
from usmrt.compiler import Source, build, instantiate
from usmrt.compiler.options import Options, in_spelling_of
from usmrt.errors import ArgumentError, CompileError

pytestmark = pytest.mark.slow

TOPICS = topics()
KERNEL = "__global__ void k(int* out) { *out = 4; }\n"
EVERYDAY_NAMES = "N n size value first count rank width index a b x lanes Size Sum type"


def compiled(toolchain, text, *options):
    program = build(Source.load(text, options), toolchain)
    assert not program.refused
    return program


@pytest.mark.parametrize("target", ["sm_90", "gfx1100"])
@pytest.mark.parametrize("topic", TOPICS)
def test_the_table_compiles(toolchain_for, topic, target):
    """Conformance runs it on the CPU device, and on gfx90a."""
    assert (
        list(compiled(toolchain_for(target), TOPICS[topic].source).kernels) == TOPICS[topic].kernels
    )


def test_everyday_macros_spoil_no_header(each_toolchain):
    includes = "".join(f"#include <{name}>\n" for name in sorted(language.public_headers()))
    names = EVERYDAY_NAMES.split()
    options = ["-DT=float", *(f"-D{name}=4" for name in names[::2])]
    defines = "".join(f"#define {name} 4\n" for name in names[1::2])
    text = f'{defines}extern "C" {{\n{includes}__global__ void k(T* out) {{ *out = N + n; }} }}'
    assert compiled(each_toolchain, text, *options).kernels["k"].params[0].pointee == "f4"


def test_a_program_may_have_its_own_integer_types(each_toolchain):
    text = """
    typedef unsigned long long uint64_t;
    typedef long int64_t;
    typedef unsigned size_t;
    #include <cstdint>
    static_assert(sizeof(std::size_t) == 8 && sizeof(std::uint64_t) == 8, "");
    __global__ void k(uint64_t* a, int64_t b, size_t c) { atomicAdd(a, 1ull); }
    """
    _, b, c = compiled(each_toolchain, text).kernels["k"].params
    assert (b.dtype, c.dtype) == ("i8", "u4")


def test_a_function_needs_no_mark(each_toolchain):
    text = """
    float root(float x) { return sqrtf(x) + threadIdx.x; }
    struct Box { float side; float area() const { return side * side; } };
    __global__ void k(float* out, Box box) { *out = root(box.area()); }"""
    assert compiled(each_toolchain, text).kernels


def test_the_libraries_types_work_in_signatures(each_toolchain):
    text = """
    #include <complex>
    #include <cuda/atomic>
    #include <cuda/std/array>
    #include <cuda/std/complex>
    #include <curand_kernel.h>
    __global__ void k(std::complex<float>* a, cuda::std::complex<double> b, curandState* c,
                      cuda::atomic<int>* d, cuda::std::array<float, 3> e, const __nv_bfloat16* f) {
        ++*d;
    }
    __global__ void plain(const std::complex<float>* a, float* b, curandState* c) {
        *b = abs(*a * *a) + curand_normal(c);
    }"""
    kernels = compiled(each_toolchain, text).kernels
    a, b, c, d, e, f = kernels["k"].params
    assert (a.pointee, b.dtype, b.alignment, d.pointee) == ("c8", "c16", 16, "i4")
    assert (c.pointee.itemsize, e.dtype.itemsize, f.is_bfloat16) == (48, 12, True)
    assert (kernels["k"].uses_atomics, kernels["plain"].uses_atomics) == (True, False)
    assert kernels["plain"].params[0].is_const


def test_nvrtcs_options_are_taken_everywhere(each_toolchain):
    options = "-ftz=true --restrict --fmad=false --use_fast_math -lineinfo --std=c++11 -dc"
    options += " --maxrregcount 64 -arch=compute_70 -Xptxas -O2 --expt-relaxed-constexpr -O3 -w"
    assert compiled(each_toolchain, KERNEL, *options.split(), "--prec-div=false").kernels


def test_an_option_has_one_meaning():
    options = Options.parse(["-fmad", "false", "--ftz=true", "-ffast-math", "--restrict"]).arguments
    nvrtc = in_spelling_of({"__CUDACC_RTC__": "1"}, options)
    assert nvrtc == ["--fmad=false", "--ftz=true", "--use_fast_math", "--restrict"]
    clang = in_spelling_of({}, options)
    assert clang == ["-ffp-contract=off", "-fgpu-flush-denormals-to-zero", "-ffast-math"]
    with pytest.raises(ArgumentError, match="true or false, not 'maybe'"):
        Options.parse(["--ftz=maybe"])


def test_the_parser_takes_the_branch_that_the_compiler_takes(each_toolchain):
    text = """
    #if defined(__clang__) && __clang_major__ > 5
    __global__ void k(float* out) {}
    #elif __CUDACC_VER_MAJOR__ >= 12
    __global__ void k(short* out) {}
    #else
    __global__ void k(char* out) {}
    #endif
    """
    assert list(compiled(each_toolchain, text).kernels) == ["k"]


def test_a_kernel_that_the_parser_missed_has_a_reason(toolchain):
    text = f"#ifdef USMRT_FRONT_END\n#include <absent.h>\n#else\n{KERNEL}#endif"
    assert "absent.h" in build(Source.load(text), toolchain).refused["k"]


def test_an_error_in_an_instance_is_the_compilers(each_toolchain):
    text = 'template <int N> __global__ void k(int* p) { static_assert(N > 1, "too few"); }'
    with pytest.raises(CompileError, match="too few"):
        instantiate(Source.load(text), each_toolchain, "k<1>")


def test_masks_of_32_bits_make_warps_of_32(toolchain_for):
    text = """__global__ void k(int* p) {
        static_assert(warpSize == WIDTH, "");
        *p = __shfl_down_sync(MASK, *p, 1);
    }"""
    assert compiled(toolchain_for("gfx90a"), text, "-DWIDTH=64", "-DMASK=~0ull").kernels
    assert compiled(toolchain_for("gfx90a"), text, "-DWIDTH=32", "-DMASK=0xffffffff").kernels


def test_a_vendors_own_features_work_there(toolchain_for):
    text = """
    #include <cuda_fp8.h>
    __global__ void k(const __nv_fp8_e4m3* in, float* out) {
        asm volatile("wgmma.fence.sync.aligned;");
        *out = float(*in);
    }"""
    program = compiled(toolchain_for("sm_90"), text, "-arch=sm_90a")
    assert program.kernels["k"].params[0].pointee.itemsize == 1


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("__device__ auto f(cudaTextureObject_t t) { return texCubemap(t, 0, 0, 1); }", "cube"),
        ("#include <cuda/barrier>", r"cuda/barrier"),
        ("__global__ void a() {}\n__global__ void b() { a<<<1, 1>>>(); }", "launch"),
    ],
    ids=["cube map", "barrier", "launch"],
)
def test_the_first_line_names_what_is_missing(each_toolchain, text, feature):
    with pytest.raises(CompileError) as caught:
        compiled(each_toolchain, text)
    assert re.search(rf"uses .*{feature}", str(caught.value).splitlines()[0])


@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("rocwmma::fragment<int> tile;", r"matrix cores \(rocwmma\)"),
        ("*p = __builtin_amdgcn_readfirstlane(*p);", r"builtins \(__builtin_amdgcn_readf"),
        ('asm volatile("bar.sync 0;");', "assembly"),
        ("using namespace cooperative_groups; tiled_partition<128>(this_thread_block());", "tiles"),
        ("__pipeline_commit();", "asynchronous"),
        ("__hip_fp8_e4m3 small;", "8 bits"),
        ("__vadd4(1, 2);", "packed bytes"),
        ("hipPitchedPtr rows;", "host code"),
        ("float4 quad(1, 2, 3, 4);", r"constructors of vector types \(float4\)"),
    ],
)
def test_the_cpu_device_names_what_only_a_gpu_has(toolchain, statement, feature):
    with pytest.raises(CompileError, match=f"^kernel.hip uses .*{feature}"):
        compiled(toolchain, f"__global__ void k(int* p) {{ {statement} }}")


HOST_PROGRAM = """
#include <iostream>
#include <vector>
#include "helpers.h"
namespace app {
__global__ void scale(float* data, int n) { if (threadIdx.x < n) data[threadIdx.x] *= factor(); }
void scale(std::vector<float>& data) {  // it's "host" code }
    float* copy;
    CHECK(cudaMalloc(&copy, data.size() * sizeof(float)));
#ifdef TWICE
    scale<<<1, 32>>>(copy, data.size());
#endif
    scale<<<1, 32>>>(copy, data.size());
}
}
static std::vector<float> numbers = {1, 2};
int main() { app::scale(numbers); std::cout << numbers[0] << std::endl; }
"""
HELPERS = """#pragma once
#define CHECK(call) check(call)
#define BOTH __host__ __device__
inline void check(cudaError_t status) { if (status != cudaSuccess) exit(1); }
BOTH inline float factor() { return 2; }
"""


def test_a_header_of_kernels_may_include_the_hosts_headers(each_toolchain, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/sizes.h").write_text("struct Sizes { int n; };")
    (tmp_path / "lib/log.h").write_text(
        '#include <unistd.h>\n#include "sizes.h"\n'
        "class Timer { public: Timer(const std::string& name) { sleep(1); } };"
    )
    (path := tmp_path / "k.cuh").write_text('#include "lib/log.h"\n__global__ void k(Sizes s) {}')
    assert build(Source.load(path), each_toolchain).kernels["k"].params[0].dtype.names == ("n",)


MIXED_PROGRAM = """
#include <chrono>
#include <iostream>
#include <vector>
#include <cusparse.h>
using std::vector; using std::size_t;
using Clock = std::chrono::steady_clock;
namespace time_units = std::chrono;
class Buffer {
  public: Buffer(int n) { cudaMalloc(&items, n); }
    void load(const std::vector<float>& from);
    ~Buffer() = default;
    __device__ float& operator[](size_t i) const { return items[i]; }
    float* items;
};
void Buffer::load(const std::vector<float>& from) { std::cout << from.size(); }
std::ostream& operator<<(std::ostream& to, const Buffer& buffer) { return to << buffer.items; }
std::vector<float> data;
void clear(float* to) { cudaMemset(to, 0, 4); }
float twice(float x) {
#ifdef VERBOSE
    std::cout << x;
#endif
    return 2 * x;
}
__global__ void k(Buffer data, bool clear) { data[0] = clear ? 0 : twice(data[0]); }
"""


def test_host_code_may_share_names_and_classes_with_kernels(toolchain_for):
    """NVRTC has none of the host's library, so it shows all that stays."""
    kernel = compiled(toolchain_for("sm_90"), MIXED_PROGRAM).kernels["k"]
    assert kernel.params[0].dtype.names == ("items",)
    helper = "float draw() { return rand() / float(RAND_MAX); }\n"
    assert compiled(toolchain_for("sm_90"), helper + KERNEL).kernels


def test_host_code_is_left_out_and_lines_are_kept(each_toolchain, tmp_path):
    (tmp_path / "helpers.h").write_text(HELPERS)
    (path := tmp_path / "app.cu").write_text(HOST_PROGRAM)
    kernel = build(Source.load(path), each_toolchain).kernels["app::scale"]
    assert kernel.params[0].pointee == np.float32
    path.write_text(HOST_PROGRAM + "__global__ void wrong() { missing(); }")
    with pytest.raises(CompileError, match=r"app\.cu[:(]18\b.*missing"):
        build(Source.load(path), each_toolchain)
