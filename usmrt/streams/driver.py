"""One device of an adapter, as the engine calls it.

Each call goes through the C function that the adapter has handed over, or else through the
adapter's method. Any thread may call, inside a section or not.
"""

from __future__ import annotations

from typing import Any, Final, final

from ..adapter import Adapter, Copy, Fill, Launch, NativeCalls, NativeCopy, Prefetch
from ..support.markers import short_lived
from ..support.raw import Caller, address_of_bytes, put_integer
from ..support.section import shield

_SPIN_SECONDS: Final = 0.01  # waking from a sleep can take 0.1 ms, which a shorter wait would feel
_NAP_FRACTION: Final = 1 / 64  # of the time already waited: the most by which a wait is late
_LONGEST_NAP: Final = 2e-3
_MOST_BOXES: Final = 1024


@final
class Driver:
    adapter: Adapter
    index: int
    is_native: bool  # no common command needs Python
    can_poll_streams: bool
    _caller: Caller
    _launch: int
    _copy: int
    _copy_kind: int
    _copies_between_hosts: bool
    _fills: tuple[int, int, int]
    _prefetch: int
    _create_event: int
    _event_flags: tuple[int, int]
    _record_event: int
    _stream_wait: int
    _query_event: int
    _wait_event: int
    _query_stream: int
    _is_capturing: int
    _launch_graph: int
    _not_ready: int
    _boxes: dict[Copy, NativeCopy | None]

    def __init__(self, adapter: Adapter, index: int) -> None:
        self.adapter = adapter
        self.index = index
        calls = adapter.native_calls(index)
        # A wrapper that passes on every method must still see the commands.
        self.is_native = calls is not None and calls.adapter is adapter
        if calls is None or not self.is_native:
            calls = NativeCalls(adapter)
        launch = adapter.native_launch(index) or (0, 0, 0)
        self._launch = launch[0]
        self._caller = Caller(launch[1], launch[2])
        self._copy = calls.copy
        self._copy_kind = -1 if calls.copy_kind is None else calls.copy_kind
        self._copies_between_hosts = calls.copies_between_hosts
        self._fills = calls.fills
        self._prefetch = calls.prefetch
        self._create_event = calls.create_event
        self._event_flags = calls.event_flags
        self._record_event = calls.record_event
        self._stream_wait = calls.stream_wait
        self._query_event = calls.query_event
        self._wait_event = calls.wait_event
        self._query_stream = calls.query_stream
        self._is_capturing = calls.is_capturing
        self._launch_graph = calls.launch_graph
        self._not_ready = calls.not_ready
        self.can_poll_streams = bool(calls.query_stream)
        self._boxes = {}

    def python(self) -> Adapter:
        """The adapter, with signals held back from its methods until the section ends."""
        shield()
        return self.adapter

    def launch(self, stream: int, call: KernelCall) -> None:
        if not self._launch:
            return self.python().enqueue(self.index, stream, call.described())
        status = self._caller.launch(
            self._launch, call.function, call.x, call.y, call.z, call.block_x, call.block_y,
            call.block_z, call.shared, stream, call.arguments, call.offsets,
        )  # fmt: skip
        if status:
            self._fail(status, "launch", call)

    def copy(self, stream: int, copy: LinearCopy) -> None:
        if not self._copy or (copy.is_between_hosts and not self._copies_between_hosts):
            return self.python().enqueue(self.index, stream, copy.described())
        fourth = stream if self._copy_kind < 0 else self._copy_kind
        status = self._caller.call(
            self._copy, copy.destination, copy.source, copy.nbytes, fourth, stream
        )
        if status:
            self._fail(status, "copy", copy)

    def copy_box(self, stream: int, copy: BoxCopy) -> None:
        data: bytearray
        native = None
        if self._copy and (self._copies_between_hosts or not copy.is_between_hosts):
            if copy.box not in self._boxes:
                if len(self._boxes) >= _MOST_BOXES:
                    self._boxes = {}
                self._boxes[copy.box] = self.python().native_copy(self.index, copy.box)
            native = self._boxes.get(copy.box)
        if native is None:
            return self.python().enqueue(self.index, stream, copy.described())
        data = bytearray(native.parameters)
        put_integer(data, native.destination_at, 8, copy.destination)
        put_integer(data, native.source_at, 8, copy.source)
        status = self._caller.call(native.function, address_of_bytes(data), stream, 0, 0, 0)
        if status:
            self._fail(status, "copy", copy)

    def fill(self, stream: int, fill: PatternFill) -> None:
        function: int = self._fills[fill.width >> 1]
        if not function:
            return self.python().enqueue(self.index, stream, fill.described())
        status = self._caller.call(function, fill.address, fill.value, fill.repeats, stream, 0)
        if status:
            self._fail(status, "fill", fill)

    def prefetch(self, stream: int, move: PageMove) -> None:
        if not self._prefetch:
            return self.python().prefetch(self.index, stream, move.address, move.nbytes, move.to)
        status = self._caller.call(self._prefetch, move.address, move.nbytes, move.to, stream, 0)
        if status:
            self._fail(status, "prefetch", move)

    def executables(self, graph: Any) -> tuple[int, ...]:
        """What `launch_graph` needs, to do without Python."""
        return tuple(self.python().native_graph(self.index, graph)) if self._launch_graph else ()

    def launch_graph(self, stream: int, graph: Any, executables: tuple[int, ...]) -> None:
        if not executables:
            return self.python().launch_graph(self.index, stream, graph)
        for executable in executables:
            status = self._caller.call(self._launch_graph, executable, stream, 0, 0, 0)
            if status:
                self._fail(status, "launch_graph", None)

    def create_event(self, is_timed: bool) -> int:
        if not self._create_event:
            return self.python().create_event(self.index, is_timed)
        status, event = self._caller.ask(self._create_event, self._event_flags[is_timed], True)
        if status:
            self._fail(status, "create_event", None)
        return event

    def record_event(self, stream: int, event: int) -> None:
        if not self._record_event:
            return self.python().record_event(self.index, stream, event)
        status = self._caller.call(self._record_event, event, stream, 0, 0, 0)
        if status:
            self._fail(status, "record_event", None)

    def stream_wait(self, stream: int, event: int) -> None:
        if not self._stream_wait:
            return self.python().stream_wait(self.index, stream, event)
        status = self._caller.call(self._stream_wait, stream, event, 0, 0, 0)
        if status:
            self._fail(status, "stream_wait", None)

    def wait_event(self, event: int, timeout: float, waited: float) -> bool:
        """As the adapter's, but it may give up sooner. `waited` is how long the caller has."""
        if not self._query_event:
            return self.python().wait_event(self.index, event, timeout)
        if self._wait_event:
            return self._has_finished(self._caller.wait(self._wait_event, event, timeout))
        nap = min(waited * _NAP_FRACTION, _LONGEST_NAP) if waited >= _SPIN_SECONDS else 0.0
        seconds = min(timeout, _SPIN_SECONDS)
        return self._has_finished(
            self._caller.poll(self._query_event, event, self._not_ready, seconds, nap)
        )

    def poll_stream(self, stream: int, seconds: float) -> bool:
        """Whether the stream ran dry in that time, which it does sooner than an event shows."""
        return self._has_finished(
            self._caller.poll(self._query_stream, stream, self._not_ready, seconds, 0.0)
        )

    def is_capturing(self, stream: int) -> bool:
        """Whether another library is recording the stream into a graph of its own."""
        if not stream:  # the default stream cannot be
            return False
        if not self._is_capturing:
            return not self.is_native and self.python().is_capturing(self.index, stream)
        status, state = self._caller.ask(self._is_capturing, stream, False)
        if status:
            self._fail(status, "is_capturing", None)
        return bool(state)

    def _has_finished(self, status: int) -> bool:
        if status and status != self._not_ready:
            self._fail(status, "query_event", None)
        return not status

    def _fail(self, status: int, call: str, command: Command | None) -> None:
        adapter = self.python()
        if not self.is_native:
            raise adapter.launch_error(status)
        raise adapter.native_error(status, call, None if command is None else command.described())


