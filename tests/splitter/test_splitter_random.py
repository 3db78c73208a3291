"""Random kernels with barriers give the same bytes split and on fibres.

For a longer search: SPLITTER_SEEDS=1000:1400 pytest tests/splitter/test_splitter_random.py
"""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

RandomKernel = runpy.run_path(str(Path(__file__).with_name("random_kernels.py")))["RandomKernel"]

SEEDS = range(*map(int, os.environ.get("SPLITTER_SEEDS", "0:8").split(":")))
BATCH = 8  # kernels in one program


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_random_kernels(compile_both_ways, run, first):
    kernels = [RandomKernel(seed) for seed in range(first, first + BATCH)]
    programs = compile_both_ways("\n".join(kernel.source for kernel in kernels))
    for kernel in kernels:
        split, on_fibres = (program[kernel.name] for program in programs)
        assert split.execution.startswith("split"), f"{split.execution}\n{kernel.source}"
        assert on_fibres.execution.startswith("fibres")
        for block in (1, 37, 128, (20, 3, 2)):
            expected = run(on_fibres, block)
            np.testing.assert_array_equal(run(split, block), expected, f"{block}\n{kernel.source}")
