"""Just enough of HIP's C interface to test the emulator with no help from usmrt."""

import ctypes
import os
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

from . import machine

_RUNTIME = Path(os.environ["USMRT_HIP_LIBRARY"])
_COHERENT, _NOT_COHERENT = 0x40000000, 0x80000000
PREFER, COARSE_GRAIN = 3, 100


@cache
def _libraries():
    compiler = next(_RUNTIME.parent.glob("libhiprtc.so*"), _RUNTIME)
    return ctypes.CDLL(str(_RUNTIME)), ctypes.CDLL(str(compiler))


def call(name, *arguments):
    status = getattr(_libraries()[name.startswith("hiprtc")], name)(*arguments)
    assert status == 0, f"{name} returned {status}"


def _result(name, *arguments):
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result


@cache
def code_object(source):
    program = _result("hiprtcCreateProgram", source.encode(), b"raw.hip", 0, None, None)
    target = f"--offload-arch=gfx90a:xnack{'+' if machine.NAME == 'xnack' else '-'}"
    call("hiprtcCompileProgram", program, 1, (c_char_p * 1)(target.encode()))
    size = c_size_t()
    call("hiprtcGetCodeSize", program, byref(size))
    code = ctypes.create_string_buffer(size.value)
    call("hiprtcGetCode", program, code)
    return code.raw


@cache
def _module(source):
    return _result("hipModuleLoadData", code_object(source))


def start(source, name, *pointers, grid=1, block=1, is_cooperative=False):
    function = _result("hipModuleGetFunction", _module(source), name.encode())
    arguments = (c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
    shape = (function, grid, 1, 1, block, 1, 1, 0, None, arguments)
    if is_cooperative:
        call("hipModuleLaunchCooperativeKernel", *shape)
    else:
        call("hipModuleLaunchKernel", *shape, None)


def run(*arguments, **shape):
    start(*arguments, **shape)
    call("hipDeviceSynchronize")


def allocate(kind, nbytes=4096):
    name, *flags = {
        "device": ("hipMalloc",),
        "managed": ("hipMallocManaged", 1),
        "pinned": ("hipHostMalloc", _COHERENT),
        "coarse pinned": ("hipHostMalloc", ctypes.c_uint(_NOT_COHERENT)),
    }[kind]
    return _result(name, c_size_t(nbytes), *flags)


def advise(pointer, advice, device=0):
    call("hipMemAdvise", pointer, c_size_t(4096), advice, device)


def prefetch(pointer, device=0, nbytes=4096):
    call("hipMemPrefetchAsync", pointer, c_size_t(nbytes), device, None)
    call("hipDeviceSynchronize")


def words(pointer, count=1024):
    """The CPU's view."""
    return np.ctypeslib.as_array((ctypes.c_uint32 * count).from_address(pointer.value))


def version():
    number = ctypes.c_int()
    call("hipRuntimeGetVersion", byref(number))
    return number.value // 10_000_000, number.value // 100_000 % 100
