"""Finds the runtime library that was built at install, or builds it into the cache folder."""

from __future__ import annotations

import hashlib
import os
import stat
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from .....adapter import Unavailable
from .....cpu import processor
from .....errors import CompileError
from .....language import HEADERS
from .....support.cxx import find_compiler
from ...library import Library, open_first

_PACKAGE = Path(processor.__file__).parent
_SOURCE = _PACKAGE / "runtime" / "library.cpp"
_OPTIONS = ("-std=c++17", "-O2", "-g0", "-fvisibility=hidden", "-U_FORTIFY_SOURCE", "-pthread")


def open_library(searched: list[str]) -> Library:
    installed = _PACKAGE / f"_runtime{EXTENSION_SUFFIXES[0]}"
    if library := open_first([str(installed)], searched):
        return library
    try:
        return _open_cached() or _build()
    except (CompileError, OSError) as error:
        raise Unavailable(f"its runtime library could not be built: {error}", searched) from None


def _cached_path() -> Path | None:
    """None if there is no folder that only this user can write to."""
    from .....support.cache import default_folder

    digest = hashlib.sha256(processor.architecture().encode())
    for path in [*sorted(_SOURCE.parent.iterdir()), HEADERS / "cpu" / "usmrt" / "abi.h"]:
        digest.update(path.read_bytes())
    folder = Path(default_folder())
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / f"cpu-runtime-{digest.hexdigest()[:32]}.so" if _is_private(folder) else None


def _is_private(path: Path) -> bool:
    status = path.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _open_cached() -> Library | None:
    path = _cached_path()
    if path is None or not path.is_file() or not _is_private(path):
        return None
    return open_first([str(path)], [])


def _build() -> Library:
    import logging
    import tempfile

    compiler = find_compiler()
    if compiler.is_zig:  # it first builds a C++ library of its own
        logging.getLogger("usmrt").warning(
            "usmrt: building the CPU device's runtime. This happens once and can take minutes."
        )
    with tempfile.TemporaryDirectory(prefix="usmrt-") as folder:
        built = Path(folder, "runtime.so")
        arguments = [*_OPTIONS, "-fPIC", "-shared", str(_SOURCE), "-ldl", "-o", built.name]
        compiler.run(arguments, Path(folder), "the compiler failed")
        _store(built)
        return _open_cached() or Library(built)


def _store(built: Path) -> None:
    """Other processes see the whole file or none. A failure only costs them a build."""
    path = _cached_path()
    if path is None:
        return
    partial = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700), "wb") as file:
            file.write(built.read_bytes())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        if partial.exists():
            partial.unlink()
