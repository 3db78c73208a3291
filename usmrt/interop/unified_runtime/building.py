"""Builds the shim against the installed headers, into the cache folder."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from ...errors import CompileError
from ...support.cache import default_folder
from . import entries, structs
from .calls import ENTRIES
from .headers import API_VERSION, Headers, find_headers

_SHIM = Path(__file__).with_name("shim")
_OPTIONS = (
    "-std=c++17",
    "-O1",
    "-fPIC",
    "-shared",
    "-fvisibility=hidden",
    "-pthread",
    "-Wl,-z,nodelete",  # the loader closes its adapters, but Python keeps pointers into this one
)
_LIST_SEPARATORS = ",:;"


def adapter_path(include: str | os.PathLike[str] | None = None) -> str:
    """The library to name in `UR_ADAPTERS_FORCE_LOAD`. The first call builds it.

    `include` is the folder that holds `unified-runtime/ur_api.h`, if it is not this Python
    environment's.
    """
    headers = find_headers(include)
    headers.check_version()
    generated = _generated_header(headers)
    digest = hashlib.sha256(f"{_OPTIONS}{generated}{headers.api}{headers.ddi}".encode())
    for source in sorted(_SHIM.iterdir()):
        digest.update(source.read_bytes())
    try:
        path = _cache_folder() / f"libur_adapter_usmrt-{digest.hexdigest()[:24]}.so"
        if not (path.is_file() and _is_private(path)):
            _build(headers, generated, path)
    except OSError as error:
        raise CompileError(
            f"cannot write the Unified Runtime adapter: {error}; set USMRT_CACHE_DIR to a folder "
            "of your own"
        ) from None
    return str(path)


def find_libpython() -> str | None:
    """This interpreter as a shared library, which a host that is not Python needs."""
    folders = [sysconfig.get_config_var("LIBDIR"), os.path.join(sys.base_prefix, "lib")]
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so"
    paths = (Path(folder, name + suffix) for folder in folders if folder for suffix in (".1.0", ""))
    return next((str(path) for path in paths if path.is_file()), None)


def _cache_folder() -> Path:
    folder = Path(default_folder())
    if separators := set(_LIST_SEPARATORS) & set(str(folder)):
        raise CompileError(
            f"the loader cannot take a path with {min(separators)!r} in it, as {str(folder)!r} "
            "has; set USMRT_CACHE_DIR to another folder"
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_private(folder):
        raise PermissionError(f"other users can write to {str(folder)!r}")
    return folder


def _is_private(path: Path) -> bool:
    status = path.stat()
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _build(headers: Headers, generated: str, path: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="building-", dir=path.parent) as name:
        folder = Path(name)
        (folder / "generated.h").write_text(generated)
        sources = map(str, sorted(_SHIM.glob("*.cpp")))
        includes = ("-I.", "-I", str(headers.include))
        command = [*_compiler(), *_OPTIONS, *includes, *sources, "-ldl", "-o", "shim.so"]
        result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode:
            raise CompileError(
                f"the Unified Runtime adapter does not compile against {str(headers.include)!r}",
                result.stderr.decode(errors="replace"),
            )
        (folder / "shim.so").chmod(0o755)
        (folder / "shim.so").replace(path)  # other processes see the whole file or none


def _compiler() -> list[str]:
    """CXX is a path, which may have spaces, or a command with arguments."""
    chosen = os.environ.get("CXX", "").strip()
    try:
        program, *arguments = (
            shlex.split(chosen) if chosen and not shutil.which(chosen) else [chosen]
        )
    except ValueError as error:
        raise CompileError(f"cannot read CXX={chosen!r}: {error}") from None
    names = [program] if chosen else ["g++", "clang++", "c++"]
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        raise CompileError(
            f"the adapter needs a C++ compiler, and there is no {' or '.join(names)}"
        )
    return [os.path.abspath(path), *arguments]


def _generated_header(headers: Headers) -> str:
    entries.load()
    slots = headers.slots()
    counts = {slot.function: slot.parameter_count for slot in slots}
    for name, entry in ENTRIES.items():
        if counts.get(name) != entry.word_count:
            raise CompileError(
                f"the headers in {str(headers.include)!r} are another revision of Unified Runtime "
                f"{API_VERSION}: they have no {name} of {entry.word_count} parameters"
            )
    served = sorted(ENTRIES)
    description = {"served": served, "enums": headers.enums(), "types": headers.answer_types()}
    fillers = [
        f"SERVED({slot.table}, {slot.field}, {served.index(slot.function)}, "
        f"{int(ENTRIES[slot.function].is_cleanup)})"
        if slot.function in ENTRIES
        else f"UNSUPPORTED({slot.table}, {slot.field})"
        for slot in slots
    ]
    tables = [f"TABLE({name}, {kind})" for name, kind in headers.tables().items()]
    layouts = [
        f"FIELD({struct.c_name}, {field}, {place.offset}, {place.size})"
        for struct in structs.ALL
        for field, place in _places(struct).items()
    ]
    layouts += [f"SIZE({struct.c_name}, {ctypes.sizeof(struct)})" for struct in structs.ALL]
    macros = {
        "USMRT_PYTHON": _literal(sys.executable),
        "USMRT_LIBPYTHON": _literal(find_libpython() or ""),
        "USMRT_DESCRIPTION": _literal(json.dumps(description)),
        "USMRT_SLOTS": " ".join(fillers),
        "USMRT_TABLES": " ".join(tables),
        "USMRT_LAYOUTS": " ".join(layouts),
    }
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())


def _places(struct: type[structs.Struct]) -> dict[str, ctypes._CField]:  # type: ignore[type-arg]
    return {field[0]: getattr(struct, field[0]) for field in struct._fields_}


def _literal(text: str) -> str:
    """A C string in which no character of the text is syntax."""
    return '"' + "".join(map(_escaped, os.fsencode(text))) + '"'


def _escaped(byte: int) -> str:
    return chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}"
