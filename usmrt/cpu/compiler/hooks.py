"""The functions of the runtime library that compiled code calls. runtime/hooks.h lists the same."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

from .ir.places import Place, Places

TABLE = "@usmrt_hooks"

_FIRST_SITE = 1 << 24  # beyond any module's code, whose addresses share the manifest's line table


class Hook(IntEnum):
    CHECK_THREAD = 0
    CHECK_WARP = 1
    REACH_BARRIER = 2
    PASS_BARRIER = 3
    PASS_WARP_BARRIER = 4
    PASS_FENCE = 5
    ENTER_THREAD = 6
    FAIL_DIVISION = 7
    KEEP_IN_STEP = 8
    POLL = 9
    ADD_LATER = 10


class Access(IntEnum):
    """As in abi.h, with two flags."""

    READ = 0
    WRITE = 1
    ATOMIC_READ = 2
    ATOMIC_WRITE = 3
    VOLATILE = 4
    BLIND = 8  # what is there is only moved or replaced, so it need not have been written


def access_of(is_write: bool, is_atomic: bool, is_volatile: bool) -> int:
    return Access.WRITE * is_write + Access.ATOMIC_READ * is_atomic + Access.VOLATILE * is_volatile


def releases(ordering: str) -> bool:
    """Whether a fence or an atomic hands what came before it to another thread."""
    return any(word in ordering for word in ("release", "acq_rel", "seq_cst"))


def address_of(hook: Hook) -> str:
    return f"getelementptr (ptr, ptr {TABLE}, i64 {hook:d})"


def definitions() -> list[str]:
    """The runtime fills the table, but only after the module's constructors have run."""
    entries = ", ".join(["ptr @usmrt_no_hook"] * len(Hook))
    return [
        f"{TABLE} = protected global [{len(Hook)} x ptr] [{entries}]",
        "define internal void @usmrt_no_hook() {\n  ret void\n}",
    ]


class Sites:
    """Numbers the places in the code from which a mistake may be reported."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._sites: list[Place] = []

    def add(self, place: Place) -> int:
        """The runtime takes the number for the offset of an instruction in the module."""
        self._sites.append(place)
        return _FIRST_SITE + 4 * len(self._sites)  # like a return address, just after it

    def __iter__(self) -> Iterator[tuple[int, Place]]:
        return ((_FIRST_SITE + 4 * index, place) for index, place in enumerate(self._sites))
