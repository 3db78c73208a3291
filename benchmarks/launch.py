"""What a launch costs, with every check and all tracking on, beside usmrt's peers.

Peers: cupy and cuda-core on NVIDIA; dpctl, pyopencl and intel-opencl-rt on the CPU. A batch is
short enough to fit in a driver's queue, and each figure is the median of interleaved batches.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np
from comparing import at_most, medians, register_intel_opencl, resident_bytes, show, timed
from launch_peers import BY_PLATFORM, SOURCE, Peer

import usmrt

BATCH, ROUNDS = 400, 150
PER_LAUNCH = 1e6 / BATCH


def usmrt_queue(
    in_order: bool = True, targets: int = 1, bystanders: int = 0, indirect: bool | None = None
) -> Peer:
    q = usmrt.Queue(context=usmrt.Context(), in_order=in_order)
    kernel = q.compile(SOURCE)["axpy"]
    x = q.asarray(np.ones(32, "f4"))
    ys = [q.zeros(32, "f4") for _ in range(targets)]
    alive = [q.malloc_shared(8, "f4") for _ in range(bystanders)]
    turns = (ys * BATCH)[:BATCH]

    def submit(count: int) -> object:
        if indirect:
            for y in turns[:count]:
                q.launch(kernel, 1, 32, 1.0, x, y, 32, indirect=True)
        else:
            for y in turns[:count]:
                q.launch(kernel, 1, 32, 1.0, x, y, 32)
        return alive

    submit(BATCH)
    if sum(y[0] for y in ys) != BATCH:
        raise RuntimeError("the launches gave a wrong result")
    return submit, q.wait


def submit_times(peers: dict[str, Peer]) -> dict[str, float]:
    trials = {
        name: timed(lambda s=submit: s(BATCH), wait) for name, (submit, wait) in peers.items()
    }
    return medians(trials, ROUNDS)


def beside_peers(platform: str) -> None:
    peers = {"usmrt": usmrt_queue()}
    for name, make in BY_PLATFORM.get(platform, {}).items():
        try:
            peers[name] = make()
        except Exception as error:
            print(f"{name} is left out: {error!r}")
    times = submit_times(peers)
    show("Submit", times, "us", PER_LAUNCH)
    for name in list(peers)[1:]:
        target = 0.5 if platform == "cpu" else 1.15 if name.startswith("C,") else 1
        at_most(f"usmrt / {name}", times["usmrt"] / times[name], target)
    trials = {
        name: timed(lambda s=submit, w=wait: (s(1), w())) for name, (submit, wait) in peers.items()
    }
    show("Submit and wait", medians(trials, 2000), "us", 1e6)


def beside_itself() -> None:
    times = submit_times(
        {
            "in order": usmrt_queue(bystanders=8),
            "out of order, one chain": usmrt_queue(False),
            "out of order, 16 chains": usmrt_queue(False, targets=16),
            "100,000 live allocations": usmrt_queue(bystanders=100_000),
            "indirect, 10 live": usmrt_queue(bystanders=8, indirect=True),
            "indirect, 100,000 live": usmrt_queue(bystanders=100_000, indirect=True),
        }
    )
    show("Submit, in other settings", times, "us", PER_LAUNCH)
    for name, base, target in [
        ("out of order, one chain", "in order", 1.5),
        ("out of order, 16 chains", "in order", 1.5),
        ("100,000 live allocations", "in order", 1.2),
        ("indirect, 100,000 live", "indirect, 10 live", 1.5),
    ]:
        at_most(f"{name} / {base}", times[name] / times[base], target)


def memory_growth() -> None:
    submit, wait = usmrt_queue()
    sizes = []
    for launches in (100_000, 1_000_000):
        for _ in range(launches // BATCH):
            submit(BATCH)
        wait()
        sizes.append(resident_bytes())
    print(f"\nA million launches add {(sizes[1] - sizes[0]) / 1024:.0f} KiB of resident memory")


def import_time() -> None:
    """With bytecode cached, as it is in an installed package."""
    script = "import numpy, time; t = time.time(); import usmrt; print(time.time() - t)"
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        command = [sys.executable, "-c", script]
        runs = [float(subprocess.check_output(command, env=settings)) for _ in range(8)]
    print("\nImport")
    at_most("milliseconds after NumPy's", statistics.median(runs[1:]) * 1e3, 50)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as vendors:
        if register_intel_opencl(vendors):
            sys.exit(subprocess.call([sys.executable, __file__]))
    device = usmrt.Device()
    print(f"{device.name}, migration: {usmrt.Context().migration}")
    beside_itself()
    memory_growth()
    import_time()
    beside_peers(device.platform)  # last: some peers leave threads spinning
