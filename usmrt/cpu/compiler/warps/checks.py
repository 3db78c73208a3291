"""Calls of the runtime's checker. Outside check mode, all but `divisor` write nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from .. import hooks
from ..hooks import Hook, Sites
from ..ir.code import PURE, Instruction
from ..ir.layout import stored_bytes
from ..ir.places import Place
from ..ir.text import Value
from .intrinsics import ROOTS, base_and_offset
from .plan import Target
from .values import Values


class Checks:
    def __init__(
        self, values: Values, sites: Sites, target: Target, first_thread: Callable[[], str]
    ) -> None:
        self.is_on = target.is_checked
        self._values = values
        self._code = values.code
        self._sites = sites
        self._target = target
        self._first_thread = first_thread
        self._last_call: tuple[Hook, str] | None = None  # with the block that it is in
        self._numbers: dict[tuple[Instruction, int], int] = {}

    def thread(self, lane: str) -> str:
        """The lane's rank in its block."""
        return self._code.value(
            f"add i32 {self._first_thread()}, {self._code.resize(lane, 64, 32)}"
        )

    def warp_passes(self, access: Instruction) -> str:
        """Judges a regular access by all lanes at once. If false, each must be judged by itself."""
        values, nbytes = self._values, stored_bytes(access.accessed_type)
        row = self._rows.get(access)
        if row is None or len(row) == 1:
            return self._ask(access, nbytes)
        total = sum(stored_bytes(load.accessed_type) for load in row)
        all_pass = values.remembered("row", row[0].value.name, lambda: self._ask(row[0], total))
        return values.either(all_pass, "i1", lambda: "true", lambda: self._ask(access, nbytes))

    @cached_property
    def _rows(self) -> dict[Instruction, list[Instruction]]:
        """Loads that one call can judge together, as those of a loop over a row of a tile.

        They are on one line, all lanes share their addresses, each starts where the last ended,
        and nothing between them writes or orders memory.
        """
        values, rows = self._values, {}
        for block in values.flow.function.blocks.values():
            by_end: dict[tuple[Value, int, Place], list[Instruction]] = {}
            for item in block:
                if item.op != "load" or item.ordering or item.is_volatile:
                    if item.op not in PURE and item.op not in ROOTS:
                        by_end.clear()
                    continue
                nbytes, place = stored_bytes(item.accessed_type), self._sites.places[item.place]
                if values.is_uniform(item.operands[0]) and nbytes % 4 == 0:
                    base, start = base_and_offset(item.operands[0], values.flow.definitions)
                    rows[item] = by_end.pop((base, start, place), [])
                    rows[item].append(item)
                    by_end[base, start + nbytes, place] = rows[item]
        return rows

    def _ask(self, access: Instruction, nbytes: int) -> str:
        values, address = self._values, access.operands[0]
        mask = self._code.resize(values.mask, values.width, 64)
        what = self._describe(access, _kind_of(access)) | nbytes << 40

        def ask() -> str:
            place = f"ptr {values.own(address)}", f"i64 {values.shapes[address].stride}"
            lanes = f"i64 {mask}", f"i32 {self._first_thread()}"
            return self._call("i1", Hook.CHECK_WARP, *place, f"i64 {what}", *lanes)

        return values.either(values.is_regular(address), "i1", ask, lambda: "false")

    def access(self, access: Instruction, lane: str, address: str) -> None:
        if not self.is_on:
            return
        if hooks.releases(access.ordering):
            self._call("void", Hook.PASS_FENCE, f"i32 {self.thread(lane)}", "i32 1")
        nbytes = str(stored_bytes(access.accessed_type))
        self.range(access, _kind_of(access), lane, address, nbytes)

    def range(self, source: Instruction, kind: int, lane: str, address: str, nbytes: str) -> None:
        if self.is_on:
            what, thread = f"i64 {self._describe(source, kind)}", f"i32 {self.thread(lane)}"
            self._call("void", Hook.CHECK_THREAD, f"ptr {address}", f"i64 {nbytes}", what, thread)

    def fence(self, fence: Instruction) -> None:
        if self.is_on and hooks.releases(fence.mode):
            scope = f"i32 {'singlethread' not in fence.mode:d}"

            def write(lane: str, _: list[str]) -> list[str]:
                self._call("void", Hook.PASS_FENCE, f"i32 {self.thread(lane)}", scope)
                return []

            self._values.each_lane([], [], write)

    def add_later(self, address: str, kind: str, value: str) -> None:
        """For an atomic add that has been judged."""
        nbytes = stored_bytes(kind)
        value = self._code.resize(value, 8 * nbytes, 64)
        self._call("void", Hook.ADD_LATER, f"ptr {address}", f"i64 {value}", f"i64 {nbytes}")

    def enter_thread(self, lane: str) -> None:
        if self.is_on:
            self._call("void", Hook.ENTER_THREAD, f"i32 {self.thread(lane)}")

    def reach_barrier(self, barrier: Instruction) -> None:
        if self.is_on:
            file, line = (f"{item.type} {self._first(item)}" for item in barrier.operands[1:])
            thread = self.thread(self._values.first_lane(self._values.mask))
            self._call("void", Hook.REACH_BARRIER, file, line, f"i32 {thread}")

    def pass_barrier(self) -> None:
        if self.is_on:
            self._call("void", Hook.PASS_BARRIER)

    def pass_warp_barrier(self) -> None:
        """Several in a row count as one."""
        if self.is_on and self._last_call != (Hook.PASS_WARP_BARRIER, self._code.here):
            self._call("void", Hook.PASS_WARP_BARRIER, f"i32 {self._first_thread()}")

    def volatile(self) -> None:
        if self._target.orders_volatile and self._values.width == self._target.warp_size:
            self.pass_warp_barrier()

    def divisor(self, division: Instruction) -> None:
        """Ends the launch if it is 0 in a lane that is on."""
        values, code, divisor = self._values, self._code, division.operands[1]
        if values.is_uniform(divisor):
            zeros = values.mask
            is_fine = code.value(f"icmp ne {divisor.type} {values.own(divisor)}, 0")
        else:
            kind = values.wide_type(divisor.type)
            zeros = values.packed(
                code.value(f"icmp eq {kind} {values.wide(divisor)}, zeroinitializer")
            )
            zeros = code.value(f"and {values.mask_type} {zeros}, {values.mask}")
            is_fine = code.value(f"icmp eq {values.mask_type} {zeros}, 0")

        def fail() -> str:
            site, thread = self._describe(division, 0), self.thread(values.first_lane(zeros))
            self._call("void", Hook.FAIL_DIVISION, f"i32 {site}", f"i32 {thread}")
            code.do("unreachable")
            code.start(code.name())
            return ""

        values.either(is_fine, "", lambda: "", fail)

    def _first(self, value: Value) -> str:
        """In the first lane that is on."""
        values = self._values
        if values.is_uniform(value):
            return values.own(value)
        vector = f"{values.wide_type(value.type)} {values.wide(value)}"
        return self._code.value(f"extractelement {vector}, i64 {values.first_lane(values.mask)}")

    def _describe(self, instruction: Instruction, kind: int) -> int:
        if (instruction, kind) not in self._numbers:
            site = self._sites.add(self._sites.places[instruction.place])
            self._numbers[instruction, kind] = site | kind << 32
        return self._numbers[instruction, kind]

    def _call(self, kind: str, hook: Hook, *arguments: str) -> str:
        self._last_call = hook, self._code.here
        function = self._code.value(
            f"load ptr, ptr {hooks.address_of(hook)}, !invariant.load !{{}}"
        )
        return self._code.call(kind, function, *arguments)


def _kind_of(access: Instruction) -> int:
    kind = hooks.access_of(access.op != "load", bool(access.ordering), access.is_volatile)
    return kind | hooks.Access.BLIND * (access.op == "store" or access.mode == "xchg")
