"""DLPack's C structures, and the capsules that carry them.

A deleter may be called on any thread, during an exception, or after the interpreter has ended,
so it cannot be a Python callback. NumPy's is C and is safe in all three. So NumPy makes each
capsule, over memory that it never reads, and the fields that it cannot know are set afterwards.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ExchangeError
from ...support.dtypes import DType, bfloat16_bits, brief, is_bfloat16
from ..region import NDArray

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
VERSION = (1, 0)

DLDevice = tuple[int, int]
"""A device type, and an index."""

_READ_ONLY, _IS_COPIED = 1, 2
_BFLOAT = 4
DTYPES: dict[tuple[int, int], DType] = {
    (code, size * 8): np.dtype(f"{kind}{size}")
    for code, kind, sizes in (
        (0, "i", (1, 2, 4, 8)),
        (1, "u", (1, 2, 4, 8)),
        (2, "f", (2, 4, 8)),
        (5, "c", (8, 16)),
        (6, "b", (1,)),
    )
    for size in sizes
}
DTYPES[_BFLOAT, 16] = bfloat16_bits
_MAX_DIMENSIONS = 32


class _Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


# Called with the GIL held, as a capsule's own destructor calls it.
_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class _Legacy(Structure):
    _fields_ = (("tensor", _Tensor), ("manager", c_void_p), ("deleter", _Deleter))


class _Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", _Deleter),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _python_api(name: str, result: Any, *parameters: Any) -> Any:
    """A private binding: those on `ctypes.pythonapi` are shared with every other library."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_is_named = _python_api("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, c_char_p)
_contents = _python_api("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)
_rename = _python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, c_char_p)
_keep_for_ever = _python_api("Py_IncRef", None, ctypes.py_object)

_LAYOUTS: dict[bytes, Any] = {b"dltensor_versioned": _Versioned, b"dltensor": _Legacy}
_USED_NAMES = {name: b"used_" + name for name in _LAYOUTS}
_keep_for_ever(_USED_NAMES)  # a capsule does not copy its name, and may outlive this module


@dataclass(slots=True, eq=False)
class Description:
    """Another library's array."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes
    dtype: DType
    device: DLDevice
    is_read_only: bool
    keeper: object


class _Ownership:
    """Calls a consumed tensor's deleter, once."""

    def __init__(self, managed: _Legacy | _Versioned) -> None:
        self._deleter, self._address = managed.deleter, ctypes.addressof(managed)

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def consume(capsule: object) -> Description:
    name, managed = _open(capsule)
    _rename(capsule, _USED_NAMES[name])
    keeper = _Ownership(managed)
    is_versioned = isinstance(managed, _Versioned)
    if is_versioned and managed.major != VERSION[0]:
        raise ExchangeError(f"DLPack {managed.major}.{managed.minor} is not version 1.x")
    tensor = managed.tensor
    dtype = DTYPES.get((tensor.code, tensor.bits))
    if dtype is None or not tensor.lanes:
        raise ExchangeError(
            f"DLPack type code {tensor.code} with {tensor.bits} bits and {tensor.lanes} lanes has "
            "no dtype: view the array as unsigned integers first"
        )
    if not 0 <= tensor.ndim <= _MAX_DIMENSIONS or (tensor.ndim and not tensor.shape):
        raise ExchangeError(f"the tensor has {tensor.ndim} dimensions, or no shape")
    shape, strides = tuple(tensor.shape[: tensor.ndim]), None
    if tensor.strides:
        strides = tuple(s * dtype.itemsize * tensor.lanes for s in tensor.strides[: tensor.ndim])
    if tensor.lanes > 1:  # a vector type becomes the last dimension
        shape += (tensor.lanes,)
        strides = None if strides is None else (*strides, dtype.itemsize)
    return Description(
        (tensor.data or 0) + tensor.byte_offset,
        shape,
        strides,
        dtype,
        (tensor.device_type, tensor.device_id),
        is_versioned and bool(managed.flags & _READ_ONLY),
        keeper,
    )


def produce(array: NDArray, device: DLDevice, is_versioned: bool, is_copy: bool) -> Any:
    """A capsule that holds `array`, and says that its memory is on `device`."""
    plain = array.view(np.uint16) if is_bfloat16(array.dtype) else array
    capsule = plain.__dlpack__(max_version=VERSION if is_versioned else None)
    managed = _open(capsule)[1]
    tensor = managed.tensor
    tensor.device_type, tensor.device_id = device
    if is_bfloat16(array.dtype):
        tensor.code = _BFLOAT
    if not array.size:
        tensor.data = None
    if is_versioned and is_copy:
        managed.flags |= _IS_COPIED
    return capsule


def check_dtype(dtype: DType) -> None:
    if not is_bfloat16(dtype) and dtype not in DTYPES.values():
        raise ExchangeError(
            f"DLPack has no type for dtype {dtype}: export one field, or a.view(np.uint8)"
        )


def _open(capsule: object) -> tuple[bytes, Any]:
    for name, layout in _LAYOUTS.items():
        if _is_named(capsule, name):
            return name, layout.from_address(_contents(capsule, name))
    raise ExchangeError(f"{brief(capsule)} is no DLPack capsule, or has been consumed already")
