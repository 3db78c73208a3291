"""The function tables against the vendors' own headers. The C++ compiler is the judge."""

from __future__ import annotations

import re
import subprocess

import pytest

from usmrt.adapters.hip import api
from usmrt.adapters.hip.platforms import rtc_calls
from usmrt.adapters.hip.platforms.amd import pointers
from usmrt.adapters.hip.platforms.nvidia import cuda

# `shape` spells how a value travels: a pointer is an 8-byte integer, an enum a 4-byte one.
HELPERS = """
#include <cstddef>
#include <cstdint>
#include <type_traits>
typedef void* address;
typedef const void* const_address;

template <class T> constexpr size_t shape = sizeof(T) * (std::is_floating_point_v<T> ? 100 : 1);
template <class Ours, class Theirs> constexpr bool passes_as() {
    using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<Target>) {
        return shape<Target> == shape<std::remove_cv_t<std::remove_pointer_t<Theirs>>>;
    } else {
        return shape<Ours> == shape<Theirs>;
    }
}
template <class R, class S, class... Ours, class... Theirs>
constexpr bool same_abi(R (*)(Ours...), S (*)(Theirs...)) {
    return shape<R> == shape<S> && (passes_as<Ours, Theirs>() && ...);
}
"""
CONSTANTS = [
    item
    for group in (api.Status, api.Attribute, api.MemoryAdvice, api.Constant)
    for item in group.__members__.items()
]
NOT_IN_ROCM_5 = {"hipDeviceAttributeVirtualMemoryManagementSupported", "hipLimitStackSize"}


def errors(include, lines):
    """What the compiler has against those lines; nothing if they hold."""
    command = ["c++", "-std=c++17", "-fsyntax-only", "-w", "-isystem", include, "-xc++", "-"]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return result.stderr if result.returncode else ""


def require(condition):
    return f'static_assert({condition}, "{condition}");'


def layout_checks(ffi, name, theirs, renamed=None):
    yield require(f"sizeof({theirs}) == {ffi.sizeof(name)}")
    for field_name, field in ffi.typeof(name).fields:
        if not field_name.startswith("_"):
            member = (renamed or {}).get(field_name, field_name)
            yield require(f"offsetof({theirs}, {member}) == {field.offset}")
            yield require(f"sizeof({theirs}::{member}) == {ffi.sizeof(field.type)}")


def hip_prologue(major):
    lines = ["#define __HIP_PLATFORM_AMD__", "#include <hip/hip_runtime_api.h>", HELPERS]
    lines.append(require(f"HIP_VERSION_MAJOR == {major}"))
    if major == 5:
        lines.append("typedef hipDeviceProp_t hipDeviceProp_tR0000;")
    return lines


@pytest.mark.parametrize("major", [5, 7])
def test_table_matches_amds_headers(vendor, major):
    include = vendor(f"hip{major}") / "include"
    lines = hip_prologue(major)
    header = (include / "hip" / "hip_runtime_api.h").read_text()
    unchecked = set()
    for name, entry in api.FUNCTIONS.items():
        is_old_form = entry.needed_for == "old properties" and major > 5
        if entry.since > major or is_old_form:
            continue
        if entry.needed_for and name not in header:
            unchecked.add(name)
            continue
        # The cast picks the C function from its overloads, and only an exact type will do.
        pointer = f"{entry.returns} (*)({entry.parameters})".replace(
            "hipLimit_t", "enum hipLimit_t"
        )
        lines.append(f"auto check_{name} = static_cast<{pointer}>({name});")
    for name, struct in api.STRUCTS.items():
        if struct.since <= major and (major == 5 or name != "hipDeviceProp_tR0000"):
            lines += layout_checks(api.types(), name, name)
    lines += [require(f"std::is_pointer_v<{name}>") for name in api.HANDLES]
    lines += [require(f"sizeof({name}) == sizeof(int)") for name in api.ENUMS]
    lines += [
        require(f"{name} == {int(value)}")
        for name, value in CONSTANTS
        if major > 5 or name not in NOT_IN_ROCM_5
    ]
    lines.append(require(f"hipMemoryTypeDevice == {pointers.device_type(major)}"))
    assert errors(include, lines) == ""
    assert unchecked <= ({"hipDeviceSetLimit"} if major == 5 else set())


