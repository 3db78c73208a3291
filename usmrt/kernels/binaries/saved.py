"""`Program.code`: a code object, with what usmrt knows of its kernels appended.

The layout is the code object, then the builds in the cache's format, then a footer. Tools that read
the code object itself, such as nvdisasm and llvm-objdump, ignore the rest.
"""

from __future__ import annotations

import hashlib
import struct

from ...compiler import Build
from ...compiler.building import front_end_version, pack, unpack
from ...compiler.result import decode, encode
from ...errors import ArgumentError

_MAGIC = b"\0usmrt program\0\1"
_FOOTER = struct.Struct(
    f"<Q32s{len(_MAGIC)}s"
)  # the code object's size, and a SHA-256 of all before

Saved = dict[str | None, Build]
"""By template instance. None is the kernels that are no templates."""


def is_saved(data: bytes) -> bool:
    return data.endswith(_MAGIC) and len(data) >= _FOOTER.size


def save(builds: Saved, target: str) -> bytes:
    blobs: list[bytes] = []
    first = encode(builds[None], blobs)
    instances = {name: encode(build, blobs) for name, build in builds.items() if name is not None}
    header = {
        "version": front_end_version(),
        "target": target,
        "build": first,
        "instances": instances,
    }
    code, *others = blobs  # a build's code is the first thing in it
    body = code + pack(header, others)
    return body + _FOOTER.pack(len(code), hashlib.sha256(body).digest(), _MAGIC)


def restore(data: bytes, target: str) -> Saved:
    body, (size, digest, _) = data[: -_FOOTER.size], _FOOTER.unpack(data[-_FOOTER.size :])
    if hashlib.sha256(body).digest() != digest or body[size : size + 1] != b"{":
        raise ArgumentError("the program's code is damaged: its checksum does not match")
    header, others = unpack(body[size:])
    if header["version"] != front_end_version():
        raise ArgumentError("the program's code is from another version of usmrt: compile it again")
    if header["target"] != target:
        raise ArgumentError(
            f"the program's code was built for {header['target']}, and this device needs "
            f"{target}: compile it again"
        )
    blobs = [body[:size], *others]
    builds = {None: header["build"], **header["instances"]}
    return {name: decode(build, blobs) for name, build in builds.items()}
