"""Reads one function from libclang's tree into ours.

Local variables get unique names and template parameters are replaced by their arguments, so the
text can be placed at the end of the program, in any order.
"""

from __future__ import annotations

import ctypes
import itertools
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from clang import cindex

from ....compiler.declarations import FUNCTIONS, RECORDS
from ....compiler.layouts import integer_sign, spelling
from ....compiler.parsing import (
    Cursor,
    Kind,
    Type,
    bind,
    descendants,
    is_builtin,
    kind_of,
    marks_of,
    template_of,
)
from .program import Program, constant
from .syntax import (
    JUMPS,
    Integer,
    Node,
    Part,
    Role,
    Unsplittable,
    Variable,
    compound,
    statement,
    walk,
)

_binary_kind = bind("clang_getCursorBinaryOperatorKind", ctypes.c_int, cindex.Cursor)
_unary_kind = bind("clang_getCursorUnaryOperatorKind", ctypes.c_int, cindex.Cursor)
_initialiser = bind("clang_Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor)
# In the order of libclang's enumerations. A unary operator that is also binary has a "u".
_BINARY = "? .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>="
_BINARY_OPERATORS = [*_BINARY.split(), "&=", "^=", "|=", ","]
_UNARY_OPERATORS = ["?", "++", "--", "++", "--", "u&", "u*", "u+", "u-", "~", "!"]

_NOT_HANDLED = {
    Kind.LAMBDA_EXPR: "a lambda",
    Kind.GOTO_STMT: "a goto",
    Kind.LABEL_STMT: "a label",
    Kind.INDIRECT_GOTO_STMT: "a goto",
    Kind.UNEXPOSED_DECL: "a structured binding",
    Kind.NOT_IMPLEMENTED: "a construct that libclang does not name",
    Kind.ENUM_DECL: "a local enum",
    **dict.fromkeys(RECORDS, "a local class"),
}
_NAMING = (Kind.DECL_REF_EXPR, Kind.TYPE_REF, Kind.TEMPLATE_REF)
_WORD = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|(?:\.|->|::)\s*[A-Za-z_]\w*|[\w\\]+""")
_DECLARATOR_START = re.compile(r"[*&(](?:[*&(\s]|const|volatile|__restrict(?:__)?)*$")


class Names:
    """Makes the variables of one generated function."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self.builtins = {
            "threadIdx": Variable("usmrt_thread", role=Role.POSITION),
            "blockIdx": Variable("usmrt_block_index", role=Role.FIXED),
            "blockDim": Variable("usmrt_block_size", role=Role.FIXED),
            "gridDim": Variable("usmrt_grid_size", role=Role.FIXED),
        }

    def fresh(self, name: str, written: Type | None = None) -> Variable:
        plain = re.sub(r"\W|_v\d+$", "", name, flags=re.ASCII)
        canonical = None if written is None else written.get_canonical()
        return Variable(f"{plain}_v{next(self._numbers)}", canonical)


