"""The two ways in which the API hands out values: info queries, and lists of handles."""

from __future__ import annotations

import functools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from . import raw, spec
from .handles import Handle
from .spec import Refusal

_CODES = {"ur_bool_t": "B", "uint8_t": "B", "int32_t": "i", "size_t": "Q", "uint64_t": "Q"}


@dataclass(slots=True)
class Query:
    """The last four parameters of every `ur...GetInfo`."""

    property: int
    capacity: int
    value_out: int
    size_out: int

    @classmethod
    def from_words(cls, property: int, capacity: int, value_out: int, size_out: int) -> Self:
        return cls(property, capacity, value_out, size_out)

    def answer(self, enum: str, answers: Mapping[str, Any]) -> None:
        """An answer that is costly, or may fail, is given as a function."""
        capacity, value_out, size_out = self.capacity, self.value_out, self.size_out
        name = spec.name_of(enum, self.property)
        if not value_out and (capacity or not size_out):
            raise Refusal("INVALID_NULL_POINTER", f"there is nowhere to put {name}")
        if name not in answers:
            raise Refusal("UNSUPPORTED_ENUMERATION", f"usmrt does not know {name}")
        value = answers[name]
        data = _encoded(spec.ANSWER_TYPES[enum][name], value() if callable(value) else value)
        if value_out:
            if capacity < (len(data) or 1):
                raise Refusal("INVALID_SIZE", f"{name} has {len(data)} bytes, not {capacity}")
            raw.write(value_out, data)
        if size_out:
            raw.write_word(size_out, len(data))


class Listing(NamedTuple):
    """The last three parameters of `urAdapterGet`, `urPlatformGet` and `urDeviceGet`."""

    capacity: int
    handles_out: int
    count_out: int

    @classmethod
    def from_words(cls, capacity: int, handles_out: int, count_out: int) -> Self:
        if handles_out and not capacity:
            raise Refusal("INVALID_SIZE", "the array for the handles has 0 entries")
        return cls(capacity, handles_out, count_out)

    def answer(self, found: Sequence[Handle]) -> None:
        raw.write_words(self.handles_out, [each.address for each in found[: self.capacity]])
        raw.write_uint32(self.count_out, len(found))


def _encoded(c_type: str, value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if c_type == "char[]":
        return raw.c_string(value)
    enum, number = _format_of(c_type)
    if isinstance(value, str):
        return number.pack(spec.ENUMS[enum][value])
    if isinstance(value, (list, tuple)):
        return b"".join([_encoded(c_type, each) for each in value])
    return number.pack(value.address if isinstance(value, Handle) else value or 0)


@functools.cache
def _format_of(c_type: str) -> tuple[str, struct.Struct]:
    """The enum that it may be, and the layout of one element."""
    element = c_type.partition("[")[0]
    # All that is neither listed nor an address is an enum, a set of flags or a uint32_t.
    code = "Q" if element.endswith(("_handle_t", "*")) else _CODES.get(element, "I")
    return element.removeprefix("ur_").removesuffix("_t"), struct.Struct(code)
