"""Wrong source, and source that libclang reads differently from the toolchain."""

import pytest

from usmrt.compiler import Source, build, describe_struct, instantiate
from usmrt.errors import CompileError

# Only libclang sees `USMRT_FRONT_END`.
DISAGREEING = """
#ifdef USMRT_FRONT_END
typedef int number;
typedef int* handle;
struct Swapped { int a, b; };
typedef not_a_type unresolved;
#else
typedef float number;
typedef unsigned long handle;
struct Swapped { int b, a; };
typedef int unresolved;
typedef int unknown;
#endif
struct Outer { unresolved inner; };
__device__ number global;
__global__ void wrong_kind(number value) {}
__global__ void wrong_pointee(number* value) {}
__global__ void wrong_pointer(handle value) {}
__global__ void wrong_offset(Swapped* value) {}
__global__ void through_typedef(unresolved* value) {}
__global__ void through_field(Outer value) {}
__global__ void directly(unknown value) {}
__global__ void fine(int* out) { *out = global; }
"""


def test_a_misread_signature_is_refused_and_spoils_no_other(toolchain):
    program = build(Source.load(DISAGREEING), toolchain)
    assert list(program.kernels) == ["fine"]
    assert len(program.refused) == 7
    assert "value[].a: expected offset 0" in program.refused["wrong_offset"]
    assert "not_a_type" in program.refused["through_typedef"]
    assert "unknown" in program.refused["directly"]
    assert not program.variables
    assert program.kernels["fine"].has_hidden_pointers


def test_a_misread_struct_is_refused(toolchain):
    with pytest.raises(CompileError, match=r"cannot lay out Swapped.*expected offset"):
        describe_struct(Source.load(DISAGREEING), toolchain, "Swapped")


@pytest.mark.parametrize(
    "line",
    [
        "__global__ void k(int* p) { p[0] = missing; }",
        "__global__ void k(flot* p) {}",
        "__global__ void k(int* p) { p[0] = 1;",
        '#include "missing.h"',
    ],
)
def test_the_error_is_the_toolchains_at_the_users_line(toolchain, line):
    with pytest.raises(CompileError) as caught:
        build(Source.load(f"// one\n// two\n{line}"), toolchain)
    assert "kernel.hip:3" in caught.value.log
    assert "usmrt-layout" not in caught.value.log


def test_a_bad_option_is_reported_by_the_toolchain(toolchain):
    with pytest.raises(CompileError, match=r"c\+\+1000"):
        build(Source.load("__global__ void k() {}", ["-std=c++1000"]), toolchain)


def test_user_macros_cannot_break_the_assertions(toolchain):
    text = "#define T 1\n#define N 2\n#define type 3\n__global__ void k(float* p) {}"
    assert list(build(Source.load(text), toolchain).kernels) == ["k"]


def test_source_may_define_what_only_our_prelude_has(toolchain):
    text = "struct nv_bfloat16 { double wide; };\n__global__ void k(nv_bfloat16 value) {}"
    (param,) = build(Source.load(text), toolchain).kernels["k"].params
    assert param.dtype.names == ("wide",)


def test_a_kernel_named_as_a_builtin_spoils_no_other(toolchain):
    text = "__global__ void fma(float* p) {}\n__global__ void k(float* p) {}"
    program = build(Source.load(text), toolchain)
    assert "k" in program.kernels
    assert "fma" in program.kernels or "built-in" in program.refused["fma"]


def test_a_struct_may_share_a_kernels_name(toolchain):
    source = Source.load("struct node { int x; };\n__global__ void node(struct node* p) {}")
    assert describe_struct(source, toolchain, "node").names == ("x",)


def test_source_with_no_kernel(toolchain):
    assert not build(Source.load(""), toolchain).kernels


def test_a_template_may_use_what_only_the_toolchain_knows(toolchain):
    text = """
    #ifndef USMRT_FRONT_END
    template <class T> T vendor(T value) { return value; }
    #endif
    template <class T> __global__ void k(T* p) { T value = vendor(*p); *p = value; }
    """
    kernel = instantiate(Source.load(text), toolchain, "k<short>").kernels["k<short>"]
    assert (kernel.params[0].pointee, kernel.uses_atomics) == ("i2", True)
