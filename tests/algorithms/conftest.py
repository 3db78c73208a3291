import pytest

import usmrt
from usmrt.algorithms import programs


@pytest.fixture(scope="session")
def q():
    """On the CPU device, in check mode."""
    device = usmrt.Device()
    with usmrt.Context(device, check="check" in device.capabilities) as context:
        yield usmrt.Queue(context=context)


@pytest.fixture(scope="session")
def warp_queue(q):
    return usmrt.Queue(context=q.context)


@pytest.fixture(params=["own", "warps"])
def any_q(request, q, warp_queue, monkeypatch):
    """Also with a GPU's kernels on any device, in so few blocks that each has several tiles."""
    if request.param == "own":
        return q

    def few_blocks(device):
        return programs.gpu_geometry(device)._replace(most_blocks=3)

    monkeypatch.setattr(programs, "geometry_of", few_blocks)
    return warp_queue
