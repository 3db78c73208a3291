"""Gives a code object's kernels their signatures.

An object says where each parameter lies but not what it is. Types come from the user's
declarations, or else from a kernel's mangled name, and either is read by the same parser as
source is. A kernel is refused unless every source of knowledge about it agrees.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ...adapter import Toolchain
from ...compiler import Build, Source
from ...compiler.compilation import Compilation, Refused
from ...compiler.dependencies import Dependencies
from ...compiler.names import without_arguments
from ...compiler.parsing import Cursor, Kind, kind_of
from ...compiler.reach import Reach
from ...signature import Image, KernelInfo, Param, Unit
from ...support.dtypes import same_layout
from . import Contents
from .contents import Slots
from .mangling import Demangled, demangle

_PROBE = "usmrt_symbol_{}"
_POINTER_BYTES = 8
_COMPILERS_OWN = ("__", "$", ".")  # how the names of a compiler's tables and strings start


class NoCompiler:
    """A toolchain for source that is only read, with a real one's macros."""

    identity = "declarations alone"

    def __init__(self, real: Toolchain) -> None:
        self.macros: Mapping[str, str] = real.macros

    def compile(self, unit: Unit) -> Image:
        return Image(b"", {})


class Matching(Compilation):
    """Serves one request."""

    def __init__(self, declarations: Source, toolchain: Toolchain) -> None:
        super().__init__(declarations, toolchain, Dependencies(declarations))

    def build(self, contents: Contents) -> Build:
        readings = {symbol: demangle(symbol) for symbol in contents.kernels}
        self._parse(
            "\n".join(
                f"__global__ void {_PROBE.format(index)}({reading.parameters}) {{}}"
                for index, reading in enumerate(readings.values())
                if reading.parameters is not None
            )
        )
        symbols = {demangle(symbol).name: symbol for symbol in contents.variables}
        variables = {name: info for name, info in self._variables() if name in symbols}
        has_hidden_pointers = any(
            contents.variables[symbol] >= _POINTER_BYTES and not name.startswith(_COMPILERS_OWN)
            for name, symbol in symbols.items()
            if name not in variables
        )
        symbols = {name: symbols[name] for name in variables}
        counts = Counter(reading.name for reading in readings.values())
        reach = Reach(self._tree, self._declarations, self._layouts, set(variables))
        sources = self._declarations.kernels | self._declarations.templates
        kernels, refused = {}, {}
        for index, (symbol, reading) in enumerate(readings.items()):
            name = reading.name
            try:
                if counts[name] > 1:
                    raise Refused("it is overloaded; give each kernel a name of its own")
                params = self._signature(reading, _PROBE.format(index))
                _check_slots(params, contents.kernels[symbol])
            except Refused as reason:
                refused[name] = str(reason)
            else:
                source = sources.get(without_arguments(name) or name)
                kernels[name] = KernelInfo(
                    name,
                    params,
                    True,
                    (*variables,),
                    has_hidden_pointers,
                    may_write_const=source is not None and reach.of(source).drops_const,
                )
                symbols[name] = symbol
        return Build(Image(contents.code, symbols), kernels, (), variables, refused)

    def _signature(self, reading: Demangled, probe: str) -> tuple[Param, ...]:
        known = self._declarations.kernels
        declared = None
        if reading.name in known and not self._declarations.is_overloaded(reading.name):
            declared = self._declared_params(reading.name, known[reading.name])
        try:
            if probe not in known:
                raise Refused("its symbol does not give its parameters' types")
            mangled = self._params(probe, known[probe])
        except Refused as reason:
            if declared is not None:
                return declared
            if probe not in known and self._tree.has_problems_in_source():
                raise Refused(f"the declarations have an error: {self._first_problem()}") from None
            raise Refused(
                f"{reason}; pass its prototype and the types that it uses, as in "
                "q.load(code, declarations)"
            ) from None
        if declared is None:
            return self._named_as_in_template(reading.name, mangled)
        if len(declared) != len(mangled) or not all(map(_agree, declared, mangled)):
            ours = ", ".join(param.type_name for param in declared)
            raise Refused(
                f"it is declared with ({ours}), but was built with ({reading.parameters})"
            )
        return declared

    def _declared_params(self, name: str, prototype: Cursor) -> tuple[Param, ...]:
        prototype.get_definition = lambda: prototype  # its body is in the code object
        return self._params(name, prototype)

    def _named_as_in_template(self, name: str, params: tuple[Param, ...]) -> tuple[Param, ...]:
        template = self._declarations.templates.get(without_arguments(name) or "")
        children = () if template is None else template.get_children()
        names = [child.spelling for child in children if kind_of(child) == Kind.PARM_DECL]
        if len(names) != len(params) or not all(names):
            return params
        return tuple(replace(param, name=name) for param, name in zip(params, names, strict=True))


def _agree(first: Param, second: Param) -> bool:
    if first.is_pointer != second.is_pointer or not same_layout(first.dtype, second.dtype):
        return False
    if first.pointee is None or second.pointee is None:
        has_same_pointee = first.pointee is second.pointee
    else:
        has_same_pointee = same_layout(first.pointee, second.pointee)
    return not first.is_pointer or (has_same_pointee and first.is_const == second.is_const)


def _check_slots(params: tuple[Param, ...], slots: Slots) -> None:
    if len(params) != len(slots):
        raise Refused(f"it is declared with {len(params)} parameters, but has {len(slots)}")
    end = 0
    for param, slot in zip(params, slots, strict=True):
        offset, size = end + -end % param.alignment, param.dtype.itemsize
        if (offset, size) != slot:
            raise Refused(
                f"its parameter {param.name!r} ({param.type_name}) is declared as {size} bytes at "
                f"offset {offset}, but the code object has {slot[1]} bytes at offset {slot[0]}"
            )
        end = offset + size
