"""Source and options as users give them."""

import codecs
from pathlib import Path

import pytest

from usmrt.compiler import Source, build
from usmrt.errors import ArgumentError, CompileError

TEXT = "// caf\u00e9\n#define STORE(p) \\\n    *p = 1\n__global__ void k(int* p) { STORE(p); }\n"
WINDOWS_TEXT = TEXT.replace("\n", "\r\n")


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + WINDOWS_TEXT.encode(),
        codecs.BOM_UTF16_LE + WINDOWS_TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + WINDOWS_TEXT.encode("utf-16-be"),
        WINDOWS_TEXT.encode("utf-16-le"),
        WINDOWS_TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r").encode(),
    ],
    ids=["utf-8", "utf-16-le", "utf-16-be", "unmarked", "utf-32", "cr"],
)
def test_encodings_and_line_ends_give_one_text(tmp_path, data):
    (tmp_path / "k.hip").write_bytes(data)
    assert Source.load(tmp_path / "k.hip").text == TEXT


def test_text_is_normalised_too():
    assert Source.load("\ufeff" + WINDOWS_TEXT.rstrip()).text == TEXT


def test_windows_source_under_a_path_with_spaces(tmp_path, toolchain):
    folder = tmp_path / "My Kernels (\u00e9) $HOME"
    folder.mkdir()
    (folder / "my types.h").write_bytes(codecs.BOM_UTF8 + b"typedef short cell;\r\n")
    path = folder / "k 1.hip"
    text = WINDOWS_TEXT + '#include "my types.h"\r\n__global__ void other(cell* p) {}'
    path.write_bytes(text.encode("cp1252"))
    assert build(Source.load(path), toolchain).kernels["other"].params[0].pointee == "i2"

    path.write_bytes((text + "\r\nint wrong = missing;").encode("utf-16"))
    with pytest.raises(CompileError, match=r"k 1\.hip:7:"):
        build(Source.load(path), toolchain)


def test_options_decide_the_signatures(tmp_path, monkeypatch, toolchain):
    monkeypatch.chdir(tmp_path)
    Path("headers").mkdir()
    Path("headers/a.h").write_text("typedef short A;")
    Path("forced.h").write_text("typedef double B;")
    text = """
    #include <a.h>
    #if !defined(GONE) && __cplusplus > 201703
    __global__ void k(A a, B b, C c) {}
    #endif
    """
    options = ["-Iheaders", "-include", "forced.h", "-D", "C=unsigned char", "-DGONE", "-UGONE"]
    kernel = build(Source.load(text, [*options, "--std=c++20"]), toolchain).kernels["k"]
    assert [param.dtype for param in kernel.params] == ["i2", "f8", "u1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((b"bytes",), "not bytes"),
        ((None,), "not NoneType"),
        (("kernels/scale.hip",), "pass a pathlib.Path"),
        ((Path("/no/such/file.hip"),), "cannot read.*file.hip"),
        ((Path("/"),), "cannot read"),
        (("int x;\n\0",), "line 2 has a NUL"),
        (("", "-O2"), r"write \['-O2'\]"),
        (("", None), "options must be a list"),
        (("", [3]), "must be a str, not 3"),
        (("", ["-DA=1\n#include <x>"]), "not printable"),
        (("", ["other.cpp"]), "does not start with '-'"),
        (("", ["-O2", "@file"]), "does not start with '-'"),
        (("", ["-I"]), "needs a value"),
        (("", [], "/"), "include_dirs must be a list"),
        (("", [], [3]), "must be a path, not 3"),
        (("", [], ["/no/such/folder"]), "not a folder"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        Source.load(*arguments)
