"""Getting streams hardware queues of their own, without which their kernels take turns.

HIP shares GPU_MAX_HW_QUEUES queues among the streams of each priority. That is 4 unless the
variable is set, and it is read once, as the runtime starts. A queue is made only when a stream
needs it, so a higher limit costs a program with few streams nothing.
"""

from __future__ import annotations

import ctypes
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from ...library import Library

_VARIABLE = "GPU_MAX_HW_QUEUES"
_WANTED = 16  # a queue's eight kernels and four copies, and the runtime's own work

# Normal, high and low. Each leaves one of its four queues to whoever started the runtime.
_PRIORITIES = (0, 0, 0, -1, -1, -1, 1, 1, 1)


class HardwareQueues:
    """Made before the first call to the library. The user's own setting is left alone."""

    def __init__(self, library: Library) -> None:
        self._is_users_choice = _VARIABLE in os.environ
        is_too_late = not self._is_users_choice and _has_started(library)
        self._priorities: dict[int, Iterator[int]] = defaultdict(
            lambda: itertools.cycle(_PRIORITIES if is_too_late else (0,))
        )

    @contextmanager
    def starting(self) -> Iterator[None]:
        """For the call that starts the runtime. Child processes do not inherit the setting."""
        os.environ.setdefault(_VARIABLE, str(_WANTED))
        try:
            yield
        finally:
            if not self._is_users_choice:
                del os.environ[_VARIABLE]

    def next_priority(self, device: int) -> int:
        """If another library started the runtime, streams are spread over the priorities."""
        return next(self._priorities[device])


def _has_started(library: Library) -> bool:
    """HIP cannot be asked without starting it. HSA, beneath it, can."""
    address = library.address("hsa_system_get_info")
    if address is None:
        return False
    ask = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)(address)
    major_version = 0  # HSA_SYSTEM_INFO_VERSION_MAJOR
    return bool(ask(major_version, ctypes.byref(ctypes.c_uint16())) == 0)
