"""Linux's side of a mirror: one piece of host memory, mapped at two addresses."""

from __future__ import annotations

import ctypes
import mmap
import os
from contextlib import suppress
from pathlib import Path

from ...errors import AllocationError

_NAME = "usmrt-mirror"
_PROT_NONE = 0
_MAP_FIXED = 0x10
_MAP_NORESERVE = 0x4000
_MREMAP_MAYMOVE_FIXED = 0x3
_MADV_POPULATE_READ = 22
_MAP_FAILED = ctypes.c_size_t(-1).value

_libc = ctypes.CDLL(None, use_errno=True)
_word, _int = ctypes.c_size_t, ctypes.c_int
_libc.mmap.argtypes = (_word, _word, _int, _int, _int, ctypes.c_long)
_libc.mmap.restype = _word
_libc.mremap.argtypes = (_word, _word, _word, _int, _word)
_libc.mremap.restype = _word
_libc.munmap.argtypes = (_word, _word)
_libc.madvise.argtypes = (_word, _word, _int)


def check_pinnable(nbytes: int) -> None:
    """Pinning more than there is does not fail: it brings the kernel's out-of-memory killer."""
    limits = []
    with suppress(OSError, ValueError, IndexError):
        kibibytes = Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]
        limits.append(int(kibibytes) * 1024)
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if limits and nbytes > min(limits):
        raise AllocationError(f"cannot pin {nbytes} bytes: the host has {min(limits)} available")


def create(nbytes: int) -> int:
    """Maps new memory that `map_again` can give a second address. It holds no descriptor."""
    try:
        descriptor = os.memfd_create(_NAME)
        try:
            os.ftruncate(descriptor, nbytes)
            access = mmap.PROT_READ | mmap.PROT_WRITE
            address = _libc.mmap(0, nbytes, access, mmap.MAP_SHARED, descriptor, 0)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise AllocationError(f"cannot make {nbytes} bytes of host memory: {error}") from None
    _check(address, "mmap", nbytes)
    _libc.madvise(address, nbytes, mmap.MADV_HUGEPAGE)  # a hint, which many systems ignore
    return int(address)


def map_again(original: int, address: int, nbytes: int) -> None:
    """Shows `original`'s pages at `address` too, replacing what is there in one step."""
    # Mapping again would cost every page a fault, so a mapping that is in place is left.
    with suppress(OSError):
        if _NAME in os.readlink(f"/proc/self/map_files/{address:x}-{address + nbytes:x}"):
            return
    # An old size of 0 asks for a second mapping of shared pages, not for a move.
    _check(_libc.mremap(original, 0, nbytes, _MREMAP_MAYMOVE_FIXED, address), "mremap", nbytes)


def prefault(address: int, nbytes: int) -> None:
    """Fills in the page table, at a third of the cost of faults. Linux before 5.14 declines."""
    _libc.madvise(address, nbytes, _MADV_POPULATE_READ)


def reserve_again(address: int, nbytes: int) -> None:
    """Leaves the range taken but empty. A hole could be given to some other mapping."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE | _MAP_FIXED
    _check(_libc.mmap(address, nbytes, _PROT_NONE, flags, -1, 0), "mmap", nbytes)


def unmap(address: int, nbytes: int) -> None:
    _libc.munmap(address, nbytes)


def _check(result: int, call: str, nbytes: int) -> None:
    if result == _MAP_FAILED:
        raise AllocationError(f"{call} of {nbytes} bytes failed: {os.strerror(ctypes.get_errno())}")
