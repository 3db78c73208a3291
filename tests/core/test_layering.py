"""Imports point down only, and a module's private names are its own."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import pytest

import usmrt

PACKAGE = Path(usmrt.__file__).parent
LAYERS = [
    "interop",
    "algorithms",
    "__init__ __main__ cli compile_command queue context runtime",
    "timing",
    "graph",
    "scheduler",
    "kernels",
    "arrays",
    "memory",
    "trace",
    "streams",
    "device",
    "adapters",
    "cpu",
    "compiler",
    "language",
    "adapter signature",
    "support",
    "errors",
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer.split()}
# The package's front door hands on what its clients define.
UPWARD = {"usmrt": "usmrt.interop"}
OTHER_LIBRARIES_NAMES = {"_fields", "_replace", "_fields_", "_name"}  # of NamedTuple and ctypes


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


TREES = {module_name(path): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
PACKAGES = {module_name(path) for path in PACKAGE.rglob("__init__.py")}


def imports_of(name):
    """Each imported name, with its module. Late imports and those for type checking count too."""
    package = name if name in PACKAGES else name.rpartition(".")[0]
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name in TREES)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if f"{base}.{alias.name}" in TREES:
                    yield f"{base}.{alias.name}", ""
                elif base in TREES:
                    yield base, alias.name


IMPORTS = {name: {module for module, _ in imports_of(name)} for name in TREES}


def depth_of(name):
    return DEPTHS[[*name.split("."), "__init__"][1]]


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def private_names_of(tree):
    """Those that its classes define."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.update([node.attr] if ast.unparse(node.value) == "self" else [])
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            names.update(map(ast.unparse, getattr(node, "targets", None) or [node.target]))
    return set(filter(is_private, names))


def test_there_is_no_cycle():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order.index("usmrt.adapter") < order.index("usmrt.queue")


def test_a_folder_imports_only_from_those_below_it():
    upward = [
        (name, other)
        for name, imported in IMPORTS.items()
        for other in imported
        if depth_of(other) < depth_of(name) and not other.startswith(UPWARD.get(name, " "))
    ]
    assert upward == []


def test_the_algorithms_use_the_public_api_alone():
    for name in filter(lambda name: name.startswith("usmrt.algorithms"), TREES):
        for module, member in imports_of(name):
            is_public = module == "usmrt" and member in ("", *usmrt.__all__)
            assert is_public or module.startswith("usmrt.algorithms"), name


@pytest.mark.parametrize("folder", ["adapters", "compiler", "trace"])
def test_what_is_beneath_the_seam_knows_nothing_of_policy(folder):
    allowed = (f"usmrt.{folder}", "usmrt.streams.clock")
    for name in filter(lambda name: name.startswith(allowed[0]), TREES):
        for other in IMPORTS[name]:
            assert other.startswith(allowed) or depth_of(other) > DEPTHS["adapters"], name


def test_only_device_discovery_names_an_adapter():
    for name, imported in IMPORTS.items():
        if not name.startswith("usmrt.adapters") and name != "usmrt.device":
            assert not [other for other in imported if other.startswith("usmrt.adapters")], name


def modules_of_bases(name):
    classes = [node for node in ast.walk(TREES[name]) if isinstance(node, ast.ClassDef)]
    bases = {ast.unparse(base) for node in classes for base in node.bases}
    return [module for module, member in imports_of(name) if member in bases]


def test_no_module_reaches_into_anothers_private_names():
    defined = {name: private_names_of(tree) for name, tree in TREES.items()}
    ours, reaches = set().union(*defined.values()) - OTHER_LIBRARIES_NAMES, []
    for name, tree in TREES.items():
        reaches += [(name, member) for _, member in imports_of(name) if is_private(member)]
        foreign = ours.difference(defined[name], *map(defined.get, modules_of_bases(name)))
        for node in ast.walk(tree):
            is_foreign = isinstance(node, ast.Attribute) and node.attr in foreign
            if is_foreign and ast.unparse(node.value) not in ("self", "super()"):
                reaches.append((name, ast.unparse(node)))
    assert reaches == []