class Reader:
    """`known` gives variables for some of the function's, by the offset of their declaration."""

    def __init__(
        self, program: Program, function: Cursor, names: Names, known: Mapping[int, Variable]
    ) -> None:
        self._program = program
        self._text = program.text
        self._names = names
        self.variables = dict(known)
        self._tokens: dict[int, tuple[int, Part]] = {}  # start -> end, and what stands there
        self._body = next(c for c in function.get_children() if kind_of(c) == Kind.COMPOUND_STMT)
        start, end = _extent(self._body)
        if re.search(r"^\s*#", self._text[start:end], re.MULTILINE):
            raise Unsplittable(f"the function at line {program.line(start)} has a #pragma")
        if function.lexical_parent != function.semantic_parent:
            raise Unsplittable(f"{function.spelling} is defined outside its namespace")
        for parameter in function.get_arguments():
            self._add_variable(parameter)
        self.parameters = [
            self.variables[item.location.offset] for item in function.get_arguments()
        ]
        if len(set(self.parameters)) < len(self.parameters):
            raise Unsplittable(f"{function.spelling} has a parameter pack")
        self._find_names(end)
        arguments = dict(_template_arguments(function))
        for word in _WORD.finditer(self._text, start, end) if arguments else ():
            if word[0] in arguments:
                self._tokens[word.start()] = (word.end(), arguments[word[0]])
        self._starts = sorted(self._tokens)

    def body(self) -> Node:
        return self._block(self._body)

    def _refuse(self, cursor: Cursor, what: str) -> Unsplittable:
        return Unsplittable(f"line {self._program.line(cursor.extent.start.offset)} has {what}")

    def _add_variable(self, cursor: Cursor) -> None:
        offset = cursor.location.offset
        if offset not in self.variables:
            self.variables[offset] = self._names.fresh(cursor.spelling, cursor.type)
            if "shared" in marks_of(cursor) or cursor.storage_class != cindex.StorageClass.NONE:
                self.variables[offset].role = Role.MEMORY
        if kind_of(cursor) == Kind.VAR_DECL:
            self._add_token(offset, self.variables[offset])

    def _add_token(self, offset: int, variable: Variable) -> None:
        if word := _WORD.match(self._text, offset):
            self._tokens[offset] = (word.end(), variable)

    def _find_names(self, end: int) -> None:
        cursors = list(descendants(self._body))
        for cursor in cursors:
            if kind_of(cursor) in _NOT_HANDLED:
                raise self._refuse(cursor, _NOT_HANDLED[kind_of(cursor)])
            if kind_of(cursor) == Kind.VAR_DECL:
                self._add_variable(cursor)
        for cursor in cursors:
            target = cursor.referenced if kind_of(cursor) in _NAMING else None
            if target is None:
                continue
            if is_builtin(target) and target.spelling in self._names.builtins:
                start, stop = _extent(cursor)
                self._tokens[start] = (stop, self._names.builtins[target.spelling])
            elif kind_of(target) in (Kind.VAR_DECL, Kind.PARM_DECL) and (
                not is_builtin(target) and target.location.offset in self.variables
            ):
                self._add_token(cursor.location.offset, self.variables[target.location.offset])
            elif kind_of(target.semantic_parent) not in FUNCTIONS and (
                self._program.is_redeclared_after(target, end)
            ):
                raise self._refuse(cursor, f"the name {target.spelling}, which is declared again")

    def _parts(self, start: int, end: int) -> list[Part]:
        parts: list[Part] = []
        for offset in self._starts[bisect_left(self._starts, start) :]:
            stop, part = self._tokens[offset]
            if stop > end:
                break
            parts += [self._text[start:offset], part]
            start = stop
        return [part for part in (*parts, self._text[start:end]) if part != ""]

    def _interleaved(self, start: int, end: int, children: list[Node]) -> list[Part]:
        """The text, with each child in its place. Implicit children have none."""
        parts: list[Part] = []
        for child in sorted(children, key=lambda item: _extent(item.cursor)):
            first, last = _extent(child.cursor)
            if start <= first < last <= end:
                parts += [*self._parts(start, first), child]
                start = last
            else:
                child.parts = child.parts or [""]
        return [*parts, *self._parts(start, end)] or [""]

    def _node(self, cursor: Cursor) -> Node:
        """Any construct, kept as its text."""
        kind = kind_of(cursor)
        if kind == Kind.COMPOUND_STMT:
            return self._block(cursor)
        start, end = _extent(cursor)
        if kind == Kind.IF_STMT and re.match(r"if\s+constexpr", self._text[start:end]):
            raise self._refuse(cursor, "an `if constexpr` of an unusual form")
        children = [self._node(child) for child in _operands(cursor)]
        node = Node(kind, self._interleaved(start, end, children), children, cursor=cursor)
        node.line = self._program.line(start)
        node.operator = operator_of(cursor)
        if kind.is_expression() or kind == Kind.VAR_DECL:
            node.type = cursor.type.get_canonical()
            node.integer = integer_of(node.type)
        if kind == Kind.VAR_DECL:
            node.variable = self.variables[cursor.location.offset]
            node.variable.declaration = node
        elif kind == Kind.DECL_REF_EXPR:
            node.variable = next((part for part in node.parts if isinstance(part, Variable)), None)
        elif kind == Kind.MEMBER_REF_EXPR and children:
            between = self._text[_extent(children[0].cursor)[1] : end].lstrip()
            node.operator = ("->" if between.startswith("->") else ".") + cursor.spelling
        elif kind == Kind.StmtExpr and any(item.kind in JUMPS for item in walk(node)):
            raise self._refuse(cursor, "a jump inside an expression")
        elif kind == Kind.RETURN_STMT:
            node.parts = ["return"] if not children else ["return ", children[0]]
        return node

    def _block(self, cursor: Cursor | None) -> Node:
        if cursor is None:
            return compound()
        if kind_of(cursor) != Kind.COMPOUND_STMT:
            return compound(self._statements(cursor))
        block = compound()
        block.cursor = cursor
        start, end = _extent(cursor)
        position = start + 1
        for child in (*cursor.get_children(), None):
            first, last = (end - 1, end) if child is None else _extent(child)
            # A template's instance lacks the `else` that its `if constexpr` discards.
            skipped = self._text[position:first].strip("; \n\t")
            if skipped and not skipped.startswith("else"):
                raise self._refuse(cursor, "a statement that libclang did not report")
            block.children += [] if child is None else self._statements(child)
            position = last
        return block

    def _statements(self, cursor: Cursor) -> list[Node]:
        kind = kind_of(cursor)
        if kind == Kind.NULL_STMT:
            return []
        if kind == Kind.DECL_STMT:
            return self._declarations(cursor)
        if kind.is_expression():
            return [statement(item) for item in _comma_separated(self._node(cursor))]
        node = self._structured(cursor)
        if node is None:
            node = self._node(cursor)
            if node.parts:  # a statement's extent leaves out its last semicolon
                node.parts.append(";")
        node.line = self._program.line(cursor.extent.start.offset)
        return [node]

    def _structured(self, cursor: Cursor) -> Node | None:
        """None for other statements, and for those that declare a variable in a condition."""
        kind, children = kind_of(cursor), list(cursor.get_children())
        if any(kind_of(child) == Kind.VAR_DECL for child in children):
            return None
        if kind == Kind.DO_STMT:
            return Node(kind, children=[self._block(children[0]), self._node(children[1])])
        if kind == Kind.WHILE_STMT:
            condition, body = self._node(children[0]), self._block(children[1])
            return Node(Kind.FOR_STMT, children=[compound(), condition, compound(), body])
        if kind == Kind.FOR_STMT:
            return self._for(cursor, children)
        if kind == Kind.IF_STMT and kind_of(children[0]).is_expression():
            return self._if(cursor, children)
        return None

    def _if(self, cursor: Cursor, children: list[Cursor]) -> Node | None:
        start, end = _extent(children[0])
        if not self._text[end:].lstrip().startswith(")"):
            return None  # it has an initialiser
        then, otherwise = (*children[1:], None)[:2]
        if "constexpr" in self._text[cursor.extent.start.offset : start]:
            value = constant(children[0])
            return None if value is None else compound([self._block(then if value else otherwise)])
        branches = [self._block(then), self._block(otherwise)]
        return Node(Kind.IF_STMT, children=[self._node(children[0]), *branches])

    def _for(self, cursor: Cursor, children: list[Cursor]) -> Node:
        """libclang leaves out empty clauses, so semicolons tell which each child is."""
        clauses: dict[int, Cursor] = {}
        position, index = cursor.extent.start.offset, 0
        for child in children[:-1]:
            start, end = _extent(child)
            index += self._text.count(";", position, start)
            clauses[index] = child
            index += kind_of(child) == Kind.DECL_STMT
            position = end
        forever = Node(Kind.CXX_BOOL_LITERAL_EXPR, ["true"])
        condition = self._node(clauses[1]) if 1 in clauses else forever
        first, step = self._block(clauses.get(0)), self._block(clauses.get(2))
        return Node(Kind.FOR_STMT, children=[first, condition, step, self._block(children[-1])])

    def _declarations(self, cursor: Cursor) -> list[Node]:
        """One statement for each variable: `int a, *b;` becomes `int a; int *b;`."""
        declared = list(cursor.get_children())
        start, end = _extent(cursor)
        if any(kind_of(item) != Kind.VAR_DECL for item in declared):
            return [Node(Kind.TYPEDEF_DECL, self._parts(start, end))]
        name = declared[0].location.offset
        prefix = _DECLARATOR_START.search(self._text, start, name)
        position = prefix.start() if prefix else name
        specifiers = self._parts(start, position)
        nodes = []
        for item in declared:
            node = self._node(item)
            last = end - 1 if item is declared[-1] else self._text.index(",", _extent(item)[1])
            node.parts = [*specifiers, " ", *self._interleaved(position, last, node.children), ";"]
            nodes.append(node)
            position = last + 1
        return nodes


