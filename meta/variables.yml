---
# The definition of every variable of a job. After a change, run `make docs`: it writes the roles' argument specs,
# docs/reference/variables.md and the nodes' table of defaults.
# Conversion, module options and the spelling check read this file.
# The roles that prepare nodes are ordinary ones: their argument specs define their variables.
#
# A variable is defined under the one role where it has a `type`:
#
#   type             A converter in one of plugins/plugin_utils/_variables/convert*.py.
#   range, choices   The converter's arguments: the least value and optionally the greatest, or the allowed words.
#   list             The value is a list of that type.
#   doc              Its meaning, in Ansible's markup.
#   default          The default, as a user would write it.
#   when_unset       The default in words, where it is no fixed value.
#   same_everywhere  A launch is refused if the value differs between hosts.
#   controller_only  The value is not copied into the job's settings.
#   secret           No message shows the value.
#
# Another role lists it without a `type`, and may give it its own `doc` and `when_unset`.
# The controller reads a variable with `variables.read(NAME)`, and a node with `settings.value(NAME)`.

# The variables that each engine reads, by name or prefix. They are also its module's options, unless it refuses them.
every_engine: [job_, infiniband_, pycache_, binder_, stage_]
engines:
  torchrun: [torchrun_]
  mpirun: [mpirun_, mpi_ssh_port, mpi_ssh_authorized_keys]
  shuffle_bench: [shuffle_, mpirun_, mpi_ssh_port, mpi_ssh_authorized_keys]
  trials: [trials_, torchrun_args]
  slurm: [sbatch_, torchrun_]
  folds: [sbatch_, torchrun_, folds_]

# The combinations that a launch refuses. The first row that applies gives the message.
# A term is a variable that is not at its default, or FIELD=VALUE|VALUE for launcher, backend, workload or runtime.
#
#   given   The row applies if one of these terms holds, and ...
#   beside  ... all of these hold, or
#   needs   ... this one does not.
#   hides   Variables that only tune the refused one. A module that lacks that option lacks these too.
refused:
  - given: [job_launcher]
    beside: [launcher=mpirun]
    why: mpirun starts these ranks
    remedy: Unset job_launcher.
  - given: [job_preload]
    beside: [launcher=mpirun]
    why: mpirun cannot start its ranks as forks
    remedy: Unset job_preload.
  - given: [runtime=docker]
    beside: [launcher=mpirun]
    why: Docker's engine starts the ranks, so they lack the link to Open MPI's daemon
    remedy: Set job_runtime=apptainer, with job_image as a SIF or as docker://NAME:TAG.
  - given: [runtime=docker]
    beside: [backend=slurm]
    why: a Docker container would run outside the job's allocation
    remedy: Use Apptainer, which takes job_image as docker://NAME:TAG.
  - given: [workload=trials]
    needs: job_image
    why: the trials run in a container
    remedy: Name the image in which the trials run.
  - given: [job_preload]
    beside: [workload=trials]
    why: each trial must start from nothing
    remedy: Unset job_preload.
  - given: [launcher=direct]
    beside: [workload=trials]
    why: a trial is one command in a container
    remedy: A trial runs under torchrun, or as it is with job_launcher=node.
  - given: [job_max_restarts, job_done_file]
    beside: [workload=trials]
    why: a series that ran again would hide its failed trials
    remedy: Unset it.
  - given: [job_sweep]
    beside: [workload=trials|shuffle_bench]
    hides: [job_sweep_parallel]
    why: a benchmark makes its own series of runs
    remedy: Use the fsdp, mpirun or slurm playbook.
  - given: [job_self_heal]
    beside: [workload=trials|shuffle_bench]
    hides: [job_min_nodes, job_node_counts, job_max_heals, job_standby_port]
    why: a benchmark that changed its nodes would measure something else
    remedy: Launch it again instead.
  - given: [job_min_nodes, job_node_counts]
    beside: [job_sweep, job_self_heal, backend=ssh]
    why: the runs of a sweep never shrink
    remedy: Leave it out.
  - given: [workload=folds]
    needs: folds_list
    why: it names the folds
    remedy: Give a list of folds, or a range like 0-9.
  - given: [job_sweep]
    beside: [folds_list]
    why: folds are a sweep themselves
    remedy: Use the slurm playbook, with the fold as a name in job_sweep.
  - given: [job_preload]
    beside: [launcher=node]
    why: the command would start its ranks cold
    remedy: Unset job_preload.
  - given: [torchrun_args]
    beside: [job_preload]
    why: they are for torchrun's agent, and warm ranks run without it
    remedy: Unset one of them.
  - given: [torchrun_args]
    beside: [launcher=direct|node]
    why: torchrun is not started
    remedy: Unset torchrun_args or job_launcher.
  - given: [job_min_nodes, job_node_counts]
    needs: job_self_heal
    why: only a job that heals itself changes its size
    remedy: Set job_self_heal=true.
  - given: [job_mounts, job_runtime_args, job_image_archive]
    needs: job_image
    why: it is a setting of a container
    remedy: Name the image, or unset it.
  - given: [job_image_archive]
    beside: [runtime=apptainer]
    why: it is for Docker
    remedy: For Apptainer, give job_image as docker-archive:PATH.

