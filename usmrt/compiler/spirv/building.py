"""From a selection of kernels to a `Build`, through the cache."""

from __future__ import annotations

import functools
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...adapter import Toolchain
from ...signature import Image, KernelInfo, Unit, VariableInfo
from ...support.cache import DiskCache, default_folder
from ..building import front_end_version, pack, unpack
from ..result import Build, decode, encode
from . import parameters
from .binary import Binary
from .effects import effects_of
from .executable import EntryPoint, Executable
from .instructions import Instruction
from .parameters import Selection
from .refusals import Unserved, reading
from .statics import Statics, size_of
from .unit import NAMESPACE, KernelWriter, unit_text

_FILE_NAME = "translated-spirv"


def build(selection: Selection, toolchain: Toolchain, warp_size: int) -> Build:
    request = vars(selection) | {"executable": selection.executable.digest}
    inputs = [request, warp_size, toolchain.identity, dict(toolchain.macros), _version()]
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    cache = DiskCache(default_folder())
    if (entry := cache.load(key)) is None:
        blobs: list[bytes] = []
        described = encode(_Translation(selection, warp_size).compile(toolchain), blobs)
        cache.store(key, entry := pack({"value": described}, blobs))
    header, blobs = unpack(entry)
    result: Build = decode(header["value"], blobs)
    return result


def whole_module(data: bytes) -> Selection:
    executable = Executable([Binary(data)])
    return Selection(executable, tuple(executable.kernel_names))


def kernel_names(selection: Selection) -> dict[str, str]:
    """The name that each entry point has in the `Build`."""
    if not selection.is_for_runtime:
        return {name: name for name in selection.kernels}
    names: dict[str, str] = {}
    for number, name in enumerate(selection.kernels):
        readable = selection.executable.entry_point(name).readable_name
        names[name] = f"{readable} #{number}" if readable in names.values() else readable
    return names


def untyped_name(name: str) -> str:
    """The same kernel for a runtime, with its pointers unchecked. It may use any memory."""
    return f"{name} (stray pointer)"


def variable_names(executable: Executable) -> dict[str, str]:
    """A global may have two names for the host. This gives its one name in the `Build`."""
    first: dict[Instruction, str] = {}
    variables = executable.host_variables()
    return {name: first.setdefault(variable, name) for name, variable in variables.items()}


class _Translation:
    def __init__(self, selection: Selection, warp_size: int) -> None:
        self._selection = selection
        self._warp_size = warp_size
        self._statics = Statics()
        self._writers: list[KernelWriter] = []
        self._kernels: dict[str, KernelInfo] = {}  # by the name in the build, with that in the C++
        self._refused: dict[str, str] = {}
        self._may_contract = True
        self._host_names: dict[Instruction, str] = {}
        with selection.executable.lock:
            if selection.has_variables:
                with reading("the module's variables"):
                    for name, variable in selection.executable.host_variables().items():
                        self._host_names.setdefault(variable, name)
                        self._statics.address(variable)
            for entry_name, name in kernel_names(selection).items():
                try:
                    with reading(f"the kernel {name!r}"):
                        self._add(name, selection.executable.entry_point(entry_name))
                except Unserved as reason:
                    self._refused[name] = str(reason)

    def compile(self, toolchain: Toolchain) -> Build:
        if self._refused and not self._kernels:
            raise Unserved("{} cannot be built: {}".format(*next(iter(self._refused.items()))))
        variables = {
            self._variable_name(each): VariableInfo(
                f"{NAMESPACE}::{each.name}", np.dtype(np.uint8), (size_of(each),), False, False
            )
            for each in self._statics.definitions
            if each.is_mutable_global
        }
        options = [] if self._may_contract else ["-ffp-contract=off"]
        if "__HIP_PLATFORM_NVIDIA__" not in toolchain.macros:  # NVRTC never assumes it
            options.append("-fno-strict-aliasing")
        unit = Unit(
            unit_text(self._warp_size, self._statics, self._writers),
            _FILE_NAME,
            options=tuple(options),
            kernels=tuple(replace(info, variables=()) for info in self._kernels.values()),
            variables=tuple(variables.values()),
        )
        image = toolchain.compile(unit)
        kernels = dict(self._kernels)
        if self._selection.is_for_runtime:
            for name, info in self._kernels.items():
                params = tuple(map(parameters.without_pointers, info.params))
                kernels[untyped_name(name)] = replace(info, params=params, has_hidden_pointers=True)
        inner = {name: info.name for name, info in (kernels | variables).items()}
        symbols = {name: image.symbols[each] for name, each in inner.items()}
        notes = {name: image.notes[each] for name, each in inner.items() if each in image.notes}
        return Build(
            Image(image.code, symbols, "", notes),
            {name: replace(info, name=name) for name, info in kernels.items()},
            (),
            {name: replace(info, name=name) for name, info in variables.items()},
            self._refused,
        )

    def _variable_name(self, variable: Instruction) -> str:
        return self._host_names.get(variable, variable.name)

    def _add(self, name: str, kernel: EntryPoint) -> None:
        parameters.check_sizes(kernel.params)
        effects, selection = effects_of(kernel), self._selection
        params = [
            parameters.describe(index, param, effects, as_bits=selection.is_for_runtime)
            for index, param in enumerate(kernel.params)
        ]
        if selection.is_for_runtime:
            params.append(parameters.range_param())
        number = len(self._writers)
        writer = KernelWriter(kernel, number, effects, self._statics, selection, self._warp_size)
        self._writers.append(writer)
        self._may_contract &= kernel.may_contract
        used = [each for each in kernel.variables if each.is_mutable_global]
        for variable in used:
            self._statics.address(variable)
        self._kernels[name] = KernelInfo(
            writer.name,
            tuple(params),
            effects.uses_atomics,
            tuple(map(self._variable_name, used)),
            has_hidden_pointers=effects.is_indirect,
        )


@functools.cache
def _version() -> str:
    """A digest of the front end itself, so that no change to it can meet an old entry."""
    package = Path(__file__).parent
    files = [*package.rglob("*.py"), *package.rglob("*.h")]
    code = b"".join(file.read_bytes() for file in sorted(files))
    return hashlib.sha256(code + front_end_version().encode()).hexdigest()
