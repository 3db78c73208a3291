"""Finding platforms, and choosing among their devices."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from .adapter import Adapter, DeviceInfo, Toolchain, Unavailable
from .errors import ArgumentError, DeviceError, Error, UnusableGpuWarning
from .support import process, settings

_BUILT_IN = ("amd", "nvidia", "cpu")  # best first
_lock = threading.RLock()
_loaded: dict[str, list[Device] | Unavailable] = {}
_warned_of: set[str] = set()


class MemoryInfo(NamedTuple):
    free: int
    total: int


class Device:
    """One GPU, or the CPU. A selector always gives the same object.

    Selectors are "cpu", "gpu", "amd", "nvidia" or a plug-in's name, each with an optional
    ":INDEX". With none, this is `USMRT_DEVICE` or else the best device. An `Adapter` stands
    for its first device.
    """

    __slots__ = ("_adapter", "_index", "_info")
    _adapter: Adapter
    _index: int
    _info: DeviceInfo

    def __new__(cls, selector: Device | Adapter | str | None = None) -> Device:
        if selector is None:
            selector = settings.text("USMRT_DEVICE")
        if isinstance(selector, Device):
            return selector
        if isinstance(selector, Adapter):
            return devices_of(selector)[0]
        if selector is None:
            return _best()
        if not isinstance(selector, str):
            raise ArgumentError(f"a device selector is text such as 'cpu', not {selector!r}")
        return _select(selector)

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def platform(self) -> str:
        return self._adapter.name

    @property
    def selector(self) -> str:
        return f"{self.platform}:{self._index}"

    @property
    def architecture(self) -> str:
        """What kernels are compiled for, such as "gfx90a" or "sm_90", without any modes."""
        return self._info.architecture.partition(":")[0]

    @property
    def warp_size(self) -> int:
        return self._info.warp_size

    @property
    def compute_units(self) -> int:
        return self._info.compute_units

    @property
    def max_block_size(self) -> int:
        return self._info.max_block_size

    @property
    def max_shared_memory(self) -> int:
        return self._info.max_shared_memory

    @property
    def capabilities(self) -> frozenset[str]:
        return self._info.capabilities

    def memory_info(self) -> MemoryInfo:
        """Bytes of the device's memory. What usmrt's pools hold is not free: see `Context.trim`."""
        process.claim_drivers()
        return MemoryInfo(*self._adapter.memory_info(self._index))

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.selector,)

    def __repr__(self) -> str:
        return f"<usmrt.Device {self.selector}: {self.name}>"


def adapter_of(device: Device) -> Adapter:
    return device._adapter


def index_of(device: Device) -> int:
    """The device's number in its adapter's calls."""
    return device._index


def info_of(device: Device) -> DeviceInfo:
    return device._info


def devices() -> list[Device]:
    """Every usable device, best first."""
    return [device for name in platform_names() for device in _devices_on(name)]


@functools.cache
def devices_of(adapter: Adapter) -> list[Device]:
    found = []
    for index, info in enumerate(adapter.devices()):
        device = object.__new__(Device)
        device._adapter, device._index, device._info = adapter, index, info
        found.append(device)
    if not found:
        raise DeviceError(f"the {adapter.name} platform has no device")
    return found


def platform_names() -> list[str]:
    return [*_BUILT_IN, *_plug_ins()]


def load_platform(name: str) -> list[Device] | Unavailable:
    """A platform's devices, or why it has none."""
    process.claim_drivers()
    with _lock:
        if name not in _loaded:
            _loaded[name] = _load_built_in(name) if name in _BUILT_IN else _load_plug_in(name)
        return _loaded[name]


def _load_built_in(name: str) -> list[Device] | Unavailable:
    from .adapters import hip  # late: it imports cffi

    try:
        return devices_of(hip.load(name))
    except Unavailable as problem:
        return problem
    except DeviceError as error:
        return Unavailable(str(error), has_hardware=True)  # its driver did start


def _load_plug_in(name: str) -> list[Device] | Unavailable:
    try:
        adapter = _plug_ins()[name]()()
        if not isinstance(adapter, Adapter):
            raise Unavailable(f"its entry point gave {adapter!r}, which is no usmrt.Adapter")
        return devices_of(adapter)
    except Unavailable as problem:
        return problem
    except (Exception, SystemExit) as error:  # it must not take the other platforms with it
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return Unavailable(f"the plug-in failed to load: {cause}")


@functools.cache
def _plug_ins() -> dict[str, Callable[[], Any]]:
    from importlib.metadata import entry_points  # late: slow to import

    found = {entry.name.lower(): entry.load for entry in entry_points(group="usmrt.adapters")}
    return {name: found[name] for name in sorted(found) if name not in (*_BUILT_IN, "gpu")}


def _devices_on(name: str) -> list[Device]:
    loaded = load_platform(name)
    return [] if isinstance(loaded, Unavailable) else loaded


def _best() -> Device:
    for name in _BUILT_IN:
        if found := _devices_on(name):
            if name == "cpu":
                _warn_of_unusable_gpus()
            return found[0]
    reasons = "; ".join(f"{name}: {load_platform(name)}" for name in _BUILT_IN)
    raise DeviceError(f"there is no usable device ({reasons})")


def _warn_of_unusable_gpus() -> None:
    with _lock:
        problems = {
            name: loaded
            for name, loaded in _loaded.items()
            if isinstance(loaded, Unavailable) and loaded.has_hardware and name not in _warned_of
        }
        _warned_of.update(problems)
    if problems:
        reasons = "; ".join(f"{name}: {problem}" for name, problem in problems.items())
        warnings.warn(
            f"this machine has a GPU that cannot be used, so the default device is the CPU "
            f"({reasons}). `usmrt devices` says more, and USMRT_DEVICE=cpu ends this warning",
            UnusableGpuWarning,
            stacklevel=4,
        )


def _select(selector: str) -> Device:
    name, colon, index = selector.strip().lower().partition(":")
    candidates: list[Device] = []
    reason = ""
    if name == "gpu":
        candidates = [device for device in devices() if device._info.is_gpu]
    elif name in _BUILT_IN or name in _plug_ins():
        candidates = _devices_on(name)
        reason = "" if candidates else f" ({load_platform(name)})"
    for position, device in enumerate(candidates):
        if not colon or index == str(position):
            return device
    known = ", ".join(device.selector for device in devices()) or "none"
    raise DeviceError(f"no device matches {selector!r}{reason}; known devices: {known}")


def toolchain_for(target: str) -> Toolchain:
    """The compiler for "cpu", or for a GPU's architecture, whether or not there is such a GPU."""
    if target == "cpu":
        return adapter_of(Device("cpu")).toolchain(0, False)
    from .adapters.hip.platforms.offline import gpu_toolchain

    return gpu_toolchain(target)
