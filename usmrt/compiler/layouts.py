"""Turns libclang's types into layouts: sizes, offsets, dtypes, and where the pointers are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from clang.cindex import AccessSpecifier, TypeKind

from ..signature import PointerField
from ..support.dtypes import DType, bfloat16_bits, pointer
from .declarations import CLASS_TEMPLATES, FUNCTIONS
from .parsing import (
    Cursor,
    Kind,
    Tree,
    Type,
    is_builtin,
    is_invalid,
    is_virtual_base,
    kind_of,
    marks_of,
    template_of,
)

Category = Literal["number", "enum", "pointer", "array", "struct", "builtin", "opaque"]

# By number, since the bindings have no name for some and raise on them.
_FLOAT16, _BFLOAT16 = 32, 39
_NUMBER_KINDS = {
    getattr(TypeKind, name).value: code
    for code, names in {
        "b": "BOOL",
        "i": "CHAR_S SCHAR SHORT INT LONG LONGLONG",
        "u": "CHAR_U UCHAR USHORT UINT ULONG ULONGLONG CHAR16 CHAR32",
        "f": "FLOAT DOUBLE",
    }.items()
    for name in names.split()
}
_ARRAYS = (TypeKind.CONSTANTARRAY.value, TypeKind.INCOMPLETEARRAY.value)
_REFERENCES = (TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)
_FUNCTION_TYPES = (TypeKind.FUNCTIONPROTO.value, TypeKind.FUNCTIONNOPROTO.value)
_MAX_DTYPE_BYTES = 2**31 - 1


class Unresolved(Exception):
    """A type that the parser did not understand. The message is its spelling."""


class Member(NamedTuple):
    name: str
    offset: int
    layout: Layout
    is_named: bool = True  # False for an anonymous union, whose name we made up


@dataclass(frozen=True, eq=False)
class Layout:
    category: Category
    size: int
    alignment: int
    dtype: DType  # an array's is that of its innermost element
    holds_pointer: bool = False
    members: tuple[Member, ...] = ()
    element: Layout | None = None
    shape: tuple[int, ...] = ()
    target: Type | None = None  # a pointer's; resolved on demand, since types can be recursive
    points_to_const: bool = False
    is_bfloat16: bool = False
    is_polymorphic: bool = False
    has_mutable: bool = False  # so even a const one can be written

    @property
    def innermost(self) -> Layout:
        return self if self.element is None else self.element.innermost


class Layouts:
    """Describes the types of one tree."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._records: dict[tuple[str, str], Layout] = {}

    def of(self, written: Type) -> Layout:
        require_resolved(written)
        canonical = written.get_canonical()
        kind = type_kind(canonical)
        if kind in _ARRAYS:
            return self._array(canonical)
        if kind in _REFERENCES:
            return _opaque(8, 8, holds_pointer=True)
        size, alignment = canonical.get_size(), canonical.get_align()
        if size < 0:
            raise Unresolved(written.spelling)
        if kind in _NUMBER_KINDS:
            return Layout("number", size, alignment, np.dtype(f"{_NUMBER_KINDS[kind]}{size}"))
        if kind in (_FLOAT16, TypeKind.HALF.value):
            return Layout("builtin", size, alignment, np.dtype(np.float16))
        if kind == _BFLOAT16:
            return Layout("builtin", size, alignment, bfloat16_bits, is_bfloat16=True)
        if kind == TypeKind.ENUM.value:
            return replace(self.of(canonical.get_declaration().enum_type), category="enum")
        if kind == TypeKind.POINTER.value:
            target = canonical.get_pointee()
            layout = Layout("pointer", size, alignment, pointer, holds_pointer=True)
            return replace(layout, target=target, points_to_const=is_const(target))
        if kind == TypeKind.RECORD.value:
            key = (canonical.get_declaration().get_usr(), spelling(_unqualified(canonical)))
            if key not in self._records or "(" in key[1]:  # unnamed types can share a key
                self._records[key] = self._record(canonical)
            return self._records[key]
        is_atomic = kind == TypeKind.ATOMIC.value
        return _opaque(size, alignment, holds_pointer=is_atomic and size >= pointer.itemsize)

    def pointee(self, layout: Layout) -> Layout | None:
        """None for void, functions and incomplete types."""
        target: Type = layout.target
        if type_kind(target) in (TypeKind.VOID.value, *_FUNCTION_TYPES):
            return None
        declaration = target.get_declaration()
        if type_kind(target) == TypeKind.RECORD.value and not is_invalid(declaration):
            if target.get_size() < 0 and template_of(declaration) is not None:
                target = self._instantiated(target)
            if target.get_size() < 0:
                return None
        return self.of(target)

    def role(self, layout: Layout) -> str:
        """A pointer's, as in `Param`."""
        target: Type = layout.target
        if type_kind(target) in _FUNCTION_TYPES:
            return "code"
        declaration = target.get_declaration()
        return "image" if is_builtin(declaration) and "image" in marks_of(declaration) else ""

    def _pointer_field(self, layout: Layout, path: str, at: int) -> PointerField:
        try:
            pointee = self.pointee(layout)
        except Unresolved:
            pointee = None
        field = PointerField(path, at, layout.points_to_const, True, role=self.role(layout))
        if pointee is None:
            return field
        return replace(
            field,
            is_const=field.is_const and not pointee.has_mutable,
            is_indirect=pointee.holds_pointer,
            pointee=pointee.dtype,
            type_name=f"{spelling(layout.target)} *",
            is_bfloat16=pointee.innermost.is_bfloat16,
        )

    def pointer_fields(self, layout: Layout, path: str = "", at: int = 0) -> Iterator[PointerField]:
        if layout.category == "pointer":
            yield self._pointer_field(layout, path, at)
        elif layout.element is not None and layout.holds_pointer:
            for index in range(layout.shape[0]):
                offset = at + index * layout.element.size
                yield from self.pointer_fields(layout.element, f"{path}[{index}]", offset)
        else:
            for member in layout.members:
                inner = f"{path}.{member.name}" if path else member.name
                yield from self.pointer_fields(member.layout, inner, at + member.offset)

    def _array(self, array: Type) -> Layout:
        element = self.of(array.get_array_element_type())
        count = max(array.get_array_size(), 0)
        return Layout(
            "array",
            count * element.size,
            element.alignment,
            element.dtype,
            element.holds_pointer,
            element=element,
            shape=(count, *element.shape),
            has_mutable=element.has_mutable,
        )

    def _record(self, record: Type) -> Layout:
        size, alignment = record.get_size(), record.get_align()
        declaration = record.get_declaration()
        marks: set[str] = set()
        if is_builtin(declaration):
            marks = marks_of(declaration) | marks_of(template_of(declaration) or declaration)
            if "half" in marks:
                return Layout("builtin", size, alignment, np.dtype(np.float16))
            if "bfloat16" in marks:
                return Layout("builtin", size, alignment, bfloat16_bits, is_bfloat16=True)
            if number := self._as_number(record, marks):
                return number
        if any(map(_is_virtual, class_body(declaration))):
            return replace(_opaque(size, alignment, holds_pointer=True), is_polymorphic=True)

        bases = [(self._base(record, item), item) for item in _base_specifiers(declaration)]
        fields = [(self.of(field.type), field) for field in record.get_fields()]
        parts = [layout for layout, _ in bases + fields]
        holds_pointer = any(part.holds_pointer for part in parts)
        opaque = replace(
            _opaque(size, alignment, holds_pointer),
            is_polymorphic=any(part.is_polymorphic for part in parts),
            has_mutable=any(part.has_mutable for part in parts)
            or any(field.is_mutable_field() for _, field in fields),
        )
        if (
            kind_of(declaration) == Kind.UNION_DECL
            or "opaque" in marks
            or any(_cannot_be_checked(layout, cursor) for layout, cursor in bases + fields)
            or any(layout.category == "opaque" for layout, _ in bases)
        ):
            return opaque

        inherited = [member for layout, _ in bases for member in layout.members]
        members = list(_own_members(fields))
        names = [member.name for member in inherited + members]
        if len(set(names)) < len(names) or not all(member.is_named for member in inherited):
            return opaque
        members = self._placed(record, inherited) + members
        category: Category = "builtin" if is_builtin(declaration) else "struct"
        layout = replace(opaque, category=category, dtype=_structured(members, size))
        return replace(layout, members=tuple(members))

    def _as_number(self, record: Type, marks: set[str]) -> Layout | None:
        """The language's classes that hold what NumPy has a type for."""
        if not marks & {"complex", "wrapper"}:
            return None
        size, alignment = record.get_size(), record.get_align()
        inner = self.of(next(iter(record.get_fields())).type)
        if "wrapper" in marks:
            return replace(inner, category="builtin", alignment=alignment, members=())
        is_numpys = inner.category == "number" and inner.dtype.kind == "f"
        return Layout("builtin", size, alignment, np.dtype(f"c{size}")) if is_numpys else None

    def _base(self, record: Type, specifier: Cursor) -> Layout:
        template = template_of(record.get_declaration())
        if template is None or type_kind(specifier.type.get_canonical()) == TypeKind.RECORD.value:
            return self.of(specifier.type)
        # libclang shows only the template's own bases, such as `Base<T>`.
        parameters = [child for child in template.get_children() if _is_parameter(child)]
        for index, parameter in enumerate(parameters):
            is_argument = parameter.type.get_canonical() == specifier.type.get_canonical()
            if is_argument and kind_of(template) == Kind.CLASS_TEMPLATE:
                return self.of(record.get_template_argument_type(index))
        injected_name = specifier.type.get_declaration().spelling
        return self.of(self._ask(record, f"{spelling(_unqualified(record))}::{injected_name}"))

    def _placed(self, record: Type, inherited: list[Member]) -> list[Member]:
        """libclang has no call for a base's offset, so the parser evaluates `offsetof`."""
        if not inherited:
            return []
        arrays = ", ".join(
            f"char (*)[__builtin_offsetof(usmrt_subject, {member.name}) + 1]"
            for member in inherited
        )
        answers = self._ask(record, f"void({arrays})").argument_types()
        return [
            member._replace(offset=answer.get_pointee().get_size() - 1)
            for member, answer in zip(inherited, answers, strict=True)
        ]

    def _instantiated(self, record: Type) -> Type:
        """A specialisation that the source only points to has no layout until asked for one."""
        try:
            return self._ask(record, "usmrt_subject")
        except Unresolved:
            return record

    def _ask(self, subject: Type, expression: str) -> Type:
        tree = self._tree.extended(
            f"using usmrt_subject = {spelling(_unqualified(subject))};\n"
            "char usmrt_completed[sizeof(usmrt_subject)];\n"
            f"using usmrt_answer = {expression};"
        )
        answer = tree.last_declaration("usmrt_answer")
        if answer is None or tree.problems_in(answer):
            raise Unresolved(subject.spelling)
        return answer.underlying_typedef_type.get_canonical()


