"""A program's template instances are built apart, and must still act as one program."""

import numpy as np
import pytest

import usmrt
from usmrt.compiler import Source, build, instantiate
from usmrt.errors import CompileError

SHARING = """
template <class T> __device__ T total;
namespace ns {
extern "C" __device__ int* counter() {
    static int count = 100,
               unused[2];
    return &count;
}
}
template <class T> __global__ void add(T value) { total<int> += value; *ns::counter() += value; }
__global__ void get(int* out) { out[0] = total<int>; out[1] = *ns::counter(); }
__global__ void neither(int* out) { *out = __LINE__; }
"""


@pytest.fixture(scope="module")
def q():
    return usmrt.Queue("cpu")


def test_instances_share_variable_templates_and_statics(q):
    program, out = q.compile(SHARING), q.zeros(2, np.int32)
    q.launch(program["add<int>"], 1, 1, 9)
    q.launch(program["add<short>"], 1, 1, 1)
    q.launch(program["get"], 1, 1, out)
    assert out.to_host().tolist() == [10, 110]
    q.launch(program["neither"], 1, 1, out)
    assert out[0] == 12


def test_every_compiler_exports_them(each_toolchain):
    source = Source.load(SHARING)
    program, instance = (
        build(source, each_toolchain),
        instantiate(source, each_toolchain, "add<int>"),
    )
    used = program.kernels["get"].variables
    assert len(used) == 2 and not program.kernels["neither"].variables
    assert set(instance.kernels["add<int>"].variables) == set(used)
    assert set(used) <= program.image.symbols.keys() & instance.image.symbols.keys()


STATICS = """#pragma once
template <class T, int N = 1> __device__ T next() { static T count = N; return count++; }
struct Plain { __device__ static int next() { static int count = 10; return count++; } };
template <class T> struct Box {
    template <int N> __device__ int next() const { static int count[N] = {100}; return (*count)++; }
};
inline __device__ int next_plain() { static int count = 1000; return count++; }
"""
USING_STATICS = """
#include "outer.h"
#include "statics.h"
__device__ int all() { return next<int>() + Plain::next() + Box<int>().next<2>() + next_plain(); }
template <class T> __global__ void k(int* out) { *out = all(); }
__global__ void plain(int* out) { *out = all() + 10000 * next<short>() + 100000 * __LINE__; }
__global__ void local(int* out) { enum Own : int {}; *out = sizeof(Own) + Box<Own>().next<1>(); }
"""


@pytest.fixture
def headers(tmp_path):
    (tmp_path / "statics.h").write_text(STATICS)
    (tmp_path / "outer.h").write_text('#include "statics.h"')
    return [tmp_path]


def test_statics_in_templates_classes_and_headers_are_shared(q, headers):
    program, out = q.compile(USING_STATICS, include_dirs=headers), q.zeros(4, np.int32)
    for index, name in enumerate(["k<char>", "plain", "k<float>", "local"]):
        q.launch(program[name], 1, 1, out[index:])
    assert out.to_host().tolist() == [1111, 611115, 1119, 104]


def test_every_compiler_exports_those_too(each_toolchain, headers):
    instance = instantiate(Source.load(USING_STATICS, [], headers), each_toolchain, "k<int>")
    assert len({*instance.kernels["k<int>"].variables} & instance.image.symbols.keys()) == 4


SHADOWED = """
enum { A = 9 };
constexpr int B = 9;
namespace inner { constexpr int B = 2; }
#define C 9
#define THROUGH C
__device__ int by_enum() { enum { A = 1 }; static int n = A; return n++; }
__device__ int by_using() { using inner::B; static int n = B; return n++; }
__device__ int by_macro() {
#undef C
#define C 3
    static int n = THROUGH;
    return n++;
}
__device__ int by_place() {
    static int n = __LINE__;
    return n++;
}
template <class T> __global__ void unused() {}
__global__ void k(int* p) { p[0] = by_enum(), p[1] = by_using();
    p[2] = by_macro(), p[3] = by_place(); }
"""


