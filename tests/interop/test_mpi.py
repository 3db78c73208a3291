"""Ranks on this machine, under a real mpiexec."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import usmrt

EXAMPLE = Path(__file__).parents[2] / "examples" / "halo_exchange.py"
VARIABLES = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
]
SETTINGS = {
    "USMRT_DEVICE": "cpu",
    "USMRT_CPU_DEVICES": "2",
    "USMRT_CPU_THREADS": "1",
    # Open MPI otherwise refuses a container's root user, and more ranks than cores.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}

KINDS_OF_MEMORY = """
import sys
from pathlib import Path
import numpy as np, usmrt
from mpi4py import MPI

world, n = MPI.COMM_WORLD, 100_000
q = usmrt.Queue(usmrt.local_device())
add = q.compile(Path(sys.argv[1]))["add"]
for kind in ("shared", "host", "device"):
    ours, theirs, total = (q.zeros(n, np.int32, kind) for _ in range(3))
    q.parallel_for(add, n, ours, world.rank + 1, n)
    other = 1 - world.rank
    MPI.Request.Waitall([world.Irecv(theirs, other), world.Isend(ours, other)])
    q.parallel_for(add, n, theirs, 10, n)
    world.Allreduce(theirs, total)
    if world.rank == 0:
        print(kind, np.unique(theirs.to_host()), np.unique(total.to_host()))
"""


def run(mpiexec, ranks, *arguments):
    command = [mpiexec, "-n", str(ranks), sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, env=os.environ | SETTINGS, capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def test_halo_exchange_matches_the_single_rank(mpiexec):
    # Among three ranks, five rows give strips of one row and of two.
    for size, ranks, devices in ((41, 2, "cpu:0 cpu:1"), (5, 3, "cpu:0 cpu:1 cpu:0")):
        alone, together = (
            run(mpiexec, count, EXAMPLE, "--size", size, "--steps", 12) for count in (1, ranks)
        )
        assert together[0] == f"devices: {devices}"
        assert together[1:] == alone[1:]
        assert together[-1] == "check:   matches NumPy"


def test_arrays_go_straight_to_mpi4py(mpiexec):
    lines = run(mpiexec, 2, "-c", KINDS_OF_MEMORY, Path(__file__).with_name("kernels.hip"))
    assert lines == [f"{kind} [12] [23]" for kind in ("shared", "host", "device")]


@pytest.fixture
def no_launcher(monkeypatch):
    for variable in (*VARIABLES, "USMRT_DEVICE"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("variable", VARIABLES)
def test_ranks_take_devices_in_turn(no_launcher, monkeypatch, variable):
    cpus = [device for device in usmrt.devices() if device.platform == "cpu"]
    assert len(cpus) > 1
    assert usmrt.local_device("cpu") is cpus[0]
    for rank in range(5):
        monkeypatch.setenv(variable, str(rank))
        assert usmrt.local_device("cpu") is cpus[rank % len(cpus)]
        assert usmrt.local_device("cpu:0") is cpus[0]


def test_mpiexec_inside_a_slurm_job_decides(no_launcher, monkeypatch):
    monkeypatch.setenv("SLURM_LOCALID", "0")
    monkeypatch.setenv("MPI_LOCALRANKID", "1")
    assert usmrt.local_device("cpu").selector == "cpu:1"


@pytest.mark.parametrize("value", ["-1", "first", "1.5", "²"])
def test_a_bad_rank_is_named(no_launcher, monkeypatch, value):
    monkeypatch.setenv("SLURM_LOCALID", value)
    with pytest.raises(usmrt.ArgumentError, match=f"SLURM_LOCALID.*{value}"):
        usmrt.local_device("cpu")
