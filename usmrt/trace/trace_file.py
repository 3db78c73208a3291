"""Writes records to a file, which all of a process's contexts with that path share.

Each write ends with the format's closing brackets, and the next one overwrites them. So the file
is whole between writes, and a process that is killed leaves a trace up to its last wait.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import warnings
from collections.abc import Sequence

from ..errors import ArgumentError
from ..support.section import Section
from . import chrome, protobuf
from .record import Record

_BUFFER_BYTES = 256 << 10

_lock = Section(True)  # for the table and every file in it
_files: dict[str, _File] = {}


class _File:
    """Outlives its users, so that a later context adds to what an earlier one wrote."""

    def __init__(self, path: str, is_protobuf: bool) -> None:
        self._path = path
        self._format = protobuf if is_protobuf else chrome
        self._users = 0
        self._descriptor = -1
        self._left_as: tuple[int, ...] | None = None
        self._end = 0  # of the events
        self._buffer = bytearray()
        self._has_failed = False
        self.warning: str | None = None

    def acquire(self) -> None:
        if not self._users:
            try:
                self._open()
            except BlockingIOError:  # another process is writing it, as under mpiexec
                stem, suffix = os.path.splitext(self._path)
                self._path = f"{stem}.{os.getpid()}{suffix}"
                self._open()
        self._users += 1

    def release(self) -> None:
        self.flush()
        self._users -= 1
        if not self._users:
            self._left_as = self._identity()
            with contextlib.suppress(OSError):  # a forked child would keep the lock
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)

    def is_orphaned(self) -> bool:
        """Whether the open file has since been deleted."""
        return bool(self._users) and not os.fstat(self._descriptor).st_nlink

    def add(self, record: Record, sources: Sequence[Record], is_new_track: bool) -> None:
        if not self._has_failed:
            is_first = self._end == len(self._format.HEAD) and not self._buffer
            self._buffer += self._format.encode(record, sources, is_new_track, is_first)
            if len(self._buffer) > _BUFFER_BYTES:
                self.flush()

    def flush(self) -> None:
        events, self._buffer = self._buffer, bytearray()
        try:
            if events:
                self._append(events)
        except OSError as error:  # the traced program matters more than its trace
            self._has_failed = True
            self.warning = f"the trace {self._path!r} stops here: {error.strerror}"
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, self._end)
                self._append(b"")

    def _open(self) -> None:
        # Without O_NONBLOCK, opening a pipe would wait for a reader.
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o666)
        try:
            if not stat.S_ISREG(os.fstat(self._descriptor).st_mode):
                raise OSError(0, "it is not a regular file")
            _claim(self._descriptor)
            if self._identity() != self._left_as:
                os.ftruncate(self._descriptor, 0)
                self._end, self._has_failed = 0, False
                self._append(self._format.HEAD)
        except OSError:
            os.close(self._descriptor)
            raise

    def _append(self, events: bytes | bytearray) -> None:
        data, written = memoryview(events + self._format.TAIL), 0
        while written < len(data):
            written += os.pwrite(self._descriptor, data[written:], self._end + written)
        self._end += len(events)

    def _identity(self) -> tuple[int, ...]:
        status = os.fstat(self._descriptor)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _claim(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        pass  # some network file systems have no locks


class FileSink:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._streams: set[int] = set()
        try:
            name = os.fsdecode(path)
            if not name or name.endswith(os.sep):
                raise ValueError("it names no file")
            resolved = os.path.realpath(name)
            with _lock:
                file = _files.get(resolved)
                if file is None or file.is_orphaned():
                    file = _File(resolved, name.endswith(protobuf.SUFFIXES))
                file.acquire()
                self._file = _files[resolved] = file
        except (OSError, TypeError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ArgumentError(f"cannot write a trace to {str(path)!r}: {cause}") from None

    def add(self, record: Record, sources: Sequence[Record]) -> None:
        with _lock:
            self._file.add(record, sources, is_new_track=record.stream not in self._streams)
            self._streams.add(record.stream)

    def throttle(self) -> None:
        pass

    def flush(self) -> None:
        with _lock:
            self._file.flush()
            warning, self._file.warning = self._file.warning, None
        if warning is not None:
            warnings.warn(warning, RuntimeWarning, stacklevel=1)

    def close(self) -> None:
        with _lock:
            self._file.release()