class Command:
    """One call that puts something on a stream."""

    def issue(self, driver: Driver, stream: int) -> None:
        raise NotImplementedError

    def described(self) -> Any:
        """The command in the adapter's terms."""
        raise NotImplementedError

    def is_repeatable(self) -> bool:
        """Whether issuing it twice does no more than once."""
        return True


def issue_all(commands: list[Command], driver: Driver, stream: int) -> Any:
    """Half of them must not run, so Ctrl-C from an adapter is given back for later."""
    command: Command
    interruption = None
    for command in commands:
        try:
            command.issue(driver, stream)
        except KeyboardInterrupt as error:
            interruption = error
            if command.is_repeatable():
                command.issue(driver, stream)
    return interruption


@final
@short_lived
class KernelCall(Command):
    name: str
    function: int
    x: int
    y: int
    z: int
    block_x: int
    block_y: int
    block_z: int
    shared: int
    arguments: bytearray
    offsets: tuple[int, ...]

    def issue(self, driver: Driver, stream: int) -> None:
        driver.launch(stream, self)

    def described(self) -> Any:
        grid, block = (self.x, self.y, self.z), (self.block_x, self.block_y, self.block_z)
        data = bytes(self.arguments)
        return Launch(self.name, self.function, grid, block, self.shared, data, self.offsets)

    def is_repeatable(self) -> bool:
        return False