def type_kind(written: Type) -> int:
    return int(written._kind_id)


def integer_sign(canonical: Type) -> bool | None:
    """Whether an integer type is signed; None for any other type."""
    return {"i": True, "u": False}.get(_NUMBER_KINDS.get(type_kind(canonical), ""))


def is_number(written: Type) -> bool:
    return type_kind(written.get_canonical()) in _NUMBER_KINDS


def is_reference(written: Type) -> bool:
    return type_kind(written.get_canonical()) in _REFERENCES


def is_const(written: Type) -> bool:
    canonical = written.get_canonical()
    if canonical.is_const_qualified():
        return True
    return type_kind(canonical) in _ARRAYS and is_const(canonical.get_array_element_type())


def hides_pointer(layout: Layout) -> bool:
    """Whether some part that cannot be described may hold a pointer."""
    layout = layout.innermost
    if layout.category == "opaque":
        return layout.holds_pointer
    return any(hides_pointer(member.layout) for member in layout.members)


def require_resolved(written: Type) -> None:
    """After an error the parser goes on with `int`, leaving a trace only on the typedef."""
    kind = type_kind(written)
    declaration = written.get_declaration()
    if is_invalid(declaration):
        raise Unresolved(written.spelling)
    if kind == TypeKind.ELABORATED.value:
        require_resolved(written.get_named_type())
    elif kind == TypeKind.TYPEDEF.value:
        require_resolved(declaration.underlying_typedef_type)
    elif kind in _ARRAYS:
        require_resolved(written.get_array_element_type())
    elif kind == TypeKind.POINTER.value:
        if type_kind(written.get_pointee().get_canonical()) != TypeKind.RECORD.value:
            require_resolved(written.get_pointee())
    else:
        for index in range(written.get_num_template_arguments()):
            require_resolved(written.get_template_argument_type(index))


