"""Programs: HIP source as the intermediate language, and code objects as binaries."""

from __future__ import annotations

import shlex
from typing import Any

import numpy as np

from .... import program as core
from ....array import Array
from ....errors import ArgumentError, CompileError, DeviceError, UnknownNameError
from .. import raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..query import Query
from ..spec import Refusal
from ..structs import ProgramProperties
from .context import Context, device_list
from .event import Order
from .platform import Device
from .queue import Queue
from .transfer import Rows, copy, operand

_OTHER_LANGUAGES = {
    b"\x03\x02\x23\x07": "SPIR-V",
    b"\x07\x23\x02\x03": "SPIR-V",
    b"BC\xc0\xde": "LLVM bitcode",
}


class Program(Handle):
    stale_code = "INVALID_PROGRAM"

    def __init__(self, context: Context, devices: list[Device], source: str | None) -> None:
        self.context = context
        self.devices = devices
        self.source = source
        self.cores: dict[Device, core.Program] = {}  # each device has its own globals
        self.status = "NONE"
        self.options = ""
        self.log = ""
        super().__init__(context)

    def build(self, devices: list[Device], options: str) -> None:
        for device in devices:
            self.check_member(device)
        self.options = options
        if self.source is not None:
            try:
                for device in devices:
                    queue = self.context.service(device)
                    self.cores[device] = queue.compile(self.source, options=shlex.split(options))
                    self.log = self.cores[device].log
            except (CompileError, ValueError) as error:
                self.cores.clear()
                self.status, self.log = "ERROR", str(error)
                raise Refusal("PROGRAM_BUILD_FAILURE", self.log) from None
        self.status = "SUCCESS"

    def check_member(self, device: Device) -> None:
        if device not in self.devices:
            raise Refusal("INVALID_DEVICE", f"the program is not for {device.core.selector}")

    def built(self) -> dict[Device, core.Program]:
        if self.status != "SUCCESS":
            raise Refusal("INVALID_PROGRAM_EXECUTABLE", "the program has not been built")
        return self.cores

    def kernel_names(self) -> list[str]:
        return next(iter(self.built().values())).kernels

    def variable(self, device: Device, name: int) -> Array:
        if device not in self.built():
            raise Refusal("INVALID_DEVICE", f"the program is not built for {device.core.selector}")
        try:
            return self.cores[device].variable(raw.text(name)).reshape(-1).view(np.uint8)
        except UnknownNameError as error:
            raise Refusal("INVALID_VALUE", str(error)) from None


serve_reference_counting(Program)


@entry("urProgramCreateWithIL")
def create_from_source(
    context: Context, text: Pointer, length: int, properties: int, program_out: Pointer
) -> None:
    _check_properties(properties)
    data = _contents(text, length)
    if language := _OTHER_LANGUAGES.get(data[:4]):
        raise Refusal("INVALID_BINARY", f"this is {language}, and usmrt compiles only HIP source")
    try:
        source = data.rstrip(b"\0").decode()
    except UnicodeDecodeError as error:
        raise Refusal("INVALID_BINARY", f"this is not HIP source in UTF-8: {error}") from None
    if "\0" in source:
        raise Refusal("INVALID_BINARY", "this is not HIP source: it has a null byte in it")
    raw.write_word(program_out, Program(context, context.devices, source).address)


@entry("urProgramCreateWithBinary")
def create_from_binaries(
    context: Context,
    count: int,
    handles: Pointer,
    lengths: Pointer,
    binaries: Pointer,
    properties: int,
    program_out: Pointer,
) -> None:
    _check_properties(properties)
    devices, loaded = device_list(handles, count), {}
    for device, binary, length in zip(
        devices, raw.words(binaries, count), raw.words(lengths, count), strict=True
    ):
        code = _contents(Pointer.from_words(binary), length)
        try:
            loaded[device] = context.service(device).load(code)
        except (ArgumentError, CompileError, DeviceError) as error:
            raise Refusal("INVALID_NATIVE_BINARY", str(error)) from None
    program = Program(context, list(loaded), None)
    program.cores = loaded
    raw.write_word(program_out, program.address)


