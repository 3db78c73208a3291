"""The three requests that the front end answers, each from the cache if it can."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import signature
from ..adapter import Toolchain
from ..errors import ArgumentError
from ..language import HEADERS
from ..support.cache import DiskCache, default_folder
from ..support.dtypes import DType
from .dependencies import Dependencies, are_current
from .result import Build, decode, encode
from .source import Source

if TYPE_CHECKING:
    from .compilation import Compilation


def build(source: Source, toolchain: Toolchain) -> Build:
    """Every kernel that is not a template, and every global."""
    result: Build = _cached(source, toolchain, "program", lambda job: job.program())
    return result


def instantiate(source: Source, toolchain: Toolchain, name: str) -> Build:
    """One template kernel, such as `ns::scale<float>`, and every global."""
    _require_text(name)
    result: Build = _cached(source, toolchain, f"kernel {name}", lambda job: job.instance(name))
    return result


def describe_struct(source: Source, toolchain: Toolchain, name: str) -> DType:
    """A struct's layout, which the toolchain has confirmed."""
    _require_text(name)
    result: DType = _cached(source, toolchain, f"struct {name}", lambda job: job.struct(name))
    return result


def _require_text(name: object) -> None:
    if not isinstance(name, str):
        raise ArgumentError(f"a name must be a str, not {name!r}")


def _cached(
    source: Source, toolchain: Toolchain, request: str, make: Callable[[Compilation], object]
) -> Any:
    cache = DiskCache(default_folder())
    inputs = [request, astuple(source), toolchain.identity, dict(toolchain.macros), _version()]
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    if (entry := cache.load(key)) is not None:
        header, blobs = _unpack(entry)
        if are_current(header["files"]):
            return decode(header["value"], blobs)

    from .compilation import Compilation  # loads libclang

    dependencies = Dependencies(source)
    blobs = []
    value = encode(make(Compilation(source, toolchain, dependencies)), blobs)
    if are_current(dependencies.digests):
        cache.store(key, _pack({"files": dependencies.digests, "value": value}, blobs))
    return decode(value, blobs)  # so that a miss and a hit cannot differ


def _pack(header: dict[str, Any], blobs: list[bytes]) -> bytes:
    line = json.dumps({**header, "sizes": [len(blob) for blob in blobs]})
    return b"".join([line.encode(), b"\n", *blobs])


def _unpack(entry: bytes) -> tuple[dict[str, Any], list[bytes]]:
    position = entry.index(b"\n") + 1
    header = json.loads(entry[:position])
    blobs = []
    for size in header["sizes"]:
        blobs.append(entry[position : position + size])
        position += size
    return header, blobs


@functools.cache
def _version() -> str:
    """A digest of the front end itself, so that no change to it can meet an old entry."""
    package = Path(__file__).parent
    files = [Path(signature.__file__), *package.glob("*.py"), *HEADERS.glob("front_end/*.h")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
