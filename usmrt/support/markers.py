"""Marks that tell the build how to compile a class. They do nothing when run."""

from typing import TypeVar

T = TypeVar("T")


def short_lived(cls: type[T]) -> type[T]:
    """For a final class. Instances are recycled, and hidden from the collector.

    So a cycle that passes through one is never collected, and `__del__` must run no Python.
    """
    return cls
