"""The specification, the suite and its packaging agree."""

import ast
import re
from pathlib import Path

import pytest
from usmrt_conformance import expected
from usmrt_conformance.chapters import CHAPTERS

import usmrt

ROOT = Path(__file__).parents[2]
SUITE = ROOT / "conformance"

LIST_RULES = """
def pytest_collection_finish(session):
    for item in session.items:
        rules = [value for name, value in item.user_properties if name == "rule"]
        print("TEST", item.path.name + "::" + item.name, "RULES", *rules)
"""


def test_each_rule_has_a_test_and_each_test_a_rule(python, site):
    (site / "list_rules.py").write_text(LIST_RULES)
    result = python("-m", "pytest", "-p", "list_rules", "--collect-only", "-qq", SUITE)
    assert result.returncode == 0, result.stdout
    tests = dict(re.findall(r"^TEST (.*) RULES(.*)$", result.stdout, re.MULTILINE))
    assert [test for test, rules in tests.items() if not rules] == []

    stated = re.findall(r"^\| (\w+\.\d+) \|", (ROOT / "docs/spec.md").read_text(), re.MULTILINE)
    assert {rule for rules in tests.values() for rule in rules.split()} == set(stated)
    counts = {chapter: sum(s.startswith(f"{chapter}.") for s in stated) for chapter in CHAPTERS}
    assert all(counts.values())
    assert stated == [f"{name}.{n + 1}" for name, count in counts.items() for n in range(count)]

    for failure in expected.read(expected.BUILT_IN):
        assert any(map(failure.covers, tests)), f"there is no test {failure.test}"


@pytest.mark.parametrize("path", sorted(SUITE.glob("*.py")), ids=lambda path: path.name)
def test_the_suite_uses_only_the_public_api(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute):
            assert not re.fullmatch(r"_[a-z]\w*", node.attr), f"line {node.lineno}"
            if isinstance(node.value, ast.Name) and node.value.id == "usmrt":
                assert node.attr in (*usmrt.__all__, "__version__")
        elif isinstance(node, ast.ImportFrom):
            assert not (node.module or "").startswith("usmrt"), f"line {node.lineno}"
        elif isinstance(node, ast.Import):
            assert not any(alias.name.startswith("usmrt.") for alias in node.names)


def test_no_test_names_a_vendor():
    for path in [*SUITE.glob("test_*.py"), *SUITE.glob("kernels/*")]:
        assert not re.search(r"(?i)\b(amd|nvidia|rocm|cuda)\b", path.read_text()), path.name
