"""What building a binary tree from Python costs, beside the same stores through NumPy.

Microseconds of this thread's CPU time for each node: the median of 9 trees of 4,095 nodes. NumPy's
records only hold numbers. usmrt's also wait for kernels, and keep what they point to alive.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from comparing import Trial, at_most, medians, show

import usmrt

SOURCE = """
struct Node { int key; Node* left; Node* right; };
struct Cell { int key; float centre[3]; Cell* child[8]; };"""
NODES, ROUNDS = 4095, 9

q = usmrt.Queue()
program = q.compile(SOURCE)
Node, Cell = program.struct("Node"), program.struct("Cell")


def one_allocation_each(key: int = 0) -> Any:
    if key >= NODES:
        return None
    left, right = one_allocation_each(2 * key + 1), one_allocation_each(2 * key + 2)
    return q.asarray([Node(key=key, left=left, right=right)])


def linked_afterwards() -> Any:
    nodes = [q.zeros(1, Node) for _ in range(NODES)]
    for key, node in enumerate(nodes):
        node[0].key = key
        if key:
            nodes[(key - 1) // 2][0]["left" if key % 2 else "right"] = node
    return nodes[0]


def in_one_array() -> Any:
    nodes = q.zeros(NODES, Node)
    for key in range(NODES // 2):
        nodes[key] = Node(key, nodes[2 * key + 1 :], nodes[2 * key + 2 :])
    for key in range(NODES // 2, NODES):
        nodes[key] = Node(key)
    return nodes


def through_an_array_field() -> Any:
    cells = q.zeros(NODES, Cell)
    for key in range(1, NODES):
        cells[key].key = key
        cells[(key - 1) // 2].child[1 - key % 2] = cells[key:]
    return cells


def with_numpy() -> Any:
    nodes = np.zeros(NODES, Node.dtype)
    for key in range(1, NODES):
        nodes[key]["key"] = key
        nodes[(key - 1) // 2]["left" if key % 2 else "right"] = nodes[key:].ctypes.data
    return nodes


def sum_of_keys(address: int) -> int:
    if not address:
        return 0
    node = q.context.array_at(address, Node)[()]
    return int(node.key) + sum_of_keys(node.left) + sum_of_keys(node.right)


def on_cpu_clock(action: Callable[[], object]) -> Trial:
    def trial() -> float:
        started = time.thread_time()
        result = action()
        seconds = time.thread_time() - started
        del result
        return seconds

    return trial


def main() -> None:
    builders = (one_allocation_each, linked_afterwards, in_one_array, through_an_array_field)
    for build in builders[:3]:
        root = build()
        assert sum_of_keys(root.device_ptr) == sum(range(NODES))
    ours = {build.__name__.replace("_", " "): on_cpu_clock(build) for build in builders}
    others = {
        "NumPy, in one array": on_cpu_clock(with_numpy),
        "walking it with array_at": on_cpu_clock(lambda: sum_of_keys(root.device_ptr)),
    }
    seconds = medians(ours | others, ROUNDS)
    show(f"{q.device.name}, migration={q.context.migration!r}", seconds, "µs", 1e6 / NODES)
    at_most("the slowest way, in µs", max(seconds[name] for name in ours) * 1e6 / NODES, 10)


if __name__ == "__main__":
    main()
