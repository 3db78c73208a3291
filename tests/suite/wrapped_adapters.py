"""The CPU device behind a wrapper, and wrappers that each get one thing wrong."""

import ctypes
import dataclasses
import os

import usmrt
from usmrt.adapter import BLOCKING_TRANSFERS, Copy, Fill, Launch, Prefetch
from usmrt.adapters import hip


class Sound(usmrt.Adapter):
    """Passes on every call that a subclass does not take."""

    name = "wrapped"
    lacks = frozenset()

    def __init__(self):
        self.real = hip.load("cpu")

    def devices(self):
        return [
            dataclasses.replace(info, capabilities=info.capabilities - self.lacks)
            for info in self.real.devices()
        ]

    def native_launch(self, device):
        return None

    def enqueue(self, device, stream, command):
        if (command := self.changed(command)) is not None:
            self.real.enqueue(device, stream, command)

    prefetch = usmrt.Adapter.prefetch  # which goes through `enqueue`

    def changed(self, command):
        return command


def _passed_on(name):
    return lambda self, *args, **named: getattr(self.real, name)(*args, **named)


for _name, _method in vars(usmrt.Adapter).items():
    if callable(_method) and _name[0] != "_" and _name not in vars(Sound):
        setattr(Sound, _name, _passed_on(_name))
Sound.__abstractmethods__ = frozenset()


class Modest(Sound):
    lacks = frozenset({"graphs", "host_atomics", "managed_memory", "check", "device_heap"})

    def enable_peer_access(self, device, peer):
        return False


class LikeAmd(Sound):
    """Has the limits of AMD's runtime, as read in its source."""

    lacks = frozenset({"check"})

    def __init__(self):
        super().__init__()
        self.real._devices = [
            dataclasses.replace(
                info,
                capabilities=info.capabilities | {BLOCKING_TRANSFERS},
                page_size=2 << 20,
                atomics_survive_migration=True,
            )
            for info in self.real.devices()
        ]
        self.allocations = {}

    def allocate(self, device, memory, nbytes):
        address = self.real.allocate(device, memory, nbytes)
        self.allocations[address] = (range(address, address + nbytes), memory)
        return address

    def free(self, device, memory, address):
        del self.allocations[address]
        self.real.free(device, memory, address)

    def memory_at(self, address):
        known = list(self.allocations.values())
        return next((memory for span, memory in known if address in span), "device")

    def fills_on_the_host(self, command):
        return isinstance(command, Fill) and self.memory_at(command.address) == "pinned"

    def enqueue(self, device, stream, command):
        super().enqueue(device, stream, command)
        is_copy = isinstance(command, Copy)
        copies_on_the_host = is_copy and "device" not in map(self.memory_at, command[:2])
        if copies_on_the_host or isinstance(command, Prefetch) or self.fills_on_the_host(command):
            event = self.create_event(device, False)
            self.record_event(device, stream, event)
            self.wait_event(device, event, 60)
            self.destroy_event(device, event)

    def create_graph(self, device, nodes):
        kept = [(None if self.fills_on_the_host(node) else node, after) for node, after in nodes]
        return self.real.create_graph(device, kept)


BROKEN = {}
"""Each broken adapter's name, and a rule that it breaks."""


def breaks(rule):
    return lambda cls: BROKEN.setdefault(cls.__name__, rule) and cls


@breaks("residency.1")
class DropsThePrefetch(Sound):
    def changed(self, command):
        return None if isinstance(command, Prefetch) else command


@breaks("residency.3")
class PrefetchesOnlyTheFirstPages(Sound):
    def changed(self, command):
        if isinstance(command, Prefetch):
            return command._replace(nbytes=min(command.nbytes, 16384))
        return command


@breaks("residency.8")
class PrefetchesOnTheWrongStream(Sound):
    def enqueue(self, device, stream, command):
        if not isinstance(command, Prefetch):
            return super().enqueue(device, stream, command)
        aside, event = self.create_stream(device), self.create_event(device, False)
        super().enqueue(device, aside, command)
        self.record_event(device, aside, event)
        self.wait_event(device, event, 60)


