"""Runs the suite in a process of its own, so that a driver that crashes is still reported."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import usmrt

from .chapters import CHAPTERS, chapter_of

_HERE = Path(__file__).parent
_TEST_SECONDS = 300


def run_pytest(
    selected: Sequence[str], junit_xml: Path, variables: dict[str, str], exit_first: bool
) -> tuple[int, str]:
    """`selected` names chapters and rules. Gives pytest's status and what it printed."""
    if find_spec("pytest") is None:
        raise usmrt.DeviceError("the conformance suite needs pytest: pip install pytest")
    status, log = _run_once(selected, junit_xml, variables, exit_first)
    parts = [[name for name in selected if name.partition(".")[0] == each] for each in CHAPTERS]
    parts = list(filter(None, parts))
    if junit_xml.exists() or exit_first or len(parts) == 1:
        return status, log
    # A process that dies takes its results along. One for each chapter saves the other chapters'.
    suites = ElementTree.Element("testsuites")
    for part in parts:
        heading = f"\nAgain, in a process of its own: {', '.join(part)}\n"
        print(heading, end="", file=sys.stderr, flush=True)
        log += heading + _run_once(part, junit_xml, variables, exit_first)[1]
        if junit_xml.exists():
            suites.extend(ElementTree.parse(junit_xml).iter("testsuite"))
            junit_xml.unlink()
    ElementTree.ElementTree(suites).write(junit_xml, encoding="utf-8", xml_declaration=True)
    return status, log


def _run_once(
    selected: Sequence[str], junit_xml: Path, variables: dict[str, str], exit_first: bool
) -> tuple[int, str]:
    chapters = {name.partition(".")[0] for name in selected}
    files = [path for path in sorted(_HERE.glob("test_*.py")) if chapter_of(path.name) in chapters]
    # Neither the user's pytest settings nor their plug-ins may change the verdict.
    command = [sys.executable, "-P", "-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider"]
    command += [f"--rootdir={_HERE}", f"--confcutdir={_HERE}", "-q", "--tb=short", "-rN"]
    command += [f"--junitxml={junit_xml}", "-o", "junit_family=xunit1"]
    command += ["-o", "junit_suite_name=usmrt conformance"]
    command += ["-k", " or ".join(f"[{name}]" for name in selected)]
    if find_spec("pytest_timeout") is not None:
        command += ["-p", "pytest_timeout", f"--timeout={_TEST_SECONDS}", "--timeout-method=thread"]
    if exit_first:
        command.append("-x")
    environment = {name: value for name, value in os.environ.items() if name[:7] != "PYTEST_"}
    environment |= variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return _run_and_echo([*command, *map(str, files)], environment)


def _run_and_echo(command: list[str], environment: dict[str, str]) -> tuple[int, str]:
    output = bytearray()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
    ) as process:
        assert process.stdout is not None
        while chunk := process.stdout.read(4096):
            output += chunk
            print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)
    return process.returncode, output.decode(errors="replace")
