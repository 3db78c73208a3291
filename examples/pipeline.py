"""Copy in, compute, copy out, a chunk at a time, with no events and no streams.

The same loop runs on an in-order queue and on an out-of-order one, where usmrt works out from
the bytes that each command touches which ones may overlap. The results are compared.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import usmrt

KERNELS = Path(__file__).with_suffix(".hip")
HostArray = np.ndarray | usmrt.Array


def pipeline(
    q: usmrt.Queue,
    mix: usmrt.Kernel,
    source: HostArray,
    result: HostArray,
    chunks: int,
    rounds: int,
) -> None:
    inputs, outputs = (q.malloc_device(source.size, np.uint32) for _ in range(2))
    length = -(-source.size // chunks)
    for start in range(0, source.size, length):
        chunk = slice(start, start + length)
        data, mixed = inputs[chunk], outputs[chunk]
        q.copy(data, source[chunk])
        q.parallel_for(mix, data.size, data, mixed, data.size, rounds)
        q.copy(result[chunk], mixed)
    q.wait()


def run(q: usmrt.Queue, mix: usmrt.Kernel, options: argparse.Namespace) -> tuple[np.ndarray, float]:
    """The result, and the seconds that the pipeline took."""
    size = options.megabytes * 2**20 // 4
    # The first pass fills the memory pools. Its input differs, so it cannot pass for the second.
    for first in (2, 1):
        source: HostArray = np.arange(first, first + size, dtype=np.uint32)
        result: HostArray = np.full(size, 0, np.uint32)
        if options.pinned:
            source, result = q.asarray(source, kind="host"), q.asarray(result, kind="host")
        started = time.perf_counter()
        pipeline(q, mix, source, result, options.chunks, options.rounds)
        seconds = time.perf_counter() - started
    return np.array(result), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=8, help="the size of the input")
    parser.add_argument("--chunks", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=16, help="the work on each element")
    parser.add_argument("--pinned", action="store_true", help="use host arrays, not NumPy's")
    parser.add_argument("--trace", type=Path, default="pipeline.trace.json", metavar="FILE")
    options = parser.parse_args()
    if min(options.megabytes, options.chunks) < 1:
        parser.error("--megabytes and --chunks must be at least 1")
    try:
        with usmrt.Context(trace=options.trace) as context:
            serial = usmrt.Queue(context=context)
            overlapped = usmrt.Queue(context=context, in_order=False)
            mix = serial.compile(KERNELS)["mix"]
            expected, serial_seconds = run(serial, mix, options)
            result, seconds = run(overlapped, mix, options)
    except usmrt.Error as error:
        print(f"pipeline: {error}", file=sys.stderr)
        return 2

    matches = expected.all() and np.array_equal(result, expected)
    print(f"device:       {serial.device.selector}, {serial.device.name}")
    print(f"in order:     {serial_seconds * 1e3:.2f} ms")
    print(f"out of order: {seconds * 1e3:.2f} ms ({serial_seconds / seconds:.1f}x)")
    print(f"check:        {'matches' if matches else 'DIFFERS FROM'} the serial result")
    print(f"trace:        {options.trace} (for ui.perfetto.dev, or `usmrt trace`)")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
