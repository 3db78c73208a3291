"""Heat spreading through a plate, whose rows are divided among MPI ranks.

    mpiexec -n 4 python examples/halo_exchange.py

Each rank keeps its strip on its own device, with one more row above and below: the halo. At each
step the strip's edge rows are sent to the neighbours while a kernel updates the rows between
them. The result is checked against NumPy, and is the same to the bit for any number of ranks.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

import usmrt

KERNELS = Path(__file__).with_suffix(".hip")


class Strip:
    """One rank's rows. `initial` has the halo too."""

    def __init__(self, q: usmrt.Queue, initial: np.ndarray) -> None:
        self.q = q
        self.diffuse = q.compile(KERNELS)["diffuse"]
        self.now, self.next = q.asarray(initial, "device"), q.asarray(initial, "device")
        self.rows, self.columns = len(initial) - 2, initial.shape[1]
        # Any MPI can use pinned host memory, whether or not it knows of GPUs.
        self.edges = q.malloc_host((2, self.columns))
        self.halo = q.asarray(initial[[0, -1]], "host")

    def step(self, world: MPI.Comm) -> None:
        q, now, edges, halo = self.q, self.now, self.edges, self.halo
        above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
        below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
        q.copy(edges[0], now[1])
        q.copy(edges[1], now[-2])
        self.update(2, self.rows)  # these need no halo, so they run during the exchange
        # Each array waits for the copy that uses it, and for nothing else.
        world.Sendrecv(edges[0], above, recvbuf=halo[1], source=below)
        world.Sendrecv(edges[1], below, recvbuf=halo[0], source=above)
        q.copy(now[0], halo[0])
        q.copy(now[-1], halo[1])
        self.update(1, 2)
        self.update(self.rows, self.rows + 1)
        self.now, self.next = self.next, self.now

    def update(self, start: int, stop: int) -> None:
        rows = max(stop - start, 0)
        now, following = self.now[start - 1 : stop + 1], self.next[start:stop]
        self.q.parallel_for(self.diffuse, rows * self.columns, now, following, rows, self.columns)


def initial_plate(size: int) -> np.ndarray:
    """Random temperatures, inside a border whose top is hot."""
    plate = np.pad(np.random.default_rng(0).uniform(0, 50, (size, size)), 1)
    plate[0] = 100
    return plate


def solve_with_numpy(plate: np.ndarray, steps: int) -> np.ndarray:
    plate = plate.copy()
    for _ in range(steps):
        vertical, horizontal = (
            plate[:-2, 1:-1] + plate[2:, 1:-1],
            plate[1:-1, :-2] + plate[1:-1, 2:],
        )
        plate[1:-1, 1:-1] = 0.25 * (vertical + horizontal)
    return plate[1:-1]


def main() -> int:
    world = MPI.COMM_WORLD
    parser = argparse.ArgumentParser(description="Heat spreading through a plate, over MPI.")
    parser.add_argument("--size", type=int, default=256, help="cells along each side")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    if options.size < world.size or options.steps < 0:
        parser.error(f"--size must be at least {world.size}, the ranks, and --steps at least 0")

    plate = initial_plate(options.size)
    start, stop = (options.size * rank // world.size for rank in (world.rank, world.rank + 1))
    try:
        q = usmrt.Queue(usmrt.local_device())
        strip = Strip(q, plate[start : stop + 2])
        for _ in range(options.steps):
            strip.step(world)
        rows = strip.now[1:-1].to_host()
    except usmrt.Error as error:
        print(f"halo_exchange: rank {world.rank}: {error}", file=sys.stderr, flush=True)
        world.Abort(2)  # or the other ranks would wait for this one for ever

    gathered = world.gather((q.device.selector, rows))
    if gathered is None:
        return 0
    result = np.concatenate([rows for _, rows in gathered])
    matches = np.array_equal(result, solve_with_numpy(plate, options.steps))
    print(f"devices: {' '.join(device for device, _ in gathered)}")
    print(f"mean:    {result.mean():.6f} after {options.steps} steps")
    print(f"sha256:  {hashlib.sha256(result.tobytes()).hexdigest()}")
    print(f"check:   {'matches' if matches else 'DIFFERS FROM'} NumPy")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
