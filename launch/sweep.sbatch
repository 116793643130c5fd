#!/bin/bash
# A sweep over two hosts with four GPUs each, one process a GPU. Submit it from the repository's root:
#   sbatch launch/sweep.sbatch
# SIGTERM makes the run save. Submit it again to resume.
#SBATCH --job-name=rbm-jax-sweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=TERM@120

srun python launch/sweep.py --flagfile=configs/large_sweep_gpu.flags --distributed --workdir=runs/large-sweep
