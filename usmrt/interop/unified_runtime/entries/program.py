"""Programs: HIP source as the intermediate language, and code objects as binaries."""

from __future__ import annotations

import shlex
from typing import Any

from ....errors import ArgumentError, CompileError, DeviceError
from .. import internals, raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..query import Query
from ..spec import Refusal
from ..structs import ProgramMetadata, ProgramProperties
from .context import Context, device_list
from .platform import Device
from .transfer import Rows

_OTHER_LANGUAGES = {
    b"\x03\x02\x23\x07": "SPIR-V",
    b"\x07\x23\x02\x03": "SPIR-V",
    b"BC\xc0\xde": "LLVM bitcode",
}
_DECLARATIONS = "usmrt.declarations"  # the metadata that types a code object's kernels

# The binary of a program from source is this mark, its options and its source, each ended by a
# null byte. That keeps the signatures, and usmrt's compile cache makes loading it cheap.
_SAVED = b"usmrt-source-1"


class Program(Handle):
    stale_code = "INVALID_PROGRAM"

    def __init__(self, context: Context, devices: list[Device], text: bytes = b"") -> None:
        self.context = context
        self.devices = devices
        self.text = text  # empty for a program from binaries
        self.cores: dict[Device, internals.Program] = {}  # each device has its own globals
        self.binaries: dict[Device, bytes] = {}
        self.declarations = ""
        self.published: set[int] = set()  # the addresses of globals that the client was given
        self.status = "NONE"
        self.binary_type = "NONE"
        self.options = ""
        self.log = ""
        super().__init__(context)

    def build(self, devices: list[Device], options: str, binary_type: str) -> None:
        for device in devices:
            self.check_member(device)
        self.options = options
        try:
            for device in devices if self.text else ():
                fields = (_SAVED, options.encode(), self.text.rstrip(b"\0"), b"")
                self.load(device, b"\0".join(fields))
        except (CompileError, ValueError) as error:
            self.status, self.binary_type, self.log = "ERROR", "NONE", str(error)
            raise Refusal("PROGRAM_BUILD_FAILURE", self.log) from None
        self.status, self.binary_type = "SUCCESS", binary_type

    def load(self, device: Device, binary: bytes) -> None:
        queue = self.context.service(device)
        if binary.startswith(_SAVED):
            if binary.count(b"\0") != 3 or not binary.endswith(b"\0"):
                raise ArgumentError(f"the saved program of {len(binary):,} bytes is cut short")
            _, options, source, _ = binary.decode().split("\0")
            loaded = queue.compile(source, options=shlex.split(options))
        else:
            loaded = queue.load(binary, self.declarations)
        self.cores[device], self.binaries[device], self.log = loaded, binary, loaded.log

    def check_member(self, device: Device) -> None:
        if device not in self.devices:
            raise Refusal("INVALID_DEVICE", f"the program is not for {device.core.selector}")

    def check_context(self, context: Context) -> None:
        if context is not self.context:
            raise Refusal("INVALID_CONTEXT", "the program belongs to another context")

    def built(self) -> dict[Device, internals.Program]:
        if self.binary_type != "EXECUTABLE":
            raise Refusal("INVALID_PROGRAM_EXECUTABLE", "the program has not been built")
        return self.cores

    def kernel_names(self) -> list[str]:
        return next(iter(self.built().values())).kernels

    def dispose(self) -> None:
        for address in self.published:
            del self.context.by_base[address]


serve_reference_counting(Program)


@entry("urProgramCreateWithIL")
def create_from_source(
    context: Context, address: Pointer, length: int, properties: int, program_out: Pointer
) -> None:
    _declarations(properties)
    text = _contents(address, length)
    if language := _OTHER_LANGUAGES.get(text[:4]):
        raise Refusal("INVALID_BINARY", f"this is {language}, and usmrt compiles only HIP source")
    try:
        source = text.rstrip(b"\0").decode()
    except UnicodeDecodeError as error:
        raise Refusal("INVALID_BINARY", f"this is not HIP source in UTF-8: {error}") from None
    if "\0" in source:
        raise Refusal("INVALID_BINARY", "this is not HIP source: it has a null byte in it")
    raw.write_word(program_out, Program(context, context.devices, text).address)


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
    program = _loaded(context, dict(zip(devices, binaries, strict=True)), declarations)
    raw.write_word(program_out, program.address)


@entry("urProgramBuild")
def build(context: Context, program: Program, options: int) -> None:
    program.check_context(context)
    program.build(program.devices, raw.text(options), "EXECUTABLE")


@entry("urProgramBuildExp")
def build_for(program: Program, count: int, handles: Pointer, flags: int, options: int) -> None:
    spec.flag_names("exp_program_flag", flags)
    program.build(device_list(handles, count), raw.text(options), "EXECUTABLE")


@entry("urProgramCompile")
def compile_program(context: Context, program: Program, options: int) -> None:
    program.check_context(context)
    program.build(program.devices, raw.text(options), "COMPILED_OBJECT")


@entry("urProgramLink")
def link(
    context: Context, count: int, handles: Pointer, _options: int, program_out: Pointer
) -> None:
    """usmrt compiles a whole program at once, so there is only ever one object to link."""
    raw.write_word(program_out, 0)
    if not count:
        raise Refusal("INVALID_SIZE", "the list has 0 programs")
    if count > 1:
        raise Refusal("UNSUPPORTED_FEATURE", f"usmrt cannot link {count} programs into one")
    compiled = Program.from_words(raw.words(handles, 1)[0])
    compiled.check_context(context)
    if compiled.binary_type == "NONE":
        raise Refusal("PROGRAM_LINK_FAILURE", "the program has not been compiled")
    linked = _loaded(context, compiled.binaries, compiled.declarations)
    linked.build(linked.devices, "", "EXECUTABLE")
    raw.write_word(program_out, linked.address)


@entry("urProgramGetInfo")
def get_program_info(program: Program, query: Query) -> None:
    binaries = [program.binaries.get(device, b"") for device in program.devices]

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
        "IL": program.text and program.text.removesuffix(b"\0") + b"\0",
        "BINARY_SIZES": list(map(len, binaries)),
        "BINARIES": fill_clients_buffers,
        "NUM_KERNELS": lambda: len(program.kernel_names()),
        "KERNEL_NAMES": lambda: ";".join(program.kernel_names()),
    }
    query.answer("program_info", answers)


@entry("urProgramGetBuildInfo")
def get_build_info(program: Program, device: Device, query: Query) -> None:
    program.check_member(device)
    is_left_out = program.status == "SUCCESS" and device not in program.cores
    answers = {
        "STATUS": "NONE" if is_left_out else program.status,
        "OPTIONS": program.options,
        "LOG": program.log,
        "BINARY_TYPE": "NONE" if is_left_out else program.binary_type,
    }
    query.answer("program_build_info", answers)


def _loaded(context: Context, binaries: dict[Device, bytes], declarations: str) -> Program:
    program = Program(context, list(binaries))
    program.declarations = declarations
    try:
        for device, binary in binaries.items():
            program.load(device, binary)
    except BaseException as error:
        program.release()
        if isinstance(error, (ValueError, CompileError, DeviceError)):
            raise Refusal("INVALID_NATIVE_BINARY", str(error)) from None
        raise
    program.binary_type = "COMPILED_OBJECT"
    return program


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
