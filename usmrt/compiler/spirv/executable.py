"""Linked modules with their specialisation constants: the kernels, and what each one reaches."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...support.demangling import demangled
from .binary import Binary
from .decoding import Decoder
from .grammar import BUILT_INS, Decoration, Mode, Storage
from .instructions import Function, Instruction
from .refusals import Malformed, Unserved, reading

_RANGE_BUILT_INS = {"GlobalInvocationId", "GlobalSize", "GlobalOffset", "GlobalLinearId", "WorkDim"}
_LONGEST_NAME = 240


@dataclass(frozen=True, eq=False)
class EntryPoint:
    name: str
    functions: Sequence[Function]  # the kernel, then all that it calls
    variables: Sequence[Instruction]  # those outside functions that it refers to
    group_size: tuple[int, int, int] | None  # if it requires one
    sub_group_size: int | None
    may_contract: bool

    @property
    def params(self) -> list[Instruction]:
        return self.functions[0].params

    @cached_property
    def readable_name(self) -> str:
        """SYCL names a kernel by the mangled name of a type."""
        text = demangled(self.name).removeprefix("typeinfo name for ")
        text = text.replace("sycl::_V1::", "sycl::").replace("(anonymous namespace)::", "")
        return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."

    @cached_property
    def has_state(self) -> bool:
        return any(variable.is_mutable_global for variable in self.variables)

    @cached_property
    def sees_groups(self) -> bool:
        """If it does not, its range may be cut into groups that do not divide it."""
        for variable in self.variables:
            number = variable.decoration(Decoration.BUILT_IN)
            if number is not None and BUILT_INS.get(number) not in _RANGE_BUILT_INS:
                return True
        return (
            self.group_size is not None
            or any(each.type.storage == Storage.LOCAL for each in (*self.params, *self.variables))
            or any(
                each.op.startswith(("Group", "Subgroup", "ControlBarrier"))
                for function in self.functions
                for each in function.body
            )
        )


class Executable:
    """Of two definitions of a name, the first is used. Any thread may call."""

    def __init__(
        self, binaries: Sequence[Binary], constants: Sequence[Mapping[int, bytes]] = ()
    ) -> None:
        """`constants` has each module's specialisation constants, by id."""
        self.binaries = tuple(binaries)
        self.constants = tuple(map(dict, constants or [{}] * len(binaries)))
        described = [
            (binary.digest, sorted(values.items()))
            for binary, values in zip(self.binaries, self.constants, strict=True)
        ]
        self.digest = hashlib.sha256(repr(described).encode()).hexdigest()
        self.lock = threading.RLock()  # held while anything is decoded
        self._owners: dict[Instruction, Decoder] = {}
        self._decoders = [
            Decoder(binary, index, self.constants[index], self._find, self._owners)
            for index, binary in enumerate(binaries)
        ]
        self._homes: dict[str, Decoder] = {}
        for decoder in self._decoders:
            for name in decoder.binary.entry_points:
                self._homes.setdefault(name, decoder)
        self._functions: dict[Instruction, Function] = {}
        self._entry_points: dict[str, EntryPoint] = {}

    @property
    def kernel_names(self) -> list[str]:
        return list(self._homes)

    def entry_point(self, name: str) -> EntryPoint:
        with self.lock, reading(f"the kernel {name!r}"):
            if name not in self._entry_points:
                self._entry_points[name] = self._new_entry_point(name, self._homes[name])
            return self._entry_points[name]

    def stateful_kernels(self) -> tuple[str, ...]:
        """They share the program's globals, so they must be built together."""
        names = []
        for name in self._homes:
            try:
                if self.entry_point(name).has_state:
                    names.append(name)
            except Unserved:
                continue  # it says so when it is asked for
        return tuple(names)

    def host_variables(self) -> dict[str, Instruction]:
        """The globals that the host can name."""
        found: dict[str, Instruction] = {}
        with self.lock, reading("the module's variables"):
            for decoder in self._decoders:
                binary = decoder.binary
                names = [*binary.host_names.items(), *binary.link_names.items()]
                for number, name in names:
                    is_defined = binary.is_variable(number) and number not in binary.imports
                    if is_defined and (variable := decoder.outer(number)).is_mutable_global:
                        found.setdefault(name, variable)
        return found

    def _find(self, name: str) -> tuple[Decoder, int] | None:
        for decoder in self._decoders:
            if name in decoder.binary.exports:
                return decoder, decoder.binary.exports[name]
        return None

    def _new_entry_point(self, name: str, home: Decoder) -> EntryPoint:
        number = home.binary.entry_points[name]
        head = home.outer(number)
        if head.op != "Function":
            raise Malformed(f"the kernel {name!r} is no function")
        functions, variables, seen, pending = [], [], {head}, [head]
        while pending:
            outer = pending.pop()
            users = [outer]
            if outer.op == "Function":
                if outer not in self._functions:
                    self._functions[outer] = self._owners[outer].function(outer)
                functions.append(self._functions[outer])
                users = functions[-1].body
            elif outer.op == "Variable":
                variables.append(outer)
            for user in users:
                for arg in user.args:
                    if arg.is_global and arg not in seen:
                        seen.add(arg)
                        pending.append(arg)
        modes = home.binary.modes.get(number, {})
        sizes = modes.get(Mode.LOCAL_SIZE)
        if Mode.LOCAL_SIZE_ID in modes:
            sizes = [home.outer(each).literals[0] for each in modes[Mode.LOCAL_SIZE_ID]]
        return EntryPoint(
            name,
            functions,
            variables,
            None if sizes is None else (sizes[0], sizes[1], sizes[2]),
            modes[Mode.SUB_GROUP_SIZE][0] if Mode.SUB_GROUP_SIZE in modes else None,
            may_contract=Mode.CONTRACTION_OFF not in modes,
        )
