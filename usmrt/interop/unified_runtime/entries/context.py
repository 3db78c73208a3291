"""Contexts. Each is one usmrt context, with the settings that the environment gives."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from ....errors import DeviceError
from .. import collector, internals, raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..internals import Array, Queue
from ..query import Query
from ..spec import Refusal
from ..structs import Flags
from .platform import Device

_contexts: dict[int, Context] = {}


@dataclass(slots=True)
class Allocation:
    """What the client was given. For alignment, it may start some way into its array."""

    array: Array
    address: int
    nbytes: int
    kind: str
    device: Device | None


class Context(Handle):
    stale_code = "INVALID_CONTEXT"

    def __init__(self, devices: list[Device]) -> None:
        self.devices = devices
        self.core = internals.Context([device.core for device in devices])
        self.allocations: dict[int, Allocation] = {}  # by the client's address
        self.by_base: dict[int, Allocation] = {}  # by the array's
        self.unfinished_host_tasks: set[object] = set()
        self.deleters: list[tuple[int, int]] = []
        self._services = {
            device: Queue(device.core, context=self.core, in_order=False) for device in devices
        }
        super().__init__()
        _contexts[self.address] = self

    @staticmethod
    def everyone() -> list[Context]:
        return list(_contexts.values())

    def service(self, device: Device) -> Queue:
        """A queue to allocate and compile with."""
        self.check_member(device)
        return self._services[device]

    def check_member(self, device: Device) -> None:
        if device not in self._services:
            raise Refusal("INVALID_DEVICE", f"{device.core.selector} is not in {self.core!r}")

    def find(self, address: int) -> Allocation | None:
        """The client's live allocation that an address falls in."""
        if found := self.allocations.get(address):
            return found
        info = self.core.pointer_info(address)
        found = None if info is None else self.by_base.get(info.base)
        return found if found and 0 <= address - found.address < found.nbytes else None

    def dispose(self) -> None:
        del _contexts[self.address]
        for function, data in self.deleters:
            raw.call(function, data)
        if not collector.has_interrupted_usmrt():
            # A host task cannot wait for itself. usmrt frees a dropped context later instead.
            with contextlib.suppress(DeviceError):
                self.core.close()


serve_reference_counting(Context)


def device_list(address: int, count: int) -> list[Device]:
    if not count:
        raise Refusal("INVALID_SIZE", "the list has 0 devices")
    return [Device.from_words(handle) for handle in raw.words(address, count)]


@entry("urContextCreate")
def create_context(count: int, handles: Pointer, properties: int, context_out: Pointer) -> None:
    spec.flag_names("context_flag", Flags.at(properties).flags)
    devices = list(dict.fromkeys(device_list(handles, count)))
    if len(platforms := {device.platform.name for device in devices}) > 1:
        raise Refusal("INVALID_DEVICE", f"the devices are of several platforms: {platforms}")
    raw.write_word(context_out, Context(devices).address)


@entry("urContextGetInfo")
def get_context_info(context: Context, query: Query) -> None:
    answers = {
        "NUM_DEVICES": len(context.devices),
        "DEVICES": context.devices,
        "REFERENCE_COUNT": context.references,
        "USM_MEMCPY2D_SUPPORT": True,
        "USM_FILL2D_SUPPORT": True,
    }
    query.answer("context_info", answers)


@entry("urContextSetExtendedDeleter")
def add_deleter(context: Context, function: Pointer, data: int) -> None:
    context.deleters.append((function, data))