def operator_of(cursor: Cursor) -> str:
    kind = kind_of(cursor)
    if kind in (Kind.BINARY_OPERATOR, Kind.COMPOUND_ASSIGNMENT_OPERATOR):
        return _BINARY_OPERATORS[int(_binary_kind(cursor))]
    if kind == Kind.UNARY_OPERATOR:
        index = int(_unary_kind(cursor))
        return _UNARY_OPERATORS[index] if index < len(_UNARY_OPERATORS) else "?"
    return ""


def integer_of(canonical: Type) -> Integer | None:
    is_signed = integer_sign(canonical)
    if is_signed is None or canonical.get_size() < 4:
        return None
    return Integer(8 * canonical.get_size(), is_signed)


def _extent(cursor: Cursor) -> tuple[int, int]:
    extent = cursor.extent
    return extent.start.offset, extent.end.offset


def _operands(cursor: Cursor) -> list[Cursor]:
    """The children that run: not types, nor the expressions inside types."""
    kind = kind_of(cursor)
    children = [
        child
        for child in cursor.get_children()
        if kind_of(child).is_expression()
        or kind_of(child).is_statement()
        or kind_of(child) == Kind.VAR_DECL
    ]
    if kind == Kind.VAR_DECL:
        return children[-1:] if kind_of(_initialiser(cursor)).is_expression() else []
    if kind in (Kind.CXX_UNARY_EXPR, Kind.DECL_REF_EXPR):
        return []
    return children[-1:] if kind.name.endswith("CAST_EXPR") else children


