"""Vendor files for the deep checks. `.ci/vendor` installs them, and says how to point here."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import pytest

_PARTS = {
    "hip5": "ROCm 5's headers",
    "hip7": "ROCm 7's headers",
    "hip-newest": "the declarations of the newest ROCm",
    "rocm": "AMD's runtime and hiprtc",
    "cuda": "NVRTC and cuda.h",
    "cuda12": "NVRTC 12",
}


@pytest.fixture(scope="session")
def vendor() -> Callable[[str], Path]:
    """Gives a part's folder. Without it a test is skipped; in CI it fails."""

    def find(part: str) -> Path:
        root = os.environ.get("USMRT_TEST_VENDOR")
        if root and Path(root, part, "complete").exists():
            return Path(root, part)
        message = f'not checked against {_PARTS[part]}: run eval "$(.ci/vendor)"'
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(message)
        pytest.skip(message)

    return find
