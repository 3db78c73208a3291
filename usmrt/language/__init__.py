"""The kernel language's headers.

common/     what is the same on every platform, built on a few warp and atomic functions
libraries/  the parts of NVIDIA's libraries that the language has. NVIDIA's own can replace them.
standard/   the C and C++ libraries, for compilers that have none
amd/, cpu/, nvidia/  what is a platform's own
front_end/  declarations that stand for a platform's own while signatures are read
"""

from __future__ import annotations

import hashlib
import os
import re
from functools import cache
from pathlib import Path

HEADERS = Path(__file__).parent
COMMON, LIBRARIES, STANDARD = HEADERS / "common", HEADERS / "libraries", HEADERS / "standard"

_IN_THE_PRELUDE = ("assert", "float", "inttypes", "limits", "stdbool", "stddef", "stdint", "time")

STANDARD_HEADERS = {
    name: f"#include <usmrt/{ours}>\n" if ours else "\n"
    for name, ours in {
        **{f"c{name}": "" for name in _IN_THE_PRELUDE},
        **{f"{name}.h": "" for name in (*_IN_THE_PRELUDE, "math", "stdio", "stdlib", "string")},
        **dict.fromkeys(("cstdio", "cstdlib", "cstring"), "cstdlib.h"),
        **dict.fromkeys(("algorithm", "array", "initializer_list", "utility"), "utility.h"),
        **{name: f"{name}.h" for name in ("cmath", "functional", "limits", "tuple", "type_traits")},
        **{name: f"std_{name}.h" for name in ("atomic", "complex")},
        "numeric": "numeric.h",
        "new": "",
    }.items()
}
"""The text of each standard header, for compilers that are given the folder standard/."""

_INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def environment_folders() -> list[str]:
    """Include folders that the environment names. They are searched last."""
    paths = (os.environ.get(name, "") for name in _INCLUDE_VARIABLES)
    return [os.path.abspath(folder) for path in paths for folder in path.split(":") if folder]


@cache
def public_headers() -> frozenset[str]:
    """Every name that a program may include on any platform."""
    names = {*STANDARD_HEADERS, "hip/hip_fp16.h", "hip/hip_bf16.h", "hip/hip_bfloat16.h"}
    names.update(name for folder in (COMMON, LIBRARIES) for name in _contents(folder))
    return frozenset(name for name in names if not name.startswith("usmrt"))


@cache
def library_headers() -> frozenset[str]:
    return frozenset(_contents(LIBRARIES))


@cache
def words() -> frozenset[str]:
    """The names in the headers that programs include, any of which a macro could spoil."""
    folders = (COMMON, LIBRARIES, STANDARD, HEADERS / "amd", HEADERS / "cpu")
    code = b"\n".join(text for folder in folders for text in _contents(folder).values())
    return frozenset(re.findall(r"\w+", re.sub(r"//.*", "", code.decode())))


@cache
def digest(*own_folders: str) -> str:
    """Of the headers that all platforms use, and of those folders'."""
    folders = (COMMON, LIBRARIES, STANDARD, *(HEADERS / name for name in own_folders))
    files = [sorted(_contents(folder).items()) for folder in folders]
    return hashlib.sha256(repr(files).encode()).hexdigest()


@cache
def _contents(folder: Path) -> dict[str, bytes]:
    contents = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(path := os.path.join(parent, name), "rb") as file:
                contents[path[len(str(folder)) + 1 :]] = file.read()
    return contents
