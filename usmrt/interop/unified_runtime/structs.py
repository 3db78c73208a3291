"""The structs that the adapter reads. The shim asserts each layout against the headers."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from ctypes import Structure, c_size_t, c_uint32, c_uint64, sizeof
from typing import ClassVar, Self

from .spec import Revision

_HEAD = (("stype", c_uint32), ("pNext", c_uint64))


class Struct(Structure):
    c_name: ClassVar[str]
    revision: ClassVar[Revision | None] = None  # the only one that has it

    @classmethod
    def at(cls, address: int) -> Self:
        """The client's struct, or one of zeros for null."""
        return cls.from_address(address) if address else cls()

    @classmethod
    def array(cls, address: int, count: int) -> Iterator[Self]:
        return (cls.from_address(address + index * sizeof(cls)) for index in range(count))


class Link(Struct):
    c_name = "ur_base_properties_t"
    _fields_ = _HEAD


class Flags(Struct):
    """The properties of queues, contexts, launches, host tasks and barriers are all like this."""

    c_name = "ur_queue_properties_t"
    _fields_ = (*_HEAD, ("flags", c_uint32))


class UsmDescription(Struct):
    c_name = "ur_usm_desc_t"
    _fields_ = (*_HEAD, ("hints", c_uint32), ("align", c_uint32))


class ProgramProperties(Struct):
    c_name = "ur_program_properties_t"
    _fields_ = (*_HEAD, ("count", c_uint32), ("pMetadatas", c_uint64))


class ProgramMetadata(Struct):
    c_name = "ur_program_metadata_t"
    _fields_ = (("pName", c_uint64), ("type", c_uint32), ("size", c_size_t), ("value", c_uint64))


class DeviceBinary(Struct):
    c_name = "ur_device_binary_t"
    _fields_ = (*_HEAD, ("pDeviceTargetSpec", c_uint64))


class WorkGroupMemory(Struct):
    c_name = "ur_kernel_launch_workgroup_property_t"
    revision = "2026"
    _fields_ = (*_HEAD, ("workgroup_mem_size", c_size_t))


class KernelArgument(Struct):
    c_name = "ur_exp_kernel_arg_properties_t"
    revision = "2026"
    PACKED = struct.Struct("16xIIQQ8x")  # from `type` to the first word of `value`, read at once
    _fields_ = (
        *_HEAD,
        ("type", c_uint32),
        ("index", c_uint32),
        ("size", c_size_t),
        ("value", c_uint64 * 2),  # a union, whose first word is the pointer or the value's address
    )


class LaunchProperty(Struct):
    c_name = "ur_kernel_launch_property_t"
    revision = "2025"
    _fields_ = (("id", c_uint32), ("value", c_uint64 * 2))


class SpecialisationConstant(Struct):
    c_name = "ur_specialization_constant_info_t"
    _fields_ = (("id", c_uint32), ("size", c_size_t), ("pValue", c_uint64))


class BufferProperties(Struct):
    c_name = "ur_buffer_properties_t"
    _fields_ = (*_HEAD, ("pHost", c_uint64))


class BufferRegion(Struct):
    c_name = "ur_buffer_region_t"
    _fields_ = (*_HEAD, ("origin", c_size_t), ("size", c_size_t))


ALL = tuple(Struct.__subclasses__())
