"""Finding a compiler, driving it, and the seam for rewritten kernels."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from usmrt.adapter import Unavailable
from usmrt.adapters.hip.platforms.cpu import library
from usmrt.cpu.compiler import splitter
from usmrt.cpu.compiler.toolchain import CpuToolchain
from usmrt.errors import CompileError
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


@pytest.mark.parametrize(
    ("body", "value", "note"),
    [
        ("*out = 2;", 2, "rewritten"),
        ("__syncthreads(); *out = 2;", 1, "fibres"),
        ("nonsense", 1, "did not compile"),
    ],
)
def test_a_runner_is_used_only_if_it_compiles_and_needs_no_fibres(
    rig, monkeypatch, tmp_path, body, value, note
):
    runner = f"""
    static void runner(const usmrt::Blocks& blocks) {{
        usmrt::for_each_block(k, blocks, [](int* out) {{ {body} }});
    }}"""
    rewrite = splitter.Rewrite({"k": "runner"}, {"k": runner}, {"k": "rewritten"})
    monkeypatch.setattr(splitter, "rewrite", lambda text, unit, macros, check: rewrite)
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    module, out = rig.compile(SOURCE, ["-DVALUE=1"]), rig.zeros(1)
    module.run("k", 1, 4, out)
    assert out[0] == value
    assert note in module.build.image.notes["k"]


def test_the_compiler_extra_serves_where_there_is_no_other(run_python, tmp_path):
    if not find_spec("ziglang"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs usmrt[compiler]")
    script = f"""
    for check in (False, True):
        rig = Rig(check)
        out = rig.zeros(1)
        rig.compile({SOURCE!r}, ["-DVALUE=7"]).run("k", 1, 4, out)
        print(out[0], "ziglang" in rig.toolchain.identity)
    """
    assert run_python(script, PATH=str(tmp_path), CXX="").split() == ["7", "True"] * 2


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
