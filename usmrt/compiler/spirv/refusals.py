"""Why a module or one of its kernels does not build."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ...errors import CompileError


class Malformed(CompileError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"malformed SPIR-V: {problem}")


class Unserved(CompileError):
    """Valid SPIR-V that usmrt does not translate. Other kernels of the module may still run."""


# What code that trusts an operand's presence, kind or size raises when the module lies about it.
WRONG_OPERANDS = (LookupError, ValueError, ArithmeticError)


def wrong_operands(op: str, position: int) -> Malformed:
    return Malformed(f"Op{op} at byte {4 * position:,} has wrong operands")


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except WRONG_OPERANDS as error:
        raise Malformed(f"cannot read {what} ({error!r})") from None
    except RecursionError:
        raise Unserved(f"{what} has types or constants that are nested too deeply") from None