# By ROLE or ROLE.ENTRY_POINT.
roles:
  torchrun:
    summary: Launch a detached, supervised torchrun job
    description:
      - Checks the play's hosts, starts the first as the master, then the workers, and sets the fact C(job_result).
      - Every value may be given as text, which the role converts and checks. An empty one means the default.
    variables:
      job_name:
        type: job_name
        doc: Letters, digits, C(.), C(_) and C(-), 64 at most.
        when_unset: the playbook's name; for the command, that of the working directory
        same_everywhere: true
        controller_only: true
      job_hosts:
        type: host_patterns
        doc: The job's nodes, as an Ansible host pattern in an extra variable. The first is the master.
        when_unset: the groups C(master) and C(workers), or all hosts of an inventory without the collection's groups
        controller_only: true
      job_command:
        type: words
        doc: >-
          A list, or text that is split into words as a shell would but never run by one: C(train.py --lr 3e-4), C(-m
          pkg.train), or any executable.
        when_unset: the bundled example
      job_args:
        type: words
        doc: More words, appended to the command.
      job_launcher:
        type: choice
        choices: [torchrun, direct, node]
        doc: >-
          V(torchrun); V(direct), the ranks with torchrun's variables but without torchrun; or V(node), the command once
          on each node. A command that begins with C(torchrun), C(accelerate launch) or C(deepspeed) gets V(node).
        default: torchrun
        same_everywhere: true
      job_preload:
        type: module_name
        list: true
        doc: >-
          Python modules to import once on each node, such as V(torch). The ranks then start and restart as forks of
          that process.
      job_source:
        type: text
        doc: >-
          A file or folder on the controller, shipped to every node as the job's snapshot, less the untracked
          files that git ignores.
        same_everywhere: true
        controller_only: true
      job_source_exclude:
        type: words
        doc: More C(.gitignore) patterns, for what is not shipped.
        controller_only: true
      job_workdir:
        type: text
        doc: The working directory on the nodes.
        when_unset: the snapshot, else the image's own, else the home
      job_output_dir:
        type: text
        doc: >-
          Where checkpoints go. It is made on every node. A new job of the same name resumes from a folder that you
          name, also after a clean.
        when_unset: C(~/muster-output/NAME)
      job_venv:
        type: text
        doc: A venv or conda prefix on the nodes, activated for the job.
      job_setup:
        type: lines
        doc: >-
          Lines that a login bash runs on each node, once for the check and once for the start. Their exports, limits,
          umask and folder hold for the ranks, and one that fails stops the launch.
      job_teardown:
        type: lines
        doc: Lines that bash runs on each node after the job, however it ended, in the job's environment.
      job_teardown_timeout:
        type: seconds
        range: [1]
        doc: Seconds after which C(job_teardown) is killed.
        default: 300
      job_env:
        type: environment
        doc: Environment variables for the ranks, as a mapping.
      job_env_file:
        type: paths
        doc: >-
          Files on the controller with lines C(NAME=value), which python-dotenv reads. C(job_env) wins. Credentials
          in them become secrets, and the files are not shipped.
        controller_only: true
      job_cluster_env:
        type: environment
        doc: >-
          The cluster's own environment variables, for the inventory. A job's C(job_env) adds to them, and wins where
          both have a name.
      job_secret_env:
        type: environment
        secret: true
        doc: Like C(job_env), but the values go into no command line, record or result, and are masked in logs.
        controller_only: true
      job_env_profiles:
        type: profile
        list: true
        doc: >-
          Named sets of variables: V(infiniband), V(efa), V(ucx_tcp), V(ucx_tcp_tuned), V(nccl_sockets), V(debug).
          C(job_env) wins.
      infiniband_adapter:
        type: text
        doc: This host's C(NCCL_IB_HCA) under the V(infiniband) profile.
        when_unset: every adapter
      infiniband_interface:
        type: text
        doc: This host's socket interface for NCCL and gloo under the V(infiniband) profile.
        when_unset: that of C(job_network)
      job_procs_per_node:
        type: procs
        doc: >-
          Ranks on this host, or V(auto): one for each GPU, and 1 where there is none.
        default: auto
      job_gpus:
        type: gpus
        doc: V(all), V(none), or a list of GPU indexes or UUIDs.
        default: all
      job_nodes:
        type: whole
        range: [1, 256]
        doc: How many of its hosts the job needs. It gets any that fit, and does without those that are down.
        when_unset: all
        same_everywhere: true
      job_gpus_per_node:
        type: whole
        range: [1, 1024]
        doc: How many GPUs the job needs on each node. It gets any of C(job_gpus) that are free.
        when_unset: all of C(job_gpus)
        same_everywhere: true
      job_gpu_ignore:
        type: paths
        doc: More names of programs that do not make a GPU taken, such as a monitor. Remote desktops and an MPS
          server are known already.
        when_unset: none
      job_queue:
        type: flag
        doc: Wait as V(pending) for GPUs that are taken. The nodes start the job later, with no controller.
        default: false
        controller_only: true
      job_after:
        type: job_name
        list: true
        doc: The names of jobs that must succeed first. The job waits for them, and then for its GPUs.
        controller_only: true
      job_sweep:
        type: sweep
        doc: >-
          Names with lists of values, for a run with each combination; or a list of such settings. C(@{lr}) is a run's
          value of C(lr), as written.
        controller_only: true
      job_sweep_parallel:
        type: whole
        range: [1]
        doc: How many runs of the sweep may run at a time.
        when_unset: all that fit
        same_everywhere: true
      job_network:
        type: text
        doc: The subnet or interface for the job's traffic.
        when_unset: a subnet that all nodes share, preferably the one that SSH arrives on
      job_port:
        type: whole
        range: [1, 65535]
        doc: The rendezvous port on the master.
        when_unset: a free one from 20000 to 29999
      job_link_port:
        type: whole
        range: [1, 65535]
        doc: The port of the keepers' link on the master.
        when_unset: a free one from 20000 to 29999
      job_image:
        type: image
        doc: >-
          The image to run in: a name for Docker; a SIF, sandbox or URI for Apptainer. The command, the working
          directory and the venv are then paths inside it.
        when_unset: none
      job_image_archive:
        type: text
        doc: A file on the nodes, written by C(docker save), from which Docker loads the image if it is missing.
        when_unset: a missing image is pulled
      job_runtime:
        type: choice
        choices: [docker, apptainer]
        doc: V(docker) or V(apptainer).
        when_unset: V(apptainer) for a path, a C(.sif) or a URI, and else V(docker)
      job_mounts:
        type: mounts
        doc: >-
          What the container sees of the node besides the snapshot and the output folder, each as C(src:dst) or
          C(src:dst:ro).
      job_runtime_args:
        type: words
        doc: More arguments for C(docker run) or C(apptainer exec). One that names a default option replaces it.
      job_ulimits:
        type: ulimits
        doc: >-
          Limits by name, each a number in bytes or items, V(unlimited), V(max) or C(SOFT:HARD). They replace the whole
          default set.
        when_unset: C(memlock) at V(max); in Docker, no limit on C(memlock) and 64 MiB of C(stack)
      job_wait:
        type: flag
        doc: Follow the job to its end, and fail unless it succeeded.
        default: false
        controller_only: true
      job_replace:
        type: flag_or
        choices: [if_changed]
        doc: >-
          V(true): check and ship the new job, then stop the one of this name and start anew. V(if_changed): do so only
          if its settings or source differ.
        default: false
        controller_only: true
      job_fresh:
        type: flag
        doc: >-
          Move what earlier launches wrote aside, and start from nothing. Restarts and heals still resume. With
          C(job_replace=if_changed), only a changed job starts afresh.
        default: false
        controller_only: true
      job_force:
        type: flag
        doc: Go ahead despite GPUs in use, another owner's job, or members that cannot be confirmed.
        default: false
        controller_only: true
      job_owner:
        type: text
        doc: Who owns the job.
        when_unset: the AWX user, else the user on the controller
        controller_only: true
      job_start_timeout:
        type: seconds
        range: [1]
        doc: Seconds for C(job_setup), for the next node to join, and for the ranks to start.
        default: 120
      job_time_limit:
        type: seconds
        range: [1]
        doc: >-
          Stop the job gracefully once it has run this long, such as V(8h). Restarts, heals and Slurm's allocations add
          up, and waiting in a queue does not count.
        when_unset: no limit
        same_everywhere: true
      job_stop_grace:
        type: seconds
        doc: Seconds from TERM to KILL.
        default: 30
        same_everywhere: true
      job_lease:
        type: seconds
        range: [1]
        doc: Seconds that a node may be cut off before the gang ends.
        default: 60
        same_everywhere: true
      job_max_restarts:
        type: whole
        doc: How often the whole gang starts again after a failure.
        default: 0
        same_everywhere: true
      job_resume_args:
        type: words
        doc: >-
          Words that are appended to the command when there is a whole checkpoint, such as C(--resume_from_checkpoint
          @{MUSTER_CHECKPOINT}).
      job_checkpoints:
        type: paths
        doc: Patterns for the job's checkpoints, from the output folder or the working directory, or V(none).
        when_unset: those of the usual frameworks, in the output folder and the snapshot
        same_everywhere: true
      job_checkpoint_copies:
        type: whole
        range: [0, 255]
        doc: How many other nodes keep a copy of each node's part of a checkpoint, where its folder is not shared.
        when_unset: V(1) with C(job_self_heal), else V(0)
        same_everywhere: true
      job_self_heal:
        type: flag
        doc: >-
          The nodes replace a lost or faulty member with a host of the C(spares) group, the master too. No controller
          takes part. It has no effect under Slurm.
        default: false
        same_everywhere: true
      job_min_nodes:
        type: whole
        range: [1, 256]
        doc: >-
          With C(job_self_heal) and no spare left, go on with as few nodes as this, and grow back when C(heal) offers
          one.
        when_unset: the least of C(job_node_counts), else the full size
        same_everywhere: true
      job_node_counts:
        type: whole
        list: true
        range: [1, 256]
        doc: The numbers of nodes to which a job with C(job_self_heal) may shrink, such as V([2, 4]).
        when_unset: any from C(job_min_nodes) up
        same_everywhere: true
      job_max_heals:
        type: whole
        doc: How often a job with C(job_self_heal) may heal itself or grow, and a sweep's run may start again.
        default: 20
        same_everywhere: true
      job_standby_port:
        type: whole
        range: [1, 65535]
        doc: The port on which each node's agent listens, with C(job_self_heal).
        when_unset: a free one from 20000 to 29999
      job_no_retry_codes:
        type: whole
        list: true
        range: [-64, 255]
        doc: Exit codes after which the job is neither restarted nor healed.
        same_everywhere: true
      job_done_file:
        type: text
        doc: >-
          A file that the job writes on the master when it is done. Exit 0 without it starts another attempt. A file
          from before the launch does not count.
      job_max_continuations:
        type: whole
        doc: How many times the job may start again because it exited with 0 without its done file.
        default: 100
        same_everywhere: true
      job_fatal_patterns:
        type: patterns
        doc: Regular expressions. A line of output that matches one ends the job with no restart.
      job_stall_timeout:
        type: seconds
        doc: Seconds without progress on any node after which the attempt is ended.
        when_unset: no limit
        same_everywhere: true
      job_stall_startup_timeout:
        type: seconds
        doc: Like C(job_stall_timeout), but for the time before an attempt's first progress.
        when_unset: C(job_stall_timeout)
        same_everywhere: true
      job_progress_pattern:
        type: pattern
        doc: A regular expression. Only lines that match it count as progress.
        when_unset: any output, or a collective that advances
      job_progress_file:
        type: text
        doc: A file whose changes count as progress, in place of output and collectives.
      job_on_event:
        type: words
        doc: >-
          A command that is run on the master at each restart and self-heal, when a restart starts over, and at the end.
          It gets the result as JSON on its input.
      job_on_event_health:
        type: flag
        doc: Run C(job_on_event) also when the job is found hung or slow, and when it has recovered.
        default: false
      job_on_event_checkpoint:
        type: flag
        doc: Run C(job_on_event) also when a new checkpoint is whole, with its path in C(MUSTER_CHECKPOINT).
        default: false
      job_watch_ranks:
        type: flag
        doc: >-
          Run a thread in each Python rank that shows where it is, so that a hung or slow rank can be named. Breakpoints
          and the stack of a segfault need it too, and so does a script under torchrun that holds a rendezvous on a port
          of its own.
        default: true
      job_breakpoint_timeout:
        type: seconds
        range: [1]
        doc: Seconds that a rank at a breakpoint waits for a debugger's next command. Then the job fails for good.
        default: 1800
      job_on_event_timeout:
        type: seconds
        range: [1]
        doc: Seconds after which the C(job_on_event) command is killed.
        default: 30
      job_state_dir:
        type: text
        doc: Where the nodes keep records, logs and snapshots.
        when_unset: C(muster/) in the user's XDG state directory
      job_log_dir:
        type: text
        doc: Another place on the nodes for the logs.
      job_result_file:
        type: text
        doc: A path on the controller, to which the result is written as JSON, also when the play fails.
        controller_only: true
      pycache_enabled:
        type: flag
        doc: Have the ranks keep Python's bytecode in a node-local folder.
        default: false
      pycache_dir:
        type: text
        doc: The node-local folder for Python's bytecode.
        when_unset: C(/var/tmp/muster-pycache-UID)
      binder_enabled:
        type: flag
        doc: Run each rank under the binder, which gives it a GPU, and the cores and memory near that.
        default: false
      binder_path:
        type: text
        doc: The binder on the nodes.
        default: ~/.local/share/muster/binder.sh
      binder_nic:
        type: flag
        doc: Have the binder choose the nearest network adapter too.
        default: false
      torchrun_rendezvous:
        type: choice
        choices: [static, c10d]
        doc: V(static) or V(c10d). With V(c10d), torchrun decides the ranks, and the result reports them.
        default: static
      torchrun_rendezvous_id:
        type: text
        doc: The rendezvous id.
        when_unset: the job's name
      torchrun_args:
        type: words
        doc: More arguments for torchrun itself.

  job: &status
    summary: Show a job's status, or list all jobs
    description: &manages
      - Acts on a job of any engine, and sets the fact C(job_result).
      - Every value may be given as text, which the role converts and checks. An empty one means the default.
    variables:
      job_name:
        doc: The job's name.
        when_unset: list all
      job_state_dir: &state_dir
        doc: The same folder as at the launch.
      job_result_file: {}
      status_limit:
        type: whole
        range: [1]
        doc: How many ended jobs each node lists, newest first.
        default: 50

  job.status: *status

  job.logs:
    summary: Show the end of a job's logs, or fetch them
    description: *manages
    variables:
      job_name: &named
        doc: The job's name.
      job_state_dir: *state_dir
      job_result_file: {}
      logs_host:
        type: text
        list: true
        doc: Only these hosts.
      logs_rank:
        type: whole
        doc: Only this rank.
      logs_attempt:
        type: whole
        range: [1]
        doc: This attempt.
        when_unset: the latest is shown, and all are fetched
      logs_lines:
        type: whole
        range: [1]
        doc: How many lines of each log.
        default: 40
      logs_times:
        type: flag
        doc: Show before each line when it was written, in UTC by its node's clock.
        default: false
      logs_dest:
        type: text
        doc: A folder on the controller to fetch the whole logs into.

  job.report:
    summary: Write a job's report as one HTML file
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      report_file:
        type: text
        doc: A file or folder on the controller.
        when_unset: C(NAME-report.html) in the current folder
      report_to_node:
        type: flag
        doc: >-
          Put the report in the job's output folder on its master, and on the controller only if C(report_file) is set.
        default: false
      report_pattern:
        type: number_pattern
        doc: A regular expression with a group around the number to draw, and optionally one named C(step).
        when_unset: the training loss
      report_compare:
        type: launch
        list: true
        doc: Compare these, each as V(NAME) or as V(NAME:N) for launch N, in place of a report on one job.

  job.diagnose:
    summary: Say whether a running job is hung or slow, which rank is the cause, and where each rank is
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}

  job.exec:
    summary: Run a command on a job's nodes, in its folder, environment and container
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      exec_command:
        type: words
        doc: A list, or text that is split into words as a shell would but never run by one. It may have placeholders.
      exec_host:
        type: text
        list: true
        doc: Only these nodes.
        when_unset: all of the job's
      exec_timeout:
        type: seconds
        range: [1]
        doc: Seconds after which the command is ended.
        when_unset: 600, but no limit where C(muster exec) shows one node's output as it comes
      job_force:
        doc: Enter another owner's job.
      job_owner: &asker
        doc: Who is asking.
        when_unset: the AWX user, else the user on the controller

  job.nodes:
    summary: Show each node's jobs and GPUs, and who holds them
    description:
      - Sets the fact C(job_result), which has the key C(nodes) alone.
    variables:
      job_state_dir: *state_dir
      job_result_file: {}

  job.ls:
    summary: List what a job has written
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      ls_path:
        type: text
        doc: A file or folder in the job's output folder or working folder.
        when_unset: the top of both
      ls_earlier:
        type: flag
        doc: &earlier Take the files that C(job_fresh) or a clean has put aside, in a folder for each time.
        default: false

  job.du:
    summary: Show the disk use of each job and node
    description:
      - Sets the fact C(job_result), which has the keys C(jobs) and C(nodes) alone.
    variables:
      job_name:
        doc: The job's name.
        when_unset: all jobs
      job_state_dir: *state_dir
      job_result_file: {}

  job.fetch:
    summary: Copy what a job has written to the controller
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      fetch_path:
        type: text
        doc: A file or folder in the job's output folder or working folder.
        when_unset: all of both
      fetch_earlier:
        type: flag
        doc: *earlier
        default: false
      fetch_dest:
        type: text
        doc: The folder on the controller that gets the files.
        when_unset: C(NAME-output) in the current folder

  job.wait:
    summary: Follow a job to its end, and fail unless it succeeded
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      wait_timeout:
        type: seconds
        doc: Seconds after which the play fails and leaves the job running.
        when_unset: no limit

  job.stop:
    summary: Stop a job for good
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      job_force:
        doc: Stop another owner's job, and accept members that cannot be confirmed.
      job_owner: *asker

  job.clean:
    summary: Remove an ended job's records, logs and snapshot
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      job_force:
        doc: Remove another owner's job, and pass over members that cannot be reached.
      job_owner: *asker
      clean_state:
        type: choice
        list: true
        choices: [succeeded, failed, stopped, lost]
        doc: >-
          Clean all your jobs in these states, of V(succeeded), V(failed), V(stopped) and V(lost); this needs no
          C(job_name).
      clean_older_than:
        type: seconds
        doc: Clean all your jobs that ended this long ago, such as V(7d); this needs no C(job_name).
      clean_output:
        type: flag
        doc: >-
          Also delete all that the job wrote, and its earlier files. A folder that C(job_output_dir) names without
          C(@{MUSTER_JOB}) stays.
        default: false
      clean_pycache:
        type: flag
        doc: Also remove the bytecode folder; this needs no C(job_name).
        default: false
      pycache_dir: {}

  job.heal:
    summary: Start a lost or failed job again, with spares for dead nodes
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      heal_max:
        type: whole
        doc: How often one launch may be healed. The heals that a job makes by itself do not count.
        default: 3
      heal_allow:
        type: text
        list: true
        doc: Hosts that were put out for a fault of their own, and that may now come back.
      job_secret_env:
        doc: The job's secrets, again.
      job_env_file:
        doc: Files with the job's secrets.
      job_force:
        doc: Replace the master without a majority of the members, and go ahead despite GPUs in use.
      job_queue:
        doc: Wait for GPUs that another job has taken meanwhile.
      job_wait:
        doc: Follow the healed job to its end.

  job.rerun:
    summary: Launch again the code, command and settings of an earlier launch
    description: *manages
    variables:
      job_name: *named
      job_state_dir: *state_dir
      job_result_file: {}
      rerun_launch:
        type: whole
        range: [1]
        doc: The number of the launch. The first of a name is V(1).
        when_unset: the last
      rerun_name:
        type: job_name
        doc: A name for the new job, which then leaves the old one as it is.
        when_unset: the same name
      rerun_fresh:
        type: flag
        doc: Move what earlier launches of that name wrote aside, so that the job does not resume from it.
        default: true
      job_secret_env:
        doc: The launch's secrets, again.
      job_env_file:
        doc: Files with the launch's secrets.
      job_replace:
        doc: Stop a job of that name that runs.
      job_queue:
        doc: Wait for GPUs, also if the launch did not.
      job_force:
        doc: Go ahead despite GPUs in use, or a job of another owner.
      job_wait:
        doc: Follow the job to its end.

  mpirun:
    summary: Launch a detached, supervised Open MPI job
    description:
      - Checks the play's hosts, starts C(mpirun) on the first, and sets the fact C(job_result).
      - It takes the C(job_) variables of the role C(muster.train.torchrun), less C(job_launcher).
    variables:
      job_command:
        doc: What each rank runs, without C(mpirun) in front.
        when_unset: the bundled all-to-all, which needs mpi4py
      mpirun_args:
        type: words
        doc: >-
          More options for C(mpirun). They replace the defaults C(--map-by slot) and C(--bind-to none) by naming them.
      mpi_ssh_port:
        type: whole
        range: [1, 65535]
        doc: The port at which the master reaches this host's sshd.
        when_unset: the one at which Ansible arrived
      mpi_ssh_authorized_keys:
        type: text
        doc: The file in which this host admits the job's key.
        default: ~/.ssh/authorized_keys

  mpi_ssh:
    summary: A key with which the master of one MPI job reaches its workers
    description:
      - For an C(mpirun) that is started by hand on the play's first host. The role C(muster.train.mpirun) needs none.
      - It follows C(job_name), C(job_network), C(job_state_dir), C(mpi_ssh_port) and C(mpi_ssh_authorized_keys).
      - C(mpi_ssh_result) has the C(agent) that takes the place of C(ssh), and the hosts' C(addresses).
    variables:
      mpi_ssh_state:
        type: choice
        choices: [present, absent]
        doc: V(present), or V(absent) to remove the key.
        default: present
      mpi_ssh_lifetime:
        type: seconds
        range: [1]
        doc: >-
          Seconds after which the workers refuse the key, should nothing remove it. A run in the second half renews it.
        default: 12h

  shuffle_bench:
    summary: Run the shuffle benchmark over each transport, and compare
    description:
      - Follows each run to its end, and sets the fact C(job_result), whose C(comparison) has a row for each.
      - It takes the variables of the roles C(muster.train.mpirun), C(muster.train.binder) and
        C(muster.train.efa_nv_peermem), and C(tcp_tuning_buffer_max) and C(tcp_tuning_sysctls).
    variables:
      shuffle_conda_env:
        type: text
        doc: >-
          The conda environment with C(libcudf_streaming_bench_shuffle) and Open MPI: a prefix, or a name under
          C(~/miniforge3/envs).
        when_unset: none, and the bundled mpi4py shuffle runs
      shuffle_transports:
        type: transports
        doc: >-
          The runs, in order: V(auto), which is UCX's own choice, V(tcp) and V(tcp_tuned).
        when_unset: all three
      shuffle_args:
        type: words
        doc: The benchmark's arguments. C(-C ucxx) is added unless they have C(-C).
        when_unset: C(-w 3 -r 10 -g -s -x -n 268435456 -p 20 -o 8), and none for the bundled shuffle
      shuffle_progress_mode:
        type: text
        doc: C(RAPIDSMPF_UCXX_PROGRESS_MODE).
        default: thread-polling
      shuffle_transport_env:
        type: environment_by_transport
        doc: Variables for one transport's run alone, as a mapping from the transport. They win over C(job_env).
      binder_enabled:
        doc: Deploy the binder, and run each rank under it.
        when_unset: V(true)

  trials:
    summary: Run a series of benchmark trials in a container on each host, and score it
    description:
      - Checks the play's hosts, starts a detached series on each, and sets the fact C(job_result).
      - It takes the C(job_) variables of the C(muster.train.torchrun) role, less C(job_max_restarts) and
        C(job_done_file). Those whose meaning differs are listed here.
    variables:
      job_image:
        doc: The image in which the trials run. It must be given.
      job_launcher:
        doc: V(torchrun), standalone; or V(node), the command as it is, for a script that starts its own processes.
      job_output_dir:
        doc: The results folder. It gets each trial's log, and is also mounted at C(/results).
        when_unset: C(~/muster-output/NAME)
      job_procs_per_node:
        doc: Processes in each trial.
        when_unset: the config's C(DGXNGPU), else one for each GPU
      trials_count:
        type: whole
        range: [1, 1000]
        doc: How many trials each host runs.
        default: 5
      trials_config:
        type: text
        doc: >-
          The path on the nodes of an MLPerf C(config_*.sh). Bash evaluates it with C(job_env) set, and what it exports
          reaches the trials.
        when_unset: none
      trials_benchmark:
        type: job_name
        doc: The benchmark's name, with which the logs' names start.
        default: ssd
      trials_clear_caches:
        type: flag
        doc: Drop the host's page cache before each trial with C(sudo -n), and log MLPerf's event for it.
        default: true
      trials_data_dir:
        type: mountable
        doc: A folder on the nodes, mounted at C(/datasets/open-images-v6).
        when_unset: none
      trials_backbone_dir:
        type: mountable
        doc: >-
          A folder on the nodes with torch's downloaded models. It is mounted at C(/root/.cache/torch) and where
          C(TORCH_HOME) points.
        when_unset: none
      logs_dest:
        doc: With C(job_wait), a folder on the controller to which the logs are fetched, laid out for C(mlperf-logging).
        when_unset: they stay on the nodes

  sbatch:
    summary: Submit a Slurm job that requeues itself
    description:
      - Submits on the play's first host, a login node, and sets the fact C(job_result).
      - It also takes the variables of the C(muster.train.torchrun) role. C(job_hosts) names the login node, and
        C(job_procs_per_node) defaults to the GPUs that the allocation has on each node.
    variables:
      sbatch_nodes:
        type: line
        doc: C(--nodes), a number or a range.
        when_unset: Slurm's, which is one node
      sbatch_partition:
        type: line
        doc: C(--partition).
      sbatch_account:
        type: line
        doc: C(--account).
      sbatch_qos:
        type: line
        doc: C(--qos).
      sbatch_time:
        type: time_limit
        doc: >-
          C(--time), the limit of each allocation, in any of sbatch's forms, such as V(12:00:00).
      sbatch_gpus_per_node:
        type: line
        doc: C(--gpus-per-node), such as V(8) or V(a100:4).
      sbatch_gres:
        type: line
        doc: C(--gres).
      sbatch_cpus_per_task:
        type: line
        doc: C(--cpus-per-task). There is one task on each node, and all its ranks share these CPUs.
        when_unset: the site's default for each GPU, else one for each rank
      sbatch_mem:
        type: line
        doc: C(--mem).
      sbatch_constraint:
        type: line
        doc: C(--constraint).
      sbatch_reservation:
        type: line
        doc: C(--reservation).
      sbatch_nodelist:
        type: line
        doc: C(--nodelist).
      sbatch_exclude:
        type: node_list
        doc: C(--exclude), as Slurm's host list or a list of names.
      sbatch_exclusive:
        type: exclusive
        doc: >-
          C(--exclusive): V(true), V(false), V(user), V(mcs) or V(topo).
        default: false
      sbatch_dependency:
        type: dependency
        doc: C(--dependency).
      sbatch_signal:
        type: warning_signal
        doc: The signal that warns the ranks, and the seconds before the time limit, as C(SIGNAL@SECONDS).
        when_unset: V(USR1), 300 seconds or a quarter of C(sbatch_time) before, whichever is less
      sbatch_requeue:
        type: flag
        doc: Continue the job by requeueing it. With V(false), a chain of dependent jobs continues it.
        default: true
      sbatch_max_requeues:
        type: whole
        doc: How often the job goes on after a warning, a preemption, a lost node, or exit code 124 or 143.
        default: 50
      sbatch_exclude_after:
        type: whole
        doc: A node that has caused this many failures is excluded from later attempts. V(0) excludes none.
        default: 2
      sbatch_args:
        type: slurm_options
        doc: More options for sbatch, such as C(--mail-type=END --switches=1). Each becomes a directive.
      sbatch_srun_args:
        type: slurm_options
        doc: More options for srun.
      sbatch_python:
        type: line
        doc: Python 3.8 or later on the compute nodes, for the supervision.
        when_unset: the path of the login node's
      sbatch_check:
        type: flag
        doc: Run C(job_setup) and look for venv, image and command on the login node before submitting.
        default: true

  sbatch.folds:
    summary: Submit a Slurm job for each cross-validation fold
    description:
      - Takes the variables of C(main) too. Folds that wait, run or have succeeded are left as they are.
    variables:
      folds_list:
        type: folds
        doc: The folds, as a list of names, numbers and ranges like V(0-9). Each job sees its own as C(MUSTER_FOLD).
      folds_parallel:
        type: whole
        range: [1, 500]
        doc: How many folds run at a time.
        when_unset: all
      folds_require:
        type: paths
        doc: >-
          Paths that must exist for every fold, or nothing is submitted. Relative ones start at the working directory.

  stage:
    summary: Mirror a data set to node-local scratch
    description:
      - Stages on the play's hosts now, and leaves C(stage_result) with the C(path) to read.
      - A job of any engine that has these variables stages by itself before each attempt, and gives its ranks that path
        as C(MUSTER_DATA).
    variables:
      stage_source:
        type: text
        doc: The data set's folder on the shared filesystem.
      stage_dir:
        type: text
        doc: A folder on each node's own disk. The copies go into C(muster-stage-UID) there.
        default: /var/tmp
      stage_keep_free:
        type: size
        doc: The room to leave on that disk, in bytes or like V(50G).
        default: 1G

  preflight:
    summary: Check the nodes of a job without changing them
    description:
      - Prints one table with the odd node marked, sets the fact C(job_result), and fails if there is a problem.
      - It looks at the nodes as a launch with the same C(job_) variables would meet them.
      - Every value may be given as text, which the role converts and checks. An empty one means the default.
    variables:
      preflight_all_reduce:
        type: flag
        doc: Also run a real all-reduce with the job's torch, and narrow a failure or slowness to a node.
        default: false
      preflight_all_reduce_mb:
        type: whole
        range: [1, 16384]
        doc: The size of the all-reduce in MiB.
        when_unset: V(256) on GPUs and V(16) without
      preflight_all_reduce_timeout:
        type: seconds
        range: [1]
        doc: Seconds for each round of the all-reduce. There are five rounds at most.
        default: 60
      preflight_slow_percent:
        type: whole
        range: [0, 100]
        doc: A group is slow below this percentage of the others' bandwidth; V(0) calls none slow.
        default: 50
      preflight_connect_timeout:
        type: seconds
        range: [0.1]
        doc: Seconds to wait for a connection between two nodes.
        default: 3
      preflight_max_skew:
        type: seconds
        doc: Seconds by which a clock may differ without a warning.
        default: 1
      preflight_ignore:
        type: choice
        list: true
        choices:
          [setup, command, python, torch, cuda, driver, nccl, mpi, gpus, gpus_in_use, rdma, peer_memory, locked_memory,
           open_files, shared_memory, disk, clock, network, connections, all_reduce]
        doc: Checks whose problems are only warnings, such as V(torch) or V(rdma).
        when_unset: none
      job_force:
        doc: GPUs in use are only a warning, and take part in the all-reduce.
      job_result_file: {}
