"""Other libraries' arrays as kernel arguments.

A launch on them runs as one of that library's own operations would, in the order of its current
stream, so the library's rules keep the memory alive. Most arrays only have to say where they are.
One that overlaps memory which the context knows, or says too little, is imported for the launch.
"""

from __future__ import annotations

import sys
from typing import Any, cast, final

import numpy as np

from ..arrays.casting import Mismatch
from ..arrays.elements import Element, element_of
from ..arrays.exchange import capsules, importing
from ..arrays.region import Region
from ..device import index_of, info_of
from ..errors import ExchangeError
from ..memory.work import NO_STREAM, Work
from ..streams.foreign import DEFAULT_STREAM, LEGACY_STREAM, handle_of
from ..streams.stream import Epilogue, Stream
from ..support.markers import short_lived
from ..support.raw import exchanged_tensor, small
from .plan import Plan

# NumPy arrays speak DLPack too, but a launch that took them would work on the CPU device alone.
_NOT_FOREIGN = (int, float, np.generic, np.ndarray)

_by_code = {code * 256 + bits: element_of(each) for (code, bits), each in capsules.DTYPES.items()}
_by_typestr = {each.str: element_of(each) for each in capsules.DTYPES.values() if not each.metadata}
_producers: dict[type, _Producer] = {}


@final
@short_lived
class Operand:
    """An imported array, or else a bare range of memory."""

    region: Region | None
    address: int
    nbytes: int
    element: Element
    stream: int


@final
class _Producer:
    """What a type of array offers."""

    is_exchangeable: bool
    table: object  # DLPack's C exchange API
    has_interface: bool
    has_device: bool
    torch: Any

    def __init__(self, kind: type) -> None:
        torch = sys.modules.get("torch")
        self.has_interface = hasattr(kind, "__cuda_array_interface__")
        self.has_device = hasattr(kind, "__dlpack_device__")
        self.is_exchangeable = self.has_interface or hasattr(kind, "__dlpack__")
        self.table = getattr(kind, "__dlpack_c_exchange_api__", None)
        self.torch = torch if torch is not None and issubclass(kind, torch.Tensor) else None


@final
class _Keep(Epilogue):
    """Keeps host memory under a kernel, in case Ctrl-C ends the wait for it."""

    arrays: list[object]

    def run(self, stream: Stream) -> None:
        stream.section.discard(self)


def is_foreign(value: Any) -> bool:
    producer: _Producer | None
    if value is None or type(value) is int:
        return False
    producer = _producers.get(type(value))
    if producer is None:
        if isinstance(value, _NOT_FOREIGN):
            return False
        if len(_producers) >= 256:
            _producers.clear()
        producer = _producers[type(value)] = _Producer(type(value))
    return producer.is_exchangeable or importing.is_exchangeable(value)


def take_operand(work: Work, plan: Plan, value: Any) -> Operand:
    keep: _Keep
    producer: _Producer = _producers.get(type(value)) or _Producer(type(value))
    operand: Operand = Operand.__new__(Operand)
    operand.region = None
    if producer.torch is not None:
        value = _plain_tensor(value, producer.torch)
    if not _locate(operand, plan, value, producer) or _is_known(plan, operand):
        _import(operand, plan, value, producer)
    elif operand.stream == NO_STREAM:
        if work.epilogue is None:
            keep = work.epilogue = _Keep()
            keep.arrays = []
        cast(_Keep, work.epilogue).arrays.append(value)
    if operand.nbytes:
        work.producers = work.producers or []
        if operand.stream not in work.producers:
            work.producers.append(operand.stream)
    return operand


def _plain_tensor(tensor: Any, torch: Any) -> Any:
    if tensor.is_neg() or tensor.is_conj():
        raise Mismatch("its memory holds other values; use resolve_conj().resolve_neg()")
    if not tensor.requires_grad:
        return tensor
    if torch.is_grad_enabled() and not _is_below_autograd(torch):
        raise Mismatch(
            "autograd would miss the kernel; use tensor.detach(), or launch inside an "
            "autograd.Function, a custom op or torch.no_grad()"
        )
    return tensor.detach()


def _is_below_autograd(torch: Any) -> bool:
    """As an operator is whose gradient has been registered through `torch.library`."""
    internals = getattr(torch, "_C")  # noqa: B009
    is_excluded = getattr(internals, "_dispatch_tls_is_dispatch_key_excluded", None)
    return is_excluded is not None and is_excluded(internals.DispatchKey.AutogradFunctionality)


def _locate(operand: Operand, plan: Plan, value: Any, producer: _Producer) -> bool:
    """Whether it is plain, writable memory on the kernel's device."""
    element: Element | None
    try:
        if producer.table is not None:
            facts = exchanged_tensor(producer.table, value)
            if facts is None:
                return False
            address, count, code, device_type, device_index, stream = facts
            element = _by_code.get(code)
            place = (device_type, device_index)
            stream = NO_STREAM if device_type == capsules.CPU else stream
        elif producer.has_interface and producer.torch is None:
            interface = value.__cuda_array_interface__
            address, is_read_only = interface["data"]
            stream = interface.get("stream")
            if is_read_only or not stream or interface.get("strides") or interface.get("mask"):
                return False
            count = 1
            for extent in interface["shape"]:
                count *= extent if extent > 0 else 0
            element = _by_typestr.get(interface["typestr"])
            place = value.__dlpack_device__() if producer.has_device else plan.place
            if place[0] == capsules.CPU:
                return False
        else:
            return False
    except Exception:  # an import asks again, and reports the cause
        return False
    if element is None or place != plan.place or not 0 < small(count) < 2**56:
        return False
    operand.element = element
    operand.address = small(address)
    operand.nbytes = small(count) * element.size
    operand.stream = DEFAULT_STREAM if stream == LEGACY_STREAM else small(stream)
    return operand.stream >= NO_STREAM and 0 < operand.address < 2**62


def _is_known(plan: Plan, operand: Operand) -> bool:
    space = plan.owner.space
    end = operand.address + operand.nbytes
    space.section.enter()
    try:
        return space.heap.knows(operand.address, end)
    finally:
        space.section.leave()


def _import(operand: Operand, plan: Plan, value: Any, producer: _Producer) -> None:
    try:
        region = operand.region = importing.take(plan.owner, plan.device, value, False)
    except ExchangeError as error:
        raise Mismatch(str(error)) from None
    operand.nbytes = region.nbytes
    operand.stream = NO_STREAM
    is_near = info_of(plan.device).is_gpu and region.chunk().slab.device is plan.device
    if not is_near or (producer.has_device and importing.is_on_host(value.__dlpack_device__())):
        return
    if producer.torch is not None:
        stream = producer.torch.cuda.current_stream(index_of(plan.device)).cuda_stream
    else:
        try:
            stream = value.__cuda_array_interface__.get("stream")
        except Exception:  # such as a dtype that the interface cannot spell
            return
    if stream is not None:
        operand.stream = handle_of(stream)
