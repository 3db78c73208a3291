"""Every entry of language.toml runs, and its checks hold."""

import numpy as np
import pytest

from .language_table import BLOCK, SCRATCH_WORDS, topics

TOPICS = topics()


@pytest.mark.parametrize("topic", TOPICS)
def test_the_table(q, topic):
    source, kernels = TOPICS[topic]
    program = q.compile(source)
    failures = {}
    for name in kernels:
        failed = q.zeros(1, np.int32, kind="device")
        q.launch(program[name], 1, BLOCK, failed, q.zeros(SCRATCH_WORDS, np.uint64, kind="device"))
        if line := int(failed.to_host()[0]):
            failures[name] = source.splitlines()[line - 1].strip()
    assert not failures
