"""The base of a layer: an adapter that hands every call to another."""

from __future__ import annotations

import abc
import inspect
from collections.abc import Callable
from typing import Any

from ..adapter import Adapter


class Forwarding(Adapter):
    """Its methods are made from `Adapter`'s, so that a new one cannot be left out."""

    def __init__(self, inner: Adapter) -> None:
        self.name = inner.name
        self._inner = inner


def _forwarder(name: str) -> Callable[..., Any]:
    def forward(self: Forwarding, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._inner, name)(*args, **kwargs)

    return forward


for _name, _ in inspect.getmembers(Adapter, inspect.isfunction):
    if not _name.startswith("_"):
        setattr(Forwarding, _name, _forwarder(_name))
abc.update_abstractmethods(Forwarding)