def _comma_separated(expression: Node) -> list[Node]:
    if expression.operator != ",":
        return [expression]
    return [item for child in expression.children for item in _comma_separated(child)]


def _template_arguments(function: Cursor) -> Iterator[tuple[str, str]]:
    """Each template parameter's name, and the text that stands for its argument."""
    template = template_of(function)
    if template is None:
        return
    template = template.get_definition() or template
    if template.extent.end.offset != function.extent.end.offset:
        return  # an explicit specialisation
    parameters = [item for item in template.get_children() if "TEMPLATE_" in kind_of(item).name]
    parameters = [item for item in parameters if kind_of(item).is_declaration()]
    for index, parameter in enumerate(parameters):
        kind = cindex.conf.lib.clang_Cursor_getTemplateArgumentKind
        try:
            argument_kind = kind(function, index)
        except ValueError:  # the bindings have no name for packs or templates
            argument_kind = None
        if argument_kind == cindex.TemplateArgumentKind.TYPE:
            argument = spelling(function.get_template_argument_type(index))
            yield parameter.spelling, f"usmrt::Same<{argument}>"
        elif argument_kind == cindex.TemplateArgumentKind.INTEGRAL:
            value = function.get_template_argument_value(index)
            yield parameter.spelling, f"(usmrt::Same<{spelling(parameter.type)}>({value}ll))"
        else:
            raise Unsplittable(f"the template parameter {parameter.spelling} is of an unusual kind")
