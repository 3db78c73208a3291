"""Programs: SPIR-V or HIP source as the intermediate language, and code objects as binaries."""

from __future__ import annotations

from typing import Any

from ....compiler import spirv
from .. import raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..query import Query
from ..spec import Refusal
from ..structs import ProgramMetadata, ProgramProperties, SpecialisationConstant
from .code import Program
from .context import Context, device_list
from .hip_code import HipProgram
from .platform import Device
from .spirv_code import SpirvProgram
from .transfer import Rows

_DECLARATIONS = "usmrt.declarations"  # the metadata that types a code object's kernels

serve_reference_counting(Program)


@entry("urProgramCreateWithIL")
def create_from_source(
    context: Context, address: Pointer, length: int, properties: int, program_out: Pointer
) -> None:
    _declarations(properties)
    text = _contents(address, length)
    kind = SpirvProgram if spirv.is_spirv(text) else HipProgram
    raw.write_word(program_out, kind.from_text(context, text).address)


@entry("urProgramCreateWithBinary")
def create_from_binaries(
    context: Context,
    count: int,
    handles: Pointer,
    lengths: Pointer,
    addresses: Pointer,
    properties: int,
    program_out: Pointer,
) -> None:
    declarations = _declarations(properties)
    devices = device_list(handles, count)
    binaries = list(map(_contents, raw.words(addresses, count), raw.words(lengths, count)))
    kind = SpirvProgram if SpirvProgram.recognises(binaries[0]) else HipProgram
    program = kind.from_binaries(context, dict(zip(devices, binaries, strict=True)), declarations)
    raw.write_word(program_out, program.address)


@entry("urProgramBuild")
def build(context: Context, program: Program, options: int) -> None:
    program.check_context(context)
    program.build(program.devices, raw.text(options), "EXECUTABLE")


@entry("urProgramCompile")
def compile_program(context: Context, program: Program, options: int) -> None:
    program.check_context(context)
    program.build(program.devices, raw.text(options), "COMPILED_OBJECT")


@entry("urProgramLink")
def link(
    context: Context, count: int, handles: Pointer, _options: int, program_out: Pointer
) -> None:
    raw.write_word(program_out, 0)
    if not count:
        raise Refusal("INVALID_SIZE", "the list has 0 programs")
    parts = [Program.from_words(handle) for handle in raw.words(handles, count)]
    for part in parts:
        part.check_context(context)
        if part.binary_type == "NONE":
            raise Refusal("PROGRAM_LINK_FAILURE", "the program has not been compiled")
    raw.write_word(program_out, parts[0].linked_with(parts[1:]).address)


@entry("urProgramBuildExp", revision="2025")
def build_for(program: Program, count: int, handles: Pointer, options: int) -> None:
    program.build(device_list(handles, count), raw.text(options), "EXECUTABLE")


@entry("urProgramBuildExp", revision="2026")
def build_with_flags(
    program: Program, count: int, handles: Pointer, flags: int, options: int
) -> None:
    spec.flag_names("exp_program_flag", flags)
    build_for(program, count, handles, options)


@entry("urProgramSetSpecializationConstants")
def specialise(program: Program, count: int, listed: Pointer) -> None:
    if not count:
        raise Refusal("INVALID_SIZE", "the list has 0 constants")
    constants = SpecialisationConstant.array(listed, count)
    program.specialise({each.id: _contents(each.pValue, each.size) for each in constants})


@entry("urProgramGetInfo")
def get_program_info(program: Program, query: Query) -> None:
    binaries = [program.binary(device) for device in program.devices]

    def fill_clients_buffers() -> list[int]:
        """The client passes in the very array of pointers that is the answer."""
        if query.capacity < 8 * len(binaries):
            return [0] * len(binaries)
        buffers = raw.words(query.value_out, len(binaries))
        for buffer, binary in zip(buffers, binaries, strict=True):
            if buffer:
                raw.write(buffer, binary)
        return buffers

    answers: dict[str, Any] = {
        "REFERENCE_COUNT": program.references,
        "CONTEXT": program.context,
        "NUM_DEVICES": len(program.devices),
        "DEVICES": program.devices,
        "IL": program.intermediate_code(),
        "BINARY_SIZES": list(map(len, binaries)),
        "BINARIES": fill_clients_buffers,
        "NUM_KERNELS": lambda: len(program.kernel_names()),
        "KERNEL_NAMES": lambda: ";".join(program.kernel_names()),
    }
    query.answer("program_info", answers)


@entry("urProgramGetBuildInfo")
def get_build_info(program: Program, device: Device, query: Query) -> None:
    program.check_member(device)
    is_left_out = program.status == "SUCCESS" and not program.is_built_for(device)
    answers = {
        "STATUS": "NONE" if is_left_out else program.status,
        "OPTIONS": program.options,
        "LOG": program.log,
        "BINARY_TYPE": "NONE" if is_left_out else program.binary_type,
    }
    query.answer("program_build_info", answers)


def _declarations(address: int) -> str:
    """Other metadata describes SYCL kernels, and is not used."""
    properties = ProgramProperties.at(address)
    if properties.count and not properties.pMetadatas:
        raise Refusal("INVALID_NULL_POINTER", f"the {properties.count} metadata items are at null")
    if properties.pMetadatas and not properties.count:
        raise Refusal("INVALID_SIZE", "the list of metadata has 0 items")
    for item in ProgramMetadata.array(properties.pMetadatas, properties.count):
        if raw.text(item.pName) == _DECLARATIONS:
            if (kind := spec.name_of("program_metadata_type", item.type)) != "STRING":
                raise Refusal("INVALID_VALUE", f"{_DECLARATIONS} is a STRING, not a {kind}")
            return raw.text(item.value)
    return ""


def _contents(address: int, length: int) -> bytes:
    return raw.read(Pointer.from_words(address), Rows.checked(address, length).width)
