"""Known failures, kept outside the tests. A test that is listed and passes fails the suite."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path

import usmrt

FILE_VARIABLE = "USMRT_CONFORMANCE_EXPECTED"
BUILT_IN = Path(__file__).with_name("expected_failures.toml")


@dataclass(frozen=True)
class ExpectedFailure:
    platform: str
    test: str  # "test_usm.py::test_name", for all its parameters, or with "[one]" after it
    reason: str
    migration: str = ""  # any, if empty

    def applies_to(self, platform: str, migration: str) -> bool:
        return self.platform == platform and self.migration in ("", migration)

    def covers(self, test: str) -> bool:
        return self.test in (test, test.partition("[")[0])


def read(path: Path) -> list[ExpectedFailure]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise usmrt.ArgumentError(f"cannot read expected failures from {path}: {error}") from None
    entries = document.pop("failure", [])
    if document or not isinstance(entries, list):
        raise usmrt.ArgumentError(f"{path} may hold only [[failure]] tables")
    return [_checked(path, entry) for entry in entries]


def _checked(path: Path, entry: object) -> ExpectedFailure:
    if (
        not isinstance(entry, dict)
        or entry.keys() - {"migration"} != {"platform", "test", "reason"}
        or not all(isinstance(value, str) and value.strip() for value in entry.values())
    ):
        raise usmrt.ArgumentError(
            f"{path}: a failure has a platform, a test, a reason and perhaps a migration, all as "
            f"text, not {entry!r}"
        )
    return ExpectedFailure(**entry)