@final
@short_lived
class LinearCopy(Command):
    destination: int
    source: int
    nbytes: int
    is_between_hosts: bool
    is_migration: bool

    def issue(self, driver: Driver, stream: int) -> None:
        driver.copy(stream, self)

    def described(self) -> Any:
        return Copy(self.destination, self.source, self.nbytes, is_migration=self.is_migration)


def linear_copy(destination: int, source: int, nbytes: int, is_between_hosts: bool) -> LinearCopy:
    copy: LinearCopy = LinearCopy.__new__(LinearCopy)
    copy.destination = destination
    copy.source = source
    copy.nbytes = nbytes
    copy.is_between_hosts = is_between_hosts
    copy.is_migration = False
    return copy


@final
@short_lived
class BoxCopy(Command):
    destination: int
    source: int
    box: Copy  # its extents and pitches, with both addresses 0
    is_between_hosts: bool

    def __init__(self, destination: int, source: int, box: Copy, is_between_hosts: bool) -> None:
        self.destination = destination
        self.source = source
        self.box = box
        self.is_between_hosts = is_between_hosts

    def issue(self, driver: Driver, stream: int) -> None:
        driver.copy_box(stream, self)

    def described(self) -> Any:
        return self.box._replace(destination=self.destination, source=self.source)


@final
@short_lived
class PatternFill(Command):
    address: int
    value: int
    width: int  # 1, 2 or 4 bytes
    repeats: int

    def issue(self, driver: Driver, stream: int) -> None:
        driver.fill(stream, self)

    def described(self) -> Any:
        return Fill(self.address, int.to_bytes(self.value, self.width, "little"), self.repeats)


def pattern_fill(address: int, value: int, width: int, repeats: int) -> PatternFill:
    fill: PatternFill = PatternFill.__new__(PatternFill)
    fill.address = address
    fill.value = value
    fill.width = width
    fill.repeats = repeats
    return fill


@final
@short_lived
class PageMove(Command):
    address: int
    nbytes: int
    to: int  # a device's index, or HOST

    def __init__(self, address: int, nbytes: int, to: int) -> None:
        self.address = address
        self.nbytes = nbytes
        self.to = to

    def issue(self, driver: Driver, stream: int) -> None:
        driver.prefetch(stream, self)

    def described(self) -> Any:
        return Prefetch(self.address, self.nbytes, self.to)


@final
class AdapterCall(Command):
    """A rare call, such as advice, that takes its place among a stream's commands."""

    method: str
    arguments: tuple[Any, ...]

    def __init__(self, method: str, *arguments: Any) -> None:
        self.method = method
        self.arguments = arguments

    def issue(self, driver: Driver, stream: int) -> None:
        getattr(driver.python(), self.method)(*self.arguments)


@final
class DriverEvent(Command):
    """A driver event, which goes back to its pool when dropped. Issued, it is waited for."""

    handle: int
    number: int  # the last command of its stream that it stands behind
    spare: list[int]

    def issue(self, driver: Driver, stream: int) -> None:
        driver.stream_wait(stream, self.handle)

    def __del__(self) -> None:
        if self.spare is not None:
            self.spare.append(self.handle)


@final
class EventPool:
    driver: Driver
    _is_timed: bool
    _spare: list[int]

    def __init__(self, driver: Driver, is_timed: bool) -> None:
        self.driver = driver
        self._is_timed = is_timed
        self._spare = []

    def record(self, stream: int) -> DriverEvent:
        try:
            handle = self._spare.pop()
        except IndexError:
            handle = self.driver.create_event(self._is_timed)
        event: DriverEvent = DriverEvent.__new__(DriverEvent)
        event.handle = handle
        event.spare = self._spare
        self.driver.record_event(stream, event.handle)
        return event

    def destroy_spare(self) -> None:
        while self._spare:
            self.driver.python().destroy_event(self.driver.index, self._spare.pop())
