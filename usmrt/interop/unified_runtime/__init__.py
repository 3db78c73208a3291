"""usmrt as an adapter of oneAPI's Unified Runtime, the layer beneath SYCL.

The loader opens a small shared library (`shim/`), which hands each call to a function in
`entries/`. Constants and table layouts come from the installed headers (`headers.py`).
"""

from ...context import Context as _Context
from .building import adapter_path

__all__ = ["adapter_path", "contexts"]


def contexts() -> list[_Context]:
    """The usmrt contexts behind this process's live Unified Runtime contexts, oldest first."""
    from .entries.context import Context

    return [context.core for context in Context.everyone()]
