"""Compiles the engine: all of its modules, or none, since they call each other from C."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

from .declarations import Engine

_FOLDERS = {
    "support.": "section raw intervals workers",
    "streams.": "needs failures driver clock stream timeline event foreign",
    "memory.": "ledger chunk work ordering pool",
    "memory.residency.": "base driver host_copies mirrored visited",
    "memory.heap": "",
    "memory.space": "",
    "arrays.": (
        "elements region encoding pointees copying transfer staging host creation values array"
    ),
    "kernels.": "plan operands arguments kernel",
    "scheduler": "",
    "graph.": "steps instance graph",
    "queue": "",
}
MODULES = [
    f"usmrt.{folder}{name}" for folder, names in _FOLDERS.items() for name in names.split() or [""]
]
_SHARED = "usmrt.support._cython"  # Cython's own support code, once instead of in each module
_IS_DEBUG = bool(os.environ.get("USMRT_DEBUG_BUILD"))  # quick to build, and full of checks
_DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "infer_types": True,
    "auto_pickle": False,
    "boundscheck": _IS_DEBUG,
}


def extensions() -> list[Extension]:
    flags = [
        "-O0" if _IS_DEBUG else "-O1",  # -O2 takes twice as long to install
        "-g0",
        "-w",
        "-fvisibility=hidden",
        "-fno-plt",
        "-fno-stack-protector",
    ]
    macros: list[tuple[str, str | None]] = [("CYTHON_VECTORCALL_TPNEW", "0")]
    macros += [] if _IS_DEBUG else [("CYTHON_WITHOUT_ASSERTIONS", None)]
    return [
        Extension(
            name,
            [],
            include_dirs=["usmrt/support"],
            define_macros=list(macros),
            extra_compile_args=flags,
            optional=True,
        )
        for name in [_SHARED, *MODULES]
    ]


class BuildExtensions(build_ext):
    def run(self) -> None:
        """Leaves a checkout's libraries alone if they were built from these very sources.

        pip builds an editable install in a new folder each time, where nothing is up to date.
        """
        if not self.inplace:
            super().run()
            return
        libraries = [Path(self.get_ext_fullpath(each.name)) for each in self.extensions]
        stamp, digest = Path("build", f"{libraries[0].name}.sha256"), self._digest()
        is_whole = all(path.exists() for path in [stamp, *libraries])
        if self.force or not is_whole or stamp.read_text(encoding="utf-8") != digest:
            for path in [stamp, *libraries]:
                path.unlink(missing_ok=True)
            super().run()
            _write(stamp, digest)
        else:
            for path in libraries:
                path.touch()  # a test tells a stale library by its time

    def _digest(self) -> str:
        flags = [os.environ.get(name) for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS")]
        digest = hashlib.sha256(repr([_IS_DEBUG, flags]).encode())
        patterns = [f"{name.replace('.', '/')}.p*" for name in MODULES]
        patterns += ["setup.py", "building/*.py", "usmrt/support/*.h"]
        patterns += [path for each in self.extensions for path in each.depends]
        for pattern in patterns:
            for path in sorted(Path().glob(pattern)):
                digest.update(path.read_bytes())
        return digest.hexdigest()

    def build_extensions(self) -> None:
        engine = [each for each in self.extensions if each.name in (_SHARED, *MODULES)]
        others = [each for each in self.extensions if each not in engine]
        cores = len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(cores) as pool:
            is_possible = self._can_compile()
            if is_possible:
                self._translate(engine, cores)
            built = pool.map(self._build, [*others, *engine] if is_possible else others)
            is_whole = is_possible and all(list(built)[len(others) :])
        if not is_whole:
            print("usmrt: the engine was not compiled, and will run as Python", file=sys.stderr)
            for extension in engine:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)

    def _can_compile(self) -> bool:
        probe = Path(self.build_temp, "probe.c")
        _write(probe, "#include <Python.h>\n")
        try:
            self.compiler.compile([str(probe)], output_dir=self.build_temp)
        except (CCompilerError, ExecError, PlatformError):
            return False
        return True

    def _build(self, extension: Extension) -> bool:
        try:
            self.build_extension(extension)
        except (CCompilerError, ExecError, PlatformError) as error:
            print(f"usmrt: {extension.name} was not compiled: {error}", file=sys.stderr)
            return False
        return True

    def _translate(self, extensions: list[Extension], cores: int) -> None:
        cython: Any = importlib.import_module("Cython.Build")

        engine, root = Engine(MODULES), Path(self.build_temp, "engine").resolve()
        sources = [Extension(_SHARED, [_SHARED.replace(".", "/") + ".c"])]
        for name, module in engine.modules.items():
            path = Path(name.replace(".", "/"))
            if module.has_own_declarations:
                files = {kind: path.with_suffix(kind).read_text() for kind in (".pyx", ".pxd")}
            else:
                files = {".py": engine.source(name), ".pxd": engine.declarations(name)}
            for suffix, text in files.items():
                _write(root / path.with_suffix(suffix), text)
            for package in path.parents[:-1]:
                _write(root / package / "__init__.py", "")
            sources.append(Extension(name, [str(path.with_suffix(next(iter(files))))]))
        options: dict[str, Any] = {"shared_utility_qualified_name": _SHARED, "quiet": True}
        with contextlib.chdir(root):  # so that tracebacks name the package's own files
            cython.cythonize(sources, nthreads=cores, compiler_directives=_DIRECTIVES, **options)
        for extension in extensions:
            extension.sources = [os.path.relpath(root / f"{extension.name.replace('.', '/')}.c")]


def _write(path: Path, text: str) -> None:
    """Leaves a file that is up to date alone, so that it is not compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
