"""Objects that stand for something in a driver, which no other process has."""

from __future__ import annotations

from typing import NoReturn

from ..errors import ArgumentError


def refuse_pickling(handle: object, remedy: str) -> NoReturn:
    raise ArgumentError(
        f"a {type(handle).__name__} cannot be pickled or deep-copied, since it belongs to this "
        f"process's driver; {remedy}"
    )
