"""Imports point down only."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import usmrt

PACKAGE = Path(usmrt.__file__).parent
SEAM = {"usmrt.adapter", "usmrt.errors", "usmrt.signature"}
UTILITIES = {"usmrt.language", "usmrt.streams.clock"}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(name):
    """Late imports and those for type checking count too."""
    path = MODULES[name]
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                found.add(f"{base}.{alias.name}" if f"{base}.{alias.name}" in MODULES else base)
    return found & MODULES.keys()


IMPORTS = {name: imports_of(name) for name in MODULES}


def test_there_is_no_cycle():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order.index("usmrt.adapter") < order.index("usmrt.queue")


def test_what_is_beneath_the_seam_knows_nothing_of_policy():
    beneath = ("usmrt.adapters", "usmrt.compiler")
    for name, imported in IMPORTS.items():
        if name.startswith((*beneath, "usmrt.trace")):
            own = (".".join(name.split(".")[:2]), "usmrt.compiler", "usmrt.cpu", "usmrt.support")
            outside = {other for other in imported if not other.startswith(own)}
            assert outside <= SEAM | UTILITIES, name


def test_only_device_discovery_names_an_adapter():
    for name, imported in IMPORTS.items():
        if not name.startswith("usmrt.adapters") and name != "usmrt.device":
            assert not [other for other in imported if other.startswith("usmrt.adapters")], name
