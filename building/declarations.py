"""Turns the engine's annotations into Cython's declarations, so that its source stays Python.

For each module it gives a .pxd file, and the source with a few edits that keep its line numbers.

| In the source | Compiled |
|---|---|
| `int`, `float`, `bool` | A C value. An `int` has 64 bits, so a user's number is `Any` until checked |
| A class with no `__slots__`, and no base but another such | A C struct of its annotated attributes |
| `name: Type = None`, `0` or `False` in such a class | What a new struct holds anyway. No other default is allowed |
| A function or method | Called directly from C, unless it is special, is decorated, takes `*args` or keyword-only arguments, or holds a closure. Another compiled module can only call it, not pass it on |
| `name: Type` in such a function | A typed local. Loop variables need one; others are inferred |
| `NAME: Final = number` | A constant |
| `_name: Type = value` in a module | A C variable |
| `cast(Type, value)` | Unchecked. Nor is None checked for: mypy does that |
"""  # noqa: E501

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_BUILT_IN = {"int": "Py_ssize_t", "float": "double", "bool": "bint"}
_CONTAINERS = {"list", "dict", "set", "tuple", "bytearray"}
_ALIASES = {"Pointees": "dict", "Ranges": "tuple", "Edges": "list", "type": "type"}
_CLOSURES = (ast.Lambda, ast.GeneratorExp, ast.FunctionDef, ast.Yield, ast.YieldFrom)

Edit = tuple[ast.expr | ast.stmt, str]


@dataclass
class Module:
    name: str
    text: str
    tree: ast.Module
    has_own_declarations: bool  # a .pyx and a .pxd stand beside the source

    @classmethod
    def read(cls, name: str) -> Module:
        path = Path(name.replace(".", "/") + ".py")
        text = path.read_text(encoding="utf-8")
        return cls(name, text, ast.parse(text), path.with_suffix(".pyx").exists())

    def imports(self) -> Iterator[tuple[ast.ImportFrom, str]]:
        package = self.name.rpartition(".")[0]
        for node in self.tree.body:
            if isinstance(node, ast.ImportFrom) and node.level:
                yield (
                    node,
                    importlib.util.resolve_name("." * node.level + (node.module or ""), package),
                )


class Engine:
    def __init__(self, names: list[str]) -> None:
        """Each module comes after those whose classes it extends."""
        self.modules = {name: Module.read(name) for name in names}
        self._classes: dict[str, set[str]] = {}
        self._functions: dict[str, set[str]] = {}
        self._constants: dict[str, dict[str, object]] = {}
        for name, module in self.modules.items():
            self._survey(name, module)

    def declarations(self, name: str) -> str:
        module = self.modules[name]
        types = self._types(module)
        lines = ["cimport cython"]
        for imported, source in module.imports():
            direct = [each.name for each in imported.names if self._is_direct(source, each.name)]
            if direct:
                lines.append(f"from {source} cimport {', '.join(direct)}")
        for node in module.tree.body:
            if isinstance(node, ast.FunctionDef) and _is_direct_function(node):
                lines += _function(node, types, is_method=False)
            elif isinstance(node, ast.ClassDef) and node.name in self._classes[name]:
                lines += _class(node, types)
            elif isinstance(node, ast.AnnAssign):
                lines += _variable(node)
        return "\n".join([*lines, ""])

    def source(self, name: str) -> str:
        module = self.modules[name]
        edits = [*self._import_edits(module), *self._expression_edits(module)]
        for node in module.tree.body:
            if isinstance(node, ast.ClassDef) and node.name in self._classes[name]:
                edits += _class_edits(node)
        return _edited(module.text, edits)

    def _survey(self, name: str, module: Module) -> None:
        classes = self._classes[name] = set()
        self._functions[name], self._constants[name] = set(), {}
        for node in module.tree.body:
            if isinstance(node, ast.FunctionDef) and _is_direct_function(node):
                self._functions[name].add(node.name)
            elif isinstance(node, ast.ClassDef):
                is_plain = not any(ast.unparse(each).startswith("__slots__") for each in node.body)
                if is_plain and set(map(ast.unparse, node.bases)) <= self._types(module):
                    classes.add(node.name)
            elif isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "Final":
                assert node.value is not None
                self._constants[name][ast.unparse(node.target)] = eval(ast.unparse(node.value), {})
        if module.has_own_declarations:
            self._functions[name] = {each for each in self._functions[name] if each[0] != "_"}

    def _is_direct(self, source: str, name: str) -> bool:
        return name in self._classes.get(source, ()) or name in self._functions.get(source, ())

    def _types(self, module: Module) -> set[str]:
        imported = {
            alias.name
            for node, source in module.imports()
            for alias in node.names
            if alias.name in self._classes.get(source, ())
        }
        return imported | self._classes[module.name]

    def _import_edits(self, module: Module) -> Iterator[Edit]:
        for node, source in module.imports():
            kept = [alias for alias in node.names if not self._is_direct(source, alias.name)]
            if len(kept) < len(node.names):
                yield (
                    node,
                    ast.unparse(ast.ImportFrom(node.module, kept, node.level)) if kept else "pass",
                )
        for statement in module.tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                yield statement, "from __future__ import annotations; import cython"

    def _expression_edits(self, module: Module) -> Iterator[Edit]:
        constants, types = dict(self._constants[module.name]), self._types(module)
        for imported, source in module.imports():
            known = self._constants.get(source, {})
            constants |= {
                each.name: known[each.name] for each in imported.names if each.name in known
            }
        constructors = {f"{name}.__new__" for name in types}
        in_strings = {
            inner
            for node in ast.walk(module.tree)
            if isinstance(node, ast.JoinedStr)
            for inner in ast.walk(node)
        }
        for node in ast.walk(module.tree):
            if node in in_strings:
                continue
            if (
                isinstance(node, ast.Name)
                and isinstance(node.ctx, ast.Load)
                and node.id in constants
            ):
                value = constants[node.id]
                is_wide = isinstance(value, int) and abs(value) >= 2**31
                yield node, f"cython.cast(cython.Py_ssize_t, {value})" if is_wide else f"({value})"
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "cast":
                yield node.func, "cython.cast"
                if ast.unparse(node.args[0]) not in types:
                    yield node.args[0], "object"
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in constructors:
                yield node, f"cython.cast({ast.unparse(node.args[0])}, {ast.unparse(node)})"


