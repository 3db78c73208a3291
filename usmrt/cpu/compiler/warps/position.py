"""Where the running warp is in its launch, and the loops that move it on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .. import primitives
from ..ir.code import Instruction
from .builder import Builder
from .flow import Flow
from .intrinsics import ROOTS
from .locals import INTERLEAVED
from .shapes import Grouping, Shapes

# Offsets in a usmrt::Blocks.
_GRID, BLOCK_SIZE_OFFSET, _FIRST, _LAST = 8, 20, 32, 40
_MOST_THREADS = 1024


class Position:
    """The function's parameter is `%blocks`. Making one writes what is needed once in a call."""

    def __init__(self, code: Builder, flow: Flow, shapes: Shapes, warp_size: int) -> None:
        self._code = code
        self._width = width = shapes.width
        self._grouping = shapes.grouping
        self._warp_size = warp_size
        self._is_paused = bool(flow.waits)  # so that each thread needs its own local memory
        roots = [item for item in flow.function if item.op in ROOTS]
        self._axes = {item.number for item in roots if item.mode == primitives.THREAD_INDEX}

        self._grid = self._three(_GRID)
        self._size = x, y, z = self._three(BLOCK_SIZE_OFFSET)
        self._rows = code.value(f"mul i32 {y}, {z}")
        self.threads = code.value(f"mul i32 {x}, {self._rows}")
        self._row_length = x
        if self._grouping == Grouping.RANKS:
            self._row_length, self._rows = self.threads, "1"
        rounded = code.value(f"add i32 {self._row_length}, {width - 1}")
        self._warps_in_row = code.value(f"udiv i32 {rounded}, {width}")
        self.warps = code.value(f"mul i32 {self._warps_in_row}, {self._rows}")
        self._first = code.load("i64", code.offset("%blocks", _FIRST))
        last = code.load("i64", code.offset("%blocks", _LAST))
        self.block_count = code.value(f"sub i64 {last}, {self._first}")

        self._arguments = code.load("ptr", "%blocks")
        self._fixed = {item: self._fixed_part(item) for item in roots}
        self._tables = self._fill_tables() if self._grouping == Grouping.RANKS else {}
        self._block = ["", "", ""]
        self._thread = ["", "", ""]  # of lane 0
        self._row = ""

    @contextmanager
    def each_block(self) -> Iterator[None]:
        code = self._code
        slots, rest = [code.slot("i32") for _ in range(3)], self._first
        for slot, extent in zip(slots, self._grid, strict=True):
            extent = code.resize(extent, 32, 64)
            code.store("i32", code.resize(code.value(f"urem i64 {rest}, {extent}"), 64, 32), slot)
            rest = code.value(f"udiv i64 {rest}, {extent}")
        with code.counting(self.block_count, kind="i64"):
            self._block = [code.load("i32", slot) for slot in slots]
            yield
            carry = "1"
            for slot, index, extent in zip(slots, self._block, self._grid, strict=True):
                carry = self._advance(slot, index, carry, extent)

    @contextmanager
    def each_warp(self, limit: str = "") -> Iterator[str]:
        """Gives the mask of the lanes that have a thread.

        `limit` is the address of an i32 that each warp leaves. Warps that start at that x or beyond
        are skipped.
        """
        code, width = self._code, self._width
        has_rows = self._axes - {0} and self._grouping != Grouping.RANKS
        with (self._flat_loop if has_rows else self._nested_loops)(limit):
            if width == 1 or self._grouping == Grouping.WHOLE_ROWS:
                yield "-1"
                return
            left = code.value(f"sub i32 {self._row_length}, {self._thread[0]}")
            idle = code.call("i32", "@llvm.usub.sat", f"i32 {width}", f"i32 {left}")
            yield code.value(f"lshr i{width} -1, {code.resize(idle, 32, width)}")

    @contextmanager
    def _nested_loops(self, limit: str) -> Iterator[None]:
        code = self._code
        with (
            code.counting(self._rows) as self._row,
            code.counting(self._row_length, self._width, limit=limit) as x,
        ):
            self._thread = [x, "", ""]
            yield

    @contextmanager
    def _flat_loop(self, limit: str) -> Iterator[None]:
        """A row is often one warp, and it would not pay to move work out of a loop over it."""
        code, top, after = self._code, self._code.name(), self._code.name()
        slots = [code.slot("i32") for _ in range(4)]
        for slot in slots:
            code.store("i32", "0", slot)
        code.fall_into(top)
        x, y, z, self._row = (code.load("i32", slot) for slot in slots)
        self._thread = [x, y, z]
        yield
        end = self._row_length
        if limit:
            end = code.call("i32", "@llvm.umin", f"i32 {end}", f"i32 {code.load('i32', limit)}")
        row_ends = self._advance(slots[0], x, self._width, end)
        plane_ends = self._advance(slots[1], y, row_ends, self._size[1])
        code.store("i32", code.value(f"add i32 {z}, {plane_ends}"), slots[2])
        row = code.value(f"add i32 {self._row}, {row_ends}")
        code.store("i32", row, slots[3])
        code.branch(code.value(f"icmp ult i32 {row}, {self._rows}"), top, after)
        code.start(after)

    def _advance(self, slot: str, index: str, step: str | int, end: str) -> str:
        """Gives 1 if the index starts again at 0, else 0."""
        code = self._code
        following = code.value(f"add i32 {index}, {step}")
        wraps = code.value(f"icmp uge i32 {following}, {end}")
        code.store("i32", code.value(f"select i1 {wraps}, i32 0, i32 {following}"), slot)
        return code.resize(wraps, 1, 32)

    def first_thread(self) -> str:
        """The rank of lane 0 in its block."""
        start = self._code.value(f"mul i32 {self._row}, {self._row_length}")
        return self._code.value(f"add i32 {start}, {self._thread[0]}")

    def warp(self) -> str:
        code = self._code
        start = code.value(f"mul i32 {self._row}, {self._warps_in_row}")
        return code.value(
            f"add i32 {start}, {code.value(f'udiv i32 {self._thread[0]}, {self._width}')}"
        )

    def root(self, root: Instruction) -> str:
        code = self._code
        if root.op == "lane":
            if self._width > 1:
                return "0"
            return code.value(f"urem i32 {self.first_thread()}, {self._warp_size}")
        if root.op == "local" and self._is_paused:
            is_interleaved = root.mode == INTERLEAVED
            owner = code.resize(self.warp() if is_interleaved else self.first_thread(), 32, 64)
            start = code.value(f"mul i64 {owner}, {root.number * self._width**is_interleaved}")
            return code.offset(self._fixed[root], start)
        if root.op != "index":
            return self._fixed[root]
        if root.mode == primitives.THREAD_INDEX and self._tables:
            start = code.value(
                f"getelementptr i32, ptr {self._tables[root.number]}, i32 {self._thread[0]}"
            )
            return code.load(f"<{self._width} x i32>", start)
        indices = (self._thread, self._block, self._size, self._grid)
        return indices[primitives.INDICES.index(root.mode)][root.number]

    def set_indices(self, rank: str) -> None:
        """Sets the variables from which a function that was not inlined reads its indices."""
        code = self._code
        indices = (self._unflattened(rank), self._block, self._size, self._grid)
        for name, components in zip(primitives.INDICES, indices, strict=True):
            variable = code.call("ptr", "@llvm.threadlocal.address", f"ptr {name}")
            for axis, component in enumerate(components):
                code.store("i32", component, code.offset(variable, 4 * axis))

    def _three(self, offset: int) -> list[str]:
        code = self._code
        return [code.load("i32", code.offset("%blocks", offset + 4 * axis)) for axis in range(3)]

    def _fixed_part(self, root: Instruction) -> str:
        code = self._code
        if root.op == "argument":
            return code.load(root.value.type, code.offset(self._arguments, root.number))
        if root.op == "arguments":
            return self._arguments
        if root.op == "shared":
            # LLVM must not know its size, since idle lanes use the margins around it.
            address = code.call("ptr", "@llvm.threadlocal.address", f"ptr {root.mode}")
            return code.value(f'call ptr asm "", "=r,0"(ptr {address}) memory(none) nounwind')
        if root.op != "local":
            return ""
        count = str(self._width)
        if self._is_paused and root.mode == INTERLEAVED:
            count = code.value(f"mul i32 {self.warps}, {self._width}")
        elif self._is_paused:
            count = code.value(f"add i32 {self.threads}, {self._width}")  # idle lanes have some too
        return code.value(
            f"alloca [{root.number} x i8], i32 {count}, align {max(64, root.alignment)}"
        )

    def _unflattened(self, rank: str) -> list[str]:
        code, (x, y, _) = self._code, self._size
        row = code.value(f"udiv i32 {rank}, {x}")
        parts = f"urem i32 {rank}, {x}", f"urem i32 {row}, {y}", f"udiv i32 {row}, {y}"
        return [code.value(part) for part in parts]

    def _fill_tables(self) -> dict[int, str]:
        """Each thread's index, by its rank."""
        code = self._code
        tables = {axis: code.slot(f"[{_MOST_THREADS} x i32]") for axis in sorted(self._axes)}
        with code.counting(code.value(f"mul i32 {self.warps}, {self._width}")) as rank:
            index = self._unflattened(rank)
            for axis, table in tables.items():
                code.store(
                    "i32", index[axis], code.value(f"getelementptr i32, ptr {table}, i32 {rank}")
                )
        return tables
