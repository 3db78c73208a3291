"""usmrt.algorithms beside CuPy on an NVIDIA GPU, or beside NumPy on the CPU.

Each time runs from the call to the end of a wait, and includes allocating the result.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from comparing import medians
from sections import cupy_on

import usmrt
from usmrt import algorithms


def data(n: int, dtype: str, below: int | None = None) -> np.ndarray:
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.random(n).astype(dtype)
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max) if below is None else (0, below)
    return rng.integers(low, high, n, dtype)


class Race:
    def __init__(self, q: usmrt.Queue, rounds: int) -> None:
        self.q, self.rounds = q, rounds
        self.peer = np if q.device.platform == "cpu" else cupy_on(q.device)
        if self.peer is None:
            raise SystemExit(1)
        self.wait_for_peer = (
            (lambda: None) if self.peer is np else self.peer.cuda.get_current_stream().synchronize
        )

    def run(self, title: str, host: np.ndarray, ours: Callable, theirs: Callable) -> None:
        """Both start each round from the same data, put in place off the clock."""
        q, results = self.q, {}
        our_data, their_data = q.asarray(host, "device"), self.peer.array(host)
        a, x = q.malloc_device(host.shape, host.dtype), self.peer.empty_like(their_data)

        def trial(name: str, reset: Callable, call: Callable, wait: Callable) -> float:
            results[name] = None
            reset()
            wait()
            started = time.perf_counter()
            results[name] = call()
            wait()
            return time.perf_counter() - started

        seconds = medians(
            {
                "usmrt": lambda: trial(
                    "usmrt", lambda: q.copy(a, our_data), lambda: ours(a), q.wait
                ),
                "peer": lambda: trial(
                    "peer",
                    lambda: self.peer.copyto(x, their_data),
                    lambda: theirs(x),
                    self.wait_for_peer,
                ),
            },
            self.rounds * (20 if host.size < 1 << 16 else 1),
        )
        found = results["usmrt"]
        found = found.to_host() if self.peer is np else self.peer.from_dlpack(found)
        if not agree(self.peer, found, results["peer"]):
            raise RuntimeError(f"{title} gave a wrong result")
        ours_us, theirs_us = seconds["usmrt"] * 1e6, seconds["peer"] * 1e6
        print(
            f"  {title:<34}{ours_us:>12.1f}{theirs_us:>12.1f}{ours_us / theirs_us:>8.2f}",
            flush=True,
        )


def agree(peer: Any, found: Any, expected: Any) -> bool:
    if found.dtype.kind == "f":  # a serial float32 scan, as NumPy's is, drifts this far
        return found.shape == expected.shape and bool(peer.allclose(found, expected, rtol=1e-3))
    return bool(peer.array_equal(found, expected))


def compare(race: Race, n: int) -> None:
    q, peer = race.q, race.peer
    print(f"\n{f'{n:,} elements, in µs':<36}{'usmrt':>12}{peer.__name__:>12}{'ratio':>8}")
    for dtype in ("float32", "float64", "int32", "uint8"):
        host = data(n, dtype)
        race.run(f"sum {dtype}", host, lambda a: algorithms.reduce(q, a), lambda x: x.sum())
        race.run(f"max {dtype}", host, lambda a: algorithms.reduce(q, a, "max"), lambda x: x.max())
        race.run(f"scan {dtype}", host, lambda a: algorithms.scan(q, a), lambda x: x.cumsum())

    race.run(
        "select float32",
        data(n, "float32"),
        lambda a: algorithms.select(q, a, "x < 0.5f"),
        lambda x: x[x < 0.5],
    )

    stable = {"kind": "stable"} if peer is np else {}  # CuPy has no other kind

    def sort(a: usmrt.Array) -> usmrt.Array:
        algorithms.sort(q, a)
        return a

    def peer_sort(x: Any) -> Any:
        x.sort(**stable)
        return x

    for dtype in ("uint32", "int32", "float32", "int64", "float64", "int16", "uint8"):
        race.run(f"sort {dtype}", data(n, dtype), sort, peer_sort)
    race.run("sort int32 below 65,536", data(n, "int32", 1 << 16), sort, peer_sort)

    numbers = q.asarray(np.arange(n), "device")

    def argsort(a: usmrt.Array) -> usmrt.Array:
        order = q.malloc_device(n, np.int64)
        q.copy(order, numbers)
        algorithms.sort(q, a, order)
        return order

    race.run(
        "sort int32 with int64 (argsort)", data(n, "int32"), argsort, lambda x: x.argsort(**stable)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="a selector; the best device by default")
    parser.add_argument("--sizes", type=int, nargs="+", help="1,000 and 2^26, or 2^22 on the CPU")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    q = usmrt.Queue(options.device)
    print(f"{q.device.selector}: {q.device.name}")
    race = Race(q, options.rounds)
    for n in options.sizes or ([1 << 22] if race.peer is np else [1000, 1 << 26]):
        compare(race, n)


if __name__ == "__main__":
    main()
