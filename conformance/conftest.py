import pytest

import usmrt


@pytest.fixture
def q():
    device = usmrt.Device()
    with usmrt.Context(device, check="check" in device.capabilities) as context:
        yield usmrt.Queue(context=context)
