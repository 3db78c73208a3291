"""The values of the block that is being written, in whichever form an instruction needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from ..ir.code import BINARY, CASTS, EXTENSIONS, Instruction
from ..ir.layout import bits
from ..ir.text import Value
from .builder import LIKELY, ROLLED, Builder, constants
from .flow import Flow
from .homes import Homes
from .intrinsics import ROOTS
from .shapes import Kind, Shapes

_SCALAR_SECOND = {"abs": "false", "ctlz": "false", "cttz": "false", "is.fpclass": None}


class Sources(Protocol):
    """Where values come from that the block does not define."""

    def fetch(self, value: Value) -> str: ...

    def compute(self, instruction: Instruction) -> str: ...

    def compute_vector(self, instruction: Instruction) -> str: ...


class Values:
    """Each value has its own form, as its shape says. `vector` makes any of them a vector."""

    def __init__(
        self,
        code: Builder,
        flow: Flow,
        shapes: Shapes,
        homes: Homes,
        sources: Sources,
        features: frozenset[str],
    ) -> None:
        self._has_mask_registers = "avx512bw" in features
        self.code = code
        self.flow = flow
        self.shapes = shapes
        self.width = shapes.width
        self.mask_type = f"i{self.width}"
        self.mask = "-1"  # the lanes that are switched on: at least one
        self._homes = homes
        self._sources = sources
        self._known: dict[tuple[str, str], str] = {}
        self._scratch: dict[tuple[str, int], str] = {}

    def begin_block(self, mask: str, may_be_full: bool = True) -> None:
        self.mask = mask
        self._known = {} if may_be_full else {("full", mask): "false"}

    def define(self, value: Value, text: str) -> None:
        self._known["own", value.name] = text

    def remembered(self, form: str, key: str, make: Callable[[], str]) -> str:
        if (form, key) not in self._known:
            text = make()
            self._known[form, key] = text
        return self._known[form, key]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: what it computes is forgotten afterwards."""
        known = dict(self._known)
        yield
        self._known = known

    def either(
        self, condition: str, kind: str, likely: Callable[[], str], otherwise: Callable[[], str]
    ) -> str:
        """Branches. `kind` is the type of both sides' results, or empty if they have none."""
        if condition == "true":
            return likely()
        if condition == "false":
            return otherwise()
        code = self.code
        sides, end, incoming = (code.name(), code.name()), code.name(), []
        code.branch(condition, *sides, LIKELY)
        for label, write in zip(sides, (likely, otherwise), strict=True):
            code.start(label)
            with self.scope():
                result = write()
            incoming.append(f"[{result}, {code.here}]")
            code.jump(end)
        code.start(end)
        return code.value(f"phi {kind} {', '.join(incoming)}") if kind else ""

    # Forms

    def is_uniform(self, value: Value) -> bool:
        return self.shapes[value].kind == Kind.UNIFORM

    def vector_type(self, kind: str) -> str:
        return self.mask_type if kind == "i1" else self.wide_type(kind)

    def wide_type(self, kind: str) -> str:
        return f"<{self.width} x {kind}>"

    def own_type(self, value: Value) -> str:
        is_varying = self.shapes[value].kind == Kind.VARYING
        return self.vector_type(value.type) if is_varying else value.type

    def own(self, value: Value) -> str:
        source = self.flow.definitions.get(value.name)
        if source is None:
            return value.name
        if value.name in self._homes.recomputed:
            return self.remembered("own", value.name, lambda: self._sources.compute(source))
        return self.remembered("own", value.name, lambda: self._sources.fetch(value))

    def vector(self, value: Value) -> str:
        if self.shapes[value].kind == Kind.VARYING:
            return self.own(value)
        return self.remembered("vector", str(value), lambda: self._spread(value))

    def wide(self, value: Value) -> str:
        """As `vector`, but of LLVM's vector type for i1 too."""
        return self.booleans(self.vector(value)) if value.type == "i1" else self.vector(value)

    def booleans(self, mask: str) -> str:
        return self.remembered("booleans", mask, lambda: self._unpacked(mask))

    def _unpacked(self, mask: str) -> str:
        code, count = self.code, min(self.width, 32)
        if self._has_mask_registers:
            return code.value(f"bitcast {self.mask_type} {mask} to {self.wide_type('i1')}")
        # Without those, LLVM would make of a cast two instructions for each lane.
        words, lane_bits, halves = f"<{count} x i32>", [1 << lane for lane in range(count)], []
        for shift in range(0, self.width, count):
            word = code.resize(code.value(f"lshr {self.mask_type} {mask}, {shift}"), self.width, 32)
            spread = code.splat("i32", word, count)
            own = code.value(f"and {words} {spread}, {constants('i32', lane_bits)}")
            halves.append(code.value(f"icmp eq {words} {own}, {constants('i32', lane_bits)}"))
        return code.joined("i1", count, halves)

    def packed(self, booleans: str) -> str:
        mask = self.code.value(f"bitcast {self.wide_type('i1')} {booleans} to {self.mask_type}")
        self._known["booleans", mask] = booleans
        return mask

    def blend(self, kind: str, mask: str, chosen: str, other: str) -> str:
        """Of two vectors of `kind`."""
        code, vector = self.code, self.vector_type(kind)
        if mask == "-1":
            return chosen
        if kind != "i1":
            condition = f"{self.wide_type('i1')} {self.booleans(mask)}"
            return code.value(f"select {condition}, {vector} {chosen}, {vector} {other}")
        rest = code.value(f"and {vector} {other}, {code.value(f'xor {vector} {mask}, -1')}")
        return code.value(f"or {vector} {code.value(f'and {vector} {chosen}, {mask}')}, {rest}")

    def is_full(self) -> str:
        text = f"icmp eq {self.mask_type} {self.mask}, -1"
        return (
            "true"
            if self.mask == "-1"
            else self.remembered("full", self.mask, lambda: self.code.value(text))
        )

    def first_lane(self, mask: str) -> str:
        """As an i64."""
        lane = self.code.call(self.mask_type, "@llvm.cttz", f"{self.mask_type} {mask}", "i1 true")
        return self.code.resize(lane, self.width, 64)

    def _spread(self, value: Value) -> str:
        code, shape = self.code, self.shapes[value]
        if value.type == "i1":
            return code.value(f"sext i1 {self.own(value)} to {self.mask_type}")
        if shape.doubt:
            return self._sources.compute_vector(self.flow.definitions[value.name])
        start = code.splat(value.type, self.own(value), self.width)
        if not shape.stride:
            return start
        kind = "i64" if value.type == "ptr" else value.type
        steps = constants(kind, [lane * shape.stride for lane in range(self.width)])
        if value.type == "ptr":
            pointers = self.wide_type("ptr")
            return code.value(
                f"getelementptr i8, {pointers} {start}, {self.wide_type(kind)} {steps}"
            )
        return code.value(f"add {self.wide_type(kind)} {start}, {steps}")

    def is_regular(self, value: Value) -> str:
        """Whether a value that is not varying is as its shape says, in every lane."""
        if not self.shapes[value].doubt:
            return "true"
        return self.remembered("regular", value.name, lambda: self._does_not_wrap(value))

    def _does_not_wrap(self, value: Value) -> str:
        source = self.flow.definitions[value.name]
        conditions = [self.is_regular(operand) for operand in source.operands]
        if source.op in EXTENSIONS:
            conditions.append(self.stays_in_range(source.operands[0], source.op == "sext"))
        return self.code.all_of(*conditions)

    def stays_in_range(self, value: Value, is_signed: bool) -> str:
        """Whether an affine integer gets from its first lane to its last without wrapping."""
        shape = self.shapes[value]
        if self.shapes.is_separable(shape):
            return "true"
        span, lowest = shape.stride * (self.width - 1), -(is_signed << bits(value.type) - 1)
        highest = lowest + (1 << bits(value.type)) - 1
        test, limit = ("le", highest - span) if span > 0 else ("ge", lowest - span)
        sign = "s" if is_signed else "u"
        return self.code.value(f"icmp {sign}{test} {value.type} {self.own(value)}, {limit}")

    # Pure operations

    def apply(self, instruction: Instruction, operands: Sequence[str], is_wide: bool) -> str:
        """The instruction as it is, on scalars or on LLVM's vectors."""
        code, op, mode = self.code, instruction.op, instruction.mode
        widen: Callable[[str], str] = self.wide_type if is_wide else str
        kind = widen(instruction.value.type)
        kinds = [widen(operand.type) for operand in instruction.operands]
        listed = [f"{kind} {operand}" for kind, operand in zip(kinds, operands, strict=True)]
        if op in BINARY or op in ("icmp", "fcmp"):
            text = f"{op} {mode} {listed[0]}, {operands[1]}"
        elif op in CASTS:
            text = f"{op} {listed[0]} to {kind}"
        elif op == "offset":
            text = f"getelementptr i8, {', '.join(listed)}"
        elif op == "maths":
            callee = f"@{mode}{'f' * (kind == 'float')}"
            code.support[callee] = f"declare {kind} {callee}({', '.join(kinds)})"
            text = f"call {kind} {callee}({', '.join(listed)})"
        elif op == "intrinsic":
            if mode in _SCALAR_SECOND:
                second = instruction.operands[1]
                listed[1] = f"{second.type} {_SCALAR_SECOND[mode] or second.name}"
            text = f"call {kind} @llvm.{mode}({', '.join(listed)})"
        else:
            text = f"{op} {mode} {', '.join(listed)}"
        result = code.value(text)
        is_shift = op in ("shl", "lshr", "ashr") and instruction.operands[1].integer is None
        return code.value(f"freeze {kind} {result}") if is_shift or op[:4] == "fpto" else result

    # One lane at a time

    def each_lane(
        self,
        operands: Sequence[Value],
        kinds: Sequence[str],
        write: Callable[[str, list[str]], Sequence[str]],
    ) -> list[str]:
        """A loop over the lanes that are on, in order.

        `write` takes the lane, an i64, and its operands, and gives scalars of `kinds`. They are
        returned as vectors, or as they are if the width is 1.
        """
        code, mask_type = self.code, self.mask_type
        if self.width == 1:
            return list(write("0", [self.own(operand) for operand in operands]))
        spilled: dict[str, str] = {}
        for operand in operands:
            self._prepare(operand, spilled)
        buffers = [self.scratch(_in_memory(kind), -1 - at) for at, kind in enumerate(kinds)]
        before, top, latch, end, rest = code.here, *(code.name() for _ in range(4))
        code.fall_into(top)
        left = code.value(f"phi {mask_type} [{self.mask}, {before}], [{rest}, {latch}]")
        lane = self.first_lane(left)
        with self.scope():
            results = write(lane, [self._in_lane(operand, lane, spilled) for operand in operands])
        for kind, result, buffer in zip(kinds, results, buffers, strict=True):
            stored = _in_memory(kind)
            result = result if stored == kind else code.value(f"zext {kind} {result} to {stored}")
            code.store(
                stored, result, code.value(f"getelementptr {stored}, ptr {buffer}, i64 {lane}")
            )
        code.fall_into(latch)
        code.do(f"{rest} = and {mask_type} {left}, {code.value(f'add {mask_type} {left}, -1')}")
        code.branch(code.value(f"icmp ne {mask_type} {rest}, 0"), top, end, ROLLED)
        code.start(end)
        return [self._reload(kind, buffer) for kind, buffer in zip(kinds, buffers, strict=True)]

    def scratch(self, kind: str, number: int) -> str:
        """Room for a vector, shared by all instructions."""
        if (kind, number) not in self._scratch:
            self._scratch[kind, number] = self.code.slot(self.wide_type(kind))
        return self._scratch[kind, number]

    def _is_recipe(self, value: Value) -> bool:
        """Whether one lane's value is best worked out from that lane's operands."""
        shape = self.shapes[value]
        if shape.kind == Kind.VARYING and value.name in self._homes.recomputed:
            return self.flow.definitions[value.name].op not in ROOTS
        return shape.doubt > 0

    def _prepare(self, value: Value, spilled: dict[str, str]) -> None:
        if value.name in spilled:
            return
        spilled[value.name] = ""
        if self._is_recipe(value):
            for operand in self.flow.definitions[value.name].operands:
                self._prepare(operand, spilled)
            return
        own, stored = self.own(value), _in_memory(value.type)
        if self.shapes[value].kind == Kind.VARYING and value.type != "i1":
            if stored != value.type:
                own = self.code.value(
                    f"zext {self.own_type(value)} {own} to {self.wide_type(stored)}"
                )
            spilled[value.name] = self.scratch(stored, sum(map(bool, spilled.values())))
            self.code.store(self.wide_type(stored), own, spilled[value.name])

    def _in_lane(self, value: Value, lane: str, spilled: dict[str, str]) -> str:
        if self.is_uniform(value):
            return self.own(value)
        return self.remembered(lane, value.name, lambda: self._pick(value, lane, spilled))

    def _pick(self, value: Value, lane: str, spilled: dict[str, str]) -> str:
        code, shape = self.code, self.shapes[value]
        if self._is_recipe(value):
            source = self.flow.definitions[value.name]
            operands = [self._in_lane(operand, lane, spilled) for operand in source.operands]
            return self.apply(source, operands, is_wide=False)
        if shape.kind == Kind.AFFINE:
            distance = code.value(f"mul i64 {lane}, {shape.stride}")
            if value.type == "ptr":
                return code.offset(self.own(value), distance)
            distance = code.resize(distance, 64, bits(value.type))
            return code.value(f"add {value.type} {self.own(value)}, {distance}")
        if value.type == "i1":
            mask = code.resize(self.own(value), self.width, 64)
            return code.resize(code.value(f"lshr i64 {mask}, {lane}"), 64, 1)
        stored = _in_memory(value.type)
        address = code.value(f"getelementptr {stored}, ptr {spilled[value.name]}, i64 {lane}")
        found = code.load(stored, address)
        return found if stored == value.type else code.resize(found, bits(stored), bits(value.type))

    def _reload(self, kind: str, buffer: str) -> str:
        stored = self.wide_type(_in_memory(kind))
        vector = self.code.value(f"freeze {stored} {self.code.load(stored, buffer)}")
        if stored != self.wide_type(kind):
            vector = self.code.value(f"trunc {stored} {vector} to {self.wide_type(kind)}")
        return self.packed(vector) if kind == "i1" else vector


def _in_memory(kind: str) -> str:
    """A type whose vectors are laid out as its arrays are."""
    return f"i{max(8, 1 << (bits(kind) - 1).bit_length())}" if kind[0] == "i" else kind


def is_packable(kind: str) -> bool:
    return _in_memory(kind) == kind
