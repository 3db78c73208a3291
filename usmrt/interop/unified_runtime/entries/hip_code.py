"""Programs from HIP source or from code objects, and their kernels.

Pointers go in as addresses. usmrt finds their allocations in its interval map, and prefetches
the shared ones on the launch's stream.
"""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....errors import ArgumentError, CompileError, DeviceError
from ....signature import Param
from .. import internals
from ..spec import Refusal
from .code import Kernel, Launch, Program, groups_in
from .context import Context
from .platform import Device
from .queue import Queue

_LLVM_BITCODE = b"BC\xc0\xde"
_LOCAL_ALIGNMENT = 16

# The binary of a program from source is this mark, its options and its source, each ended by a
# null byte. That keeps the signatures, and usmrt's compile cache makes loading it cheap.
_SAVED = b"usmrt-source-1"


class HipProgram(Program):
    def __init__(self, context: Context, devices: list[Device], text: bytes = b"") -> None:
        self.cores: dict[Device, internals.Program] = {}  # each device has its own globals
        self._text = text  # empty for a program from binaries
        self._binaries: dict[Device, bytes] = {}
        self._declarations = ""
        super().__init__(context, devices)

    @classmethod
    def from_text(cls, context: Context, text: bytes) -> Program:
        if text.startswith(_LLVM_BITCODE):
            raise Refusal("INVALID_BINARY", "this is LLVM bitcode, not SPIR-V or HIP source")
        try:
            source = text.rstrip(b"\0").decode()
        except UnicodeDecodeError as error:
            raise Refusal(
                "INVALID_BINARY", f"this is neither SPIR-V nor HIP source in UTF-8: {error}"
            ) from None
        if "\0" in source:
            raise Refusal(
                "INVALID_BINARY", "this is neither SPIR-V nor HIP source: it has a null byte"
            )
        return cls(context, context.devices, text)

    @classmethod
    def from_binaries(
        cls, context: Context, binaries: dict[Device, bytes], declarations: str
    ) -> Program:
        program = cls(context, list(binaries))
        program._declarations = declarations
        try:
            for device, binary in binaries.items():
                program._load(device, binary)
        except BaseException as error:
            program.release()
            if isinstance(error, (ValueError, CompileError, DeviceError)):
                raise Refusal("INVALID_NATIVE_BINARY", str(error)) from None
            raise
        program.binary_type = "COMPILED_OBJECT"
        return program

    def is_built_for(self, device: Device) -> bool:
        return device in self.cores

    def linked_with(self, others: Sequence[Program]) -> Program:
        """usmrt compiles HIP source whole, so there is only ever one object to link."""
        if others:
            count = len(others) + 1
            raise Refusal("UNSUPPORTED_FEATURE", f"usmrt cannot link {count} HIP programs into one")
        linked = self.from_binaries(self.context, self._binaries, self._declarations)
        linked.build(linked.devices, "", "EXECUTABLE")
        return linked

    def specialise(self, constants: Mapping[int, bytes]) -> None:
        raise Refusal("UNSUPPORTED_FEATURE", "only SPIR-V has specialisation constants")

    def intermediate_code(self) -> bytes:
        return self._text and self._text.removesuffix(b"\0") + b"\0"

    def binary(self, device: Device) -> bytes:
        return self._binaries.get(device, b"")

    def kernel_names(self) -> list[str]:
        self.check_built()
        return next(iter(self.cores.values())).kernels

    def kernel(self, name: str) -> Kernel:
        self.check_built()
        return HipKernel(self, name)

    def variable(self, name: str, device: Device) -> internals.Array:
        return self.cores[device].variable(name)

    def _build(self, devices: list[Device]) -> None:
        for device in devices if self._text else ():
            fields = (_SAVED, self.options.encode(), self._text.rstrip(b"\0"), b"")
            self._load(device, b"\0".join(fields))

    def _load(self, device: Device, binary: bytes) -> None:
        queue = self.context.service(device)
        if binary.startswith(_SAVED):
            if binary.count(b"\0") != 3 or not binary.endswith(b"\0"):
                raise ArgumentError(f"the saved program of {len(binary):,} bytes is cut short")
            _, options, source, _ = binary.decode().split("\0")
            loaded = queue.compile(source, options=shlex.split(options))
        else:
            loaded = queue.load(binary, self._declarations)
        self.cores[device], self._binaries[device], self.log = loaded, binary, loaded.log


class HipKernel(Kernel):
    def __init__(self, program: HipProgram, name: str) -> None:
        try:
            self._cores = {device: built[name] for device, built in program.cores.items()}
        except (ArgumentError, CompileError) as error:
            raise Refusal("INVALID_KERNEL_NAME", str(error)) from None
        self._params = next(iter(self._cores.values())).params
        super().__init__(program, name, len(self._params))

    def on(self, device: Device) -> internals.Kernel:
        if device not in self._cores:
            raise Refusal("INVALID_DEVICE", f"{self.name} is not built for {device.core.selector}")
        return self._cores[device]

    def launch(self, queue: Queue, launch: Launch) -> internals.Event:
        items, device = launch.items, queue.device
        if not all(items):
            raise Refusal("INVALID_WORK_DIMENSION", f"the range {items} is empty")
        if any(launch.offsets):
            reason = f"a HIP kernel cannot see the global offset {launch.offsets}"
            raise Refusal("UNSUPPORTED_FEATURE", reason)
        values, shared = self._values(launch)
        self.check_local_bytes(device, shared)
        block = launch.group or self.suggested_group(device, items, shared)
        outcome = queue.core.launch(
            self.on(device),
            tuple(groups_in(items, block)),
            tuple(block),
            *values,
            shared=shared,
            depends_on=launch.depends_on,
            indirect=True if self.indirect_reasons else None,
        )
        return internals.queued(outcome)

    def _values(self, launch: Launch) -> tuple[list[Any], int]:
        """The arguments, and the bytes of dynamic shared memory."""
        values: dict[int, Any] = {}
        shared = launch.shared
        for index, (kind, given) in launch.arguments.items():
            param = self._params[index]
            if isinstance(given, bytes):
                values[index] = _value(param, given)
            elif kind == "POINTER" and param.is_pointer:
                values[index] = given
            elif kind == "LOCAL" and not param.is_pointer and param.dtype.kind in "iu":
                # HIP has one dynamic shared array, so the parameter gets an offset into it.
                values[index] = offset = shared + -shared % _LOCAL_ALIGNMENT
                shared = offset + given
            else:
                reason = f"{_described(param)} cannot take an argument of type {kind}"
                raise Refusal("INVALID_VALUE", reason)
        for index, param in enumerate(self._params):
            if index not in values:
                raise Refusal("INVALID_KERNEL_ARGS", f"{_described(param)} has no argument")
        return [values[index] for index in range(len(values))], shared


def _value(param: Param, data: bytes) -> Any:
    if len(data) != param.dtype.itemsize:
        raise Refusal(
            "INVALID_KERNEL_ARGUMENT_SIZE",
            f"{_described(param)} has {param.dtype.itemsize} bytes, not {len(data)}",
        )
    if param.is_pointer:
        return int.from_bytes(data, sys.byteorder)
    value = np.frombuffer(data, param.dtype)[0]
    return (np.uint32(value) << 16).view(np.float32) if param.is_bfloat16 else value


def _described(param: Param) -> str:
    return f"parameter {param.name!r} ({param.type_name})"
