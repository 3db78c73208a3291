"""What the core's tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import usmrt

KERNELS = Path(__file__).with_name("kernels.hip")
ROOT = Path(__file__).parents[2]


def checked_context(devices=None, **options):
    """On the device under test, with check mode where it has one."""
    first = usmrt.Device(devices[0] if devices else None)
    return usmrt.Context(devices, check="check" in first.capabilities, **options)


def run_python(source, *args, **environment):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
