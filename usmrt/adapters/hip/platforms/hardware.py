"""Whether a machine has a vendor's GPU, as Linux sees it with no runtime's help."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

_ROOT = Path("/")
_GPU_CLASSES = ("0x03", "0x12")  # display controllers, and processing accelerators
# A list ends at its first entry that is no GPU. These are the usual ways to end it at once.
_NO_GPU = re.compile(r"\s*(-\d+|none|void|NoDevFiles)?\s*(,|$)", re.IGNORECASE)


class _Vendor(NamedTuple):
    pci_id: str
    node: str  # through which its runtime reaches the kernel driver
    # Variables that list the GPUs which a process may use. Of each group, the first set counts.
    variables: tuple[tuple[str, ...], ...]


_VENDORS = {
    "amd": _Vendor(
        "0x1002",
        "dev/kfd",
        (("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")),
    ),
    "nvidia": _Vendor(
        "0x10de", "dev/nvidiactl", (("CUDA_VISIBLE_DEVICES",), ("NVIDIA_VISIBLE_DEVICES",))
    ),
}


def is_hidden(platform: str) -> bool:
    """Whether the user has asked for none of its GPUs."""
    return any(
        _NO_GPU.match(next((os.environ[name] for name in group if name in os.environ), "0"))
        for group in _VENDORS[platform].variables
    )


def has_gpu(platform: str) -> bool:
    vendor = _VENDORS[platform]
    return (_ROOT / vendor.node).exists() or any(
        _read(device / "vendor") == vendor.pci_id
        and _read(device / "class").startswith(_GPU_CLASSES)
        for device in _ROOT.glob("sys/bus/pci/devices/*")
    )


def obstacle(platform: str) -> str:
    """What keeps this process from the kernel driver, if anything does."""
    node = _ROOT / _VENDORS[platform].node
    if not node.exists():
        return f"{node} is missing: its kernel driver is not loaded, or not in this container"
    if not os.access(node, os.R_OK | os.W_OK):
        return f"this user may not open {node}: join the group that owns it"
    return ""


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
