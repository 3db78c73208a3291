"""The outcome of a run, read from its JUnit XML, as a table by chapter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from .chapters import CHAPTERS, chapter_of

PASSED, FAILED, EXPECTED, SKIPPED = OUTCOMES = ("passed", "failed", "expected", "skipped")


@dataclass(frozen=True)
class Result:
    file: str
    name: str
    outcome: str
    message: str
    rules: tuple[str, ...]
    device: str  # the selector of the device that ran it; empty if none did


def read(path: Path) -> list[Result]:
    results: dict[tuple[str, str], Result] = {}
    for case in ElementTree.parse(path).iter("testcase"):
        if "name" not in case.attrib:  # the test that was running when the run was cut short
            continue
        result = _result_of(case)
        # A test whose clean-up fails too is listed twice, and the first cause is the one to show.
        results.setdefault((result.file, result.name), result)
    return list(results.values())


def _result_of(case: ElementTree.Element) -> Result:
    outcome, message = PASSED, ""
    for child in case:
        if child.tag == "skipped" and outcome == PASSED:
            outcome = EXPECTED if child.get("type") == "pytest.xfail" else SKIPPED
            message = child.get("message", "")
        elif child.tag in ("failure", "error") and outcome != FAILED:
            outcome, message = FAILED, child.get("message", "")
    properties = [(each.get("name"), each.get("value", "")) for each in case.iter("property")]
    rules = tuple(value for name, value in properties if name == "rule")
    file_name = Path(case.get("file", "")).name
    device = dict(properties).get("device", "")
    return Result(file_name, case.attrib["name"], outcome, message, rules, device)


def table(results: Sequence[Result]) -> list[str]:
    counts = Counter((chapter_of(result.file), result.outcome) for result in results)
    rows = {chapter: [counts[chapter, outcome] for outcome in OUTCOMES] for chapter in CHAPTERS}
    rows = {chapter: row for chapter, row in rows.items() if any(row)}
    rows["total"] = [sum(result.outcome == outcome for result in results) for outcome in OUTCOMES]
    return [_row("chapter", OUTCOMES), *(_row(*row) for row in rows.items())]


def _row(title: str, cells: Sequence[object]) -> str:
    return f"{title:<10}" + "".join(f"{cell:>10}" for cell in cells)


def remarks(results: Sequence[Result]) -> list[str]:
    """Why each test that did not pass did not."""
    skips = Counter(result.message for result in results if result.outcome == SKIPPED)
    lines = [f"skipped {count}: {reason}" for reason, count in sorted(skips.items())]
    for outcome, title in ((EXPECTED, "expected failure"), (FAILED, "FAILED")):
        for result in results:
            if result.outcome == outcome:
                cause = result.message.partition("\n")[0]
                lines.append(f"{title} {' '.join(result.rules)} {result.file}::{result.name}")
                lines.append(f"    {cause}")
    return lines
