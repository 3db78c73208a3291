"""The specification's constants by name, as the headers that the shim was built with give them."""

from __future__ import annotations

from typing import Literal

Revision = Literal["2025", "2026"]
"""Two interfaces call themselves 0.12. oneAPI 2025 sets a kernel's arguments one by one."""

ENUMS: dict[str, dict[str, int]] = {}
"""As in `ENUMS["queue_info"]["EMPTY"]`. Filled when the shim starts the adapter."""

ANSWER_TYPES: dict[str, dict[str, str]] = {}
"""The C type that answers each info query."""

_NAMES: dict[str, dict[int, str]] = {}


class Refusal(Exception):
    """Ends a call with `UR_RESULT_ERROR_<code>`."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def load(enums: dict[str, dict[str, int]], answer_types: dict[str, dict[str, str]]) -> None:
    ENUMS.update(enums)
    ANSWER_TYPES.update(answer_types)
    for enum, values in enums.items():
        _NAMES[enum] = {value: name for name, value in values.items()}


def name_of(enum: str, value: int) -> str:
    if value not in _NAMES[enum]:
        raise Refusal("INVALID_ENUMERATION", f"{value:#x} is no ur_{enum}_t")
    return _NAMES[enum][value]


def flag_names(enum: str, flags: int) -> list[str]:
    if not flags:
        return []
    bits = (1 << bit for bit in range(flags.bit_length()))
    return [name_of(enum, bit) for bit in bits if flags & bit]


def flags(enum: str, *names: str) -> int:
    return sum(ENUMS[enum][name] for name in names)
