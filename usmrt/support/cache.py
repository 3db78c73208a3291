"""Checksummed files in a private folder of bounded size.

Entries hold code that will run, so a folder or file that someone else can write is not used.
No failure here is an error: the caller compiles instead.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import time
import warnings
from collections.abc import Iterator

MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 8192

_CHECKSUM_BYTES = 32
_ABANDONED_AFTER_S = 3600
# The folder may be one that the user keeps other things in. Only these names are removed.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.usmrt(?P<partial>\.[0-9a-f]{16})?")


def default_folder() -> str:
    if chosen := os.environ.get("USMRT_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs  # slow to import

    return platformdirs.user_cache_dir("usmrt")


class DiskCache:
    """Keys are SHA-256 digests in hexadecimal. Any thread or process may call at any time."""

    def __init__(
        self, folder: str, max_bytes: int = MAX_BYTES, max_entries: int = MAX_ENTRIES
    ) -> None:
        self.folder = folder
        self._max_bytes = max_bytes
        self._max_entries = max_entries

    def load(self, key: str) -> bytes | None:
        try:
            with self._open_folder() as folder:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(os.open(f"{key}.usmrt", flags, dir_fd=folder), "rb") as file:
                    status = os.fstat(file.fileno())
                    if not stat.S_ISREG(status.st_mode) or not _is_private(status):
                        return None
                    data = file.read()
                    with contextlib.suppress(OSError):
                        os.utime(file.fileno())  # eviction goes by last use
        except OSError:
            return None
        checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        return payload if checksum == _checksum(key, payload) else None

    def store(self, key: str, payload: bytes) -> None:
        if len(payload) + _CHECKSUM_BYTES > self._max_bytes:
            return
        with contextlib.suppress(OSError):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            with self._open_folder() as folder:
                _write_atomically(folder, f"{key}.usmrt", _checksum(key, payload) + payload)
                self._evict(folder)

    @contextlib.contextmanager
    def _open_folder(self) -> Iterator[int]:
        """A descriptor, so that the folder which was checked is the one that is used."""
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if not _is_private(os.fstat(folder)):
                warnings.warn(
                    f"the compile cache is off, because other users can write to {self.folder!r}; "
                    "set USMRT_CACHE_DIR to a folder of your own with mode 700",
                    RuntimeWarning,
                    stacklevel=1,
                )
                raise PermissionError(self.folder)
            yield folder
        finally:
            os.close(folder)

    def _evict(self, folder: int) -> None:
        entries = []
        for name in os.listdir(folder):
            if (match := _OWN_FILE.fullmatch(name)) is None:
                continue
            with contextlib.suppress(OSError):  # another process may be evicting too
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if not match["partial"]:
                    entries.append((status.st_mtime_ns, status.st_size, name))
                elif status.st_mtime < time.time() - _ABANDONED_AFTER_S:
                    os.unlink(name, dir_fd=folder)
        total = 0
        for count, (_, size, name) in enumerate(sorted(entries, reverse=True), start=1):
            total += size
            if total > self._max_bytes or count > self._max_entries:
                with contextlib.suppress(OSError):
                    os.unlink(name, dir_fd=folder)


def _is_private(status: os.stat_result) -> bool:
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (os.geteuid(), 0) and not is_shared


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _write_atomically(folder: int, name: str, data: bytes) -> None:
    # No fsync: an entry torn by a power cut fails its checksum.
    partial = f"{name}.{os.urandom(8).hex()}"
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(partial, dir_fd=folder)
        raise
