"""A set of devices that share allocations."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex, cast

from .adapter import CHECK, MANAGED_MEMORY, MIRRORED_MEMORY, Adapter
from .arrays.array import Array
from .arrays.pointees import region_at
from .device import Device, adapter_of, index_of, info_of
from .errors import ArgumentError, DeviceError
from .memory.chunk import KINDS, Kind
from .memory.heap import STAGING
from .memory.residency.base import POLICIES, Policy
from .memory.space import Owner
from .memory.stats import Stats
from .runtime import MIGRATIONS, Migration, Runtime
from .streams.timeline import close_abandoned
from .support import process, settings
from .support.dtypes import brief
from .support.handles import refuse_pickling

Selector = Device | Adapter | str

_defaults: dict[Device, Context] = {}
_defaults_lock = threading.RLock()


class PointerInfo(NamedTuple):
    base: int
    nbytes: int
    kind: Kind
    device: Device


class Context:
    """Owns memory and orders the work of its queues.

    `prefetch` is "needed", "always" or "never". `migration` is "driver", "runtime" or "none";
    the default is the first that the devices allow. `check` makes kernels report their
    mistakes. `trace` is a file path or a callback. `memory_limit` caps the device memory of
    device allocations and runtime migration. `heap_size` is for kernels that call `malloc`,
    and `stack_size` for those that recurse.
    """

    def __init__(
        self,
        devices: Selector | Sequence[Selector] | None = None,
        *,
        prefetch: Policy | None = None,
        migration: Migration | None = None,
        check: bool | None = None,
        trace: str | os.PathLike[str] | Callable[[Any], None] | None = None,
        memory_limit: int | str | None = None,
        heap_size: int | str | None = None,
        stack_size: int | str | None = None,
    ) -> None:
        process.claim_drivers()
        close_abandoned()
        self._devices = members = _checked_devices(devices)
        self._prefetch = _policy(prefetch)
        self._migration = _migration(migration, members)
        is_checked = _check(check, members)
        limit = settings.text("USMRT_MEMORY_LIMIT") if memory_limit is None else memory_limit
        limit = None if limit is None else settings.byte_count("memory_limit", limit)
        adapter = adapter_of(members[0])
        if heap_size is not None:
            for device in members:
                adapter.set_heap_size(index_of(device), settings.byte_count("heap_size", heap_size))
        if stack_size is not None:
            nbytes = settings.byte_count("stack_size", stack_size)
            for device in members:
                adapter.set_stack_size(index_of(device), nbytes)
        close_trace = None
        if (sink := settings.text("USMRT_TRACE") if trace is None else trace) is not None:
            from .trace.layer import TraceLayer

            adapter = layer = TraceLayer(adapter, sink)
            close_trace = layer.close
        self._runtime = Runtime(
            adapter,
            members,
            prefetch=self._prefetch,
            migration=self._migration,
            check=is_checked,
            memory_limit=limit,
            close_trace=close_trace,
        )
        if close_trace is not None:
            self._runtime.timeline.report = layer.deliver
        self._owner = self._runtime.new_owner()

    @property
    def devices(self) -> tuple[Device, ...]:
        return self._devices

    @property
    def prefetch(self) -> Policy:
        return self._prefetch

    @property
    def migration(self) -> Migration:
        return self._migration

    @property
    def check(self) -> bool:
        return self._owner.space.check

    @property
    def stats(self) -> Stats:
        """A snapshot of the counters."""
        space = self._owner.space
        with space.section:
            is_open = space.timeline.refusal is None
            if is_open:
                space.heap.collect()
            figures = {name: getattr(space.counters, name) for name in Stats.__slots__}
        return Stats(**figures | ({} if is_open else {"live_allocations": 0}))

    def pointer_info(self, address: int) -> PointerInfo | None:
        """The live allocation that an address falls in, or None."""
        if not hasattr(address, "__index__"):
            raise ArgumentError(f"an address is an integer, not {brief(address)}")
        space, address = self._owner.space, int(address)
        with space.section:
            is_possible = space.timeline.refusal is None and 0 < address < 2**62
            chunk = space.heap.find(address) if is_possible else None
            if chunk is None:
                return None
            kind = cast(Kind, chunk.slab.kind)
            return PointerInfo(chunk.address, chunk.nbytes, kind, chunk.slab.device)

    def array_at(self, address: SupportsIndex, dtype: Any, shape: Any = ()) -> Array:
        """An array on the memory at an address, inside a live allocation, which it keeps alive.

        It is how the host follows a pointer.
        """
        return Array(region_at(self._owner, address, dtype, shape))

    def trim(self) -> int:
        """Gives the pools' unused memory back to the driver, and counts the bytes."""
        space = self._owner.space
        with space.section:
            space.timeline.check_open()
            released = space.heap.trim((*KINDS, STAGING))
        space.give_back()
        return released

    def close(self, *, cancel: bool = False) -> None:
        """Waits for queued work, then frees the memory. NumPy views stay valid.

        `cancel` drops the queued work instead, and ends running kernels where the device can.
        """
        if not isinstance(cancel, int):
            raise ArgumentError(f"cancel must be True or False, not {brief(cancel)}")
        if cancel:
            self._runtime.cancel()
        else:
            self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Context:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "send its devices, and make a context there")

    def __repr__(self) -> str:
        return f"<usmrt.Context {', '.join(device.selector for device in self._devices)}>"


