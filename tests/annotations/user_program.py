"""Mistakes that mypy must find in a user's program.

It is only type-checked, by the project's `mypy` run. That is strict, so an `ignore` that is not
needed is an error.
"""

import usmrt


def misspelt(q: usmrt.Queue, a: usmrt.Array) -> None:
    q.zeros(4, kind="devise")  # type: ignore[arg-type]
    q.asarray([1], kind="devise")  # type: ignore[arg-type]
    q.zeros_like(a, kind="devise")  # type: ignore[arg-type]
    q.empty_like(a, kind="devise")  # type: ignore[arg-type]
    q.advise(a, "read_mostley")  # type: ignore[arg-type]
    usmrt.Context(prefetch="allways")  # type: ignore[arg-type]
    usmrt.Context(migration="drivers")  # type: ignore[arg-type]
    assert a.kind != "devise"  # type: ignore[comparison-overlap]


def right(q: usmrt.Queue, kernel: usmrt.Kernel) -> float:
    a = q.zeros(4, kind="device")
    timings = q.benchmark(lambda: q.parallel_for(kernel, (2, 2), a, block=2, exact=True))
    return timings.median / q.device.memory_info().free
