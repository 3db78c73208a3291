"""AMD's code objects, version 3 and later, and the bundles that `hipcc --genco` puts them in."""

from __future__ import annotations

import io
import re
import struct
from typing import Any

from ...errors import ArgumentError
from ...support.elf import OBJECT, Elf, piece
from .contents import Contents, wrong_target

MACHINE = 224
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_BUNDLE_MAGIC = b"CCOB"

_METADATA_NOTE = 32
# The processors that run a generic target. Its name does not say: gfx90a is not in gfx9-generic.
_GENERIC_TARGETS = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9(4.|50)",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11[05].",
    "gfx12-generic": "gfx120.",
    "gfx12-5-generic": "gfx125.",
}
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}


def read_code_object(elf: Elf, architecture: str) -> Contents:
    notes = [_unpack(io.BytesIO(note)) for note in elf.notes(b"AMDGPU", _METADATA_NOTE)]
    if not notes:
        raise ArgumentError("the code object has no metadata: it is unlinked, or of version 2")
    # Version 3 names no target, so only the driver can judge it.
    target = _target_of(dict(notes[0]).get("amdhsa.target", ""))
    if not architecture.startswith("gfx") or (target and not _can_run(target, architecture)):
        raise wrong_target([target or "an AMD GPU"], architecture)
    kernels = {
        str(kernel[".name"]): tuple(
            (int(argument[".offset"]), int(argument[".size"]))
            for argument in dict(kernel).get(".args", ())
            if not str(argument[".value_kind"]).startswith("hidden")
        )
        for note in notes
        for kernel in note["amdhsa.kernels"]
    }
    variables = {
        symbol.name: symbol.size
        for symbol in elf.definitions
        if symbol.kind == OBJECT and not symbol.name.endswith(".kd")  # a kernel's descriptor
    }
    return Contents(elf.data, kernels, variables)


def choose_from_bundle(data: bytes, architecture: str) -> bytes:
    at = len(BUNDLE_MAGIC) + 8
    objects = {}
    for _ in range(int.from_bytes(piece(data, at - 8, 8, "its header"), "little")):
        offset, size, name_size = struct.unpack("<QQQ", piece(data, at, 24, "its header"))
        name = piece(data, at + 24, name_size, "its header").decode(errors="replace")
        if target := _target_of(name):
            objects[target] = piece(data, offset, size, f"the code for {target}")
        at += 24 + name_size
    fitting = [target for target in objects if _can_run(target, architecture)]
    if not fitting:
        raise wrong_target(list(objects), architecture)
    return objects[min(fitting, key=lambda target: "generic" in target)]


def _target_of(triple: object) -> str:
    """The end of a name such as `amdgcn-amd-amdhsa--gfx90a:xnack-`, from `gfx` on."""
    _, prefix, rest = str(triple).partition("gfx")
    return prefix + rest


def _can_run(target: str, architecture: str) -> bool:
    """A mode that the target leaves out may be either."""
    (processor, *modes), (actual, *actual_modes) = target.split(":"), architecture.split(":")
    runs_on = _GENERIC_TARGETS.get(processor, re.escape(processor))
    return bool(re.fullmatch(runs_on, actual)) and set(modes) <= set(actual_modes)


def _unpack(stream: io.BytesIO) -> Any:
    """One MessagePack value, of the kinds that the metadata uses."""

    def number(size: int, signed: bool = False) -> int:
        return int.from_bytes(piece(stream.read(size), 0, size, "its metadata"), signed=signed)

    tag = number(1)
    if tag < 0x80 or tag >= 0xE0:
        return tag if tag < 0x80 else tag - 0x100
    if 0xCC <= tag <= 0xD3:
        return number(1 << (tag - 0xCC) % 4, signed=tag >= 0xD0)
    if tag < 0x90 or tag in (0xDE, 0xDF):
        count = tag & 15 if tag < 0x90 else number(2 << tag - 0xDE)
        return {_unpack(stream): _unpack(stream) for _ in range(count)}
    if tag < 0xA0 or tag in (0xDC, 0xDD):
        return [_unpack(stream) for _ in range(tag & 15 if tag < 0xA0 else number(2 << tag - 0xDC))]
    if tag < 0xC0 or 0xD9 <= tag <= 0xDB:
        return stream.read(tag & 31 if tag < 0xC0 else number(1 << tag - 0xD9)).decode()
    return _CONSTANTS[tag]