def owner_of(context: Context) -> Owner:
    return context._owner


def default_context(device: Device) -> Context:
    process.claim_drivers()
    with _defaults_lock:
        if device not in _defaults or _defaults[device]._runtime.timeline.refusal:
            _defaults[device] = Context(device)
        return _defaults[device]


def _checked_devices(devices: Any) -> tuple[Device, ...]:
    selectors = devices if isinstance(devices, (list, tuple)) else [devices]
    members = tuple(dict.fromkeys(map(Device, selectors)))
    if not members:
        raise ArgumentError("a context needs at least one device, not an empty list")
    if any(adapter_of(device) is not adapter_of(members[0]) for device in members):
        names = ", ".join(device.selector for device in members)
        raise ArgumentError(f"a context's devices must be of one platform, not {names}")
    return members


def _policy(prefetch: Policy | None) -> Policy:
    if prefetch is not None:
        return cast(Policy, settings.one_of("prefetch", prefetch, POLICIES))
    chosen = settings.text("USMRT_PREFETCH") or "needed"
    return cast(Policy, settings.one_of("USMRT_PREFETCH", chosen, POLICIES))


def default_migration(devices: Sequence[Device]) -> Migration:
    if _have_managed_memory(devices):
        return "driver"
    return (
        "runtime" if _have_mirrors(devices) and info_of(devices[0]).mirrors_by_default else "none"
    )


def _have_managed_memory(devices: Sequence[Device]) -> bool:
    return all(MANAGED_MEMORY in device.capabilities for device in devices)


def _have_mirrors(devices: Sequence[Device]) -> bool:
    return len(devices) == 1 and MIRRORED_MEMORY in devices[0].capabilities


def _migration(migration: Migration | None, devices: Sequence[Device]) -> Migration:
    if migration is None:
        return default_migration(devices)
    settings.one_of("migration", migration, list(MIGRATIONS))
    names = ", ".join(device.selector for device in devices)
    if migration == "driver" and not _have_managed_memory(devices):
        raise DeviceError(
            f"migration='driver' needs managed memory, which {names} lacks or USMRT_MANAGED=0 "
            "forbids"
        )
    if migration == "runtime" and not _have_mirrors(devices):
        raise DeviceError(
            f"migration='runtime' needs a single device with {MIRRORED_MEMORY}, not {names}"
        )
    return migration


def _check(check: bool | None, devices: Sequence[Device]) -> bool:
    if check is not None and not isinstance(check, int):
        raise ArgumentError(f"check must be True or False, not {brief(check)}")
    is_checked = settings.switch("USMRT_CHECK") if check is None else bool(check)
    for device in devices:
        if is_checked and CHECK not in device.capabilities:
            raise DeviceError(f"{device.selector} has no check mode; the 'cpu' device has")
    return is_checked
