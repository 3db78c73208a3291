"""Native handles. There are none, and a library that asks for one should learn why it stops."""

from __future__ import annotations

from ..calls import Pointer, entry
from ..spec import Refusal

_REASON = (
    "usmrt has no OpenCL objects to hand out, so code that needs them does not run: oneMKL's BLAS, "
    "LAPACK and FFT on a GPU, and SYCL's get_native"
)


@entry("urPlatformGetNativeHandle")
@entry("urDeviceGetNativeHandle")
@entry("urContextGetNativeHandle")
@entry("urEventGetNativeHandle")
@entry("urProgramGetNativeHandle")
@entry("urKernelGetNativeHandle")
def refuse(_handle: int, _native_out: Pointer) -> None:
    raise Refusal("UNSUPPORTED_FEATURE", _REASON)


@entry("urQueueGetNativeHandle")
@entry("urMemGetNativeHandle")
def refuse_with_detail(handle: int, _detail: int, native_out: Pointer) -> None:
    refuse(handle, native_out)
