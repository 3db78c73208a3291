"""Seeded random lists of commands, which a queue and NumPy can both carry out."""

import random
from dataclasses import dataclass

import numpy as np

ARRAYS, SIZE = 5, 64


@dataclass
class Command:
    name: str
    target: tuple
    source: tuple
    amount: int
    queue: int

    def on_numpy(self, arrays):
        target, source = (arrays[a][span] for a, span in (self.target, self.source))
        if self.name in ("add", "add_through"):
            target += self.amount
        elif self.name in ("scale", "task"):
            target[...] = target * 3 + self.amount
        elif self.name == "mix":
            target[...] = target * 5 + source
        elif self.name == "copy":
            target[...] = source
        elif self.name == "fill":
            target[...] = self.amount

    def arguments(self, arrays):
        target, source = (arrays[a][span] for a, span in (self.target, self.source))
        if self.name == "mix":
            return source, target, target.size
        return target, target.size, self.amount

    def on_queue(self, q, program, arrays):
        target, source = (arrays[a][span] for a, span in (self.target, self.source))
        if self.name == "copy":
            return q.copy(target, source)
        if self.name == "fill":
            return q.fill(target, self.amount)
        if self.name == "barrier":
            return q.barrier()
        if self.name == "task":

            def scale():
                target[...] = target.to_host() * 3 + self.amount

            q.barrier()
            q.host_task(scale)
            return q.barrier()
        if self.name == "add_through":
            table = q.asarray([program.struct("Span")(target, target.size)])
            return q.launch(program[self.name], 1, SIZE, table, 1, self.amount)
        return q.launch(program[self.name], 1, SIZE, *self.arguments(arrays))


def random_command(chance, names):
    length = chance.choice([SIZE, SIZE, 16, 5])
    starts = [chance.randrange(SIZE - length + 1) for _ in range(2)]
    spans = [slice(start, start + length) for start in starts]
    target, source = zip(chance.sample(range(ARRAYS), 2), spans, strict=True)
    return Command(
        chance.choice(names), target, source, chance.randrange(1, 99), chance.randrange(99)
    )


def random_program(seed, length=40, extra=()):
    chance = random.Random(seed)
    names = [*["add", "scale", "mix", "mix"] * 3, "copy", "copy", "fill", "barrier", *extra]
    return [random_command(chance, names) for _ in range(length)]


def starting_data():
    return [np.arange(SIZE, dtype=np.uint32) * (a + 1) for a in range(ARRAYS)]


def starting_arrays(q):
    kinds = ["shared", "shared", "shared", "device", "host"]
    return [q.asarray(data, kind) for data, kind in zip(starting_data(), kinds, strict=True)]


def agree(arrays, models):
    return all((a.to_host() == model).all() for a, model in zip(arrays, models, strict=True))
