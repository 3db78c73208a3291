"""Objects that a client knows by handle, and their reference counts.

A handle is the address of one word, which points to the dispatch tables: the loader reads it
before the adapter sees the call. So those words are never freed, and a released handle is
refused, not followed.
"""

from __future__ import annotations

import array
import threading
from collections import deque
from typing import ClassVar, Self

from .spec import Refusal

_WORDS_PER_PAGE = 4096
QUARANTINE = 1 << 16  # releases, before a handle's address is given out again

_lock = threading.RLock()  # the collector may release a handle in the middle of any call
_objects: dict[int, Handle] = {}
_pages: list[array.array[int]] = []
_fresh: deque[int] = deque()
_released: deque[int] = deque()
_tables = 0


class Handle:
    """Lives while the client has a reference, or a child needs it."""

    stale_code: ClassVar[str]

    def __init__(self, parent: Handle | None = None) -> None:
        self.references = 1
        self._children = 0
        self._parent = parent
        with _lock:
            if parent is not None:
                parent.hold()
            self.address = _new_address()
            _objects[self.address] = self

    @classmethod
    def from_words(cls, address: int) -> Self:
        found = _objects.get(address)
        if isinstance(found, cls):
            return found
        noun = cls.__name__.lower()
        if not address:
            raise Refusal("INVALID_NULL_HANDLE", f"the {noun} handle is null")
        raise Refusal(cls.stale_code, f"{address:#x} is no live {noun} handle")

    def retain(self) -> None:
        with _lock:
            self.from_words(self.address)
            self.references += 1

    def release(self) -> None:
        with _lock:
            if not self.references:
                raise Refusal(self.stale_code, f"{self.address:#x} was already released")
            self.references -= 1
            self._children += 1  # so that the decision to dispose is made in one place
        self.let_go()

    def hold(self) -> None:
        """Keeps the handle valid, outside the count that the client sees."""
        with _lock:
            self.from_words(self.address)
            self._children += 1

    def let_go(self) -> None:
        with _lock:
            self._children -= 1
            if self.references or self._children:
                return
            del _objects[self.address]
            _released.append(self.address)
        try:
            self.dispose()
        finally:
            if self._parent is not None:
                self._parent.let_go()

    def dispose(self) -> None:
        """Runs once, with no lock held, when the handle has become invalid."""


def set_tables(address: int) -> None:
    global _tables
    _tables = address


def _new_address() -> int:
    if len(_released) > QUARANTINE:
        return _released.popleft()
    if not _fresh:
        page = array.array("Q", [_tables]) * _WORDS_PER_PAGE
        _pages.append(page)
        start = page.buffer_info()[0]
        _fresh.extend(range(start, start + 8 * _WORDS_PER_PAGE, 8))
    return _fresh.popleft()
