"""Waiting times at one counter, worked out with dpnp. Nothing here knows of usmrt.

usmrt run python examples/sycl/waiting_times.py
"""

import dpnp
import numpy

customers = 20_000
random = numpy.random.default_rng(0)
gaps, services = random.exponential(1.0, customers), random.exponential(0.8, customers)


def waits(xp):
    """A customer waits for as long as the backlog stands above its lowest point so far."""
    backlog = xp.cumsum(xp.asarray(services) - xp.asarray(gaps))
    lowest = xp.minimum(backlog, 0)
    for step in range(customers.bit_length()):
        lowest[2**step :] = xp.minimum(lowest[2**step :], lowest[: -(2**step)])
    return xp.sort(backlog - lowest)


result = waits(dpnp)
print(f"on {result.sycl_device.sycl_platform.name}")
print(
    f"mean wait {float(result.mean()):.3f}, 99th percentile {float(result[-customers // 100]):.3f}"
)
numpy.testing.assert_allclose(dpnp.asnumpy(result), waits(numpy), atol=1e-8)
print("NumPy agrees")
