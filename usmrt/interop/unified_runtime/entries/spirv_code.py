"""Programs from SPIR-V. A module may hold hundreds of kernels, so each is compiled on first use."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping, Sequence

from ....compiler import spirv
from ....errors import CompileError, UnknownNameError
from .. import internals
from ..spec import Refusal
from .code import Kernel, Program
from .context import Context
from .platform import Device
from .spirv_kernel import Compiled, SpirvKernel

# A program's binary is this mark, a line of JSON with each module's size and specialisation
# constants, and the modules.
_SAVED = b"usmrt-spirv-1\n"

_Module = tuple[bytes, dict[int, bytes]]


class SpirvProgram(Program):
    def __init__(self, context: Context, devices: list[Device], modules: list[_Module]) -> None:
        self._modules = modules
        self._binaries: list[spirv.Binary] = []
        self._executable = spirv.Executable([])
        self._built_for: set[Device] = set()
        self._loaded: dict[tuple[Device, spirv.Selection], internals.Program] = {}
        self._lock = threading.RLock()
        super().__init__(context, devices)

    @staticmethod
    def recognises(binary: bytes) -> bool:
        return binary.startswith(_SAVED) or spirv.is_spirv(binary)

    @classmethod
    def from_text(cls, context: Context, text: bytes) -> Program:
        return cls(context, context.devices, [(text, {})])

    @classmethod
    def from_binaries(
        cls, context: Context, binaries: dict[Device, bytes], _declarations: str
    ) -> Program:
        for device in binaries:
            context.check_member(device)
        binary, *others = set(binaries.values())
        if others:
            raise Refusal("INVALID_NATIVE_BINARY", "SPIR-V must be the same for all the devices")
        program = cls(context, list(binaries), _unpacked(binary))
        program.binary_type = "COMPILED_OBJECT"
        return program

    def is_built_for(self, device: Device) -> bool:
        return device in self._built_for

    def linked_with(self, others: Sequence[Program]) -> Program:
        parts = [part for part in (self, *others) if isinstance(part, SpirvProgram)]
        if len(parts) <= len(others):
            raise Refusal("PROGRAM_LINK_FAILURE", "SPIR-V cannot be linked with HIP")
        modules = [(data, dict(values)) for part in parts for data, values in part._modules]
        linked = SpirvProgram(self.context, self.devices, modules)
        linked._binaries = [binary for part in parts for binary in part._binaries]
        try:
            linked.build(linked.devices, "", "EXECUTABLE")
        except BaseException:
            linked.release()
            raise
        return linked

    def specialise(self, constants: Mapping[int, bytes]) -> None:
        for _, values in self._modules:
            values.update(constants)

    def intermediate_code(self) -> bytes:
        return self._modules[0][0] if len(self._modules) == 1 else b""

    def binary(self, device: Device) -> bytes:
        described = [
            (len(data), {number: value.hex() for number, value in values.items()})
            for data, values in self._modules
        ]
        header = _SAVED + json.dumps(described).encode() + b"\n"
        return b"".join([header, *(data for data, _ in self._modules)])

    def kernel_names(self) -> list[str]:
        self.check_built()
        return self._executable.kernel_names

    def kernel(self, name: str) -> Kernel:
        if name not in self.kernel_names():
            raise Refusal("INVALID_KERNEL_NAME", f"the program has no kernel {name!r}")
        executable = self._executable

        def compile_for(device: Device, block_bound: int) -> Compiled:
            self.check_built(device)
            if entry_point.has_state:
                selection = _with_state(executable, device)
            else:
                selection = spirv.Selection(executable, (name,), False, True, block_bound)
            program, known_as = self._load(device, selection), spirv.kernel_names(selection)[name]
            return Compiled(device, program, known_as)

        try:
            entry_point = executable.entry_point(name)
            device = next(each for each in self.devices if self.is_built_for(each))
            return SpirvKernel(self, entry_point, compile_for, device)
        except (CompileError, ValueError) as error:
            self.log = str(error)
            raise Refusal("PROGRAM_BUILD_FAILURE", self.log) from None

    def variable(self, name: str, device: Device) -> internals.Array:
        names = spirv.variable_names(self._executable)
        if name not in names:
            raise UnknownNameError(f"no variable {name!r}; the program has: {', '.join(names)}")
        return self._load(device, _with_state(self._executable, device)).variable(names[name])

    def _build(self, devices: list[Device]) -> None:
        if len(self._binaries) != len(self._modules):
            self._binaries = [spirv.Binary(data) for data, _ in self._modules]
        executable = spirv.Executable(self._binaries, [values for _, values in self._modules])
        if executable.digest != self._executable.digest:
            self._executable = executable
        self._built_for.update(devices)

    def _load(self, device: Device, selection: spirv.Selection) -> internals.Program:
        with self._lock:
            if (device, selection) not in self._loaded:
                queue = self.context.service(device)
                self._loaded[device, selection] = queue.load(selection)  # type: ignore[arg-type]
            return self._loaded[device, selection]


def _with_state(executable: spirv.Executable, device: Device) -> spirv.Selection:
    """The globals exist once, so their kernels cannot be compiled again for a larger group."""
    kernels = executable.stateful_kernels()
    return spirv.Selection(executable, kernels, True, True, device.core.max_block_size)


def _unpacked(binary: bytes) -> list[_Module]:
    if spirv.is_spirv(binary):
        return [(binary, {})]
    header, _, rest = binary.removeprefix(_SAVED).partition(b"\n")
    modules, end = [], 0
    try:
        for size, values in json.loads(header):
            constants = {int(number): bytes.fromhex(value) for number, value in values.items()}
            modules.append((rest[end : end + size], constants))
            end += size
    except (ValueError, TypeError, AttributeError):
        modules = []
    if not modules or end != len(rest):
        reason = f"the saved program of {len(binary):,} bytes is damaged or cut short"
        raise Refusal("INVALID_NATIVE_BINARY", reason)
    return modules