def test_a_static_keeps_the_meaning_that_its_function_gives_it(q):
    q.launch(q.compile(SHADOWED)["k"], 1, 1, out := q.zeros(4, np.int32))
    assert out.to_host().tolist() == [1, 2, 3, 16]


def test_two_spellings_name_one_instance(q):
    text = "template <class T> __global__ void k(T* out) { static T count; *out = ++count; }"
    program, out = q.compile(f"typedef int whole;\n{text}"), q.zeros(1, np.int32)
    for name in ("k<int>", "k< signed >", "::k<whole>"):
        q.launch(program[name], 1, 1, out)
    assert out[0] == 3


IN_A_TEMPLATE = """
#define STATIC(...) static int __VA_ARGS__
template <int N> __device__ int next() { STATIC(count); return ++count; }
template <int N> __device__ int look_up(int i) { STATIC(table[] = {1, 2}); return table[i]; }
template <class T> __global__ void counts(T* out) { *out = next<0>(); }
template <class T> __global__ void reads(T* out) { *out = look_up<0>(*out); }
"""


def test_a_static_that_cannot_be_shared_orders_its_kernel_and_has_one_writer(toolchain):
    source = Source.load(IN_A_TEMPLATE)
    first = instantiate(source, toolchain, "counts<int>")
    assert first.kernels["counts<int>"].variables
    assert instantiate(source, toolchain, "counts< signed >").instance == first.instance
    with pytest.raises(CompileError, match=r"counts<short>.*counts<int>.*static variable count\b"):
        instantiate(source, toolchain, "counts<short>")
    for name in ("reads<int>", "reads<short>"):
        assert name in instantiate(source, toolchain, name).kernels


def test_a_header_may_not_change_under_a_program(q, tmp_path):
    (header := tmp_path / "c.h").write_text("#define C 1")
    text = '#include "c.h"\ntemplate <class T> __global__ void k(T* a) { *a = C; }'
    program = q.compile(text, include_dirs=[tmp_path])
    header.write_text("#define C 2")
    with pytest.raises(CompileError, match=r"c\.h has changed"):
        program["k<int>"]
    header.write_text("#define C 1")
    q.launch(program["k<int>"], 1, 1, out := q.zeros(1, np.int32))
    assert out[0] == 1


def test_include_folders_from_the_environment_are_in_the_key(each_toolchain, tmp_path, monkeypatch):
    found = []
    for folder, name in (("one", "short"), ("two", "float"), ("two", "double")):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "cell.h").write_text(f"typedef {name} cell;")
        monkeypatch.setenv("CPATH", str(tmp_path / folder))
        source = Source.load("#include <cell.h>\n__global__ void k(cell value) {}")
        found.append(build(source, each_toolchain).kernels["k"].params[0].dtype)
    assert found == ["i2", "f4", "f8"]


WRITING = """
struct Entry { mutable int hits; };
struct Table { Entry entries[2]; };
struct View { const Table* table; const int* keys; };
__device__ void bump(const int& value) { ++const_cast<int&>(value); }
__global__ void through_mutable(const Table* p) { p->entries[0].hits = 1; }
__global__ void c_cast(const int* p) { *(int*)p = 1; }
__global__ void in_a_callee(const int* p) { bump(*p); }
__global__ void by_integer(const int* p) { *(int*)(size_t)p = 1; }
__global__ void by_void(const void* p) { *(char*)p = 1; }
__global__ void in_a_field(View view) { view.table->entries[0].hits = *view.keys; }
__global__ void reading(const float* p, float4* out, const int n) {
    const float2 pair = {1, 2};
    *out = *(const float4*)p;
    ((float*)out)[(int)p[0] + (size_t)p % 16 + (long)n] = ((float2)pair).x + float(n);
}
"""


def test_what_a_kernel_can_write_counts_as_written(toolchain):
    kernels = dict(build(Source.load(WRITING), toolchain).kernels)
    fields = kernels.pop("in_a_field").params[0].pointer_fields
    assert [field.is_const for field in fields] == [False, True]
    assert not kernels.pop("through_mutable").params[0].is_const
    assert [name for name, kernel in kernels.items() if not kernel.may_write_const] == ["reading"]
