"""Which device a process of an MPI job should take. Nothing here needs MPI itself."""

from __future__ import annotations

from ..device import Device, adapter_of, devices_of
from ..errors import ArgumentError
from ..support import settings

# The launcher's own come first: inside a Slurm job, mpiexec passes on one SLURM_LOCALID to all.
_LOCAL_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_LOCAL_RANK",  # Open MPI
    "MV2_COMM_WORLD_LOCAL_RANK",  # MVAPICH
    "MPI_LOCALRANKID",  # MPICH and Intel MPI
    "PALS_LOCAL_RANKID",  # HPE's launcher
    "SLURM_LOCALID",
)


def local_device(selector: str | None = None) -> Device:
    """This process's device, by its rank among the job's processes on this machine.

    Ranks take the devices of one platform in turn. `selector` names the platform, as for
    `Device`; one with an index names that device for every rank.
    """
    selector = settings.text("USMRT_DEVICE") if selector is None else selector
    first = Device(selector)
    if selector is not None and (not isinstance(selector, str) or ":" in selector):
        return first
    candidates = devices_of(adapter_of(first))
    return candidates[_local_rank() % len(candidates)]


def _local_rank() -> int:
    for variable in _LOCAL_RANK_VARIABLES:
        if (value := settings.text(variable)) is not None:
            if not (value.isascii() and value.isdigit() and len(value) < 10):
                raise ArgumentError(f"{variable} must be a rank such as 0, not {value!r}")
            return int(value)
    return 0
