"""The three requests that the front end answers, each from the cache if it can."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import language, signature
from ..adapter import Toolchain
from ..errors import ArgumentError, CompileError
from ..support.cache import DiskCache, default_folder
from ..support.dtypes import DType
from .dependencies import Dependencies, are_current, require_unchanged
from .result import Build, decode, encode
from .source import Source

if TYPE_CHECKING:
    from .compilation import Compilation

# Variables that some compiler reads, and that can change its output.
_ENVIRONMENT = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("CCC_OVERRIDE_OPTIONS", "AMD_COMGR_DRIVER_OPTIONS_APPEND", "SOURCE_DATE_EPOCH"),
)


def build(source: Source, toolchain: Toolchain) -> Build:
    """Every kernel that is not a template, and every global."""
    result: Build = _cached(source, toolchain, "program", lambda job: job.program())
    _claim_statics(source, toolchain, result, "its kernels that are not templates")
    return result


def instantiate(source: Source, toolchain: Toolchain, name: str) -> Build:
    """One template kernel, such as `ns::scale<float>`, and every global."""
    _require_text(name)
    result: Build = _cached(source, toolchain, f"kernel {name}", lambda job: job.instance(name))
    _claim_statics(source, toolchain, result, result.instance)
    return result


def describe_struct(source: Source, toolchain: Toolchain, name: str) -> DType:
    """A struct's layout, which the toolchain has confirmed."""
    _require_text(name)
    result: DType = _cached(source, toolchain, f"struct {name}", lambda job: job.struct(name))
    return result


def _require_text(name: object) -> None:
    if not isinstance(name, str):
        raise ArgumentError(f"a name must be a str, not {name!r}")


def _claim_statics(source: Source, toolchain: Toolchain, made: Build, user: str) -> None:
    """Two builds with one such variable would each have a copy, and miss the other's writes."""
    users = source.history.static_users
    for static, writes in made.statics.items():
        first, first_writes = users.setdefault((toolchain.identity, static), (user, writes))
        if first != user and (writes or first_writes):
            raise CompileError(
                f"{user} and {first} both use the static variable {static.partition('@')[0]}, "
                "which template instances cannot share; make it a __device__ variable at file scope"
            )


def _cached(
    source: Source, toolchain: Toolchain, request: str, make: Callable[[Compilation], object]
) -> Any:
    cache = DiskCache(default_folder())
    inputs = [
        [request, source.text, source.file_name, source.options, source.include_dirs],
        [toolchain.identity, dict(toolchain.macros), front_end_version()],
        [os.environ.get(name) for name in _ENVIRONMENT],
    ]
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    if (entry := cache.load(key)) is not None:
        header, blobs = unpack(entry)
        if are_current(header["files"]):
            require_unchanged(source, header["files"])
            return decode(header["value"], blobs)

    dependencies = Dependencies(source)
    require_unchanged(source, dependencies.digests)
    if warm_up := getattr(toolchain, "warm_up", None):
        warm_up()
    from .compilation import serve  # loads libclang
    from .excerpt import abridged

    blobs = []
    try:
        value = encode(serve(source, toolchain, dependencies, make), blobs)
    except CompileError as error:
        headers = {
            str(path): text.decode(errors="replace") for path, text in dependencies.contents.items()
        }
        raise abridged(error, source.file_name, headers | {source.file_name: source.text}) from None
    require_unchanged(source, dependencies.digests)
    if are_current(dependencies.digests):
        cache.store(key, pack({"files": dependencies.digests, "value": value}, blobs))
    return decode(value, blobs)  # so that a miss and a hit cannot differ


def pack(header: dict[str, Any], blobs: list[bytes]) -> bytes:
    line = json.dumps({**header, "sizes": [len(blob) for blob in blobs]})
    return b"".join([line.encode(), b"\n", *blobs])


def unpack(entry: bytes) -> tuple[dict[str, Any], list[bytes]]:
    position = entry.index(b"\n") + 1
    header = json.loads(entry[:position])
    blobs = []
    for size in header["sizes"]:
        blobs.append(entry[position : position + size])
        position += size
    return header, blobs


@functools.cache
def front_end_version() -> str:
    """A digest of the front end itself, so that no change to it can meet an old entry."""
    files = [Path(signature.__file__), *Path(__file__).parent.glob("*.py")]
    code = b"".join(file.read_bytes() for file in sorted(files))
    return hashlib.sha256(code + language.digest("front_end").encode()).hexdigest()