def test_a_wrong_declaration_is_caught(vendor):
    wrong = "auto check = static_cast<hipError_t (*)(address*, unsigned)>(hipMalloc);"
    assert "static_cast" in errors(vendor("hip7") / "include", [*hip_prologue(7), wrong])


def test_table_matches_the_newest_declarations(vendor):
    """They are Cython's, so they are read: names, parameter counts and field order."""
    text = (vendor("hip-newest") / "rocm" / "bindings" / "cyhip.pxd").read_text()
    for name, entry in api.FUNCTIONS.items():
        if entry.needed_for != "old properties":
            spelling = name.removesuffix("R0600")
            declaration = re.search(rf"^cdef .*\b{spelling}(?:R0600)?\((.*?)\) ", text, re.M)
            assert declaration, name
            assert declaration[1].count(",") == entry.parameters.count(","), declaration[0]
    for name, struct in api.STRUCTS.items():
        body = re.search(rf"struct {name}:\n((?: {{8}}.*\n)+)", text)
        if "_" not in re.sub(r"\w_\w", "", struct.fields):  # no members are left out of ours
            assert body, name
            theirs = [re.findall(r"\w+", line)[-1] for line in body[1].splitlines()]
            assert theirs == [field for field, _ in api.types().typeof(name).fields], name
    for name, _ in CONSTANTS:
        assert re.search(rf"\b{name}\b", text), name


def test_nvidia_table_matches_cuda_h(vendor):
    """HIP's own types are not included, so ours are spelled as cffi has them."""
    lines = ["#define __CUDA_API_VERSION_INTERNAL", "#include <cuda.h>", HELPERS]
    lines += [f"typedef uintptr_t {name};" for name in api.HANDLES if "address" not in name]
    lines += [f"typedef int {name};" for name in api.ENUMS]
    shared_structs = {"hipMemAllocationProp": "CUmemAllocationProp"}
    shared_structs |= {"hipMemAccessDesc": "CUmemAccessDesc", "hipMemLocation": "CUmemLocation"}
    for name, theirs in shared_structs.items():
        lines.append(f"typedef {theirs} {name};")
        lines += layout_checks(
            api.types(), name, theirs, {"requestedHandleType": "requestedHandleTypes"}
        )
    for name in cuda.STRUCTS:
        lines += layout_checks(cuda.types(), name, name)

    parameters = {
        cuda.SAME_AS_HIP[name]: api.FUNCTIONS[name].parameters for name in cuda.SAME_AS_HIP
    }
    for symbol, ours in (parameters | cuda.FUNCTIONS).items():
        lines.append(f"#ifdef {symbol}\n#error {symbol} is a macro for another symbol\n#endif")
        lines.append(require(f"same_abi((int (*)({ours}))nullptr, {symbol})"))

    lines += [require(f"{constant.name} == {constant}") for constant in cuda.Constant]
    for attribute in api.Attribute:
        theirs, value = cuda.ATTRIBUTES[attribute.name.removeprefix("hipDeviceAttribute")]
        lines.append(require(f"CU_DEVICE_ATTRIBUTE_{theirs} == {value}"))
    for name, value in CONSTANTS:
        theirs = CUDA_NAMES.get(name, "unlisted_" + name)
        if theirs and name not in api.Attribute.__members__:
            lines.append(require(f"{theirs} == {int(value)}"))
    assert errors(vendor("cuda") / "include", lines) == ""


