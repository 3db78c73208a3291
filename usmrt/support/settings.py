"""Options that come from an argument or, failing that, from the environment."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Sequence
from typing import Any

from ..errors import ArgumentError

_SWITCHES = {"1": True, "true": True, "on": True, "yes": True}
_SWITCHES |= {"0": False, "false": False, "off": False, "no": False}
_UNIT_SHIFTS = {"": 0, "k": 10, "m": 20, "g": 30}


def text(variable: str) -> str | None:
    """The variable's value. An empty one counts as unset."""
    return os.environ.get(variable, "").strip() or None


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ArgumentError(f"{name} must be one of {listed}, not {value!r}")
    return value


def switch(variable: str) -> bool:
    value = text(variable) or "0"
    if value.lower() not in _SWITCHES:
        raise ArgumentError(f"{variable} must be 0 or 1, not {value!r}")
    return _SWITCHES[value.lower()]


def byte_count(name: str, value: Any) -> int:
    """A positive size, from an integer or from text such as "512M"."""
    count = 0
    if isinstance(value, str):
        if match := re.fullmatch(r"([0-9]{1,19})\s*([kmg]?)(?:i?b)?", value.lower()):
            count = int(match[1]) << _UNIT_SHIFTS[match[2]]
    elif hasattr(value, "__index__") and not isinstance(value, bool):
        count = operator.index(value)
    if not 0 < count < 2**63:
        raise ArgumentError(f"{name} must be a positive size such as 512M, not {value!r}")
    return count
