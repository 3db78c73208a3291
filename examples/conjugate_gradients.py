"""Solves Poisson's equation by conjugate gradients on shared memory, eagerly and as a graph.

The host reads the residual between batches of iterations, with no copy and no explicit wait.
Both solutions are checked against SciPy's direct solver.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import usmrt

KERNELS = Path(__file__).with_suffix(".hip")
BLOCK = 256  # as in the kernels
BATCH = 25  # iterations between looks at the residual
TOLERANCE = 1e-10


def poisson(side: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The five-point Laplacian on a square grid, and a right-hand side."""
    line = 2 * sparse.eye_array(side) - sparse.eye_array(side, k=1) - sparse.eye_array(side, k=-1)
    return sparse.csr_array(sparse.kronsum(line, line)), np.random.default_rng(0).random(side**2)


class Solver:
    def __init__(self, q: usmrt.Queue, matrix: sparse.csr_array, b: np.ndarray) -> None:
        self.q, self.b = q, b
        program = q.compile(KERNELS)
        self.kernels = [program[name] for name in ("multiply", "descend", "turn", "advance")]
        indices = (q.asarray(part, dtype=np.int32) for part in (matrix.indptr, matrix.indices))
        self.matrix = (*indices, q.asarray(matrix.data))
        self.x, self.r, self.p, self.Ap = (q.zeros(b.size) for _ in range(4))
        self.scalars = q.zeros(3)

    def restart(self) -> None:
        self.x[...] = 0
        self.r[...] = self.p[...] = self.b
        self.scalars[...] = (self.b @ self.b, 0, 0)

    def submit_batch(self) -> None:
        q, n, grid = self.q, self.b.size, -(-self.b.size // BLOCK)
        multiply, descend, turn, advance = self.kernels
        for _ in range(BATCH):
            q.launch(multiply, grid, BLOCK, *self.matrix, self.p, self.Ap, self.scalars, n)
            q.launch(descend, grid, BLOCK, self.p, self.Ap, self.x, self.r, self.scalars, n)
            q.launch(turn, grid, BLOCK, self.r, self.p, self.scalars, n)
            q.launch(advance, 1, 1, self.scalars)

    def solve(self, run_batch: Callable[[], object]) -> int:
        """Leaves the solution in `x`, and counts the iterations."""
        self.restart()
        goal, iterations = TOLERANCE**2 * self.scalars[0], 0
        while self.scalars[0] > goal and iterations < 2 * self.b.size:
            run_batch()
            iterations += BATCH
        return iterations


def compare(side: int) -> bool:
    matrix, b = poisson(side)
    expected = spsolve(matrix, b)
    q = usmrt.Queue()
    solver = Solver(q, matrix, b)
    with q.capture() as graph:
        solver.submit_batch()
    q.replay(graph).wait()  # the first replay builds the graph, and is not timed

    print(f"device: {q.device.selector}, {q.device.name}; {b.size:,} unknowns")
    matches = True
    for name, run_batch in ("eager", solver.submit_batch), ("graph", lambda: q.replay(graph)):
        started = time.perf_counter()
        iterations = solver.solve(run_batch)
        seconds = time.perf_counter() - started
        error = np.linalg.norm(solver.x.to_host() - expected) / np.linalg.norm(expected)
        print(f"{name}:  {iterations} iterations in {seconds * 1e3:.1f} ms, error {error:.1e}")
        matches &= bool(error < 1e-8)
    print(f"check:  {'matches' if matches else 'DIFFERS FROM'} SciPy")
    return matches


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=48, help="grid points along each side")
    options = parser.parse_args()
    if options.side < 2:
        parser.error("--side must be at least 2")
    try:
        return 0 if compare(options.side) else 1
    except usmrt.Error as error:
        print(f"conjugate_gradients: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
