"""Eight small kernels on one in-order queue: one after another, then with `any_order=True`.

The results are compared, and the trace shows the second eight side by side.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import usmrt

KERNELS = Path(__file__).with_suffix(".hip")
LAUNCHES = 8
THREADS = 32


def run(
    q: usmrt.Queue, scramble: usmrt.Kernel, steps: int, any_order: bool
) -> tuple[np.ndarray, float]:
    """The results, and the seconds that the kernels took."""
    out = q.zeros((LAUNCHES, THREADS), np.uint32, kind="device")
    q.wait()
    started = time.perf_counter()
    for seed, row in enumerate(out):
        q.launch(scramble, 1, THREADS, row, seed, steps, any_order=any_order)
    q.wait()
    seconds = time.perf_counter() - started
    return out.to_host(), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="the length of each kernel")
    parser.add_argument("--trace", type=Path, default="any_order.trace.json", metavar="FILE")
    options = parser.parse_args()
    try:
        with usmrt.Context(trace=options.trace) as context:
            q = usmrt.Queue(context=context)
            scramble = q.compile(KERNELS)["scramble"]
            run(q, scramble, 1, any_order=True)  # opens the streams, so that it is not timed
            expected, serial_seconds = run(q, scramble, options.steps, any_order=False)
            result, seconds = run(q, scramble, options.steps, any_order=True)
    except usmrt.Error as error:
        print(f"any_order: {error}", file=sys.stderr)
        return 2

    matches = expected.all() and np.array_equal(result, expected)
    print(f"device:    {q.device.selector}, {q.device.name}")
    print(f"in order:  {serial_seconds * 1e3:.2f} ms")
    print(f"any order: {seconds * 1e3:.2f} ms ({serial_seconds / seconds:.1f}x)")
    print(f"check:     {'matches' if matches else 'DIFFERS FROM'} the serial result")
    print(f"trace:     {options.trace} (for ui.perfetto.dev, or `usmrt trace`)")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
