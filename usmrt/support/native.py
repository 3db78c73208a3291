"""The C extension, if it was built. Without it usmrt does the same, more slowly."""

from __future__ import annotations

import importlib
import threading
from typing import Any

try:
    extension: Any = importlib.import_module("usmrt._native")
except ModuleNotFoundError:
    extension = None


def new_lock() -> Any:
    """A re-entrant lock, which the extension can take with no call into Python."""
    return threading.RLock() if extension is None else extension.Lock()
