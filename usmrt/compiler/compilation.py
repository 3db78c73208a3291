"""A cache miss: reads the signatures, then has the toolchain compile and confirm them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..adapter import Toolchain
from ..errors import CompileError, UnknownNameError
from ..signature import Image, KernelInfo, Param, Unit, VariableInfo
from ..support.deadline import CompileTimeout
from ..support.dtypes import DType
from . import statics
from .assertions import Assertions
from .declarations import RECORDS, Declarations, instance_name
from .dependencies import Dependencies
from .host_code import without_host_code
from .joining import with_headers_in_place
from .layouts import (
    Layout,
    Layouts,
    Unresolved,
    hides_pointer,
    is_const,
    is_reference,
    require_resolved,
)
from .names import without_arguments
from .parsing import (
    Cursor,
    Kind,
    Surroundings,
    Tree,
    Type,
    Unreadable,
    descendants,
    is_invalid,
    kind_of,
    marks_of,
    template_of,
)
from .preamble import definitions
from .reach import Effects, Reach
from .result import Build
from .source import Source
from .text import Survey
from .units import QUOTING, Units

_SPELLING_PROBE = QUOTING + "auto* const usmrt_spelling = USMRT_EXPANDED({});"
# For code that the parser could not follow.
_GRID_SYNC = re.compile(
    r"\bthis_grid\s*\(\s*\)\s*\.\s*sync|\bsync\s*\([\w:\s]*this_grid"
    r"|\b(\w+)\s*=[\w:\s]*this_grid\b[\s\S]*?\b(\1\s*\.\s*sync|sync\s*\(\s*\1\b)"
)
_KERNEL_IN_TEXT = re.compile(
    r"\b__global__\b[^;{}]*?\bvoid\s+(?:__\w+__\s*\([^;{}]*?\)\s*)?(\w+)\s*\("
)


class Refused(Exception):
    """Why a kernel cannot be launched."""


def serve(
    source: Source,
    toolchain: Toolchain,
    dependencies: Dependencies,
    request: Callable[[Compilation], object],
) -> object:
    """Source that does not compile is tried again without any host code that it has."""
    job = Compilation(source, toolchain, dependencies)
    try:
        return request(job)
    except CompileTimeout:
        raise
    except CompileError:
        dependencies.require_utf8()
        if (device_code := without_host_code(source, job.survey)) is None:
            raise
    return request(Compilation(device_code, toolchain, dependencies))


class Compilation:
    """Serves one request."""

    def __init__(self, source: Source, toolchain: Toolchain, dependencies: Dependencies) -> None:
        self._source = source
        self._toolchain = toolchain
        self._dependencies = dependencies
        headers = (item.decode(errors="replace") for item in dependencies.contents.values())
        self.survey = Survey([definitions(source.options), *headers, source.text])
        self._units = Units(toolchain, self.survey)
        self._type_names: set[str] = set()

    def program(self) -> Build:
        self._parse()
        kernels, refused = {}, {}
        for name, cursor in self._declarations.kernels.items():
            if self._declarations.is_overloaded(name):
                refused[name] = "it is overloaded; give each kernel a name of its own"
            else:
                kernels[name] = cursor
        return self._build(kernels, refused | dict(self._unread_kernels()))

    def instance(self, name: str) -> Build:
        template = without_arguments(name)
        probe = f"auto* const usmrt_instance = &{name};" if template and "<" in name else ""
        self._parse(probe and probe + _SPELLING_PROBE.format(name))
        templates = self._declarations.templates
        if template in templates and not probe:
            raise UnknownNameError(f"{name!r} is a template: give its arguments, as {name}<...>")
        kernel = _referenced_kernel(self._tree.last_declaration("usmrt_instance"))
        if kernel is None and template not in templates:
            known = [*self._declarations.kernels, *(f"{item}<...>" for item in templates)]
            raise self._unknown("kernel", name, known)
        if kernel is None:
            self._compile(Unit("", "", f"\n\ntypedef decltype(&{name}) usmrt_instance;\n"))
            raise CompileError(f"cannot read the signature of {name}: {self._first_problem()}")
        name = self._without_macros(name)
        build = self._build({name: kernel}, {})
        if name in build.refused:
            raise CompileError(f"the kernel {name} cannot be launched: {build.refused[name]}")
        return replace(build, instance=instance_name(kernel).removeprefix("void "))

    def struct(self, name: str) -> DType:
        # The second spelling finds a struct that a function of the same name hides.
        spellings = (name, f"struct ::{name}") if without_arguments(name) else ()
        self._parse(
            "\n".join(
                f"typedef {spelling} usmrt_struct_{index};\n"
                f"char usmrt_size_{index}[sizeof(usmrt_struct_{index})];"
                for index, spelling in enumerate(spellings)
            )
        )
        for index, spelling in enumerate(spellings):
            alias = self._tree.last_declaration(f"usmrt_struct_{index}")
            if alias is None or self._tree.problems_in(alias):
                continue
            record = alias.underlying_typedef_type
            declaration = record.get_canonical().get_declaration()
            if kind_of(declaration) in RECORDS and declaration.get_definition() is not None:
                return self._confirmed_struct(name, spelling, record)
        raise self._unknown("struct", name, self._declarations.structs)

    def _parse(self, suffix: str = "") -> None:
        macros = self._toolchain.macros
        vendor_dirs = [str(folder) for folder in getattr(self._toolchain, "header_dirs", ())]
        surroundings = Surroundings(
            self.survey, self._units.tested_macros(self._source), vendor_dirs
        )
        try:
            self._tree = Tree(self._source, macros, suffix, surroundings)
        except Unreadable:
            self._compile(Unit("", ""))  # the toolchain says better what is wrong
            raise
        self._declarations = Declarations(self._tree)
        self._has_statics = statics.has_statics(self.survey, self._declarations)
        if self._has_statics and self._declarations.templates:
            self._move_statics(lambda source: Tree(source, macros, suffix, surroundings))
        self._dependencies.add(self._tree.headers())
        self._type_names = self._declarations.type_names
        self._layouts = Layouts(self._tree)
        self._assertions = Assertions(self._layouts)

    def _move_statics(self, parse: Callable[[Source], Tree]) -> None:
        """To file scope, if the source reads as well that way."""
        self._dependencies.add(self._tree.headers())
        joined, declarations = self._source, self._declarations
        if self._tree.headers():
            joined = with_headers_in_place(self._source, statics.may_have_statics)
            declarations = Declarations(parse(joined))
        source = statics.with_statics_at_file_scope(joined, self.survey, declarations)
        if source is None:
            return
        tree = parse(source)
        if len(tree.problems) <= len(self._tree.problems):
            self._source, self._tree, self._declarations = source, tree, Declarations(tree)
            self._has_statics = statics.has_statics(self.survey, self._declarations)

    def _unread_kernels(self) -> Iterator[tuple[str, str]]:
        """Those in the text that the parser may have missed, though the toolchain has them."""
        tests = sorted(name for name in self.survey.tested if name.startswith("__has_"))
        problems = self._declarations.problems_outside_functions()
        if not (tests or problems):
            return
        read = {cursor.spelling for cursor in self._declarations.functions}
        cause = problems[0].message if problems else f"it may depend on {tests[0]}"
        for name in _KERNEL_IN_TEXT.findall(self.survey.statements):
            if name not in read and name not in self.survey.macros:
                yield name, f"usmrt's parser did not find it, unless an #if leaves it out: {cause}"

    def _without_macros(self, name: str) -> str:
        """A toolchain may use an instance's name after its preprocessor has run."""
        probe = self._tree.last_declaration("usmrt_spelling")
        for cursor in () if probe is None else descendants(probe):
            if kind_of(cursor) == Kind.STRING_LITERAL:
                expanded: str = cursor.spelling[1:-1]
                is_same = expanded.split() == name.split()
                return name if is_same or "\\" in expanded else expanded
        return name

    def _confirmed_struct(self, name: str, spelling: str, record: Type) -> DType:
        try:
            layout = self._layouts.of(record)
        except Unresolved as error:
            self._compile(Unit("", ""))
            raise CompileError(f"cannot lay out {name}: {self._explain(error)}") from None
        self._assertions.add_type(name, spelling, layout)
        _, rejected = self._compile_confirmed({}, {})
        if rejected:
            raise CompileError(f"cannot lay out {name}: {rejected[name]}")
        return layout.dtype

    def _build(self, cursors: dict[str, Cursor], refused: dict[str, str]) -> Build:
        variables = dict(self._variables())
        reach = Reach(self._tree, self._declarations, self._layouts, set(variables))
        effects = {name: reach.of(cursor) for name, cursor in cursors.items()}
        if not self.survey.words.isdisjoint(("this_grid", "grid_group")):
            for one in effects.values():
                one.syncs_grid = one.syncs_grid or reach.may_sync_grid_indirectly(one)
        if self._tree.problems and _GRID_SYNC.search(self.survey.code):
            for one in effects.values():
                one.syncs_grid |= one.is_in_doubt
        instances = {name: item for one in effects.values() for name, item in one.instances.items()}
        variables |= self._variables(instances)
        has_unknown_globals = len(variables) < len(self._declarations.variables) + len(instances)
        used_statics: dict[str, bool] = {}
        for name, is_written in (pair for one in effects.values() for pair in one.statics.items()):
            used_statics[name] = is_written or used_statics.get(name, False)
        if self._has_statics or used_statics:
            name = statics.ORDERING_VARIABLE
            variables[name] = VariableInfo(name, np.dtype(np.uint8), (), False, False)
        kernels = {}
        for name, cursor in cursors.items():
            try:
                params = self._params(name, cursor)
            except Refused as reason:
                refused[name] = str(reason)
            else:
                kernels[name] = _kernel(name, params, effects[name], variables, has_unknown_globals)
        image, rejected = self._compile_confirmed(kernels, variables)
        refused |= {name: reason for name, reason in rejected.items() if name in kernels}
        return Build(
            image,
            {
                name: _without_variables(kernel, rejected)
                for name, kernel in kernels.items()
                if name not in rejected
            },
            tuple(self._declarations.templates),
            {name: variable for name, variable in variables.items() if name not in rejected},
            refused,
            statics=used_statics,
        )

    def _variables(
        self, cursors: dict[str, Cursor] | None = None
    ) -> Iterable[tuple[str, VariableInfo]]:
        for name, cursor in (self._declarations.variables if cursors is None else cursors).items():
            if is_invalid(cursor) or is_reference(cursor.type):
                continue
            try:
                layout = self._layouts.of(cursor.type)
            except Unresolved:
                continue
            self._assertions.add_type(name, f"decltype({name})", layout)
            is_constant = "constant" in marks_of(cursor) or (
                is_const(cursor.type) and not layout.has_mutable
            )
            info = VariableInfo(name, layout.dtype, layout.shape, is_constant, layout.holds_pointer)
            yield name, info

    def _params(self, name: str, kernel: Cursor) -> tuple[Param, ...]:
        cursors = list(kernel.get_arguments())
        # An instance also counts as invalid when only its body could not be read.
        if is_invalid(template_of(kernel) or kernel) or any(map(is_invalid, cursors)):
            raise Refused(f"its signature could not be read: {self._first_problem(kernel)}")
        if kernel.get_definition() is None and not self._tree.problems_in(kernel):
            raise Refused("it is declared but not defined")
        signature = kernel.type.get_canonical()  # arrays have decayed here
        if signature.is_function_variadic():
            raise Refused("it takes a variable number of arguments")
        params, layouts = [], []
        passed_types = signature.argument_types()
        for label, cursor, passed in zip(_param_names(cursors), cursors, passed_types, strict=True):
            described = f"its parameter {label!r} ({cursor.type.spelling})"
            if is_reference(passed):
                raise Refused(f"{described} is a reference; pass a pointer or a value")
            try:
                require_resolved(cursor.type)
                layout = self._layouts.of(passed)
                params.append(self._param(label, cursor.type, layout))
            except Unresolved as error:
                raise Refused(f"{described} could not be read: {self._explain(error)}") from None
            if layout.is_polymorphic:
                raise Refused(f"{described} has virtual functions or bases")
            layouts.append((label, layout))
        self._assertions.add_kernel(name, layouts)
        return tuple(params)

    def _param(self, name: str, written: Type, layout: Layout) -> Param:
        param = Param(name, written.spelling, layout.dtype, layout.alignment)
        if layout.category != "pointer":
            fields = tuple(self._layouts.pointer_fields(layout))
            return replace(
                param,
                is_const=is_const(written),
                is_indirect=hides_pointer(layout) or any(field.is_indirect for field in fields),
                pointer_fields=fields,
                is_bfloat16=layout.is_bfloat16,
            )
        param = replace(param, is_pointer=True, is_const=layout.points_to_const, is_indirect=True)
        param = replace(param, role=self._layouts.role(layout))
        if (pointee := self._layouts.pointee(layout)) is None:
            return param
        return replace(
            param,
            is_const=param.is_const and not pointee.has_mutable,
            pointee=pointee.dtype,
            pointee_alignment=pointee.alignment,
            is_indirect=pointee.holds_pointer,
            is_bfloat16=pointee.innermost.is_bfloat16,
        )

    def _compile_confirmed(
        self, kernels: dict[str, KernelInfo], variables: dict[str, VariableInfo]
    ) -> tuple[Image, dict[str, str]]:
        """Compiles, leaving out and reporting whatever fails its assertions."""
        rejected: dict[str, str] = {}
        is_ordered = statics.ORDERING_VARIABLE in variables
        added = f"\n\n__device__ unsigned char {statics.ORDERING_VARIABLE};\n" if is_ordered else ""
        while True:
            unit = Unit(
                "",
                "",
                added + self._assertions.text(without=rejected),
                kernels=tuple(item for name, item in kernels.items() if name not in rejected),
                variables=tuple(item for name, item in variables.items() if name not in rejected),
            )
            try:
                return self._compile(unit), rejected
            except CompileTimeout:
                raise
            except CompileError as error:
                faults = self._faults(error.log, kernels)
                if faults.keys() <= rejected.keys():
                    raise
                rejected = faults | rejected

    def _faults(self, log: str, kernels: Iterable[str]) -> dict[str, str]:
        faults = {
            name: f"the device's compiler disagrees with usmrt about a type ({line})"
            for name, line in self._assertions.blamed(log).items()
        }
        for name in self._declarations.builtin_names().intersection(kernels):
            faults[name] = "it overloads a built-in function; give it another name"
        return faults

    def _compile(self, unit: Unit) -> Image:
        image = self._units.compile(self._source, unit, self._type_names)
        self._dependencies.add(image.headers)
        return image

    def _unknown(self, noun: str, name: str, known: Iterable[str]) -> UnknownNameError:
        if self._tree.has_problems_in_source():
            self._compile(Unit("", ""))  # an error in the source is the likelier cause
        listed = ", ".join(dict.fromkeys(known)) or "none"
        return UnknownNameError(f"the program has no {noun} {name!r}; its {noun}s are: {listed}")

    def _explain(self, error: Unresolved) -> str:
        cause = f" ({self._first_problem()})" if self._tree.has_problems_in_source() else ""
        return f"usmrt has no usable definition of {error}{cause}"

    def _first_problem(self, cursor: Cursor | None = None) -> str:
        nearby = [] if cursor is None else self._tree.problems_in(cursor)
        problems = nearby or self._tree.problems
        return problems[0].message if problems else "the parser gave no reason"


