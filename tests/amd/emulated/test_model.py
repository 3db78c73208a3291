"""The core's random programs of allocations, views, launches and frees, on all the GPUs."""

from core.test_memory_model import explore

import usmrt

from .machine import NAME, only_on


@only_on("single", "linked-pair", "unlinked-pair", "evicting", "xnack", "no-hmm")
def test_matches_the_model():
    gpus = [device for device in usmrt.devices() if device.platform == "amd"]
    explore(lambda: usmrt.Context(gpus), 40 if NAME == "single" else 10)
