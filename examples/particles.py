"""Simulates soft spheres with cell lists: a sort and a scan in each step, replayed as a graph.

Positions, velocities and forces are in shared (managed) memory, so SciPy checks them where they
are: the forces against a k-d tree's pairs, and the velocities against the bath's temperature.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np
from scipy import spatial, stats

import usmrt
from usmrt import algorithms

KERNELS = Path(__file__).with_suffix(".hip")
BLOCK = 64  # as in the kernels
DENSITY, STIFFNESS, FRICTION, DT = 3, 25.0, 5.0, 0.02
SETTLING_STEPS = 100  # after these, the heat of the random start has left


class Simulation:
    def __init__(self, q: usmrt.Queue, side: int, seed: int) -> None:
        self.q, self.side = q, side
        self.n = n = DENSITY * side**3
        self.program = program = q.compile(KERNELS, options=[f"-DSIDE={side}"])
        self.at, self.velocities, self.forces = (q.zeros((n, 3), np.float32) for _ in range(3))
        self.random = q.malloc_device(n, program["move"].params[3].pointee)  # of hiprandState
        q.parallel_for(program["scatter_particles"], n, self.at, self.random, seed, n)

    def find_forces(self) -> None:
        q, n, side, program = self.q, self.n, self.side, self.program
        cells, ids = q.malloc_device(n, np.uint32), q.malloc_device(n, np.int32)
        starts = q.zeros(side**3 + 1, np.int32, "device")
        q.parallel_for(program["assign_cells"], n, self.at, cells, ids, starts, n)
        algorithms.scan(q, starts, exclusive=True, out=starts)  # from counts to where cells start
        algorithms.sort(q, cells, ids)  # stable, so forces add up in the same order on every run
        arguments = self.at, ids, starts, STIFFNESS, self.forces
        q.launch(program["find_forces"], (side, side), BLOCK, *arguments)

    def move(self) -> None:
        arrays = self.at, self.velocities, self.forces, self.random
        kept = math.exp(-FRICTION * DT)
        self.q.parallel_for(self.program["move"], self.n, *arrays, DT, kept, self.n)


def expected_forces(at: np.ndarray, side: int) -> tuple[np.ndarray, int]:
    """The forces, and the number of pairs that touch."""
    first, second = spatial.KDTree(at, boxsize=side).query_pairs(1, output_type="ndarray").T
    apart = at[first].astype(np.float64) - at[second]
    apart -= side * np.rint(apart / side)
    push = STIFFNESS * (1 / np.linalg.norm(apart, axis=1, keepdims=True) - 1) * apart
    forces = np.zeros(at.shape)
    np.add.at(forces, first, push)
    np.add.at(forces, second, -push)
    return forces, len(first)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=12, help="of the box, in diameters: 3 to 500")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not 3 <= options.side <= 500 or options.steps < 1 or not 0 <= options.seed < 2**64:
        parser.error("--side must be 3 to 500, --steps at least 1, and --seed fit 64 unsigned bits")

    q = usmrt.Queue()
    simulation = Simulation(q, options.side, options.seed)
    simulation.find_forces()
    with q.capture() as step:
        simulation.move()
        simulation.find_forces()
    q.wait()
    started = time.perf_counter()
    for _ in range(options.steps):
        q.replay(step)
    q.wait()
    seconds = time.perf_counter() - started

    velocities = simulation.velocities.numpy().ravel()
    forces, pairs = expected_forces(simulation.at.numpy(), options.side)
    # float32 holds a position to a part in 2^24 of the box.
    tolerance = 1e-3 + 10 * STIFFNESS * options.side * 2.0**-24
    checks = {"forces match SciPy's": np.abs(simulation.forces.numpy() - forces).max() < tolerance}
    if options.steps >= SETTLING_STEPS:
        distance = stats.kstest(velocities, "norm").statistic
        checks["velocities are Maxwell's"] = distance < 0.01 + 2.5 / math.sqrt(velocities.size)

    print(f"device:      {q.device.selector}, {q.device.name}")
    print(f"particles:   {simulation.n:,}, with {pairs:,} pairs in touch")
    print(f"step:        {len(step)} commands, {seconds / options.steps * 1e3:.3f} ms")
    print(f"temperature: {np.mean(velocities**2):.3f}")
    for claim, holds in checks.items():
        print(f"check:       {claim if holds else 'FAILED: ' + claim}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