# HIP's constants go to CUDA's driver unchanged. None marks one that never reaches it.
CUDA_NAMES = {
    "hipSuccess": "CUDA_SUCCESS",
    "hipErrorInvalidValue": "CUDA_ERROR_INVALID_VALUE",
    "hipErrorOutOfMemory": "CUDA_ERROR_OUT_OF_MEMORY",
    "hipErrorDeinitialized": "CUDA_ERROR_DEINITIALIZED",
    "hipErrorInvalidConfiguration": None,
    "hipErrorNoDevice": "CUDA_ERROR_NO_DEVICE",
    "hipErrorInvalidDevice": "CUDA_ERROR_INVALID_DEVICE",
    "hipErrorIllegalState": "CUDA_ERROR_ILLEGAL_STATE",
    "hipErrorNotFound": "CUDA_ERROR_NOT_FOUND",
    "hipErrorNotReady": "CUDA_ERROR_NOT_READY",
    "hipErrorIllegalAddress": "CUDA_ERROR_ILLEGAL_ADDRESS",
    "hipErrorLaunchOutOfResources": "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
    "hipErrorLaunchTimeOut": "CUDA_ERROR_LAUNCH_TIMEOUT",
    "hipErrorPeerAccessAlreadyEnabled": "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
    "hipErrorAssert": "CUDA_ERROR_ASSERT",
    "hipErrorLaunchFailure": "CUDA_ERROR_LAUNCH_FAILED",
    "hipErrorNotSupported": "CUDA_ERROR_NOT_SUPPORTED",
    "hipMemAdviseSetReadMostly": "CU_MEM_ADVISE_SET_READ_MOSTLY",
    "hipMemAdviseUnsetReadMostly": "CU_MEM_ADVISE_UNSET_READ_MOSTLY",
    "hipMemAdviseSetPreferredLocation": "CU_MEM_ADVISE_SET_PREFERRED_LOCATION",
    "hipMemAdviseUnsetPreferredLocation": "CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION",
    "hipMemAdviseSetAccessedBy": "CU_MEM_ADVISE_SET_ACCESSED_BY",
    "hipMemAdviseUnsetAccessedBy": "CU_MEM_ADVISE_UNSET_ACCESSED_BY",
    "hipMemAdviseSetCoarseGrain": None,
    "hipMemAdviseUnsetCoarseGrain": None,
    "hipLimitStackSize": "CU_LIMIT_STACK_SIZE",
    "hipCpuDeviceId": "CU_DEVICE_CPU",
    "hipEventDefault": "CU_EVENT_DEFAULT",
    "hipEventDisableTiming": "CU_EVENT_DISABLE_TIMING",
    "hipHostMallocPortable": "CU_MEMHOSTALLOC_PORTABLE",
    "hipHostMallocMapped": "CU_MEMHOSTALLOC_DEVICEMAP",
    "hipHostMallocCoherent": None,
    "hipHostRegisterPortable": "CU_MEMHOSTREGISTER_PORTABLE",
    "hipHostRegisterMapped": "CU_MEMHOSTREGISTER_DEVICEMAP",
    "hipLimitMallocHeapSize": "CU_LIMIT_MALLOC_HEAP_SIZE",
    "hipMemAccessFlagsProtReadWrite": "CU_MEM_ACCESS_FLAGS_PROT_READWRITE",
    "hipMemAllocationGranularityMinimum": "CU_MEM_ALLOC_GRANULARITY_MINIMUM",
    "hipMemAllocationTypePinned": "CU_MEM_ALLOCATION_TYPE_PINNED",
    "hipMemAttachGlobal": "CU_MEM_ATTACH_GLOBAL",
    "hipMemLocationTypeDevice": "CU_MEM_LOCATION_TYPE_DEVICE",
    "hipMemRangeAttributeCoherencyMode": None,
    "hipMemRangeCoherencyModeCoarseGrain": None,
    "HIP_POINTER_ATTRIBUTE_MEMORY_TYPE": None,
    "HIP_POINTER_ATTRIBUTE_IS_MANAGED": None,
    "hipMemcpyDefault": None,
    "hipMemcpyDeviceToDevice": None,
    "hipStreamNonBlocking": "CU_STREAM_NON_BLOCKING",
    "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
    "HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES": "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES",
    "HIP_FUNC_ATTRIBUTE_NUM_REGS": "CU_FUNC_ATTRIBUTE_NUM_REGS",
    "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
}


@pytest.mark.parametrize(
    ("part", "header", "prefix", "code"),
    [("hip5", "hip/hiprtc.h", "hiprtc", "Code"), ("cuda", "nvrtc.h", "nvrtc", "CUBIN")],
)
def test_compiler_declarations(vendor, part, header, prefix, code):
    spellings = {"c_void_p": "void*", "c_char_p": "const char*", "c_int": "int"}
    lines = ["#define __HIP_PLATFORM_AMD__", f"#include <{header}>", HELPERS]
    for name, parameters in rtc_calls.PARAMETERS.items():
        ours = ", ".join(spellings[parameter.__name__] for parameter in parameters)
        returns = "const char*" if name == "GetErrorString" else "int"
        symbol = prefix + name.format(code=code)
        lines.append(require(f"same_abi(({returns} (*)({ours}))nullptr, {symbol})"))
    assert errors(vendor(part) / "include", lines) == ""
