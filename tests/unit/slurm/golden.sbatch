#!/bin/bash
#SBATCH --job-name=run1
#SBATCH --nodes=8
#SBATCH --partition=train
#SBATCH --time=3-0
#SBATCH --gpus-per-node=a100:8
#SBATCH --cpus-per-task=32
#SBATCH --exclude=node[01-04,07]
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --output=/home/ada/.local/state/muster/jobs/run1/login/slurm.log
#SBATCH --open-mode=append
#SBATCH --mail-type=END
#SBATCH -C "ib|roce"
#SBATCH --comment="two words"

# run1, submitted by muster.train. Its settings are in submission.json, beside this file.
# Each rank runs: train.py --lr 3e-4

job=/home/ada/.local/state/muster/jobs/run1/login
muster=(/usr/bin/python3 -IS -Xutf8 /home/ada/.local/state/muster/jobs/run1/login/code-00c0ffee/muster_node/_backends/slurm/main.py)

ulimit -S -c 0

# `batch` takes this shell's place and its signals. It runs the srun line once for each attempt, has
# the ranks warned with USR1 when USR1 arrives, records how the attempt ended, and requeues.
exec "${muster[@]}" batch "$job" 0123456789ab \
    srun --ntasks-per-node=1 --cpu-bind=none --export=ALL --kill-on-bad-exit=0 --wait=0 --cpus-per-task=32 \
    "${muster[@]}" node "$job"