@entry("urProgramBuild")
def build(context: Context, program: Program, options: int) -> None:
    if program.context is not context:
        raise Refusal("INVALID_CONTEXT", "the program belongs to another context")
    program.build(program.devices, raw.text(options))


@entry("urProgramBuildExp")
def build_for(program: Program, count: int, handles: Pointer, flags: int, options: int) -> None:
    spec.flag_names("exp_program_flag", flags)
    program.build(device_list(handles, count), raw.text(options))


@entry("urProgramGetInfo")
def get_program_info(program: Program, query: Query) -> None:
    answers: dict[str, Any] = {
        "REFERENCE_COUNT": program.references,
        "CONTEXT": program.context,
        "NUM_DEVICES": len(program.devices),
        "DEVICES": program.devices,
        "IL": b"" if program.source is None else program.source,
        "NUM_KERNELS": lambda: len(program.kernel_names()),
        "KERNEL_NAMES": lambda: ";".join(program.kernel_names()),
    }
    query.answer("program_info", answers)


@entry("urProgramGetBuildInfo")
def get_build_info(program: Program, device: Device, query: Query) -> None:
    program.check_member(device)
    is_loaded = device in program.cores
    status = "NONE" if program.status == "SUCCESS" and not is_loaded else program.status
    unbuilt = "COMPILED_OBJECT" if is_loaded else "NONE"
    answers = {
        "STATUS": status,
        "OPTIONS": program.options,
        "LOG": program.log,
        "BINARY_TYPE": "EXECUTABLE" if status == "SUCCESS" else unbuilt,
    }
    query.answer("program_build_info", answers)


@entry("urProgramGetGlobalVariablePointer")
def get_variable(
    device: Device, program: Program, name: Pointer, size_out: int, address_out: Pointer
) -> None:
    variable = program.variable(device, name)
    raw.write_word(size_out, variable.nbytes)
    raw.write_word(address_out, variable.device_ptr)


@entry("urEnqueueDeviceGlobalVariableWrite")
def write_variable(
    queue: Queue,
    program: Program,
    name: Pointer,
    blocking: int,
    count: int,
    offset: int,
    source: Pointer,
    order: Order,
) -> None:
    target = _part_of_variable(queue, program, name, count, offset)
    event = copy(queue, target, operand(queue.context, Rows.checked(source, count)), order)
    order.conclude(queue, event, "DEVICE_GLOBAL_VARIABLE_WRITE", blocking)


@entry("urEnqueueDeviceGlobalVariableRead")
def read_variable(
    queue: Queue,
    program: Program,
    name: Pointer,
    blocking: int,
    count: int,
    offset: int,
    destination: Pointer,
    order: Order,
) -> None:
    origin = _part_of_variable(queue, program, name, count, offset)
    event = copy(queue, operand(queue.context, Rows.checked(destination, count)), origin, order)
    order.conclude(queue, event, "DEVICE_GLOBAL_VARIABLE_READ", blocking)


def _part_of_variable(queue: Queue, program: Program, name: int, count: int, offset: int) -> Array:
    if program.context is not queue.context:
        raise Refusal("INVALID_CONTEXT", "the program and the queue are of different contexts")
    variable = program.variable(queue.device, name)
    if offset + count > variable.nbytes:
        raise Refusal(
            "INVALID_VALUE",
            f"{count:,} bytes at offset {offset:,} do not fit a variable of {variable.nbytes:,}",
        )
    part: Array = variable[None, offset : offset + count]
    return part


def _check_properties(address: int) -> None:
    """Their metadata describes SYCL kernels, so it is checked and not used."""
    properties = ProgramProperties.at(address)
    if properties.count and not properties.pMetadatas:
        raise Refusal("INVALID_NULL_POINTER", f"the {properties.count} metadata items are at null")
    if properties.pMetadatas and not properties.count:
        raise Refusal("INVALID_SIZE", "the list of metadata has 0 items")


def _contents(address: int, length: int) -> bytes:
    return raw.read(address, Rows.checked(address, length).width)
