"""The base of a layer: an adapter that hands every call to another."""

from __future__ import annotations

from collections.abc import Sequence

from ..adapter import (
    Adapter,
    Advice,
    Command,
    Copy,
    DeviceInfo,
    Function,
    Launch,
    Memory,
    Mirror,
    NativeCalls,
    NativeCopy,
    NativeLaunch,
    NodeCommand,
    Texture,
    Toolchain,
)


class Forwarding(Adapter):
    def __init__(self, inner: Adapter) -> None:
        self.name = inner.name
        self._inner = inner

    def devices(self) -> Sequence[DeviceInfo]:
        return self._inner.devices()

    def allocate(self, device: int, memory: Memory, nbytes: int) -> int:
        return self._inner.allocate(device, memory, nbytes)

    def free(self, device: int, memory: Memory, address: int) -> None:
        self._inner.free(device, memory, address)

    def create_stream(self, device: int) -> int:
        return self._inner.create_stream(device)

    def destroy_stream(self, device: int, stream: int) -> None:
        self._inner.destroy_stream(device, stream)

    def enqueue(self, device: int, stream: int, command: Command) -> None:
        self._inner.enqueue(device, stream, command)

    def create_event(self, device: int, timed: bool) -> int:
        return self._inner.create_event(device, timed)

    def destroy_event(self, device: int, event: int) -> None:
        self._inner.destroy_event(device, event)

    def record_event(self, device: int, stream: int, event: int) -> None:
        self._inner.record_event(device, stream, event)

    def stream_wait(self, device: int, stream: int, event: int) -> None:
        self._inner.stream_wait(device, stream, event)

    def wait_event(self, device: int, event: int, timeout: float) -> bool:
        return self._inner.wait_event(device, event, timeout)

    def elapsed_ns(self, device: int, start: int, end: int) -> int:
        return self._inner.elapsed_ns(device, start, end)

    def memory_info(self, device: int) -> tuple[int, int]:
        return self._inner.memory_info(device)

    def enable_peer_access(self, device: int, peer: int) -> bool:
        return self._inner.enable_peer_access(device, peer)

    def toolchain(self, device: int, check: bool) -> Toolchain:
        return self._inner.toolchain(device, check)

    def load_module(self, device: int, code: bytes) -> int:
        return self._inner.load_module(device, code)

    def unload_module(self, device: int, module: int) -> None:
        self._inner.unload_module(device, module)

    def function(self, device: int, module: int, symbol: str) -> Function:
        return self._inner.function(device, module, symbol)

    def variable(self, device: int, module: int, symbol: str) -> tuple[int, int]:
        return self._inner.variable(device, module, symbol)

    def create_textures(self, device: int, textures: Sequence[Texture]) -> list[int]:
        return self._inner.create_textures(device, textures)

    def destroy_textures(self, device: int, handles: Sequence[int]) -> None:
        self._inner.destroy_textures(device, handles)

    def cooperative_blocks(self, device: int, function: int, block: int, shared: int) -> int:
        return self._inner.cooperative_blocks(device, function, block, shared)

    def cooperative_function(self, device: int, function: int) -> int:
        return self._inner.cooperative_function(device, function)

    def occupancy(self, device: int, function: int, block: int, shared: int) -> int:
        return self._inner.occupancy(device, function, block, shared)

    def native_launch(self, device: int) -> NativeLaunch | None:
        return self._inner.native_launch(device)

    def launch_error(self, status: int) -> Exception:
        return self._inner.launch_error(status)

    def native_calls(self, device: int) -> NativeCalls | None:
        return self._inner.native_calls(device)

    def native_copy(self, device: int, copy: Copy) -> NativeCopy | None:
        return self._inner.native_copy(device, copy)

    def native_graph(self, device: int, graph: int) -> Sequence[int]:
        return self._inner.native_graph(device, graph)

    def native_error(self, status: int, call: str, command: Command | None) -> Exception:
        return self._inner.native_error(status, call, command)

    def is_capturing(self, device: int, stream: int) -> bool:
        return self._inner.is_capturing(device, stream)

    def cancel(self, streams: Sequence[tuple[int, int]]) -> None:
        self._inner.cancel(streams)

    def prefetch(self, device: int, stream: int, address: int, nbytes: int, to: int) -> None:
        self._inner.prefetch(device, stream, address, nbytes, to)

    def pin_mirror(self, device: int, mirror: Mirror, offset: int, nbytes: int) -> bool:
        return self._inner.pin_mirror(device, mirror, offset, nbytes)

    def advise(self, device: int, address: int, nbytes: int, advice: Advice) -> None:
        self._inner.advise(device, address, nbytes, advice)

    def set_grain(self, device: int, address: int, nbytes: int, is_coarse: bool) -> None:
        self._inner.set_grain(device, address, nbytes, is_coarse)

    def foreign_memory(self, device: int, address: int, nbytes: int) -> Memory | None:
        return self._inner.foreign_memory(device, address, nbytes)

    def set_stack_size(self, device: int, nbytes: int) -> None:
        self._inner.set_stack_size(device, nbytes)

    def mirror_granularity(self, device: int) -> int:
        return self._inner.mirror_granularity(device)

    def create_mirror(self, device: int, nbytes: int) -> Mirror:
        return self._inner.create_mirror(device, nbytes)

    def attach_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._inner.attach_mirror(device, mirror, nbytes)

    def detach_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._inner.detach_mirror(device, mirror, nbytes)

    def destroy_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._inner.destroy_mirror(device, mirror, nbytes)

    def create_graph(self, device: int, nodes: Sequence[tuple[NodeCommand, Sequence[int]]]) -> int:
        return self._inner.create_graph(device, nodes)

    def update_graph(self, device: int, graph: int, node: int, command: Launch) -> bool:
        return self._inner.update_graph(device, graph, node, command)

    def launch_graph(self, device: int, stream: int, graph: int) -> None:
        self._inner.launch_graph(device, stream, graph)

    def destroy_graph(self, device: int, graph: int) -> None:
        self._inner.destroy_graph(device, graph)

    def set_heap_size(self, device: int, nbytes: int) -> None:
        self._inner.set_heap_size(device, nbytes)

    def describe_allocation(self, address: int, nbytes: int, is_live: bool) -> None:
        self._inner.describe_allocation(address, nbytes, is_live)

    def describe_arguments(self, ranges: Sequence[tuple[int, int, bool]]) -> None:
        self._inner.describe_arguments(ranges)
