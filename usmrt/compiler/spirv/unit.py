"""Whole kernels as one HIP translation unit."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from . import parameters
from .built_ins import POSITIONS
from .effects import Effects
from .executable import EntryPoint
from .functions import FunctionWriter
from .grammar import Storage
from .instructions import Function, Instruction
from .parameters import Selection
from .refusals import Unserved
from .statics import Statics, size_of

INCLUDE = Path(__file__).with_name("include")
NAMESPACE = "spirv"

_HEADERS = ("core.h", "conversions.h", "maths.h", "atomics.h", "groups.h")
_DYNAMIC = "spirv_local_memory"
_MOST_LOCAL_BYTES = 1 << 16  # on the CPU device, which alone needs the figure
_LONGEST_IDENTIFIER = 100


def unit_text(warp_size: int, statics: Statics, kernels: Sequence[KernelWriter]) -> str:
    lines = [f"#define SPIRV_WARP_SIZE {warp_size}u"]
    if any(kernel.has_local_params for kernel in kernels):
        lines.append(f"extern __shared__ __attribute__((aligned(128))) char {_DYNAMIC}[];")
    lines += [f"namespace {NAMESPACE} {{", _prelude(), *statics.definitions.values()]
    return "\n".join([*lines, *(kernel.text for kernel in kernels), "}", ""])


@functools.cache
def _prelude() -> str:
    return "".join((INCLUDE / name).read_text() for name in _HEADERS)


class KernelWriter:
    """Each kernel has a namespace, with its own local memory and its own copy of its callees."""

    def __init__(
        self,
        kernel: EntryPoint,
        number: int,
        effects: Effects,
        statics: Statics,
        selection: Selection,
        warp_size: int,
    ) -> None:
        self.effects = effects
        self.has_local_params = any(param.type.storage == Storage.LOCAL for param in kernel.params)
        self._kernel = kernel
        self._statics = statics
        self._selection = selection
        self._functions = {function.head: function for function in kernel.functions}
        self._called: list[Function] = []
        self._locals = [each for each in kernel.variables if each.type.storage == Storage.LOCAL]
        width = kernel.sub_group_size or warp_size
        if width > warp_size or width & (width - 1):
            raise Unserved(f"it needs sub-groups of {width}, and a warp has {warp_size} threads")
        # The CPU device's messages show this name.
        words = re.findall(r"[A-Za-z0-9]+", kernel.readable_name)
        identifier = "_".join(["kernel", *words])[:_LONGEST_IDENTIFIER]
        self.name = f"{NAMESPACE}::k{number}::{identifier}"
        entry = self._entry(identifier)
        definitions = [self._definition(function) for function in self._called]  # the list grows
        self.text = "\n".join(
            [
                f"namespace k{number} {{",
                f"using SubGroup = Lanes<{width}>;",
                *(
                    f"__shared__ __attribute__((aligned({each.alignment}))) "
                    f"char {each.name}[{size_of(each)}];"
                    for each in self._locals
                ),
                *(f"{self._signature(function)};" for function in self._called),
                *definitions,
                entry,
                "}",
            ]
        )

    def function_name(self, head: Instruction) -> str:
        if self._functions[head] not in self._called:
            self._called.append(self._functions[head])
        return head.name

    def address(self, variable: Instruction) -> str:
        if variable.type.storage == Storage.LOCAL:
            return f"(Address){variable.name}"
        return self._statics.address(variable)

    def local_test(self, pointer: str) -> str:
        ranges = [(each.name, size_of(each)) for each in self._locals]
        ranges += [(_DYNAMIC, _MOST_LOCAL_BYTES)] * self.has_local_params
        tests = (f"is_within({pointer}, {name}, {size})" for name, size in ranges)
        return " || ".join(tests) or "false"

    def _signature(self, function: Function) -> str:
        params = [
            f"{param.type.name} {'given_' * param.is_by_value}{param.name}"
            for param in function.params
        ]
        head = function.head
        listed = ", ".join(["const Range& range", *params])
        return f"static __device__ {head.type.name} {head.name}({listed})"

    def _definition(self, function: Function) -> str:
        lines = [f"{self._signature(function)} {{"]
        for param in function.params:
            if param.is_by_value:
                name, size = param.name, size_of(param)
                lines.append(f"alignas({param.alignment}) char room_{name}[{size}];")
                lines.append(f"Address {name} = room_{name}; memcpy({name}, given_{name}, {size});")
        return "\n".join([*lines, *FunctionWriter(self, function).body(), "}"])

    def _entry(self, identifier: str) -> str:
        function = self._without_wrapper()
        if function.head.type.kind != "void":
            raise ValueError("a kernel returns a value")
        structs, params, setup = [], [], []
        for param in function.params:
            name, layout = param.name, parameters.value_type(param)
            if param.is_by_value or layout.is_composite:
                members = [
                    f"{leaf.name} at{offset};" if leaf else f"u8 at{offset}[{size}];"
                    for offset, size, leaf in parameters.struct_fields(layout)
                ]
                structs.append(f"struct {name}_t {{ {' '.join(members)} }};")
                params.append(f"{name}_t given_{name}")
                setup.append(_from_struct(param))
            elif layout.storage == Storage.LOCAL:
                params.append(f"u32 given_{name}")
                # Knowing the alignment, a GPU's compiler can read several elements at once.
                step = parameters.LOCAL_ALIGNMENT if self._selection.is_for_runtime else 1
                setup.append(f"Address {name} = {_DYNAMIC} + given_{name} / {step} * {step};")
            else:
                params.append(f"{layout.name} {name}")
        if not self._selection.is_for_runtime:
            setup.append("const Range range = whole_grid();")
        else:
            params.append("const Range range")
            if not self._kernel.sees_groups:
                tests = (f"({place} >= range.size[{axis}])" for axis, place in enumerate(POSITIONS))
                setup.append(f"if ({' | '.join(tests)}) return;")
        x, y, z = self._kernel.group_size or (self._selection.block_bound, 1, 1)
        bounds = f"__launch_bounds__({x * y * z}) " if 0 < x * y * z <= 1024 else ""
        head = f"__global__ void {bounds}{identifier}({', '.join(params)}) {{"
        return "\n".join([*structs, head, *setup, *FunctionWriter(self, function).body(), "}"])

    def _without_wrapper(self) -> Function:
        """Compilers make an entry point that only calls the kernel, and that would copy structs."""
        entry = self._kernel.functions[0]
        if [each.op for each in entry.body] != ["Label", "FunctionCall", "Return"]:
            return entry
        callee, *args = entry.body[1].args
        inner = self._functions[callee]

        def kinds(function: Function) -> list[tuple[bool, int, int]]:
            return [(each.is_by_value, id(each.type), each.type.size) for each in function.params]

        is_same = args == entry.params and kinds(inner) == kinds(entry)
        return inner if is_same and inner.head.type.kind == "void" else entry


def _from_struct(param: Instruction) -> str:
    name, layout = param.name, parameters.value_type(param)
    if not param.is_by_value:
        return f"{layout.name} {name}; memcpy(&{name}, &given_{name}, {layout.size});"
    fields = parameters.struct_fields(layout)
    if param.alignment <= max(leaf.size if leaf else 1 for _, _, leaf in fields):
        return f"Address {name} = (Address)&given_{name};"
    room = f"alignas({param.alignment}) {name}_t room_{name} = given_{name};"
    return f"{room} Address {name} = (Address)&room_{name};"
