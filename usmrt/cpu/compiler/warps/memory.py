"""Loads and stores. The whole warp makes each before the next, so they keep their order."""

from __future__ import annotations

from collections.abc import Callable

from ..ir.code import Instruction
from ..ir.layout import stored_bytes
from .builder import constants
from .checks import Checks
from .plan import Target, origins
from .shapes import Kind
from .values import Values, is_packable

MARGIN = 512
"""The bytes that the toolchain leaves free on both sides of each __shared__ variable."""

_COMPILER_FENCE = 'call void asm sideeffect "", "~{memory}"()'
_WIDEST_SPARSE_LOAD = 4  # elements from one lane's to the next


class Memory:
    def __init__(self, values: Values, checks: Checks, target: Target, is_terse: bool) -> None:
        self._values = values
        self._code = values.code
        self._checks = checks
        self._is_terse = is_terse
        features = target.features
        self._smallest_masked = 1 if "avx512bw" in features else 4 if "avx2" in features else 16

    def access(self, access: Instruction) -> str:
        """Gives a load's result."""
        values, checks = self._values, self._checks
        if access.is_volatile:
            checks.volatile()
            self._code.do(_COMPILER_FENCE)  # masked accesses cannot be marked volatile
        shape, is_load = values.shapes[access.operands[0]], access.op == "load"
        is_scalar = shape.kind == Kind.UNIFORM
        is_special = access.ordering or not is_packable(access.accessed_type)
        if values.width == 1 or shape.kind == Kind.VARYING or (is_special and not is_scalar):
            return self._by_lane(access, checks.is_on)
        if not checks.is_on or origins(values.flow, access.operands[0]) == {"local"}:
            return self._at_one_address(access) if is_scalar else self._regular(access)
        passes = "false" if access.ordering else checks.warp_passes(access)
        if is_scalar and is_load:
            values.either(passes, "", lambda: "", lambda: self._check_each(access))
            return self._at_one_address(access)
        if is_scalar:
            plainly, may = (lambda: self._at_one_address(access)), "true"
        else:
            plainly, may = self._best_way(access)
        kind = values.wide_type(access.accessed_type) if is_load else ""
        return values.either(
            self._code.all_of(passes, may), kind, plainly, lambda: self._by_lane(access, True)
        )

    def _scalar(self, access: Instruction, address: str, stored: str = "") -> str:
        manner = "atomic " * bool(access.ordering) + "volatile " * access.is_volatile
        place = (
            f"ptr {address} {access.ordering}, align {access.alignment if access.ordering else 1}"
        )
        if access.op == "load":
            return self._code.value(f"load {manner}{access.accessed_type}, {place}")
        self._code.do(f"store {manner}{access.accessed_type} {stored}, {place}")
        return ""

    def _by_lane(self, access: Instruction, is_checked: bool = False) -> str:
        def write(lane: str, operands: list[str]) -> list[str]:
            if is_checked:
                self._checks.access(access, lane, operands[0])
            result = self._scalar(access, *operands)
            return [result] if result else []

        kinds = [access.value.type] if access.op == "load" else []
        return "".join(self._values.each_lane(access.operands, kinds, write))

    def _check_each(self, access: Instruction) -> str:
        def write(lane: str, operands: list[str]) -> list[str]:
            self._checks.access(access, lane, operands[0])
            return []

        self._values.each_lane(access.operands[:1], [], write)
        return ""

    def _at_one_address(self, access: Instruction) -> str:
        if all(map(self._values.is_uniform, access.operands)):
            return self._scalar(access, *map(self._values.own, access.operands))
        return self._by_lane(access)

    def _regular(self, access: Instruction) -> str:
        values = self._values
        write, may = self._best_way(access)
        kind = values.wide_type(access.accessed_type) if access.op == "load" else ""
        may = self._code.all_of(values.is_regular(access.operands[0]), may)
        return values.either(may, kind, write, lambda: self._by_lane(access))

    def _best_way(self, access: Instruction) -> tuple[Callable[[], str], str]:
        """For evenly spaced addresses, and the condition under which it may be taken."""
        values = self._values
        size, stride = stored_bytes(access.accessed_type), values.shapes[access.operands[0]].stride
        whole, masked = (lambda: self._whole(access)), (lambda: self._masked(access))
        if stride != size:
            return whole, "false" if self._is_terse else values.is_full()
        if values.mask == "-1":
            return whole, "true"
        if self._has_margins(access):
            return (whole if access.op == "load" else lambda: self._blended(access)), "true"
        if size < self._smallest_masked:
            return whole, values.is_full()
        is_brief = self._is_terse and not self._checks.is_on
        if access.op == "load" or is_brief or values.is_full() == "false":
            return masked, "true"
        # On some processors a masked store takes many times as long as a plain one.
        return (lambda: values.either(values.is_full(), "", whole, masked)), "true"

    def gains_from_full_mask(self, instruction: Instruction) -> bool:
        if instruction.op not in ("load", "store") or self._is_terse:
            return False
        is_regular = self._values.shapes[instruction.operands[0]].kind == Kind.AFFINE
        return is_regular and (instruction.op == "store" or not self._has_margins(instruction))

    def _has_margins(self, access: Instruction) -> bool:
        """Whether the lanes that are off, too, point into memory that only this worker uses."""
        flow, size = self._values.flow, stored_bytes(access.accessed_type)
        if size * self._values.width > MARGIN:
            return False
        source = flow.definitions.get(access.operands[0].name)
        while source and source.op == "offset" and self._values.is_uniform(source.operands[1]):
            source = flow.definitions.get(source.operands[0].name)
        is_own_element = source is not None and source.op == "local"
        return is_own_element or origins(flow, access.operands[0]) == {"shared"}

    def _blended(self, store: Instruction) -> str:
        values, kind = self._values, store.accessed_type
        address, vector = values.own(store.operands[0]), values.wide_type(kind)
        new = values.vector(store.operands[1])
        # Volatile, or LLVM would make a masked store of this.
        old = self._code.value(f"load volatile {vector}, ptr {address}, align 1")
        self._code.store(vector, values.blend(kind, values.mask, new, old), address)
        return ""

    def _masked(self, access: Instruction) -> str:
        values, vector = self._values, self._values.wide_type(access.accessed_type)
        address = f"ptr align 1 {values.own(access.operands[0])}"
        mask = f"{values.wide_type('i1')} {values.booleans(values.mask)}"
        if access.op == "load":
            other = f"{vector} zeroinitializer"
            return self._code.call(vector, "@llvm.masked.load", address, mask, other)
        stored = f"{vector} {values.vector(access.operands[1])}"
        return self._code.call("void", "@llvm.masked.store", stored, address, mask)

    def _whole(self, access: Instruction) -> str:
        """With every lane on."""
        values, code, width = self._values, self._code, self._values.width
        kind, address = access.accessed_type, values.own(access.operands[0])
        size, stride = stored_bytes(kind), values.shapes[access.operands[0]].stride
        vector = values.wide_type(kind)
        stored = values.vector(access.operands[1]) if access.op == "store" else ""
        if abs(stride) == size:
            return self._dense(kind, address, stride < 0, stored)
        if not stored and stride % size == 0 and 0 < stride // size <= _WIDEST_SPARSE_LOAD:
            return self._sparse_load(kind, address, stride // size)
        result = "poison"
        for lane in range(width):
            own = code.offset(address, lane * stride)
            if stored:
                code.store(kind, code.value(f"extractelement {vector} {stored}, i32 {lane}"), own)
            else:
                element = f"{kind} {code.load(kind, own)}"
                result = code.value(f"insertelement {vector} {result}, {element}, i32 {lane}")
        return "" if stored else result

    def _dense(self, kind: str, address: str, is_falling: bool, stored: str) -> str:
        code, width, vector = self._code, self._values.width, self._values.wide_type(kind)

        def in_order(lanes: str) -> str:
            order = list(reversed(range(width)))
            return code.shuffle(kind, width, lanes, "poison", order) if is_falling else lanes

        address = code.offset(address, -(width - 1) * stored_bytes(kind) * is_falling)
        if not stored:
            return in_order(code.load(vector, address))
        code.store(vector, in_order(stored), address)
        return ""

    def _sparse_load(self, kind: str, address: str, step: int) -> str:
        """Reads the gaps between the lanes' elements too, but nothing beyond the last."""
        code, width = self._code, self._values.width
        half, lanes = width * step // 2, range(0, width * step, step)
        later = half - (step - 1)  # where the second half starts
        first = code.load(f"<{half} x {kind}>", address)
        second = code.load(f"<{half} x {kind}>", code.offset(address, later * stored_bytes(kind)))
        order = [index if index < half else half + index - later for index in lanes]
        vectors = f"<{half} x {kind}> {first}, <{half} x {kind}> {second}"
        return code.value(f"shufflevector {vectors}, <{width} x i32> {constants('i32', order)}")
