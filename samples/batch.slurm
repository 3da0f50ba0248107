#!/bin/bash
# Runs a batch on every node of a Slurm job. If the job runs out of time, submit it again.
# Usage: sbatch batch.slurm VIDEOS FRAMES
# Both folders must be on a file system that the nodes share.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=08:00:00
set -euo pipefail

# Dask has no password: whoever can reach this port can run code as you. Keep it on the cluster's own network.
address="tcp://$(hostname):$((20000 + SLURM_JOB_ID % 10000))"
trap 'kill $(jobs -p) 2>/dev/null' EXIT

dask scheduler --host "$(hostname)" --port "${address##*:}" --no-dashboard &
srun --overlap dask worker "$address" --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit 0 --no-dashboard &
python -c 'import sys, distributed; distributed.Client(sys.argv[1], timeout=300).wait_for_workers(1)' "$address"

gpuconv batch "$1" --output "$2/{name}/%06d.jpg" --fps 1 --cluster "$address" --json >"report-$SLURM_JOB_ID.json"
