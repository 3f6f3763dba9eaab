---
# One job template for each playbook. `roles`, `ask` and `required` go to the muster.train.survey lookup, and `starts`
# gives the template the jobs' credentials.
_awx_templates:
  fsdp:
    description: Launch a torchrun job
    roles: [torchrun]
    ask: "{{ _awx_launch_questions + _awx_torchrun_questions + _awx_supervision_questions }}"
    starts: true
  mpirun:
    description: Launch an MPI job
    roles: [torchrun, mpirun]
    ask: "{{ _awx_launch_questions + ['mpirun_*'] + _awx_supervision_questions }}"
    starts: true
  shuffle_bench:
    description: Run the shuffle benchmark over each transport, and compare
    roles: [torchrun, mpirun, shuffle_bench]
    ask: [job_name, job_hosts, job_venv, job_env, job_procs_per_node, shuffle_*, binder_enabled, mpirun_*]
    starts: true
  trials:
    description: Run scored benchmark trials in a container
    roles: [torchrun, trials]
    ask: "{{ _awx_launch_questions + ['job_launcher', 'trials_*'] }}"
    required: [job_name, job_image]
    starts: true
  slurm:
    description: Submit a Slurm job that requeues itself
    roles: [torchrun, sbatch, stage]
    ask: "{{ _awx_launch_questions + _awx_slurm_questions + _awx_supervision_questions }}"
    starts: true
  folds:
    description: Submit a Slurm job for each cross-validation fold
    roles: [torchrun, sbatch, stage, sbatch.folds]
    ask: "{{ ['job_name', 'folds_*'] + _awx_launch_questions + _awx_slurm_questions + _awx_supervision_questions }}"
    required: [job_name, folds_list]
    starts: true
  preflight:
    description: Check the nodes without changing them
    roles: [torchrun, preflight]
    ask: [job_hosts, job_venv, job_image, job_gpus, preflight_all_reduce, preflight_ignore]
    required: []
  prepare:
    description: Set the nodes up
    roles: [torchrun, binder, pycache, linger, efa_nv_peermem, tcp_tuning, python_env]
    ask: [job_hosts, prepare_state, tcp_tuning_enabled, python_env_requirements, python_env_path]
    required: []
  status:
    description: Show a job, or list all jobs
    roles: [job.status]
    required: []
  logs:
    description: Show the end of a job's logs
    roles: [job.logs]
  diagnose:
    description: Name the rank that is hung or slow
    roles: [job.diagnose]
  exec:
    description: Run a command inside a job, on its nodes
    roles: [job.exec]
    required: [job_name, exec_command]
  nodes:
    description: Show each node's jobs and GPUs, and who holds them
    roles: [torchrun]
    ask: [job_hosts]
    required: []
  ls:
    description: List what a job has written
    roles: [job.ls]
  du:
    description: Show the disk use of each job and node
    roles: [job.du]
    required: []
  fetch:
    description: Copy a job's output to the inventory's fetch_dest, a folder that AWX has mounted
    roles: [job.fetch]
  wait:
    description: Follow a job to its end, and fail unless it succeeded
    roles: [job.wait]
  stop:
    description: Stop a job for good
    roles: [job.stop]
  heal:
    description: Start a lost or failed job again, with spares for dead nodes
    roles: [job.heal]
    starts: true
  rerun:
    description: Launch again what an earlier launch ran
    roles: [job.rerun]
    starts: true
  report:
    description: Write a job's report into its output folder
    roles: [job.report]
    variables:
      report_to_node: true
  clean:
    description: Remove the records, logs and snapshot of one ended job, or of all in a state or of an age
    roles: [job.clean]
    required: []

_awx_launch_questions:
  - job_name
  - job_command
  - job_args
  - job_source
  - job_workdir
  - job_output_dir
  - job_venv
  - job_image
  - job_mounts
  - job_setup
  - job_env
  - job_env_profiles
  - job_hosts
  - job_procs_per_node
  - job_gpus
  - job_nodes
  - job_gpus_per_node
  - job_queue
  - job_after
  - job_wait
  - job_replace
  - job_fresh

_awx_slurm_questions:
  - job_launcher
  - job_preload
  - sbatch_nodes
  - sbatch_gpus_per_node
  - sbatch_cpus_per_task
  - sbatch_time
  - sbatch_partition
  - sbatch_account
  - sbatch_signal
  - sbatch_requeue
  - sbatch_exclude
  - sbatch_args
  - stage_source
  - stage_dir

_awx_torchrun_questions: [job_launcher, job_preload, torchrun_args, job_self_heal]

_awx_supervision_questions:
  - job_max_restarts
  - job_resume_args
  - job_checkpoints
  - job_time_limit
  - job_stall_timeout
  - job_done_file
  - job_fatal_patterns
  - job_sweep*

_awx_never_asked:
  - job_secret_env  # An answer is shown with the job. A credential gives it.
  - job_env_file  # An answer could name any file on the controller.
  - job_owner  # That is the AWX user, and no answer may say otherwise.
  - job_state_dir  # It has to be the same in every template, so the inventory gives it.
  - pycache_dir
  - job_result_file  # These are on the controller, whose files end with the AWX job.
  - logs_dest
  - fetch_dest
  - report_file
  - report_to_node

_awx_survey: >-
  {{ lookup('muster.train.survey', *_awx_template.roles, ask=_awx_template.ask | default(['*']),
  omit=_awx_never_asked, required=_awx_template.required | default(['job_name'])) }}
