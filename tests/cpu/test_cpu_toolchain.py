"""Finding the compilers, driving them, and falling back from one way to the next."""

import re
from pathlib import Path

import pytest

from usmrt.adapter import Unavailable
from usmrt.adapters.hip.platforms.cpu import library
from usmrt.cpu.compiler import toolchain, with_clang
from usmrt.cpu.compiler.toolchain import CpuToolchain
from usmrt.errors import CompileError, KernelError
from usmrt.signature import KernelInfo, Unit

SOURCE = """
__global__ void k(int* out) {
    __shared__ int tile[4];
    tile[threadIdx.x] = VALUE;
    __syncthreads();
    *out = tile[0];
}
"""


def unit(text=SOURCE, options=("-DVALUE=1",), **fields):
    return Unit(text, "k.hip", options=options, kernels=(KernelInfo("k", ()),), **fields)


def test_a_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(CompileError, match=r"no-such-compiler.*apt install g\+\+.*\[compiler\]"):
        CpuToolchain(32, False).compile(unit())


def test_identity_tells_modes_apart():
    modes = [(32, False), (32, True), (64, False)]
    assert len({CpuToolchain(*mode).identity for mode in modes}) == 3


@pytest.mark.parametrize("option", ["--no-such-option", "-S", "-E", "-fsyntax-only", "-M", "-m32"])
def test_an_option_that_breaks_the_build_is_a_compile_error(option):
    with pytest.raises(CompileError):
        CpuToolchain(32, False).compile(unit(options=("-DVALUE=1", option)))


def test_options_and_paths_stay_text(tmp_path):
    folder = tmp_path / "a b;$(touch x)"
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE sizeof TEXT\n")
    given = unit(
        '#include "value.h"\n' + SOURCE, ('-DTEXT="`touch y` $HOME"',), include_dirs=(str(folder),)
    )
    assert CpuToolchain(32, False).compile(given).headers == (str(folder / "value.h"),)


def test_an_undefined_function_is_a_compile_error():
    with pytest.raises(CompileError, match="elsewhere"):
        CpuToolchain(32, False).compile(unit("int elsewhere();" + SOURCE, ("-DVALUE=elsewhere()",)))


@pytest.mark.parametrize("fault", [KeyError("lost"), "define nonsense"])
def test_a_fault_in_the_vectoriser_costs_only_speed(rig, monkeypatch, tmp_path, fault):
    def write_kernel(name, *_):
        if isinstance(fault, Exception):
            raise fault
        return [f"{fault} {name}() {{\n}}"]

    monkeypatch.setattr(with_clang, "write_kernel", write_kernel)
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    module, out = rig.compile(SOURCE, ["-DVALUE=3"]), rig.zeros(1)
    module.run("k", 1, 4, out)
    assert out[0] == 3
    assert re.match(
        "fibres: .*(failed with KeyError|did not compile)", module.build.image.notes["k"]
    )


ONLY_FOR_GCC = """
__global__ void k(int* out, int index) {
    __shared__ int tile[4];
    tile[threadIdx.x] = __builtin_has_attribute(tile, used) + 5;
    __syncthreads();
    out[index] = tile[0];
}"""


def test_what_only_the_systems_compiler_accepts_still_runs(rig, checked, monkeypatch):
    for each in (rig, checked):
        module, out = each.compile(ONLY_FOR_GCC), each.zeros(1)
        module.run("k", 1, 4, out, 0)
        assert out[0] == 5
        assert "fibres: Clang refused it (kernel.hip:4:" in module.build.image.notes["k"]
    with pytest.raises(KernelError, match=r"kernel\.hip:6, .*out of bounds"):
        module.run("k", 1, 4, out, 1)
    options = ["-DVALUE=2", "-fconserve-stack", "-fno-tree-pre"]
    assert "Clang refused" in rig.compile(SOURCE, options).build.image.notes["k"]


def test_the_systems_compiler_serves_where_there_is_no_other(monkeypatch):
    monkeypatch.setattr(toolchain, "zig_path", lambda: None)
    assert "ziglang" in CpuToolchain(32, False).compile(unit()).notes["k"]


def test_macros_in_cxx_reach_the_kernel(monkeypatch):
    monkeypatch.setenv("CXX", "g++ -DVALUE=1")
    assert "vectors" in CpuToolchain(32, False).compile(unit(options=())).notes["k"]


def test_a_kernel_for_one_thread_is_left_to_the_ordinary_optimiser():
    serial = unit("__global__ __launch_bounds__(1) void k(int* out) { *out = 1; }")
    assert CpuToolchain(32, False).compile(serial).notes["k"].startswith("plain loops")


def test_kernels_need_no_system_compiler(run_python, tmp_path):
    script = f"""
    for check in (False, True):
        rig = Rig(check)
        out = rig.zeros(1)
        rig.compile({SOURCE!r}, ["-DVALUE=7"]).run("k", 1, 4, out)
        print(out[0], "ziglang" in rig.toolchain.identity)
    """
    assert run_python(script, PATH=str(tmp_path), CXX="").split() == ["7", "True"] * 2


@pytest.mark.slow
def test_a_library_that_was_not_installed_is_built_once(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "EXTENSION_SUFFIXES", [".absent"])
    monkeypatch.setattr(library, "_OPTIONS", (*library._OPTIONS, "-O0"))
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path / "cache"))
    built = library.open_library([])
    assert built.address("hipInit")
    assert Path(built.path).parent == tmp_path / "cache"

    monkeypatch.setenv("CXX", "no-such-compiler")
    assert library.open_library([]).path == built.path
    Path(built.path).chmod(0o666)  # someone else could have replaced it
    with pytest.raises(Unavailable, match="no-such-compiler"):
        library.open_library([])
