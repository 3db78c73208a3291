"""`printf` and `assert`."""

from __future__ import annotations

import re

from ..instructions import Instruction
from ..statics import constant_text
from ..writer import Operation, Scalar, Writer, components, string_literal

_CONVERSION = re.compile(
    r"%%|%(?P<flags>[-+ #0]*[\d*]*(?:\.[\d*]*)?)(?:v\d+)?(?P<length>hh|hl|ll|[hlzjtL])?"
    r"(?P<letter>[diouxXfFeEgGaAcsp])"
)
_NARROW = {"hh": 8, "h": 16}


def _passed(value: Scalar, letter: str = "d", length: str | None = None) -> str:
    """As C's default promotions would leave it."""
    if value.type.kind == "float":
        return format(value, "double")
    if value.type.kind == "pointer":
        return value.text
    sign = "i" if letter in "di" else "u"
    bits = min(value.type.bits, _NARROW.get(length or "", 64))
    return f"({sign}{max(bits, 32)})({sign}{bits}){value.text}"


def _printf(writer: Writer, call: Instruction) -> None:
    """HIP lacks OpenCL's vector conversions, so each becomes one for every component."""
    pattern, *args = call.args
    remaining = [components(writer, arg) for arg in args]
    passed: list[str] = []

    def expand(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return match[0]
        if len(remaining) <= (stars := match["flags"].count("*")):
            return "%" + match[0]  # there is no argument for it, so it is shown as it is
        widths = [_passed(remaining.pop(0)[0]) for _ in range(stars)]
        parts = remaining.pop(0)
        for part in parts:
            passed.extend([*widths, _passed(part, match["letter"], match["length"])])
        is_long = parts[0].type.kind == "int" and parts[0].type.size == 8
        is_long &= match["letter"] in "diouxX" and match["length"] not in _NARROW
        return ",".join([f"%{match['flags']}{'ll' * is_long}{match['letter']}"] * len(parts))

    if (text := constant_text(pattern)) is None:
        first = writer.value(pattern)
        passed = [_passed(part) for parts in remaining for part in parts]
    else:
        first = string_literal(_CONVERSION.sub(expand, text).encode("latin-1"))
    writer.emit(f"printf({', '.join([first, *passed])}); {call.name} = 0;")


def _assert(writer: Writer, call: Instruction) -> None:
    condition, file, line, function = map(writer.value, call.args[:4])
    writer.emit(f"fail_assertion({condition}, {file}, {line}, {function});")


OPERATIONS: dict[str, Operation] = {"cl.printf": _printf, "Assert": _assert}
