"""Random programs give the same bytes eager and replayed, with host writes and updates between."""

import random

import pytest

import usmrt

from . import programs
from .stand_in import LateDevice
from .support import KERNELS, checked_context

UPDATABLE = ["add", "scale", "mix"]


def capture(q, program, arrays, commands, nested):
    """The first `nested` commands go into a graph of their own."""
    with q.capture() as inner:
        for command in commands[:nested]:
            command.on_queue(q, program, arrays)
    with q.capture() as graph:
        q.replay(inner)
        if any(command.name == "task" for command in commands[:nested]):
            q.barrier()
        nodes = {i: commands[i].on_queue(q, program, arrays) for i in range(nested, len(commands))}
    return graph, nodes


def check_replays(context, seed, in_order, extra):
    chance = random.Random(seed)
    q = usmrt.Queue(context=context, in_order=in_order)
    other = usmrt.Queue(context.devices[-1], context=context)
    program = q.compile(KERNELS)
    replayed, eager = programs.starting_arrays(q), programs.starting_arrays(q)
    models = programs.starting_data()
    commands = programs.random_program(seed, 20, extra)
    graph, nodes = capture(q, program, replayed, commands, nested=seed % 6)
    for _ in range(6):
        chance.choice([q, other]).replay(graph)
        for command in commands:
            command.on_queue(q, program, eager)
            command.on_numpy(models)
        if "task" in extra:  # a task's accesses are unknown, so they order nothing
            q.wait()
            other.wait()
        if chance.random() < 0.5:
            which, at, value = (chance.randrange(programs.ARRAYS) for _ in range(3))
            for arrays in (replayed, eager, models):
                arrays[which][at] = value
        for index in chance.sample(list(nodes), 3):
            if commands[index].name in UPDATABLE:
                new = commands[index] = programs.random_command(chance, UPDATABLE)
                nodes[index].update(kernel=program[new.name], args=new.arguments(replayed))
    assert programs.agree(eager, models), f"seed {seed}"
    assert programs.agree(replayed, models), f"seed {seed}"


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("extra", [("add_through",), ("task",)], ids=["indirect", "tasks"])
def test_replays_match_eager_commands(in_order, extra):
    devices = [d for d in usmrt.devices() if d.platform == usmrt.Device().platform]
    for seed in range(12):
        with checked_context(devices[: 1 + seed % 2]) as context:
            check_replays(context, seed, in_order, extra)


def test_replays_match_under_runtime_migration(monkeypatch):
    monkeypatch.setattr(usmrt.memory.pool, "SLAB_BYTES", 1 << 16)
    for seed in range(8):
        with usmrt.Context(LateDevice(seed, has_mirrors=True)) as context:
            check_replays(context, seed, seed % 2 == 0, ("add_through",))


@pytest.mark.parametrize("seed", range(20))
def test_every_conflict_has_a_path_and_no_edge_is_idle(seed):
    q = usmrt.Queue(in_order=False)
    program, arrays = q.compile(KERNELS), programs.starting_arrays(q)
    commands = [c for c in programs.random_program(seed) if c.name != "barrier"]
    with q.capture() as graph:
        for command in commands:
            command.on_queue(q, program, arrays)

    def cells(command):
        array, span = command.target
        written = {(array, i) for i in range(span.start, span.stop)}
        array, span = command.source
        read = {(array, i) for i in range(span.start, span.stop)}
        return written, written | (read if command.name in ("mix", "copy") else set())

    def conflict(first, second):
        (writes, touches), (other_writes, other_touches) = cells(first), cells(second)
        return bool(writes & other_touches or other_writes & touches)

    ancestors = []
    for command, before in zip(commands, graph._recording.edges(), strict=True):
        conflicts = {i for i in range(len(ancestors)) if conflict(commands[i], command)}
        ancestors.append(set(before).union(*(ancestors[i] for i in before)))
        assert set(before) <= conflicts <= ancestors[-1]
