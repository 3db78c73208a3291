"""What a C++ symbol says of a kernel: its name, and its parameters' types."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...support.demangling import demangled

_PLAIN_TYPES = re.compile(r"[\w:<>,*&\[\]() -]*", re.ASCII)  # such text stays one declaration
_HIP_VECTOR = re.compile(r"HIP_vector_type<(unsigned )?(long long|\w+), (\d)u?>")


class Demangled(NamedTuple):
    name: str
    parameters: str | None  # None for a variable, and for extern "C"


def demangle(symbol: str) -> Demangled:
    text = demangled(symbol).replace("(anonymous namespace)::", "")
    if not text.endswith(")"):
        return Demangled(text, None)
    depth = 0
    for start in reversed(range(len(text))):
        depth += (text[start] == ")") - (text[start] == "(")
        if not depth:
            break
    # Only a template's symbol has the return type.
    name, parameters = text[:start].removeprefix("void "), text[start + 1 : -1]
    if not _PLAIN_TYPES.fullmatch(parameters):
        return Demangled(name, None)
    return Demangled(name, _HIP_VECTOR.sub(_vector_name, parameters))


def _vector_name(match: re.Match[str]) -> str:
    return f"{'u' if match[1] else ''}{match[2].replace(' ', '')}{match[3]}"
