"""Checks a launch's arguments against its signature, packs them, and finds what they reach.

The caller is outside the section, since converting a value may run the user's code.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Final

from ..arrays.casting import Mismatch
from ..arrays.elements import Element
from ..arrays.encoding import Pointees, check_contiguous, encode
from ..arrays.placements import placement_of
from ..arrays.region import HasRegion, Region, region_of
from ..errors import ArgumentError, PointerError
from ..memory.chunk import Use, new_use, whole
from ..memory.work import Work, new_work
from ..streams.driver import KernelCall
from ..streams.stream import Stream
from ..support.dtypes import brief, spelled
from ..support.raw import get_word, new_bytes, put_integer
from .operands import Operand, is_foreign, take_operand
from .plan import Plan, Pointer, Slot
from .pointer_types import hides_pointers, may_point_to

_MAX_ACCEPTED: Final = 8
_NO_IMAGE = "it takes a whole image from q.image(data), or a whole layer of one"
_UNUSED: Pointees = {}  # for values that can hold no pointer


def bind(plan: Plan, call: KernelCall, args: tuple[Any, ...], indirect: Any, is_live: bool) -> Work:
    slot: Slot
    if len(args) != len(plan.slots):
        raise ArgumentError(_wrong_count(plan, len(args)))
    data = call.arguments = new_bytes(plan.size)
    work = new_work([call], [])
    work.kernels = 1
    is_indirect: bool = plan.is_indirect
    index: int = 0
    try:
        for slot in plan.slots:
            value = args[index]
            if slot.pointer is not None:
                if isinstance(value, HasRegion):
                    is_indirect |= _add_array(work, plan, slot.pointer, region_of(value), data)
                else:
                    is_indirect |= _add_other_pointer(work, plan, slot, value, data, is_live)
                address, alignment = get_word(data, slot.offset), slot.pointer.alignment
                if address & alignment - 1:
                    raise Mismatch(f"{address:#x} is not aligned to {alignment} bytes")
            elif slot.element.pointer_offsets or slot.fields:
                is_indirect |= _add_struct(work, plan, slot, value, data)
            else:
                encode(value, slot.element, data, slot.offset, _UNUSED)
            index += 1
    except (Mismatch, PointerError) as problem:
        param = plan.params[index]
        error = ArgumentError if isinstance(problem, Mismatch) else PointerError
        raise error(
            f"parameter {param.name!r} ({param.type_name}) of {plan.name} cannot take "
            f"{brief(args[index])}: {problem}"
        ) from None
    space = plan.owner.space
    if is_indirect:
        _make_findable(work)
    if indirect is True or (indirect is None and is_indirect):
        work.uses.append(whole(space.history.everything, plan.write_mode))
    elif indirect is not None and indirect is not False:
        for array in indirect if isinstance(indirect, (list, tuple, set)) else [indirect]:
            if not isinstance(array, HasRegion):
                raise ArgumentError(f"indirect takes True or arrays, not {brief(array)}")
            _reach_array(work, plan, region_of(array), plan.write_mode)
    foreign = space.review(work.uses, plan.device, plan.name)
    if foreign is not None and is_live:
        work.action = partial(_prefetch_foreign, plan, foreign)
    add_globals(work, plan)
    return work


def add_globals(work: Work, plan: Plan) -> None:
    if plan.implicit_uses:
        work.uses += plan.implicit_uses
        if plan.before:
            work.commands = plan.before + work.commands + plan.after
    work.keeper = plan  # which keeps the code loaded


def _prefetch_foreign(plan: Plan, foreign: list[Use], stream: Stream) -> None:
    plan.owner.space.prefetch_foreign(foreign, stream)


def _make_findable(work: Work) -> None:
    """The kernel may store its arguments where the host will follow them."""
    use: Use
    for use in work.uses:
        if use.allocation is not None:
            use.allocation.make_findable()


def _add_other_pointer(
    work: Work, plan: Plan, slot: Slot, value: Any, data: bytearray, is_live: bool
) -> bool:
    """Says whether the argument makes the kernel indirect, as do the functions below."""
    operand: Operand
    pointer = slot.pointer
    assert pointer is not None
    if pointer.is_image:
        raise Mismatch(_NO_IMAGE)
    if not is_foreign(value):
        encode(value, slot.element, data, slot.offset, {})
        if not pointer.is_code:
            _reach_address(work, plan, get_word(data, slot.offset), pointer.mode, False)
        return False
    if not is_live:
        raise Mismatch(
            f"a graph cannot keep a {type(value).__name__}; import it first, with "
            "usmrt.from_dlpack(it, queue)"
        )
    operand = take_operand(work, plan, value)
    if operand.region is not None:
        return _add_array(work, plan, pointer, operand.region, data)
    put_integer(data, slot.offset, 8, operand.address)
    memory, end = plan.owner.space.foreign_memory, operand.address + operand.nbytes
    work.uses.append(new_use(memory, operand.address, end, pointer.mode, None))
    return operand.element is not pointer.usual and _check_element(pointer, operand.element)


def _add_array(work: Work, plan: Plan, pointer: Pointer, region: Region, data: bytearray) -> bool:
    if pointer.is_image:
        _add_image(work, plan, pointer, region, data)
        return False
    check_contiguous(region)
    _reach_array(work, plan, region, pointer.mode)
    put_integer(data, pointer.offset, 8, region.address)
    return region.element is not pointer.usual and _check_element(pointer, region.element)


def _add_image(work: Work, plan: Plan, pointer: Pointer, region: Region, data: bytearray) -> None:
    """A layer stands for its whole image, since a kernel can reach the other layers from it."""
    use: Use
    placement = placement_of(region)
    if placement is None:
        raise Mismatch(_NO_IMAGE)
    if placement.device is not plan.device:
        raise Mismatch(f"the image is on {placement.device.selector}; make one for this device")
    _reach_array(work, plan, region, pointer.mode)
    use = work.uses[-1]
    use.start, use.end = placement.span
    put_integer(data, pointer.offset, 8, region.address)


def _add_struct(work: Work, plan: Plan, slot: Slot, value: Any, data: bytearray) -> bool:
    pointer: Pointer
    pointees: Pointees = {}
    is_indirect = False
    encode(value, slot.element, data, slot.offset, pointees)
    for pointer in slot.fields:
        pointee = pointees.get(pointer.offset)
        try:
            if isinstance(pointee, Region):
                is_indirect |= _add_array(work, plan, pointer, pointee, data)
            elif pointer.is_image and get_word(data, pointer.offset):
                raise Mismatch(_NO_IMAGE)
            elif not pointer.is_code:
                _reach_address(work, plan, get_word(data, pointer.offset), pointer.mode, True)
        except (Mismatch, PointerError) as problem:
            raise type(problem)(f"in field {pointer.declared.path!r}, {problem}") from None
    return is_indirect


def _reach_array(work: Work, plan: Plan, region: Region, mode: int) -> None:
    """A slice stands for its own bytes."""
    use = region.use(mode)
    if region.allocation.owner is not plan.owner:
        raise PointerError("it belongs to another context")
    if region.nbytes:
        work.uses.append(use)


def _reach_address(work: Work, plan: Plan, address: int, mode: int, may_be_an_end: bool) -> None:
    """An address stands for its whole allocation."""
    if not address:
        return
    space = plan.owner.space
    space.section.enter()
    try:
        chunk = space.heap.find(address)
        if chunk is None and may_be_an_end:
            chunk = space.heap.find(address - 1)
        if chunk is not None:
            return work.uses.append(
                new_use(chunk, chunk.address, chunk.end, mode, chunk.allocation())
            )
    finally:
        space.section.leave()
    unsigned: Any = address
    raise PointerError(f"{unsigned % 2**64:#x} is in no live allocation of this context")


def _check_element(pointer: Pointer, element: Element) -> bool:
    for known in pointer.accepted:
        if known is element:
            pointer.usual = element
            return False
    declared = pointer.declared
    if not may_point_to(declared, element.dtype):
        raise Mismatch(
            f"its dtype is {spelled(element.dtype)}, not {spelled(declared.pointee)}; convert the "
            "data with q.asarray(it, dtype=…), or reinterpret the bytes with .view(dtype)"
        )
    if hides_pointers(declared, element.dtype):
        return True
    pointer.accepted = [element, *pointer.accepted[: _MAX_ACCEPTED - 1]]
    return False


def _wrong_count(plan: Plan, count: int) -> str:
    wanted = ", ".join([f"{param.type_name} {param.name}" for param in plan.params])
    problem = f"{plan.name}({wanted}) takes {len(plan.params)} arguments, not {count}"
    if count < len(plan.params):
        problem += f": {plan.params[count].name!r} is missing"
    return problem
