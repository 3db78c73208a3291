import numpy as np
import pytest

import usmrt

BLOCKS = 3


@pytest.fixture(scope="session")
def queue():
    with usmrt.Context("cpu") as context:
        yield usmrt.Queue(context=context)


@pytest.fixture(scope="session")
def compile_both_ways(queue):
    """Gives the program with its kernels split, and with them left as they are."""
    return lambda source: [
        queue.compile(source, options=options) for options in ([], ["-fno-split-kernels"])
    ]


@pytest.fixture(scope="session")
def run(queue):
    """Gives the output of a `kernel(const int* in, int* out, int n)`."""

    def run_kernel(kernel, block):
        threads = BLOCKS * int(np.prod(block))
        numbers = np.random.default_rng(threads).integers(0, 1000, 4 * threads + 2048, np.int32)
        given, out = queue.asarray(numbers), queue.zeros(numbers.size, np.int32)
        queue.launch(kernel, BLOCKS, block, given, out, threads - threads // 7, shared=8192)
        return out.to_host()

    return run_kernel
