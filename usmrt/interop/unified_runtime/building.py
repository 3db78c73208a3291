"""Builds the shim against the installed headers, into the cache folder."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import stat
import sys
import sysconfig
import tempfile
from pathlib import Path

import cffi
import numpy

from ...errors import CompileError
from ...support.cache import default_folder
from ...support.cxx import find_compiler
from . import entries, structs
from .calls import entries_of
from .headers import API_VERSION, Headers, find_headers
from .tables import OWNERS

_PACKAGE = Path(__file__).parent
_SHIM = _PACKAGE / "shim"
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

    `include` is the folder that holds Unified Runtime's headers, if it is not this Python
    environment's.
    """
    headers = find_headers(include)
    headers.check_version()
    generated = {"generated.h": _generated_header(headers), "interface.h": headers.source}
    inputs = [text.encode() for text in (headers.api, headers.ddi)]
    return _library("usmrt", _SHIM, generated, inputs, headers.include)


def selector_path() -> str:
    """An adapter that stands for the one that fits whichever loader opens it."""
    owners = " ".join(f"TABLE({owner}) TABLE({owner}Exp)" for owner in OWNERS)
    header = f"#define USMRT_PYTHON {_literal(sys.executable)}\n#define USMRT_TABLES {owners}\n"
    # It remembers the adapters that it found, so it must change with all that they depend on.
    sources = sorted([*_PACKAGE.rglob("*.py"), *_SHIM.iterdir()])
    inputs = [source.read_bytes() for source in sources]
    return _library("selector", _PACKAGE / "selector", {"generated.h": header}, inputs, _PACKAGE)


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


def _library(
    name: str, sources: Path, generated: dict[str, str], inputs: list[bytes], include: Path
) -> str:
    digest = hashlib.sha256(f"{_OPTIONS}{generated}".encode())
    for data in (*inputs, *(source.read_bytes() for source in sorted(sources.iterdir()))):
        digest.update(data)
    try:
        path = _cache_folder() / f"libur_adapter_{name}-{digest.hexdigest()[:24]}.so"
        if not (path.is_file() and _is_private(path)):
            _build(sources, generated, include, path)
    except OSError as error:
        raise CompileError(
            f"cannot write the Unified Runtime adapter: {error}; set USMRT_CACHE_DIR to a folder "
            "of your own"
        ) from None
    return str(path)


def _build(sources: Path, generated: dict[str, str], include: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="building-", dir=path.parent) as name:
        folder = Path(name)
        for file_name, text in generated.items():
            (folder / file_name).write_text(text)
        files = map(str, sorted(sources.glob("*.cpp")))
        find_compiler().run(
            [*_OPTIONS, "-I.", "-I", str(include), *files, "-ldl", "-o", "a.so"],
            folder,
            f"the Unified Runtime adapter does not compile against {str(include)!r}",
        )
        (folder / "a.so").chmod(0o755)
        (folder / "a.so").replace(path)  # other processes see the whole file or none


def _generated_header(headers: Headers) -> str:
    entries.load()
    slots, known = headers.slots(), entries_of(headers.revision)
    used = [each for each in structs.ALL if each.revision in (None, headers.revision)]
    counts = {slot.function: slot.parameter_count for slot in slots}
    for name, entry in known.items():
        if counts.get(name) != entry.word_count:
            raise CompileError(
                f"the headers in {str(headers.include)!r} are another revision of Unified Runtime "
                f"{API_VERSION}: they have no {name} of {entry.word_count} parameters"
            )
    served = list(known)
    description = {
        "served": served,
        "enums": headers.enums(),
        "types": headers.answer_types(),
        "revision": headers.revision,
    }
    fillers = [
        f"SERVED({slot.table}, {slot.field}, {served.index(slot.function)}, "
        f"{int(known[slot.function].is_cleanup)})"
        if slot.function in known
        else f"UNSUPPORTED({slot.table}, {slot.field})"
        for slot in slots
    ]
    tables = [f"TABLE({name}, {kind})" for name, kind in headers.tables().items()]
    layouts = [
        f"FIELD({struct.c_name}, {field}, {place.offset}, {place.size})"
        for struct in used
        for field, place in _places(struct).items()
    ]
    layouts += [f"SIZE({struct.c_name}, {ctypes.sizeof(struct)})" for struct in used]
    macros = {
        "USMRT_PYTHON": _literal(sys.executable),
        "USMRT_LIBPYTHON": _literal(find_libpython() or ""),
        "USMRT_FIND_PACKAGE": _literal(_package_finder()),
        "USMRT_DESCRIPTION": _literal(json.dumps(description)),
        "USMRT_SLOTS": " ".join(fillers),
        "USMRT_TABLES": " ".join(tables),
        "USMRT_LAYOUTS": " ".join(layouts),
    }
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())


def _package_finder() -> str:
    """Python code that lends this installation to a host of the same version that has none."""
    packages = (_PACKAGE.parents[1], Path(cffi.__file__).parent, Path(numpy.__file__).parent)
    folders = list(dict.fromkeys(str(package.parent) for package in packages))
    return (
        f"(sys := __import__('sys')).implementation.cache_tag == {sys.implementation.cache_tag!r} "
        "and not __import__('importlib.util').util.find_spec('usmrt') "
        f"and sys.path.extend({folders!a})"
    )


def _places(struct: type[structs.Struct]) -> dict[str, ctypes._CField]:  # type: ignore[type-arg]
    return {field[0]: getattr(struct, field[0]) for field in struct._fields_}


def _literal(text: str) -> str:
    """A C string in which no character of the text is syntax."""
    return '"' + "".join(map(_escaped, os.fsencode(text))) + '"'


def _escaped(byte: int) -> str:
    return chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}"
