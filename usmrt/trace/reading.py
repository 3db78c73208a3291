"""Reads a trace file back, whichever format it has."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import BinaryIO

from ..errors import ArgumentError
from . import chrome, protobuf
from .slices import CUT_SHORT, FOREIGN, Slice, Unreadable


def read_slices(path: str | os.PathLike[str]) -> Iterator[Slice]:
    name = repr(os.fspath(path))
    try:
        with open(path, "rb") as file:
            yield from _read(file)
    except OSError as error:
        raise ArgumentError(f"cannot read the trace {name}: {error.strerror}") from None
    except Unreadable as problem:
        raise ArgumentError(f"{name} {problem}") from None
    except (AttributeError, EOFError, LookupError, OverflowError, TypeError, ValueError):
        raise ArgumentError(f"{name} is damaged: it has an event that usmrt cannot read") from None


def _read(file: BinaryIO) -> Iterator[Slice]:
    head = file.read(len(protobuf.HEAD))
    if head == protobuf.HEAD:
        return protobuf.read(file)
    head += file.read(len(chrome.HEAD) - len(head))
    if head == chrome.HEAD:
        return chrome.read(file)
    if not head:
        raise Unreadable("is empty")
    if chrome.HEAD.startswith(head) or protobuf.HEAD.startswith(head):
        raise Unreadable(CUT_SHORT)
    if b"{" in head:
        return chrome.read_reformatted(head + file.read())
    raise Unreadable(FOREIGN)