@breaks("devices.2")
class PrefetchesToTheWrongDevice(Sound):
    def changed(self, command):
        if isinstance(command, Prefetch):
            return command._replace(device=min(command.device, 0))
        return command


@breaks("ordering.1")
class IgnoresEventWaits(Sound):
    def stream_wait(self, device, stream, event):
        pass


@breaks("events.1")
class SaysEventsAreDoneEarly(Sound):
    def wait_event(self, device, event, timeout):
        return not timeout or self.real.wait_event(device, event, timeout)


@breaks("queues.2")
class HasOnlyOneStream(Sound):
    stream = None

    def create_stream(self, device):
        self.stream = self.stream or self.real.create_stream(device)
        return self.stream

    def destroy_stream(self, device, stream):
        pass


@breaks("lifetime.4")
class FreesEarly(Sound):
    """Freeing one allocation takes the others' contents with it."""

    def __init__(self):
        super().__init__()
        self.sizes = {}

    def allocate(self, device, memory, nbytes):
        address = self.real.allocate(device, memory, nbytes)
        self.sizes[address] = nbytes
        return address

    def free(self, device, memory, address):
        del self.sizes[address]
        self.real.free(device, memory, address)
        for other, nbytes in self.sizes.items():
            ctypes.memset(other, 0xDD, nbytes)


@breaks("usm.2")
class MisalignsMemory(Sound):
    def allocate(self, device, memory, nbytes):
        return self.real.allocate(device, memory, nbytes + 8) + 8

    def free(self, device, memory, address):
        self.real.free(device, memory, address - 8)


@breaks("copies.1")
class CopiesOnlyWholeWords(Sound):
    def changed(self, command):
        if isinstance(command, Copy) and command.width > 4:
            return command._replace(width=command.width // 4 * 4)
        return command


@breaks("copies.2")
class CopiesOnlyTheFirstPlane(Sound):
    def changed(self, command):
        return command._replace(depth=1) if isinstance(command, Copy) else command


@breaks("copies.6")
class FillsWithOneByte(Sound):
    def changed(self, command):
        if isinstance(command, Fill):
            return command._replace(pattern=command.pattern[:1] * len(command.pattern))
        return command


@breaks("launch.1")
class IgnoresTheGridsDepth(Sound):
    def changed(self, command):
        if isinstance(command, Launch):
            return command._replace(grid=(*command.grid[:2], 1))
        return command


@breaks("occupancy.1")
class ForgetsSharedMemoryInOccupancy(Sound):
    def occupancy(self, device, function, block, shared):
        return self.real.occupancy(device, function, block, 0)


@breaks("events.5")
class SwapsTheTimesOfEvents(Sound):
    def elapsed_ns(self, device, start, end):
        return -self.real.elapsed_ns(device, start, end)


@breaks("graphs.2")
class RunsGraphsBackwards(Sound):
    def create_graph(self, device, nodes):
        chain = [(node, [i - 1] if i else []) for i, (node, _) in enumerate(reversed(nodes))]
        return self.real.create_graph(device, chain)


@breaks("graphs.10")
class IgnoresNodeUpdates(Sound):
    def update_graph(self, device, graph, node, command):
        return True


class LosesAtomics(Sound):
    """As the real fault does: silently, and only where no prefetch came first."""

    has_prefetched = False

    def changed(self, command):
        is_launch = isinstance(command, Launch)
        if is_launch and command.name == "count" and not self.has_prefetched:
            command = command._replace(grid=(command.grid[0] - 1, 1, 1))
        self.has_prefetched = isinstance(command, Prefetch)
        return command


class EndsTheProcess(Sound):
    def enqueue(self, device, stream, command):
        os._exit(70)


class Misnamed(Sound):
    name = "another"