def _is_direct_function(node: ast.FunctionDef) -> bool:
    arguments = node.args
    return not (
        node.name.startswith("__")
        or node.decorator_list
        or arguments.vararg
        or arguments.kwarg
        or arguments.kwonlyargs
        or any(isinstance(inner, _CLOSURES) for part in node.body for inner in ast.walk(part))
    )


def _c_type(annotation: ast.expr | None, types: set[str]) -> str:
    text = "object" if annotation is None else ast.unparse(annotation)
    if text in _BUILT_IN:
        return _BUILT_IN[text]
    if isinstance(annotation, ast.BinOp):
        is_optional = ast.unparse(annotation.right) == "None"
        inner = _c_type(annotation.left, types) if is_optional else "object"
        return "object" if inner in _BUILT_IN.values() else inner
    name = text.partition("[")[0]
    return name if name in types or name in _CONTAINERS else _ALIASES.get(name, "object")


def _function(node: ast.FunctionDef, types: set[str], is_method: bool) -> list[str]:
    required = len(node.args.args) - len(node.args.defaults)
    parameters = [
        f"{_c_type(each.annotation, types)} {each.arg}{'' if at < required else '=*'}"
        for at, each in enumerate(node.args.args)
    ]
    if is_method:
        parameters[0] = "self"
    typed = {
        inner.target.id: _c_type(inner.annotation, types).replace("Py_", "cython.Py_")
        for inner in ast.walk(node)
        if isinstance(inner, ast.AnnAssign) and isinstance(inner.target, ast.Name)
    }
    local_types = ", ".join(f"{name}={kind}" for name, kind in typed.items())
    result = _c_type(node.returns, types)
    errors = " except? -1" if result in _BUILT_IN.values() else ""
    # A private function needs no entry from Python, and those are most of the time to compile.
    keyword = "cdef" if node.name.startswith("_") else "cpdef"
    line = f"{keyword} {result} {node.name}({', '.join(parameters)}){errors}"
    return [f"@cython.locals({local_types})", line] if typed else [line]


def _variable(node: ast.AnnAssign) -> list[str]:
    name, annotation = ast.unparse(node.target), ast.unparse(node.annotation)
    if not name.startswith("_") or annotation == "Final":
        return []
    return [
        f"cdef {'type' if annotation == 'type[Any]' else _c_type(node.annotation, set())} {name}"
    ]


def _class(node: ast.ClassDef, types: set[str]) -> list[str]:
    body = []
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            name = ast.unparse(member.target)
            access = "" if name == "__weakref__" else "public "
            body.append(f"cdef {access}{_c_type(member.annotation, types)} {name}")
        elif isinstance(member, ast.FunctionDef) and _is_direct_function(member):
            body += _function(member, types, is_method=True)
    base = f"({ast.unparse(node.bases[0])})" if node.bases else ""
    # Cython refuses a final class that overrides a method.
    is_final = "final" in map(ast.unparse, node.decorator_list) and not node.bases
    header = [*["@cython.final"] * is_final, f"cdef class {node.name}{base}:"]
    return [*header, *(f"    {line}" for line in body or ["pass"])]


def _class_edits(node: ast.ClassDef) -> Iterator[Edit]:
    marks = list(map(ast.unparse, node.decorator_list))
    if marks:
        directives = ["cclass"]
        if "short_lived" in marks:
            directives = ["no_gc", *["freelist(32)"] * (not node.bases), *directives]
        # They take the place of the marks, and of the two blank lines above.
        first = node.lineno - len(marks) - 2
        above = ast.Pass(lineno=first, end_lineno=node.lineno, col_offset=0, end_col_offset=0)
        yield above, "".join(f"@cython.{each}\n" for each in directives)
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            assert member.value is None or not ast.literal_eval(member.value), ast.unparse(member)
            yield member, "pass"
        elif getattr(member, "name", "") == "__del__" and "short_lived" in marks:
            line, start = member.lineno, member.col_offset
            end = start + len("def __del__")
            head = ast.Pass(lineno=line, end_lineno=line, col_offset=start, end_col_offset=end)
            yield head, "def __dealloc__"


def _edited(text: str, edits: list[Edit]) -> str:
    data = text.encode()
    starts = [0]
    for line in data.splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    for node, new in sorted(edits, key=lambda edit: (-edit[0].lineno, -edit[0].col_offset)):
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[node.end_lineno - 1] + node.end_col_offset
        padding = "\n" * (node.end_lineno - node.lineno - new.count("\n"))
        data = data[:start] + (padding + new if "@" in new else new + padding).encode() + data[end:]
    return data.decode()
