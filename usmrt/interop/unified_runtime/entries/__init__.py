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
    "buffer",
    "program",
    "variable",
    "kernel",
    "launch",
    "launch_2025",
    "native",
)


def load() -> None:
    """Registers them with `calls`."""
    for chapter in _CHAPTERS:
        importlib.import_module(f"{__name__}.{chapter}")
