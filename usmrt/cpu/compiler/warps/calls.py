"""Calls that were not inlined. Each lane makes its own, as a thread would."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..callees import Callees
from ..hooks import Access
from ..ir.code import Instruction
from ..ir.layout import Layout, is_vector
from .checks import Checks
from .values import Values


class Calls:
    def __init__(
        self,
        values: Values,
        checks: Checks,
        layout: Layout,
        callees: Callees,
        set_indices: Callable[[str], None],
    ) -> None:
        """`set_indices` writes code that shows a callee the thread of a given rank."""
        self._values = values
        self._code = values.code
        self._checks = checks
        self._layout = layout
        self._callees = callees
        self._set_indices = set_indices

    def call(self, call: Instruction) -> list[str]:
        """Gives the scalars of the result, each in the form of a `result` instruction."""
        signature = call.signature
        assert signature is not None
        members = [] if signature.result == "void" else self._layout.scalars(signature.result)

        def write(lane: str, operands: list[str]) -> list[str]:
            self._announce(call, lane, operands)
            scalars = iter(operands[1:])
            arguments = [
                f"{item.type} {item.attributes}{self._assembled(item.type, scalars)}"
                for item in signature.arguments
            ]
            kind = f"{signature.convention} {signature.result} {signature.variadic_type}".strip()
            text = f"call {kind} {operands[0]}({', '.join(arguments)})"
            if not members:
                self._code.do(text)
                return []
            return list(self._taken_apart(signature.result, self._code.value(text)))

        return self._values.each_lane(call.operands, [member.type for member in members], write)

    def _announce(self, call: Instruction, lane: str, operands: list[str]) -> None:
        checks, callee = self._checks, operands[0]
        if callee.startswith(("@llvm.memcpy", "@llvm.memmove", "@llvm.memset")):
            length = self._code.resize(operands[3], int(call.operands[3].type[1:]), 64)
            if call.operands[2].type == "ptr":
                checks.range(call, Access.READ | Access.BLIND, lane, operands[2], length)
            checks.range(call, Access.WRITE, lane, operands[1], length)
        elif not callee.startswith(("@llvm.", "asm ")):
            checks.enter_thread(lane)
            if self._callees.of(call).uses_indices:
                self._set_indices(checks.thread(lane))

    def _assembled(self, kind: str, scalars: Iterator[str]) -> str:
        if self._layout.is_scalar(kind):
            return next(scalars)
        whole = "undef"
        for index, member in enumerate(self._layout.members(kind)):
            part = f"{member.type} {self._assembled(member.type, scalars)}"
            op, at = (
                ("insertelement", f"i32 {index}") if is_vector(kind) else ("insertvalue", index)
            )
            whole = self._code.value(f"{op} {kind} {whole}, {part}, {at}")
        return whole

    def _taken_apart(self, kind: str, whole: str) -> Iterator[str]:
        if self._layout.is_scalar(kind):
            yield whole
            return
        for index, member in enumerate(self._layout.members(kind)):
            op, at = (
                ("extractelement", f"i32 {index}") if is_vector(kind) else ("extractvalue", index)
            )
            yield from self._taken_apart(
                member.type, self._code.value(f"{op} {kind} {whole}, {at}")
            )
