"""Other machines: starting a run's processes under Ray, mpirun or Slurm, and watching them."""
