"""Source that makes the device's compiler confirm each layout that libclang reported.

Types are never spelled: they are deduced from the kernel or variable itself, so the check is
of what the compiler really sees. Each identifier has a prefix, to be safe from user macros.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ..language import HEADERS
from .layouts import Layout, Layouts, Unresolved

_HELPERS = HEADERS / "front_end" / "layout_checks.h"
_SECTION = re.compile(r"usmrt-layout-check-(\d+)")


class Assertions:
    """One section for each subject, under a file name by which a log gives it away."""

    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._sections: dict[str, list[str]] = {}
        self._lines: list[str] = []
        self._checked: set[Layout] = set()
        self._aliases = 0

    def add_kernel(self, name: str, params: Sequence[tuple[str, Layout]]) -> None:
        self._begin(name)
        signature = self._alias(f"decltype(usmrt_parameters({name}))")
        self._require(f"{signature}::usmrt_count == {len(params)}", f"{name}: parameter count")
        for index, (param, layout) in enumerate(params):
            self._check(f"usmrt_at<{index}, {signature}>::usmrt_type", layout, f"{name}: {param}")

    def add_type(self, name: str, expression: str, layout: Layout) -> None:
        self._begin(name)
        self._check(expression, layout, name)

    def text(self, without: Collection[str] = ()) -> str:
        sections = [
            "\n".join([f'#line 1 "usmrt-layout-check-{index}"', *lines])
            for index, (name, lines) in enumerate(self._sections.items())
            if name not in without
        ]
        if not sections:
            return ""
        opening = '\n\n#line 1 "usmrt-layout-checks"'
        closing = '#line 1 "usmrt-exports"\n'  # what a toolchain appends is not in a section
        return "\n".join([opening, _HELPERS.read_text(), *sections, closing])

    def blamed(self, log: str) -> dict[str, str]:
        """The subjects whose sections a compiler's log faults, each with the first such line."""
        names = list(self._sections)
        found: dict[str, str] = {}
        for line in log.splitlines():
            match = _SECTION.search(line)
            # A line that only says where a faulty template was asked for is no complaint.
            if (
                match
                and "error" in line[match.end() :].split('"')[0]
                and int(match[1]) < len(names)
            ):
                found.setdefault(names[int(match[1])], line[match.end() :].lstrip(":()0123456789 "))
        return found

    def _begin(self, name: str) -> None:
        self._lines = self._sections[name] = []
        self._checked = set()

    def _alias(self, expression: str) -> str:
        self._aliases += 1
        name = f"usmrt_type_{self._aliases}"
        self._lines.append(f"typedef {expression} {name};")
        return name

    def _require(self, condition: str, claim: str) -> None:
        message = claim.encode("ascii", "replace").decode()
        self._lines.append(f'static_assert({condition}, "{message}");')

    def _check(self, expression: str, layout: Layout, path: str) -> None:
        if layout.element is not None:
            if layout.size:
                self._require(f"sizeof({expression}) == {layout.size}", f"{path}: array size")
                element = self._alias(f"usmrt_element<{expression}>::usmrt_type")
                self._check(element, layout.element, f"{path}[]")
            return
        name = self._alias(f"usmrt_plain<{expression}>::usmrt_type")
        self._require(
            f"sizeof({name}) == {layout.size} && alignof({name}) == {layout.alignment}",
            f"{path}: expected size {layout.size} and alignment {layout.alignment}",
        )
        if code := _kind_code(layout):
            self._require(f"usmrt_kind<{name}>::usmrt_code == '{code}'", f"{path}: kind of type")
        if layout.category == "pointer":
            self._check_pointee(name, layout, path)
        elif layout.category == "struct" and layout not in self._checked:
            self._checked.add(layout)
            self._check_members(name, layout, path)

    def _check_members(self, name: str, layout: Layout, path: str) -> None:
        for member in layout.members:
            if member.is_named:
                inner = f"{path}.{member.name}"
                self._require(
                    f"USMRT_OFFSET_OF({name}, {member.name}) == {member.offset}",
                    f"{inner}: expected offset {member.offset}",
                )
                self._check(f"decltype((({name}*)0)->{member.name})", member.layout, inner)

    def _check_pointee(self, name: str, layout: Layout, path: str) -> None:
        try:
            pointee = self._layouts.pointee(layout)
        except Unresolved:
            return  # nothing is assumed about it
        # Beyond a field, all that is relied on is that no further pointer follows.
        if pointee is not None and not ("." in path and pointee.holds_pointer):
            self._check(f"usmrt_kind<{name}>::usmrt_type", pointee, f"{path}[]")


def _kind_code(layout: Layout) -> str:
    """What `usmrt_kind` must say. Vendors differ in how they define half and vector types."""
    if layout.category == "number":
        return layout.dtype.kind
    if layout.category == "pointer":
        return "c" if layout.points_to_const else "p"
    return {"enum": "e", "struct": "o"}.get(layout.category, "")
