"""Cubins, PTX and fatbins. NVIDIA documents only PTX; the rest is as nvcc 13.0 writes it."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import ArgumentError
from ...support.elf import FUNCTION, OBJECT, Elf, piece
from .contents import Contents, Slots, wrong_target

MACHINE = 190
FATBIN_MAGIC = b"\x50\xed\x55\xba"

_IS_KERNEL = 0x10  # in a symbol's "other" byte
_SIZED_RECORD = 4  # the other formats of record hold their value in place of a size
_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTANDARD = 0x2000, 0x8000
_MAX_EXPANDED_BYTES = 1 << 31

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?")
_TYPED_NAME = r"\.[busf](?P<bits>8|16|32|64|128)\b[^,;=]*?(?P<name>[\w$%]+)\s*(?:\[(?P<n>\d+)\])?"
_ALIGNMENT = r"(?:\.align\s+(?P<alignment>\d+)\s+)?"
_PTX_PARAMETER = re.compile(rf"\s*\.param\s+{_ALIGNMENT}{_TYPED_NAME}\s*")
_PTX_VARIABLE = re.compile(rf"(?<!\S)\.(?:global|const)\s+{_ALIGNMENT}{_TYPED_NAME}\s*[=;]")


class _Entry(NamedTuple):
    version: int  # 90 for sm_90
    kind: int
    flags: int
    payload: bytes
    expanded_size: int


def read_cubin(elf: Elf, architecture: str) -> Contents:
    version = (elf.flags >> 8 if elf.abi_version >= 8 else elf.flags) & 0xFF
    if not _can_run(_CUBIN, version, architecture):
        raise wrong_target([f"sm_{version}"], architecture)
    symbols = elf.definitions
    kernels = {
        symbol.name: _slots(elf.contents(elf.sections_by_name[f".nv.info.{symbol.name}"]))
        for symbol in symbols
        if symbol.kind == FUNCTION and symbol.other & _IS_KERNEL
    }
    return Contents(elf.data, kernels, {s.name: s.size for s in symbols if s.kind == OBJECT})


def is_ptx(data: bytes) -> bool:
    return re.search(rb"^\s*\.version\s+\d", data[:65536], re.MULTILINE) is not None


def read_ptx(data: bytes, architecture: str) -> Contents:
    data = data.partition(b"\0")[0]
    text = _COMMENT_OR_STRING.sub(" ", data.decode(errors="replace"))
    target = re.search(r"\.target\s+sm_(\d+)", text)
    if not target or text.count("{") != text.count("}") or not _is_finished(text):
        raise ArgumentError(f"the PTX is cut short: it ends in {text.strip()[-40:]!r}")
    if not _can_run(_PTX, int(target[1]), architecture):
        raise wrong_target([f"compute_{target[1]}"], architecture)
    kernels = {match[1]: _ptx_slots(match[2] or "") for match in _ENTRY.finditer(text)}
    variables = {match["name"]: _ptx_size(match) for match in _PTX_VARIABLE.finditer(text)}
    return Contents(data + b"\0", kernels, variables)


def choose_from_fatbin(data: bytes, architecture: str) -> bytes:
    """As the driver does: the newest cubin that the device runs, or else the newest PTX."""
    entries = list(_fatbin_entries(data))
    fitting = [entry for entry in entries if _can_run(entry.kind, entry.version, architecture)]
    if not fitting:
        names = [f"{'sm' if each.kind == _CUBIN else 'compute'}_{each.version}" for each in entries]
        raise wrong_target(names, architecture)
    entry = max(fitting, key=lambda entry: (entry.kind == _CUBIN, entry.version))
    if entry.flags & _LZ4:
        raise ArgumentError("the fatbin is compressed with LZ4: build it with nvcc --no-compress")
    return _expanded(entry) if entry.flags & _ZSTANDARD else entry.payload


def _can_run(kind: int, version: int, architecture: str) -> bool:
    match = re.fullmatch(r"sm_(\d+)", architecture)
    if match is None or version > int(match[1]):
        return False
    return kind == _PTX or (kind == _CUBIN and version // 10 == int(match[1]) // 10)


def _slots(records: bytes) -> Slots:
    slots, at = {}, 0
    while at < len(records):
        form, attribute, size = struct.unpack_from("<BBH", records, at)
        if form == _SIZED_RECORD and attribute in (_PARAMETER, _LARGE_PARAMETER):
            ordinal, offset, bits = struct.unpack_from("<4xHHI", records, at + 4)
            slots[ordinal] = (offset, bits >> 18 if attribute == _PARAMETER else bits & 0xFFFF)
        at += 4 + size * (form == _SIZED_RECORD)
    return tuple(slots[ordinal] for ordinal in range(len(slots)))


def _is_finished(text: str) -> bool:
    """Nothing but the directives of debug information may follow the last statement."""
    rest = text[max(text.rfind("}"), text.rfind(";")) + 1 :]
    is_debug = (line.split()[0] == ".file" for line in rest.splitlines() if line.strip())
    return rest != text and all(is_debug)


def _ptx_slots(parameters: str) -> Slots:
    slots, end = [], 0
    for parameter in filter(str.strip, parameters.split(",")):
        if (match := _PTX_PARAMETER.fullmatch(parameter)) is None:
            raise ArgumentError(f"cannot read the PTX parameter {parameter.strip()[:80]!r}")
        offset = end + -end % (int(match["alignment"] or 0) or int(match["bits"]) // 8)
        slots.append((offset, _ptx_size(match)))
        end = sum(slots[-1])
    return tuple(slots)


def _ptx_size(match: re.Match[str]) -> int:
    return int(match["bits"]) // 8 * int(match["n"] or 1)


def _fatbin_entries(data: bytes) -> Iterator[_Entry]:
    at, size = struct.unpack_from("<6xHQ", piece(data, 0, 16, "its header"))
    data = piece(data, 0, at + size, "its last entry")
    while at < len(data):
        header = piece(data, at, 64, "an entry's header")
        kind, header_size, size, packed_size = struct.unpack_from("<H2xIQI", header)
        version, flags, expanded_size = struct.unpack_from("<I8xQ8xQ", header, 28)
        if header_size < len(header):
            raise ArgumentError(f"the fatbin is damaged: a header has {header_size} bytes")
        payload = piece(data, at + header_size, size, "an entry")
        yield _Entry(version, kind, flags, payload[: packed_size or size], expanded_size)
        at += header_size + size


def _expanded(entry: _Entry) -> bytes:
    try:
        decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    except OSError:
        raise ArgumentError(
            "the fatbin is compressed, and libzstd.so.1 was not found: install it, or build "
            "with nvcc --no-compress"
        ) from None
    decompress.restype = ctypes.c_size_t
    decompress.argtypes = (ctypes.c_char_p, ctypes.c_size_t) * 2
    result = ctypes.create_string_buffer(entry.expanded_size % _MAX_EXPANDED_BYTES)
    size = decompress(result, len(result), entry.payload, len(entry.payload))
    if size != entry.expanded_size:
        raise ArgumentError("the fatbin is damaged: an entry does not decompress")
    return result.raw
