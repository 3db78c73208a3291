"""A device for testing policy: the CPU device behind streams that run as late as they may.

Nothing runs until somebody asks after an event, and then the streams advance in a seeded random
order, so a missing edge shows. With `has_mirrors`, each mirror's two copies are kept apart: the
device's copy is swapped in only while a command runs, so a missing move shows too. That swap
is safe only while no other thread touches the memory.
"""

import ctypes
import dataclasses
import functools
import itertools
import random
import threading
from collections import deque

import numpy as np

import usmrt
from usmrt import adapter as seam

GRANULE = 1 << 16
POISON = 0xCD


def bytes_at(address, nbytes):
    return np.ctypeslib.as_array((ctypes.c_ubyte * nbytes).from_address(address))


class LateDevice(usmrt.Adapter):
    name = "late"

    def __init__(self, seed=0, has_mirrors=False, device_bytes=1 << 40, lacking=(), **facts):
        self.cpu = usmrt.Device("cpu")._adapter
        self.random = random.Random(seed)
        self.device_bytes = device_bytes
        info = self.cpu.devices()[0]
        capabilities = info.capabilities - {seam.GRAPHS, seam.CHECK, *lacking}
        if has_mirrors:
            capabilities = capabilities - {seam.MANAGED_MEMORY} | {seam.MIRRORED_MEMORY}
        self.info = dataclasses.replace(
            info, capabilities=capabilities, mirrors_by_default=True, **facts
        )
        self.lock = threading.RLock()
        self.numbers = itertools.count(1)
        self.streams = {}
        self.records = {}  # an event's latest record: a list that is filled when it is reached
        self.device_copies = {}  # by mirror; None while it is detached
        self.sizes = {}
        self.bases = {}
        self.log = []
        self.real_stream = self.cpu.create_stream(0)
        self.real_event = self.cpu.create_event(0, False)
        for name in ("toolchain", "load_module", "function", "variable", "occupancy", "advise"):
            setattr(self, name, getattr(self.cpu, name))

    def devices(self):
        return [self.info]

    def allocate(self, device, memory, nbytes):
        page = self.info.page_size
        base = self.cpu.allocate(device, memory, nbytes + page)
        self.bases[base + -base % page] = base
        return base + -base % page

    def free(self, device, memory, address):
        self.cpu.free(device, memory, self.bases.pop(address))

    def unload_module(self, device, module):
        assert not any(self.streams.values()), "unloaded with work queued"
        self.cpu.unload_module(device, module)

    def create_stream(self, device):
        stream = next(self.numbers)
        self.streams[stream] = deque()
        return stream

    def destroy_stream(self, device, stream):
        del self.streams[stream]

    def create_event(self, device, timed):
        return next(self.numbers)

    def destroy_event(self, device, event):
        self.records.pop(event, None)

    def elapsed_ns(self, device, start, end):
        raise usmrt.DeviceError("the stand-in keeps no time")

    def enqueue(self, device, stream, command):
        self.log.append(command)
        self.streams[stream].append(([True], functools.partial(self._run, command)))

    def record_event(self, device, stream, event):
        record = self.records[event] = []
        self.streams[stream].append(([True], lambda: record.append(True)))

    def stream_wait(self, device, stream, event):
        self.log.append("wait")
        self.streams[stream].append((self.records[event], lambda: None))

    def wait_event(self, device, event, timeout):
        record = self.records[event]
        with self.lock:
            steps = itertools.count() if timeout else range(self.random.randrange(2))
            for _ in steps:
                if record:
                    break
                ready = [queue for queue in list(self.streams.values()) if queue and queue[0][0]]
                self.random.choice(ready).popleft()[1]()
        return bool(record)

    def mirror_granularity(self, device):
        return GRANULE

    def create_mirror(self, device, nbytes):
        mirror = seam.Mirror(*(self.cpu.allocate(0, "pinned", nbytes) for _ in range(2)))
        self.device_copies[mirror], self.sizes[mirror] = None, nbytes
        return mirror

    def attach_mirror(self, device, mirror, nbytes):
        assert self.device_copies[mirror] is None
        if self.attached_bytes() + nbytes > self.device_bytes:
            raise usmrt.AllocationError("the stand-in is full")
        self.device_copies[mirror] = np.full(nbytes, POISON, np.uint8)

    def detach_mirror(self, device, mirror, nbytes):
        assert self.device_copies[mirror] is not None
        self.device_copies[mirror] = None

    def destroy_mirror(self, device, mirror, nbytes):
        assert self.device_copies.pop(mirror) is None
        for address in mirror:
            self.cpu.free(0, "pinned", address)

    def attached_bytes(self):
        return sum(len(copy) for copy in self.device_copies.values() if copy is not None)

    def _run(self, command):
        mirrors = [
            (*(bytes_at(address, self.sizes[mirror]) for address in mirror), copy)
            for mirror, copy in self.device_copies.items()
        ]
        for shared, alias, copy in mirrors:
            alias[:] = shared
            shared[:] = POISON if copy is None else copy
        self.cpu.enqueue(0, self.real_stream, command)
        self.cpu.record_event(0, self.real_stream, self.real_event)
        while not self.cpu.wait_event(0, self.real_event, 1.0):
            pass
        for shared, alias, copy in mirrors:
            if copy is None:
                assert (shared == POISON).all(), "a command wrote memory that was evicted"
            else:
                copy[:] = shared
            shared[:] = alias
