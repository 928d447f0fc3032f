"""Whether mpirun or srun started this process, and as which of how many."""

import os
from dataclasses import dataclass

from coterie.core.errors import UserError

# By JAX's name for each. Open MPI comes first, since it may itself run inside a Slurm step.
_COUNT_AND_INDEX = {
    "ompi": ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    "slurm": ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
}


@dataclass(frozen=True)
class Rank:
    """One process's place among those of a run."""

    count: int
    index: int
    launcher: str = "deactivate"  # which tells JAX where to meet, and this process's GPU
    address: str | None = None  # or where to meet


def launched_rank(hosts: int | None) -> Rank | None:
    """None for a process that trains alone. `hosts` is the count that the user expects."""
    rank = None if hosts == 1 else _from_environment()
    if hosts and hosts != (started := rank.count if rank else 1):
        raise UserError(
            f"--hosts {hosts}, but {started} process{' was' if started == 1 else 'es were'} "
            f"started. Add --ray ADDRESS, or launch with `mpirun -n {hosts}` or `srun -n {hosts}`."
        )
    tells_address = os.environ.keys() & {"OMPI_MCA_orte_hnp_uri", "JAX_COORDINATOR_ADDRESS"}
    if rank and rank.launcher == "ompi" and not tells_address:
        raise UserError(
            "This mpirun does not say where the hosts should meet. "
            "Add: -x JAX_COORDINATOR_ADDRESS=FIRST_HOST:FREE_PORT"
        )
    return rank


def _from_environment() -> Rank | None:
    for launcher, (count, index) in _COUNT_AND_INDEX.items():
        if count in os.environ:
            rank = Rank(int(os.environ[count]), int(os.environ[index]), launcher)
            return rank if rank.count > 1 else None
    return None
