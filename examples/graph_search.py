"""Searches a graph whose nodes are separate allocations, linked on the host by real pointers.

No launch names the nodes, yet every atomic on them counts. The distances are checked against a
plain Python search.
"""

import argparse
import random
import sys
from collections import deque
from pathlib import Path

import numpy as np

import usmrt


def build(q: usmrt.Queue, program: usmrt.Program, edges: list[list[int]]) -> list[usmrt.Array]:
    node_type = program.struct("Node")
    nodes = [q.malloc_shared(1, node_type) for _ in edges]
    for node, targets in zip(nodes, edges, strict=True):
        neighbours = q.asarray([nodes[target] for target in targets], dtype=usmrt.pointer)
        # The node keeps its table of neighbours alive from here on.
        node[0] = node_type(distance=-1, degree=len(targets), neighbours=neighbours)
    return nodes


def search(q: usmrt.Queue, program: usmrt.Program, nodes: list[usmrt.Array]) -> list[int]:
    frontier, following = (q.zeros(len(nodes), usmrt.pointer) for _ in range(2))
    found = q.zeros(1, np.uint32)
    frontier[0] = nodes[0]
    nodes[0][0].distance = 0
    size, distance = 1, 0
    while size:
        distance += 1
        found[0] = 0
        q.parallel_for(program["expand"], size, frontier, size, following, found, distance)
        frontier, following, size = following, frontier, int(found[0])
    return [int(node[0].distance) for node in nodes]


def search_in_python(edges: list[list[int]]) -> list[int]:
    distances = [0] + [-1] * (len(edges) - 1)
    waiting = deque([0])
    while waiting:
        node = waiting.popleft()
        for target in edges[node]:
            if distances[target] < 0:
                distances[target] = distances[node] + 1
                waiting.append(target)
    return distances


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.nodes < 1:
        parser.error(f"--nodes must be at least 1, not {options.nodes}")
    pick = random.Random(options.seed).randrange
    edges = [
        [pick(options.nodes) for _ in range(pick(7) if node else 6)]
        for node in range(options.nodes)
    ]

    q = usmrt.Queue()
    program = q.compile(Path(__file__).with_suffix(".hip"))
    distances = search(q, program, build(q, program, edges))

    reached = sum(distance >= 0 for distance in distances)
    stats = q.context.stats
    print(f"reached:    {reached:,} of {len(edges):,} nodes, within {max(distances)} steps")
    print(f"device:     {q.device.selector}, {q.device.name}")
    print(f"prefetches: {stats.prefetches} for {stats.launches} launches")
    matches = distances == search_in_python(edges)
    print(f"check:      {'matches' if matches else 'DIFFERS FROM'} the Python search")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
