"""The adapter, its platforms and their devices. All last as long as the process."""

from __future__ import annotations

import ctypes
import itertools
import time
from typing import ClassVar

from .... import __version__
from .... import device as core
from ....support import settings
from .. import internals, options, raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..headers import API_VERSION
from ..query import Listing, Query
from ..reporting import last_error, logger
from ..spec import Refusal
from ..structs import DeviceBinary

_BINARY_TARGETS = {"amd": "amdgcn", "nvidia": "nvptx64"}
_OPTIMISATIONS = {
    level: ctypes.c_char_p(level.encode()) for level in ("", "-O0", "-O1", "-O2", "-O3")
}


class Adapter(Handle):
    stale_code = "INVALID_NULL_HANDLE"
    only: ClassVar[Adapter]

    def __init__(self) -> None:
        super().__init__()
        self.hold()
        self.references = 0
        # SYCL knows a fixed list of back ends, and offers SPIR-V to OpenCL's but not to HIP's.
        self.runs_sycl_kernels = options.runs_sycl_kernels()
        self.backend = "OPENCL" if self.runs_sycl_kernels else "HIP"
        is_chosen = self.runs_sycl_kernels and settings.text("USMRT_DEVICE")
        offered = [core.Device()] if is_chosen else core.devices()
        groups = itertools.groupby(offered, lambda device: device.platform)
        self.platforms = [Platform(name, list(devices)) for name, devices in groups]
        devices = [device for platform in self.platforms for device in platform.devices]
        required = options.required_type()
        if required and all(device.type != required for device in devices):
            for device in devices:
                device.type = required

    def version(self, text: str) -> str:
        """SYCL takes an OpenCL back end's version apart."""
        return f"OpenCL 3.0 {text}" if self.runs_sycl_kernels else text

    @classmethod
    def start(cls) -> None:
        cls.only = cls()


class Platform(Handle):
    stale_code = "INVALID_PLATFORM"

    def __init__(self, name: str, devices: list[core.Device]) -> None:
        super().__init__()
        self.name = name
        self.devices = [Device(self, device) for device in devices]


class Device(Handle):
    stale_code = "INVALID_DEVICE"

    def __init__(self, platform: Platform, device: core.Device) -> None:
        super().__init__()
        self.platform = platform
        self.core = device
        self.info = internals.device_info(device)
        self.type = "GPU" if self.info.is_gpu else "CPU"

    def retain(self) -> None:
        """The count of a root device does not change."""

    release = retain


serve_reference_counting(Adapter)
serve_reference_counting(Device)


@entry("urAdapterGet")
def get_adapters(listing: Listing) -> None:
    if listing.handles_out:
        Adapter.only.retain()
    listing.answer([Adapter.only])


@entry("urAdapterGetInfo")
def get_adapter_info(adapter: Adapter, query: Query) -> None:
    answers = {"BACKEND": adapter.backend, "REFERENCE_COUNT": adapter.references, "VERSION": 1}
    query.answer("adapter_info", answers)


@entry("urAdapterGetLastError")
def get_last_error(_adapter: Adapter, message_out: Pointer, code_out: Pointer) -> None:
    raw.write_word(message_out, ctypes.addressof(last_error.message))
    raw.write_uint32(code_out, last_error.code)


@entry("urAdapterSetLoggerCallback")
def set_logger(_adapter: Adapter, function: Pointer, data: int, level: int) -> None:
    logger.level = spec.name_of("logger_level", level)
    logger.function, logger.data = function, data


@entry("urAdapterSetLoggerCallbackLevel")
def set_logger_level(_adapter: Adapter, level: int) -> None:
    logger.level = spec.name_of("logger_level", level)


@entry("urPlatformGet")
def get_platforms(adapter: Adapter, listing: Listing) -> None:
    if not listing.handles_out and not listing.count_out:
        raise Refusal("INVALID_VALUE", "both outputs are null")
    listing.answer(adapter.platforms)


@entry("urPlatformGetInfo")
def get_platform_info(platform: Platform, query: Query) -> None:
    answers = {
        "NAME": f"usmrt {platform.name}",
        "VENDOR_NAME": "usmrt",
        "VERSION": Adapter.only.version(__version__),
        "EXTENSIONS": "",
        "PROFILE": "FULL_PROFILE",
        "BACKEND": Adapter.only.backend,
        "ADAPTER": Adapter.only,
    }
    query.answer("platform_info", answers)


@entry("urPlatformGetApiVersion")
def get_api_version(_platform: Platform, version_out: Pointer) -> None:
    major, minor = map(int, API_VERSION.split("."))
    raw.write_uint32(version_out, major << 16 | minor)


@entry("urPlatformGetBackendOption")
def get_backend_option(_platform: Platform, frontend: Pointer, option_out: Pointer) -> None:
    option = raw.text(frontend)
    if option not in _OPTIMISATIONS and Adapter.only.runs_sycl_kernels:
        option = ""  # no option changes how SPIR-V is built
    if option not in _OPTIMISATIONS:
        raise Refusal("INVALID_VALUE", f"{option!r} is not an optimisation level")
    raw.write(option_out, bytes(_OPTIMISATIONS[option]))


@entry("urDeviceGet")
def get_devices(platform: Platform, device_type: int, listing: Listing) -> None:
    wanted = spec.name_of("device_type", device_type)
    if listing.capacity and not listing.handles_out:
        raise Refusal("INVALID_NULL_POINTER", f"the array of {listing.capacity} devices is null")
    if wanted == "DEFAULT":
        listing.answer(platform.devices[:1])
    else:
        listing.answer([device for device in platform.devices if wanted in ("ALL", device.type)])


@entry("urDeviceSelectBinary")
def select_binary(device: Device, binaries: Pointer, count: int, index_out: Pointer) -> None:
    if not count:
        raise Refusal("INVALID_SIZE", "there are 0 binaries to choose from")
    targets = [raw.text(each.pDeviceTargetSpec) for each in DeviceBinary.array(binaries, count)]
    native = None if Adapter.only.runs_sycl_kernels else _BINARY_TARGETS.get(device.platform.name)
    wanted = native if native in targets else "spir64"
    if wanted is None or wanted not in targets:
        raise Refusal("INVALID_BINARY", f"{device.core.selector} runs none of {targets}")
    raw.write_uint32(index_out, targets.index(wanted))


@entry("urDeviceGetGlobalTimestamps")
def get_timestamps(_device: Device, device_out: int, host_out: int) -> None:
    now = time.monotonic_ns()  # usmrt's device clocks are set by this one
    raw.write_word(device_out, now)
    raw.write_word(host_out, now)