def _opaque(size: int, alignment: int, holds_pointer: bool) -> Layout:
    if size > _MAX_DTYPE_BYTES:
        raise Unresolved(f"a type of {size} bytes")
    return Layout("opaque", size, alignment, np.dtype(f"V{size}"), holds_pointer)


def spelling(written: Type) -> str:
    """How to name the type at file scope."""
    text: str = written.get_canonical().spelling
    return text.replace("(anonymous namespace)::", "")


def _unqualified(record: Type) -> Type:
    return record.get_declaration().type


def class_body(declaration: Cursor) -> list[Cursor]:
    """A class's members and bases. An instantiation shows none, so its template's stand in."""
    children = list(declaration.get_children())
    template = template_of(declaration)
    shows_members = any(
        kind_of(child).is_declaration() or kind_of(child) == Kind.CXX_BASE_SPECIFIER
        for child in children
    )
    if template is None or shows_members:
        return children
    if kind_of(template) in CLASS_TEMPLATES and template.get_definition() is None:
        template = template_of(template) or template  # a member template of a template
    return list((template.get_definition() or template).get_children())


def _base_specifiers(declaration: Cursor) -> list[Cursor]:
    return [child for child in class_body(declaration) if kind_of(child) == Kind.CXX_BASE_SPECIFIER]


