"""Finds the installed Unified Runtime headers, and reads what the adapter needs from them."""

from __future__ import annotations

import contextlib
import os
import re
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...errors import CompileError
from .spec import Revision
from .tables import declare_tables

API_VERSION = "0.12"

_SUBFOLDERS = ("unified-runtime", "", "sycl")  # of an include folder; releases differ
_ENUM = re.compile(r"^typedef enum ur_(\w+)_t \{(.*?)^\}", re.S | re.M)
# An info query's comment begins with the type of its answer, as in "/// [size_t[3]] ...".
_ENUMERATOR = re.compile(
    r"(?:/// \[(?P<type>[^\[\]]+(?:\[\d*\])?)\].*\n(?:\s*///.*\n)*\s*)?"
    r"(?P<name>UR_\w+)(?:\s*\[\[deprecated.*?\]\])?\s*=\s*(?P<value>UR_BIT\(\d+\)|\d\w*)\s*,"
)


class Slot(NamedTuple):
    """One function pointer of a dispatch table."""

    table: str  # the member of `ur_dditable_t`
    field: str
    function: str
    parameter_count: int


@dataclass(frozen=True)
class Headers:
    include: Path
    api: str
    ddi: str
    source: str
    """C++ that declares both the functions and their tables, given `include`."""

    @property
    def revision(self) -> Revision:
        return "2026" if "urEnqueueKernelLaunchWithArgsExp" in self.api else "2025"

    def check_version(self) -> None:
        pattern = r"UR_API_VERSION_CURRENT\s*=\s*UR_MAKE_VERSION\((\d+),\s*(\d+)\)"
        match = re.search(pattern, self.api)
        version = f"{match[1]}.{match[2]}" if match else "of no stated version"
        if version != API_VERSION:
            raise CompileError(
                f"the headers in {str(self.include)!r} are Unified Runtime {version}, and usmrt's "
                f"adapter is written for {API_VERSION}"
            )

    def enums(self) -> dict[str, dict[str, int]]:
        """As in `enums["queue_info"]["EMPTY"]`."""
        return {
            enum: {_short(enum, each["name"]): _value(each["value"]) for each in enumerators}
            for enum, enumerators in self._enumerators().items()
        }

    def answer_types(self) -> dict[str, dict[str, str]]:
        """As in `answer_types["queue_info"]["EMPTY"]`, which is "ur_bool_t"."""
        return {
            enum: {
                _short(enum, each["name"]): each["type"].removeprefix("::")
                for each in enumerators
                if each["type"]
            }
            for enum, enumerators in self._enumerators().items()
            if enum.endswith("_info")
        }

    def tables(self) -> dict[str, str]:
        """The type of each table, by its name."""
        return {name: kind for kind, name in self._members("ur_dditable_t")}

    def slots(self) -> list[Slot]:
        pattern = r"\*\s*(ur_pfn\w+_t)\)\(([^)]*)\)"
        parameters = dict(re.findall(pattern, self.ddi))
        return [
            Slot(table, field, f"ur{kind[6:-2]}", parameters[kind].count(",") + 1)
            for table, table_type in self.tables().items()
            for kind, field in self._members(table_type)
        ]

    def _members(self, struct: str) -> list[tuple[str, str]]:
        match = re.search(rf"typedef struct {struct} \{{(.*?)\}}", self.ddi, re.S)
        return re.findall(r"(\w+)\s+(\w+);", match[1] if match else "")

    def _enumerators(self) -> dict[str, list[re.Match[str]]]:
        return {name: list(_ENUMERATOR.finditer(body)) for name, body in _ENUM.findall(self.api)}


def find_headers(include: str | os.PathLike[str] | None = None) -> Headers:
    """In `include`; else where pip or conda puts them for this interpreter."""
    if include is not None:
        folders = [Path(include).absolute()]
    else:
        schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
        folders = [Path(sysconfig.get_path("data", scheme), "include") for scheme in schemes]
    for folder in folders:
        for subfolder in _SUBFOLDERS:
            with contextlib.suppress(OSError, ValueError):
                return _read_headers(folder, Path(subfolder))
    raise CompileError(
        f"Unified Runtime's ur_api.h and its fellows are not in "
        f"{' or '.join(repr(str(folder)) for folder in folders)}. "
        'Install them with: pip install "usmrt[ur]"'
    )


def _read_headers(include: Path, subfolder: Path) -> Headers:
    def read(name: str) -> str:
        return (include / subfolder / name).read_text("utf-8", "replace")

    api = read("ur_api.h")
    if (include / subfolder / "ur_ddi.h").is_file():
        return Headers(include, api, read("ur_ddi.h"), f"#include <{subfolder / 'ur_ddi.h'}>\n")
    ddi = declare_tables(api, read("ur_api_funcs.def"))
    return Headers(include, api, ddi, f"#include <{subfolder / 'ur_api.h'}>\n{ddi}")


def _short(enum: str, name: str) -> str:
    return name.removeprefix(f"UR_{enum.upper()}_")


def _value(text: str) -> int:
    return 1 << int(text[7:-1]) if text.startswith("UR_BIT") else int(text, 0)
