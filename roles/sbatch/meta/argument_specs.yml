---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Submit a Slurm job that requeues itself
    description:
      - >-
        Submits on the play's first host, a login node, and sets the fact C(job_result).
      - >-
        It also takes the variables of the C(muster.train.torchrun) role. C(job_hosts) names the login node, and
        C(job_procs_per_node) defaults to the GPUs that the allocation has on each node.
    options:
      sbatch_nodes:
        type: raw
        description: >-
          C(--nodes), a number or a range. Default: Slurm's, which is one node.
      sbatch_partition:
        type: raw
        description: >-
          C(--partition).
      sbatch_account:
        type: raw
        description: >-
          C(--account).
      sbatch_qos:
        type: raw
        description: >-
          C(--qos).
      sbatch_time:
        type: raw
        description: >-
          C(--time), the limit of each allocation, in any of sbatch's forms, such as V(12:00:00).
      sbatch_gpus_per_node:
        type: raw
        description: >-
          C(--gpus-per-node), such as V(8) or V(a100:4).
      sbatch_gres:
        type: raw
        description: >-
          C(--gres).
      sbatch_cpus_per_task:
        type: raw
        description: >-
          C(--cpus-per-task). There is one task on each node, and all its ranks share these CPUs. Default: the site's
          default for each GPU, else one for each rank.
      sbatch_mem:
        type: raw
        description: >-
          C(--mem).
      sbatch_constraint:
        type: raw
        description: >-
          C(--constraint).
      sbatch_reservation:
        type: raw
        description: >-
          C(--reservation).
      sbatch_nodelist:
        type: raw
        description: >-
          C(--nodelist).
      sbatch_exclude:
        type: raw
        description: >-
          C(--exclude), as Slurm's host list or a list of names.
      sbatch_exclusive:
        type: raw
        description: >-
          C(--exclusive): V(true), V(false), V(user), V(mcs) or V(topo). Default: V(false).
      sbatch_dependency:
        type: raw
        description: >-
          C(--dependency).
      sbatch_signal:
        type: raw
        description: >-
          The signal that warns the ranks, and the seconds before the time limit, as C(SIGNAL@SECONDS). Default:
          V(USR1), 300 seconds or a quarter of C(sbatch_time) before, whichever is less.
      sbatch_requeue:
        type: raw
        description: >-
          Continue the job by requeueing it. With V(false), a chain of dependent jobs continues it. Default: V(true).
      sbatch_max_requeues:
        type: raw
        description: >-
          How often the job goes on after a warning, a preemption, a lost node, or exit code 124 or 143. Default: V(50).
      sbatch_exclude_after:
        type: raw
        description: >-
          A node that has caused this many failures is excluded from later attempts. V(0) excludes none. Default: V(2).
      sbatch_args:
        type: raw
        description: >-
          More options for sbatch, such as C(--mail-type=END --switches=1). Each becomes a directive.
      sbatch_srun_args:
        type: raw
        description: >-
          More options for srun.
      sbatch_python:
        type: raw
        description: >-
          Python 3.8 or later on the compute nodes, for the supervision. Default: the path of the login node's.
      sbatch_check:
        type: raw
        description: >-
          Run C(job_setup) and look for venv, image and command on the login node before submitting. Default: V(true).
  folds:
    short_description: Submit a Slurm job for each cross-validation fold
    description:
      - >-
        Takes the variables of C(main) too. Folds that wait, run or have succeeded are left as they are.
    options:
      folds_list:
        type: raw
        description: >-
          The folds, as a list of names, numbers and ranges like V(0-9). Each job sees its own as C(MUSTER_FOLD).
      folds_parallel:
        type: raw
        description: >-
          How many folds run at a time. Default: all.
      folds_require:
        type: raw
        description: >-
          Paths that must exist for every fold, or nothing is submitted. Relative ones start at the working directory.
