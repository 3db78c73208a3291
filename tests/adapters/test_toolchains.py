"""The real NVRTC and hiprtc, which need no GPU."""

from __future__ import annotations

import re
import struct
from pathlib import Path

import pytest

from usmrt import compiler
from usmrt.adapters.hip.platforms.amd.toolchain import Hiprtc
from usmrt.adapters.hip.platforms.nvidia import toolchain as nvidia
from usmrt.errors import CompileError
from usmrt.signature import Unit

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PROGRAMS = [HERE / "dialect.hip", *sorted((HERE.parents[1] / "examples").rglob("*.hip"))]

PARAMETERS = """
struct Item { char tag; double weight; const float* data; };
__global__ void scalars(char a, double b, short c, bool d, float* e, int f, size_t g) {}
__global__ void aggregates(char a, Item b, float4 c, char d, float3 e, __half f, int2 g) {}
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def toolchain_for(vendor):
    def make(target):
        if target.startswith("sm_"):
            library = vendor("cuda") / "lib" / "libnvrtc.so.13"
            return nvidia.Nvrtc(int(target[3:]), 13, str(library))
        return Hiprtc(target, str(vendor("rocm") / "lib" / "libamdhip64.so.6"))

    return make


@pytest.fixture(params=["sm_90", "gfx90a"])
def toolchain(request, toolchain_for):
    return toolchain_for(request.param)


def unpack(data):
    """The MessagePack value at the front of a bytearray, in the forms that code objects use."""

    def take(count):
        taken = bytes(data[:count])
        del data[:count]
        return taken

    def number(size):
        return int.from_bytes(take(size), "big")

    tag = number(1)
    if tag < 0x80 or 0xCC <= tag <= 0xCF:
        return tag if tag < 0x80 else number(1 << (tag - 0xCC))
    if tag < 0x90 or tag == 0xDE:
        return {unpack(data): unpack(data) for _ in range(tag & 15 if tag < 0x90 else number(2))}
    if tag < 0xA0 or tag == 0xDC:
        return [unpack(data) for _ in range(tag & 15 if tag < 0xA0 else number(2))]
    if tag < 0xC0 or tag in (0xD9, 0xDA):
        return take(tag & 31 if tag < 0xC0 else number(tag - 0xD8)).decode()
    return {0xC2: False, 0xC3: True}[tag]


def amd_metadata(code):
    note = code.index(struct.pack("<I", 32) + b"AMDGPU\0\0")  # the note's type, and its owner
    return unpack(bytearray(code[note + 12 :]))


def check_against_metadata(build, target):
    metadata = amd_metadata(build.image.code)
    assert metadata["amdhsa.target"].endswith(target)
    kernels = {kernel[".name"]: kernel for kernel in metadata["amdhsa.kernels"]}
    for name, kernel in build.kernels.items():
        ours, end = [], 0
        for param in kernel.params:
            offset = -(-end // param.alignment) * param.alignment
            ours.append((offset, param.dtype.itemsize))
            end = offset + param.dtype.itemsize
        theirs = [
            (argument[".offset"], argument[".size"])
            for argument in kernels[build.image.symbols[name]].get(".args", ())
            if not argument[".value_kind"].startswith("hidden")
        ]
        assert ours == theirs, name


@pytest.mark.parametrize("target", ["sm_90", "gfx90a", "gfx942", "gfx1100"])
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_program_compiles(toolchain_for, path, target):
    build = compiler.build(compiler.Source.load(path), toolchain_for(target))
    assert not build.refused
    assert build.kernels or build.templates
    assert build.image.code.startswith(b"\x7fELF")
    if target.startswith("gfx") and build.kernels:
        check_against_metadata(build, target)


def test_argument_offsets_agree_with_the_code_object(toolchain_for):
    build = compiler.build(compiler.Source.load(PARAMETERS), toolchain_for("gfx90a:xnack+"))
    assert set(build.kernels) == {"scalars", "aggregates"}
    check_against_metadata(build, "gfx90a:xnack+")


def test_templates_and_variables_are_exported(toolchain):
    source = compiler.Source.load("""
        namespace ns {
        __constant__ float weights[4];
        static __device__ uint32_t calls;
        template <class T, int N> __global__ void scale(T* out) { *out = weights[N] * ++calls; }
        }
        extern "C" __global__ void plain(__half* out) { *out = __float2half(1); }
    """)
    assert compiler.build(source, toolchain).image.symbols["plain"] == "plain"
    image = compiler.instantiate(source, toolchain, "ns::scale<unsigned int, 3>").image
    assert set(image.symbols) == {"ns::scale<unsigned int, 3>", "ns::weights", "ns::calls"}
    for symbol in image.symbols.values():
        assert b"\0" + symbol.encode() + b"\0" in image.code


def test_only_symbols_that_the_runtime_can_find_are_given(toolchain_for):
    source = compiler.Source.load("""
        __device__ const int folded = 3;
        __constant__ const int kept = 4;
        namespace outer { namespace { __device__ int unnamed; } }
    """)
    symbols = compiler.build(source, toolchain_for("gfx90a")).image.symbols
    assert symbols == {"kept": "_ZL4kept", "outer::unnamed": "_ZN5outer12_GLOBAL__N_17unnamedE"}


def test_error_names_the_users_file_and_line(toolchain):
    name = 'a "quoted" \\ naïve.hip'
    with pytest.raises(CompileError) as failure:
        toolchain.compile(Unit("\n\n__global__ void k() { missing(); }", name))
    assert re.search(rf"^{re.escape(name)}[:(]3\b.*missing", failure.value.log, re.M)


def test_options_and_the_users_headers_are_used(toolchain, tmp_path):
    folder = tmp_path / "odd, $name; here"
    folder.mkdir()
    (folder / "math.h").write_text("constexpr int from_folder = 1;")
    (folder / "first.h").write_text("constexpr uint32_t forced = 2;")
    text = """#include "math.h"
        static_assert(from_folder + forced == THREE && sizeof(TEXT) == 4);
        __device__ float4 operator+(float4 a, float4) { return a; }
        __global__ void k(float4* out) { *out = *out + *out; }
    """
    options = ("-DTHREE=3", '-DTEXT="a b"', "-O2", "-ffast-math", "-Wall", "-std=c++20")
    options += ("-include", str(folder / "first.h"))
    image = toolchain.compile(Unit(text, "k.hip", options=options, include_dirs=(str(folder),)))
    assert image.code.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", ("--no-such-option",), "no-such-option"),
        ("", ("-mllvm", "-no-such-option"), "no-such-option|mllvm"),
        ("int a;\0", (), "null character"),
        ("\ud800", (), "not valid text"),
    ],
    ids=["option", "LLVM option", "null", "surrogate"],
)
def test_bad_input_is_a_compile_error(toolchain, text, options, cause):
    with pytest.raises(CompileError, match=cause):
        toolchain.compile(Unit(text, "k.hip", options=options))


def test_stated_macros_are_the_compilers(toolchain):
    checks = [f'static_assert({name} == {value}, "");' for name, value in toolchain.macros.items()]
    assert toolchain.compile(Unit("\n".join(checks), "k.hip")).code


def test_identity_tells_targets_apart(toolchain_for):
    targets = ("sm_80", "sm_90", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942:xnack-")
    assert len({toolchain_for(target).identity for target in targets}) == len(targets)
