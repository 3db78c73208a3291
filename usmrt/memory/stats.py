"""What a context has done so far."""

from dataclasses import dataclass


@dataclass(slots=True)
class Stats:
    launches: int = 0
    """Kernels submitted, those in replayed graphs included."""
    prefetches: int = 0
    """Calls that move shared memory to a device."""
    prefetched_bytes: int = 0
    migrated_bytes: int = 0
    """Shared bytes that usmrt asked to move, in either direction."""
    live_allocations: int = 0
    driver_allocations: int = 0
    """Calls to the driver's allocators."""
