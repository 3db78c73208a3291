"""The host follows the pointers in a linked structure."""

import numpy as np
import pytest

import usmrt

from .support import KINDS, live_allocations, needs, rule, source

pytestmark = [needs("kernels"), rule(8)]


@pytest.fixture
def program(q):
    return q.compile(source("values"))


@pytest.mark.parametrize("kind", KINDS)
def test_the_host_builds_a_tree_and_walks_it(q, program, kind):
    Tree, keys = program.struct("Tree"), np.random.default_rng(1).permutation(40).tolist()
    root = q.asarray([Tree(item=keys[0])], kind)
    for key in keys[1:]:
        node = root[0]
        while address := node.child[int(key > node.item)]:
            node = q.context.array_at(address, Tree)[()]
        node.child[int(key > node.item)] = q.asarray([Tree(item=key)], kind)
    del node

    out = q.zeros(1, np.int32)
    q.launch(program["sum_tree"], 1, 1, out, root)
    assert (in_order(q.context, Tree, root.device_ptr), out.item()) == (sorted(keys), sum(keys))
    del root, out
    assert live_allocations(q.context) == 0


def in_order(context, Tree, address):
    if not address:
        return []
    node = context.array_at(address, Tree)[()]
    left, right = (in_order(context, Tree, child) for child in node.child)
    return [*left, node.item, *right]


def test_an_address_that_a_kernel_stored_leads_to_its_array_and_keeps_it(q, program):
    Tree = program.struct("Tree")
    parent, children = q.zeros(1, Tree), q.asarray([Tree(item=1), Tree(item=2), Tree(item=3)])
    q.launch(program["adopt"], 1, 1, parent, children[1:])
    assert parent[0].child[1] == children[1:] and parent[0].child[1] != children
    followed = q.context.array_at(parent[0].child[1], Tree, 2)
    del children
    assert followed["item"].to_host().tolist() == [2, 3]
    assert live_allocations(q.context) == 2

    data, out = q.asarray(np.int32([5, 6])), q.zeros(1, np.uint64)
    q.launch(program["address_of"], 1, 1, out, data[1:])
    q.context.array_at(out[0], np.int32)[...] = 7
    assert data.to_host().tolist() == [5, 7]


def test_an_address_outside_a_live_allocation_is_refused(q, new_context):
    a, freed = q.zeros(4, np.int32), q.zeros(4, np.int32)
    dead = freed.device_ptr
    freed.free()
    for address, shape, cause in [
        (0, (), "null"),
        (-8, (), "no live allocation"),
        (2**64, (), "no live allocation"),
        (dead, (), f"{dead:#x} is in no live allocation"),
        (a.device_ptr + 4, 4, "16 bytes.*has 12"),
    ]:
        with pytest.raises(usmrt.PointerError, match=cause):
            q.context.array_at(address, np.int32, shape)
    with pytest.raises(usmrt.PointerError, match="this context"):
        new_context().array_at(a.device_ptr, np.int32)
    for address in (1.5, "0x10", a, None):
        with pytest.raises(usmrt.ArgumentError, match="integer"):
            q.context.array_at(address, np.int32)