def _kernel(
    name: str,
    params: tuple[Param, ...],
    effects: Effects,
    variables: Iterable[str],
    has_unknown_globals: bool,
) -> KernelInfo:
    used = effects.variables | effects.instances.keys()
    if effects.statics:
        used.add(statics.ORDERING_VARIABLE)
    return KernelInfo(
        name,
        params,
        effects.uses_atomics or effects.is_in_doubt,
        tuple(item for item in variables if effects.is_in_doubt or item in used),
        effects.has_hidden_pointer
        or (has_unknown_globals and (effects.is_in_doubt or bool(effects.instances))),
        syncs_grid=effects.syncs_grid,
        may_write_const=effects.drops_const or effects.is_in_doubt,
    )


def _referenced_kernel(probe: Cursor | None) -> Cursor | None:
    for cursor in () if probe is None else descendants(probe):
        target = cursor.referenced if kind_of(cursor) == Kind.DECL_REF_EXPR else None
        if target is not None and "global" in marks_of(target):
            return target.get_definition() or target
    return None


def _param_names(cursors: list[Cursor]) -> list[str]:
    """Unnamed parameters, and those of a pack, are told apart by position."""
    counts = Counter(cursor.spelling for cursor in cursors)
    return [
        cursor.spelling
        if cursor.spelling and counts[cursor.spelling] == 1
        else f"{cursor.spelling or 'arg'}{index}"
        for index, cursor in enumerate(cursors)
    ]


def _without_variables(kernel: KernelInfo, rejected: dict[str, str]) -> KernelInfo:
    """A global of unknown layout cannot be exported, and may hold a pointer."""
    kept = tuple(name for name in kernel.variables if name not in rejected)
    if kept == kernel.variables:
        return kernel
    return replace(kernel, variables=kept, has_hidden_pointers=True)
