"""Runs the Clang and the linker that the `ziglang` package holds, with its own system headers."""

from __future__ import annotations

import ctypes
import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ...support.cache import DiskCache, default_folder
from ...support.cxx import Compiler, zig_path
from .. import processor
from . import flags, generation
from .warps.arithmetic import VECTOR_MATHS

# What zig would define when it builds against its copy of libc++.
_LIBCPP = (
    *(
        "ABI_NAMESPACE=__1",
        "ABI_VERSION=1",
        "DISABLE_VISIBILITY_ANNOTATIONS",
        "PSTL_BACKEND_SERIAL",
    ),
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    *(f"HAS_{name}=0" for name in ("MUSL_LIBC", "VENDOR_AVAILABILITY_ANNOTATIONS")),
    *(f"HAS_{name}=1" for name in ("FILESYSTEM", "LOCALIZATION", "MONOTONIC_CLOCK", "THREADS")),
    *(f"HAS_{name}=1" for name in ("RANDOM_DEVICE", "TERMINAL", "UNICODE", "WIDE_CHARACTERS")),
)
_LIBRARIES = (
    *("libm.so.6", VECTOR_MATHS, "libgcc_s.so.1", "libc.so.6"),
    *("ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"),
)

# The first optimiser sees one thread. It must leave loops and branches much as they were written:
# a block that it copied would no longer be one place at which a warp's lanes meet.
_FOR_ONE_THREAD = (
    "-inline-threshold=4000",
    "-unroll-runtime=false",
    "-unroll-allow-partial=false",
    "-unroll-allow-peeling=false",
    "-unroll-max-upperbound=0",
    "-indvars-widen-indvars=false",
    "-disable-loop-idiom-all",
    "-jump-threading-threshold=0",
    "-simplifycfg-max-small-block-size=0",
    "-pick-merged-source-locations",
)
_NO_VECTORS = ("-fno-vectorize", "-fno-slp-vectorize")
_PRELUDE = "prelude.pch"


class Clang:
    """Each step reads and writes files in `folder`, and adds what it printed to `log`."""

    def __init__(self, folder: Path, failure: str) -> None:
        zig = zig_path()
        assert zig is not None
        self.log = ""
        self._folder = folder
        self._failure = failure
        self.headers = zig.with_name("lib")
        self._target = f"--target={processor.architecture()}-linux-gnu"
        self._clang = Compiler((str(zig), "clang", self._target))
        self._linker = Compiler((str(zig), "ld.lld"))

    def preprocess(self, source: str, options: Sequence[str]) -> str:
        machine = processor.architecture().replace("x86_64", "x86")
        libc = (f"{machine}-linux-gnu", "generic-glibc", f"{machine}-linux-any", "any-linux-any")
        folders = ["libcxx/include", "libcxxabi/include", "include"]
        folders += [f"libc/include/{name}" for name in libc]
        system = [
            "-nostdinc",
            *(f"-idirafter{self.headers / folder}" for folder in folders),
            *("-idirafter/usr/local/include", "-idirafter/usr/include"),
            *(f"-D_LIBCPP_{setting}" for setting in _LIBCPP),
            f"-D__GLIBC_MINOR__={_glibc_minor()}",
        ]
        return self._convert(source, "usmrt_unit.cpp", [*options, *system, "-E"])

    def translate(self, preprocessed: str, options: Sequence[str]) -> str:
        """To IR that no pass has touched."""
        prelude, start, program = preprocessed.partition(generation.START)
        self._precompile(prelude, options)
        direct = ("-include-pch", _PRELUDE, "-disable-llvm-passes")
        arguments = [*options, *_prefixed("-Xclang", direct), "-S", "-emit-llvm"]
        return self._convert(start + program, "usmrt_unit.ii", arguments)

    def optimise(self, module: str, level: str, unrolled_size: int) -> str:
        """A loop is unrolled if it then has about `unrolled_size` instructions at most."""
        options = [*_FOR_ONE_THREAD, f"-unroll-threshold={unrolled_size}"]
        arguments = [
            level,
            "-fPIC",
            *_NO_VECTORS,
            *_prefixed("-mllvm", options),
            "-S",
            "-emit-llvm",
        ]
        return self._convert(module, "thread.ll", arguments)

    def generate(self, module: str, level: str) -> bytes:
        """To an object file."""
        write(self._folder / "warps.ll", module)
        self._run(self._clang, [level, "-fPIC", *flags.LAYOUT, "-c", "warps.ll", "-o", "unit.o"])
        return (self._folder / "unit.o").read_bytes()

    def link(self, program: bytes) -> bytes:
        """Against the libraries that this process has, so that no development files are needed."""
        (self._folder / "unit.o").write_bytes(program)
        options = ["-shared", "-Bsymbolic", "-z", "defs", "--gc-sections", "--threads=1"]
        libraries = ["--as-needed", *_library_paths()]
        self._run(self._linker, ["unit.o", *options, *libraries, "-o", "unit.so"])
        return (self._folder / "unit.so").read_bytes()

    def _precompile(self, prelude: str, options: Sequence[str]) -> None:
        """To parse the prelude takes longer than all else that a small kernel needs."""
        inputs = repr((self._clang.identity, processor.features(), options, prelude))
        key, disk = hashlib.sha256(inputs.encode()).hexdigest(), DiskCache(default_folder())
        output = self._folder / _PRELUDE
        if (compiled := disk.load(key)) is not None:
            output.write_bytes(compiled)
            return
        write(self._folder / "prelude.ii", prelude)
        direct = _prefixed("-Xclang", ("-emit-pch", "-fmodules-embed-all-files"))
        self._run(
            self._clang, [*options, *direct, "-c", "-xc++-header", "prelude.ii", "-o", _PRELUDE]
        )
        disk.store(key, output.read_bytes())

    def _convert(self, text: str, name: str, arguments: Sequence[str]) -> str:
        write(self._folder / name, text)
        output = self._folder / f"{name}.out"
        self._run(self._clang, [*arguments, name, "-o", output.name])
        return output.read_text("utf-8", "surrogateescape")

    def _run(self, tool: Compiler, arguments: Sequence[str]) -> None:
        self.log += tool.run(arguments, self._folder, self._failure)


def write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", "surrogateescape")


def _prefixed(prefix: str, options: Sequence[str]) -> list[str]:
    return [word for option in options for word in (prefix, option)]


def _glibc_minor() -> str:
    return (os.confstr("CS_GNU_LIBC_VERSION") or "2.28").split(".")[1]


@cache
def _library_paths() -> list[str]:
    class LinkMap(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("path", ctypes.c_char_p))

    link_map_request, paths = 2, []  # RTLD_DI_LINKMAP
    loader = ctypes.CDLL("libdl.so.2")
    loader.dlopen.restype = ctypes.c_void_p
    for name in _LIBRARIES:
        if handle := loader.dlopen(name.encode(), os.RTLD_LAZY):
            found = ctypes.POINTER(LinkMap)()
            loader.dlinfo(ctypes.c_void_p(handle), link_map_request, ctypes.byref(found))
            paths.append(os.fsdecode(found.contents.path))
    return paths
