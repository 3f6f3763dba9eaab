---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Launch a detached, supervised torchrun job
    description:
      - >-
        Checks the play's hosts, starts the first as the master, then the workers, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          Letters, digits, C(.), C(_) and C(-), 64 at most. Default: the playbook's name; for the command, that of the
          working directory.
      job_hosts:
        type: raw
        description: >-
          The job's nodes, as an Ansible host pattern in an extra variable. The first is the master. Default: the groups
          C(master) and C(workers), or all hosts of an inventory without the collection's groups.
      job_command:
        type: raw
        description: >-
          A list, or text that is split into words as a shell would but never run by one: C(train.py --lr 3e-4), C(-m
          pkg.train), or any executable. Default: the bundled example.
      job_args:
        type: raw
        description: >-
          More words, appended to the command.
      job_launcher:
        type: raw
        description: >-
          V(torchrun); V(direct), the ranks with torchrun's variables but without torchrun; or V(node), the command once
          on each node. A command that begins with C(torchrun), C(accelerate launch) or C(deepspeed) gets V(node).
          Default: V(torchrun).
      job_preload:
        type: raw
        description: >-
          Python modules to import once on each node, such as V(torch). The ranks then start and restart as forks of
          that process.
      job_source:
        type: raw
        description: >-
          A file or folder on the controller, shipped to every node as the job's snapshot, less the untracked files that
          git ignores.
      job_source_exclude:
        type: raw
        description: >-
          More C(.gitignore) patterns, for what is not shipped.
      job_workdir:
        type: raw
        description: >-
          The working directory on the nodes. Default: the snapshot, else the image's own, else the home.
      job_output_dir:
        type: raw
        description: >-
          Where checkpoints go. It is made on every node. A new job of the same name resumes from a folder that you
          name, also after a clean. Default: C(~/muster-output/NAME).
      job_venv:
        type: raw
        description: >-
          A venv or conda prefix on the nodes, activated for the job.
      job_setup:
        type: raw
        description: >-
          Lines that a login bash runs on each node, once for the check and once for the start. Their exports, limits,
          umask and folder hold for the ranks, and one that fails stops the launch.
      job_teardown:
        type: raw
        description: >-
          Lines that bash runs on each node after the job, however it ended, in the job's environment.
      job_teardown_timeout:
        type: raw
        description: >-
          Seconds after which C(job_teardown) is killed. Default: V(300).
      job_env:
        type: raw
        description: >-
          Environment variables for the ranks, as a mapping.
      job_env_file:
        type: raw
        description: >-
          Files on the controller with lines C(NAME=value), which python-dotenv reads. C(job_env) wins. Credentials in
          them become secrets, and the files are not shipped.
      job_cluster_env:
        type: raw
        description: >-
          The cluster's own environment variables, for the inventory. A job's C(job_env) adds to them, and wins where
          both have a name.
      job_secret_env:
        type: raw
        description: >-
          Like C(job_env), but the values go into no command line, record or result, and are masked in logs.
      job_env_profiles:
        type: raw
        description: >-
          Named sets of variables: V(infiniband), V(efa), V(ucx_tcp), V(ucx_tcp_tuned), V(nccl_sockets), V(debug).
          C(job_env) wins.
      infiniband_adapter:
        type: raw
        description: >-
          This host's C(NCCL_IB_HCA) under the V(infiniband) profile. Default: every adapter.
      infiniband_interface:
        type: raw
        description: >-
          This host's socket interface for NCCL and gloo under the V(infiniband) profile. Default: that of
          C(job_network).
      job_procs_per_node:
        type: raw
        description: >-
          Ranks on this host, or V(auto): one for each GPU, and 1 where there is none. Default: V(auto).
      job_gpus:
        type: raw
        description: >-
          V(all), V(none), or a list of GPU indexes or UUIDs. Default: V(all).
      job_nodes:
        type: raw
        description: >-
          How many of its hosts the job needs. It gets any that fit, and does without those that are down. Default: all.
      job_gpus_per_node:
        type: raw
        description: >-
          How many GPUs the job needs on each node. It gets any of C(job_gpus) that are free. Default: all of
          C(job_gpus).
      job_gpu_ignore:
        type: raw
        description: >-
          More names of programs that do not make a GPU taken, such as a monitor. Remote desktops and an MPS server are
          known already. Default: none.
      job_queue:
        type: raw
        description: >-
          Wait as V(pending) for GPUs that are taken. The nodes start the job later, with no controller. Default:
          V(false).
      job_after:
        type: raw
        description: >-
          The names of jobs that must succeed first. The job waits for them, and then for its GPUs.
      job_sweep:
        type: raw
        description: >-
          Names with lists of values, for a run with each combination; or a list of such settings. C(@{lr}) is a run's
          value of C(lr), as written.
      job_sweep_parallel:
        type: raw
        description: >-
          How many runs of the sweep may run at a time. Default: all that fit.
      job_network:
        type: raw
        description: >-
          The subnet or interface for the job's traffic. Default: a subnet that all nodes share, preferably the one that
          SSH arrives on.
      job_port:
        type: raw
        description: >-
          The rendezvous port on the master. Default: a free one from 20000 to 29999.
      job_link_port:
        type: raw
        description: >-
          The port of the keepers' link on the master. Default: a free one from 20000 to 29999.
      job_image:
        type: raw
        description: >-
          The image to run in: a name for Docker; a SIF, sandbox or URI for Apptainer. The command, the working
          directory and the venv are then paths inside it. Default: none.
      job_image_archive:
        type: raw
        description: >-
          A file on the nodes, written by C(docker save), from which Docker loads the image if it is missing. Default: a
          missing image is pulled.
      job_runtime:
        type: raw
        description: >-
          V(docker) or V(apptainer). Default: V(apptainer) for a path, a C(.sif) or a URI, and else V(docker).
      job_mounts:
        type: raw
        description: >-
          What the container sees of the node besides the snapshot and the output folder, each as C(src:dst) or
          C(src:dst:ro).
      job_runtime_args:
        type: raw
        description: >-
          More arguments for C(docker run) or C(apptainer exec). One that names a default option replaces it.
      job_ulimits:
        type: raw
        description: >-
          Limits by name, each a number in bytes or items, V(unlimited), V(max) or C(SOFT:HARD). They replace the whole
          default set. Default: C(memlock) at V(max); in Docker, no limit on C(memlock) and 64 MiB of C(stack).
      job_wait:
        type: raw
        description: >-
          Follow the job to its end, and fail unless it succeeded. Default: V(false).
      job_replace:
        type: raw
        description: >-
          V(true): check and ship the new job, then stop the one of this name and start anew. V(if_changed): do so only
          if its settings or source differ. Default: V(false).
      job_fresh:
        type: raw
        description: >-
          Move what earlier launches wrote aside, and start from nothing. Restarts and heals still resume. With
          C(job_replace=if_changed), only a changed job starts afresh. Default: V(false).
      job_force:
        type: raw
        description: >-
          Go ahead despite GPUs in use, another owner's job, or members that cannot be confirmed. Default: V(false).
      job_owner:
        type: raw
        description: >-
          Who owns the job. Default: the AWX user, else the user on the controller.
      job_start_timeout:
        type: raw
        description: >-
          Seconds for C(job_setup), for the next node to join, and for the ranks to start. Default: V(120).
      job_time_limit:
        type: raw
        description: >-
          Stop the job gracefully once it has run this long, such as V(8h). Restarts, heals and Slurm's allocations add
          up, and waiting in a queue does not count. Default: no limit.
      job_stop_grace:
        type: raw
        description: >-
          Seconds from TERM to KILL. Default: V(30).
      job_lease:
        type: raw
        description: >-
          Seconds that a node may be cut off before the gang ends. Default: V(60).
      job_max_restarts:
        type: raw
        description: >-
          How often the whole gang starts again after a failure. Default: V(0).
      job_resume_args:
        type: raw
        description: >-
          Words that are appended to the command when there is a whole checkpoint, such as C(--resume_from_checkpoint
          @{MUSTER_CHECKPOINT}).
      job_checkpoints:
        type: raw
        description: >-
          Patterns for the job's checkpoints, from the output folder or the working directory, or V(none). Default:
          those of the usual frameworks, in the output folder and the snapshot.
      job_checkpoint_copies:
        type: raw
        description: >-
          How many other nodes keep a copy of each node's part of a checkpoint, where its folder is not shared. Default:
          V(1) with C(job_self_heal), else V(0).
      job_self_heal:
        type: raw
        description: >-
          The nodes replace a lost or faulty member with a host of the C(spares) group, the master too. No controller
          takes part. It has no effect under Slurm. Default: V(false).
      job_min_nodes:
        type: raw
        description: >-
          With C(job_self_heal) and no spare left, go on with as few nodes as this, and grow back when C(heal) offers
          one. Default: the least of C(job_node_counts), else the full size.
      job_node_counts:
        type: raw
        description: >-
          The numbers of nodes to which a job with C(job_self_heal) may shrink, such as V([2, 4]). Default: any from
          C(job_min_nodes) up.
      job_max_heals:
        type: raw
        description: >-
          How often a job with C(job_self_heal) may heal itself or grow, and a sweep's run may start again. Default:
          V(20).
      job_standby_port:
        type: raw
        description: >-
          The port on which each node's agent listens, with C(job_self_heal). Default: a free one from 20000 to 29999.
      job_no_retry_codes:
        type: raw
        description: >-
          Exit codes after which the job is neither restarted nor healed.
      job_done_file:
        type: raw
        description: >-
          A file that the job writes on the master when it is done. Exit 0 without it starts another attempt. A file
          from before the launch does not count.
      job_max_continuations:
        type: raw
        description: >-
          How many times the job may start again because it exited with 0 without its done file. Default: V(100).
      job_fatal_patterns:
        type: raw
        description: >-
          Regular expressions. A line of output that matches one ends the job with no restart.
      job_stall_timeout:
        type: raw
        description: >-
          Seconds without progress on any node after which the attempt is ended. Default: no limit.
      job_stall_startup_timeout:
        type: raw
        description: >-
          Like C(job_stall_timeout), but for the time before an attempt's first progress. Default: C(job_stall_timeout).
      job_progress_pattern:
        type: raw
        description: >-
          A regular expression. Only lines that match it count as progress. Default: any output, or a collective that
          advances.
      job_progress_file:
        type: raw
        description: >-
          A file whose changes count as progress, in place of output and collectives.
      job_on_event:
        type: raw
        description: >-
          A command that is run on the master at each restart and self-heal, when a restart starts over, and at the end.
          It gets the result as JSON on its input.
      job_on_event_health:
        type: raw
        description: >-
          Run C(job_on_event) also when the job is found hung or slow, and when it has recovered. Default: V(false).
      job_on_event_checkpoint:
        type: raw
        description: >-
          Run C(job_on_event) also when a new checkpoint is whole, with its path in C(MUSTER_CHECKPOINT). Default:
          V(false).
      job_watch_ranks:
        type: raw
        description: >-
          Run a thread in each Python rank that shows where it is, so that a hung or slow rank can be named. Breakpoints
          and the stack of a segfault need it too, and so does a script under torchrun that holds a rendezvous on a port
          of its own. Default: V(true).
      job_breakpoint_timeout:
        type: raw
        description: >-
          Seconds that a rank at a breakpoint waits for a debugger's next command. Then the job fails for good. Default:
          V(1800).
      job_on_event_timeout:
        type: raw
        description: >-
          Seconds after which the C(job_on_event) command is killed. Default: V(30).
      job_state_dir:
        type: raw
        description: >-
          Where the nodes keep records, logs and snapshots. Default: C(muster/) in the user's XDG state directory.
      job_log_dir:
        type: raw
        description: >-
          Another place on the nodes for the logs.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      pycache_enabled:
        type: raw
        description: >-
          Have the ranks keep Python's bytecode in a node-local folder. Default: V(false).
      pycache_dir:
        type: raw
        description: >-
          The node-local folder for Python's bytecode. Default: C(/var/tmp/muster-pycache-UID).
      binder_enabled:
        type: raw
        description: >-
          Run each rank under the binder, which gives it a GPU, and the cores and memory near that. Default: V(false).
      binder_path:
        type: raw
        description: >-
          The binder on the nodes. Default: V(~/.local/share/muster/binder.sh).
      binder_nic:
        type: raw
        description: >-
          Have the binder choose the nearest network adapter too. Default: V(false).
      torchrun_rendezvous:
        type: raw
        description: >-
          V(static) or V(c10d). With V(c10d), torchrun decides the ranks, and the result reports them. Default:
          V(static).
      torchrun_rendezvous_id:
        type: raw
        description: >-
          The rendezvous id. Default: the job's name.
      torchrun_args:
        type: raw
        description: >-
          More arguments for torchrun itself.
