"""The entry points that the adapter serves, a module for each chapter of the specification."""

import importlib

_CHAPTERS = (
    "platform",
    "device_info",
    "context",
    "usm",
    "queue",
    "event",
    "transfer",
    "program",
    "variable",
    "kernel",
    "launch",
)


def load() -> None:
    """Fills `calls.ENTRIES`."""
    for chapter in _CHAPTERS:
        importlib.import_module(f"{__name__}.{chapter}")
