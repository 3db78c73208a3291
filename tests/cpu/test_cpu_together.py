"""Threads meet at the same places, and see each other's writes, however a kernel runs."""

from pathlib import Path

import numpy as np
import pytest

import usmrt

SOURCE = Path(__file__).with_name("together.hip")

T = np.arange(64)
EXPECTED = {
    "restricted_argument": 0 * T + 7,
    "restricted_parameter": 0 * T + 11,
    "loop_at_the_top_of_a_loop": 3 * (T % 4 + 1),
    "one_key_at_a_time": np.where(T % 32 % 3 == 2, 10, 11),
    "one_function_on_two_branches": [16, 48, *[0] * 62, *[1] * 16, *[2] * 48],
    "no_lane_is_a_turn_ahead": 96 + T % 2 * 48,
    "one_lane_works_for_long": 0 * T + 32,
    "one_lane_spins_for_long": np.where(T < 32, 18, 9),
    "spins_in_a_function": 0 * T + 32,
    "spins_on_a_vote": 0 * T + 1,
    "spins_on_a_fence": 0 * T + 1,
    "votes_with_a_lock": T % 32 < 4,
    "votes_after_a_lock": 4 * (T % 32 < 4),
    "all_store_one_struct": 0 * T + 1,
    "lambda_uses_dynamic_shared": 63 - T,
}


def compiled(check):
    with usmrt.Context("cpu", check=check) as context:
        q = usmrt.Queue(context=context)
        yield q, q.compile(SOURCE)


@pytest.fixture(scope="module")
def plain():
    yield from compiled(check=False)


@pytest.fixture(scope="module")
def checking():
    yield from compiled(check=True)


@pytest.mark.parametrize("name", EXPECTED)
def test_vectors_and_fibres_give_the_same_result(plain, checking, name):
    # In check mode, a block with short rows runs warp operations on fibres.
    for (q, program), block in ((plain, 64), (checking, 64), (checking, (16, 4))):
        out = q.zeros(128, np.int32)
        q.launch(program[name], 1, block, out, 1, shared=256)
        expected = EXPECTED[name]
        np.testing.assert_array_equal(out.to_host()[: len(expected)], expected, f"block {block}")


def test_a_mask_from_a_vote_needs_no_fibres(plain):
    assert "vectors" in plain[1]["one_function_on_two_branches"].execution


@pytest.mark.parametrize("is_shared", [0, 1])
def test_adds_that_may_be_to_shared_memory_are_not_put_off(plain, is_shared):
    q, program = plain
    out = q.zeros(64, np.int32)
    q.launch(program["counts_in_either_memory"], 20_000, 64, out, is_shared)
    assert out.to_host().tolist() == [20_000] * 64


def test_blocks_may_store_one_value_at_the_same_instant(checking):
    q, program = checking
    for _ in range(30):
        flags = q.zeros(1 << 16, np.int32)
        q.launch(program["all_set_flags"], 2, 64, flags, flags.size)
        assert flags.to_host().all()


def test_a_byte_may_be_written_with_what_marks_it_unwritten(checking):
    q, program = checking
    data, out = q.malloc_shared(32, np.uint8), q.zeros(1, np.int32)
    data.numpy()[:5] = 0xE1
    q.launch(program["reads_a_byte"], 1, 1, data, 4, out)
    assert out[0] == 0xE1
    with pytest.raises(usmrt.KernelError, match="uninitialised global memory: read of 1 byte"):
        q.launch(program["reads_a_byte"], 1, 1, data, 16, out).wait()
