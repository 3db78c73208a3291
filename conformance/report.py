"""One text file with what is needed to judge a run on a machine that we do not have."""

from __future__ import annotations

import os
import platform
import subprocess
import sys

import numpy as np

import usmrt

_DRIVER_VARIABLES = ("HSA_XNACK", "HSA_OVERRIDE_GFX_VERSION", "GPU_MAX_HW_QUEUES")
_SECONDS = 300


def compose(summary: str, log: str, variables: dict[str, str]) -> str:
    environment = os.environ | variables
    settings = [
        f"{name}={value}"
        for name, value in sorted(environment.items())
        if name.startswith("USMRT_") or name in _DRIVER_VARIABLES
    ]
    software = (
        f"usmrt {usmrt.__version__}, Python {platform.python_version()}, NumPy {np.__version__}, "
        f"{platform.platform()}"
    )
    sections = {
        "Conformance": summary,
        "Lost atomics": _output_of(environment, f"{__package__}.lost_atomics"),
        "Devices": _output_of(environment, "usmrt", "devices"),
        "Software": "\n".join([software, *settings]),
        "Log": log,
    }
    return "\n".join(f"== {title} ==\n{text.strip()}\n" for title, text in sections.items())


def _output_of(environment: dict[str, str], module: str, *arguments: str) -> str:
    command = [sys.executable, "-P", "-m", module, *arguments]
    try:
        result = subprocess.run(command, env=environment, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it did not finish in {_SECONDS} seconds"
    failure = f"it ended with status {result.returncode}" if result.returncode else ""
    return (result.stdout + result.stderr).decode(errors="replace") + failure
