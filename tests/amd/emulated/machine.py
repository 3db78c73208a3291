"""The machine that is being emulated, and what the emulator can tell about it."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

NAME = os.environ["EMULATED_AMD_MACHINE"]
HOST = -1

_emulator = ctypes.CDLL(None)
_emulator.emulated_amd_count.restype = ctypes.c_int64


def count(name):
    return _emulator.emulated_amd_count(name.encode())


def location(address):
    """The index of the GPU that holds the byte, or HOST."""
    return _emulator.emulated_amd_location(ctypes.c_uint64(address))


def only_on(*names):
    """On any other machine, the test is not collected."""
    return pytest.mark.machines(*names)


def run_script(script, **variables):
    """In a process of its own, since the runtime starts only once."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