def _is_parameter(cursor: Cursor) -> bool:
    return kind_of(cursor) in (
        Kind.TEMPLATE_TYPE_PARAMETER,
        Kind.TEMPLATE_NON_TYPE_PARAMETER,
        Kind.TEMPLATE_TEMPLATE_PARAMETER,
    )


def _is_virtual(member: Cursor) -> bool:
    if kind_of(member) == Kind.CXX_BASE_SPECIFIER:
        return bool(is_virtual_base(member))
    return kind_of(member) in FUNCTIONS and bool(member.is_virtual_method())


def _cannot_be_checked(layout: Layout, cursor: Cursor) -> bool:
    """Whether `offsetof` is barred from this field or base."""
    if kind_of(cursor) == Kind.CXX_BASE_SPECIFIER:
        return bool(layout.members) and cursor.access_specifier != AccessSpecifier.PUBLIC
    is_public = cursor.access_specifier == AccessSpecifier.PUBLIC
    return not is_public or cursor.is_bitfield() or is_reference(cursor.type)


def _own_members(fields: list[tuple[Layout, Cursor]]) -> Iterator[Member]:
    for layout, field in fields:
        offset = field.get_field_offsetof() // 8
        if field.spelling.isidentifier():
            yield Member(field.spelling, offset, layout)
        elif layout.category == "opaque":
            yield Member(f"anonymous_at_{offset}", offset, layout, is_named=False)
        else:  # an anonymous struct's members are its parent's
            yield from (inner._replace(offset=offset + inner.offset) for inner in layout.members)


def _structured(members: list[Member], size: int) -> DType:
    description: Any = {
        "names": [member.name for member in members],
        "formats": [(member.layout.dtype, member.layout.shape) for member in members],
        "offsets": [member.offset for member in members],
        "itemsize": size,
    }
    dtype: DType = np.dtype(description)
    return dtype
