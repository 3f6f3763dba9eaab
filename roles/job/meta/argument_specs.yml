---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Show a job's status, or list all jobs
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name. Default: list all.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      status_limit:
        type: raw
        description: >-
          How many ended jobs each node lists, newest first. Default: V(50).
  status:
    short_description: Show a job's status, or list all jobs
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name. Default: list all.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      status_limit:
        type: raw
        description: >-
          How many ended jobs each node lists, newest first. Default: V(50).
  logs:
    short_description: Show the end of a job's logs, or fetch them
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      logs_host:
        type: raw
        description: >-
          Only these hosts.
      logs_rank:
        type: raw
        description: >-
          Only this rank.
      logs_attempt:
        type: raw
        description: >-
          This attempt. Default: the latest is shown, and all are fetched.
      logs_lines:
        type: raw
        description: >-
          How many lines of each log. Default: V(40).
      logs_times:
        type: raw
        description: >-
          Show before each line when it was written, in UTC by its node's clock. Default: V(false).
      logs_dest:
        type: raw
        description: >-
          A folder on the controller to fetch the whole logs into.
  report:
    short_description: Write a job's report as one HTML file
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      report_file:
        type: raw
        description: >-
          A file or folder on the controller. Default: C(NAME-report.html) in the current folder.
      report_to_node:
        type: raw
        description: >-
          Put the report in the job's output folder on its master, and on the controller only if C(report_file) is set.
          Default: V(false).
      report_pattern:
        type: raw
        description: >-
          A regular expression with a group around the number to draw, and optionally one named C(step). Default: the
          training loss.
      report_compare:
        type: raw
        description: >-
          Compare these, each as V(NAME) or as V(NAME:N) for launch N, in place of a report on one job.
  diagnose:
    short_description: Say whether a running job is hung or slow, which rank is the cause, and where each rank is
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
  exec:
    short_description: Run a command on a job's nodes, in its folder, environment and container
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      exec_command:
        type: raw
        description: >-
          A list, or text that is split into words as a shell would but never run by one. It may have placeholders.
      exec_host:
        type: raw
        description: >-
          Only these nodes. Default: all of the job's.
      exec_timeout:
        type: raw
        description: >-
          Seconds after which the command is ended. Default: 600, but no limit where C(muster exec) shows one node's
          output as it comes.
      job_force:
        type: raw
        description: >-
          Enter another owner's job. Default: V(false).
      job_owner:
        type: raw
        description: >-
          Who is asking. Default: the AWX user, else the user on the controller.
  nodes:
    short_description: Show each node's jobs and GPUs, and who holds them
    description:
      - >-
        Sets the fact C(job_result), which has the key C(nodes) alone.
    options:
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
  ls:
    short_description: List what a job has written
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      ls_path:
        type: raw
        description: >-
          A file or folder in the job's output folder or working folder. Default: the top of both.
      ls_earlier:
        type: raw
        description: >-
          Take the files that C(job_fresh) or a clean has put aside, in a folder for each time. Default: V(false).
  du:
    short_description: Show the disk use of each job and node
    description:
      - >-
        Sets the fact C(job_result), which has the keys C(jobs) and C(nodes) alone.
    options:
      job_name:
        type: raw
        description: >-
          The job's name. Default: all jobs.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
  fetch:
    short_description: Copy what a job has written to the controller
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      fetch_path:
        type: raw
        description: >-
          A file or folder in the job's output folder or working folder. Default: all of both.
      fetch_earlier:
        type: raw
        description: >-
          Take the files that C(job_fresh) or a clean has put aside, in a folder for each time. Default: V(false).
      fetch_dest:
        type: raw
        description: >-
          The folder on the controller that gets the files. Default: C(NAME-output) in the current folder.
  wait:
    short_description: Follow a job to its end, and fail unless it succeeded
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      wait_timeout:
        type: raw
        description: >-
          Seconds after which the play fails and leaves the job running. Default: no limit.
  stop:
    short_description: Stop a job for good
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      job_force:
        type: raw
        description: >-
          Stop another owner's job, and accept members that cannot be confirmed. Default: V(false).
      job_owner:
        type: raw
        description: >-
          Who is asking. Default: the AWX user, else the user on the controller.
  clean:
    short_description: Remove an ended job's records, logs and snapshot
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      job_force:
        type: raw
        description: >-
          Remove another owner's job, and pass over members that cannot be reached. Default: V(false).
      job_owner:
        type: raw
        description: >-
          Who is asking. Default: the AWX user, else the user on the controller.
      clean_state:
        type: raw
        description: >-
          Clean all your jobs in these states, of V(succeeded), V(failed), V(stopped) and V(lost); this needs no
          C(job_name).
      clean_older_than:
        type: raw
        description: >-
          Clean all your jobs that ended this long ago, such as V(7d); this needs no C(job_name).
      clean_output:
        type: raw
        description: >-
          Also delete all that the job wrote, and its earlier files. A folder that C(job_output_dir) names without
          C(@{MUSTER_JOB}) stays. Default: V(false).
      clean_pycache:
        type: raw
        description: >-
          Also remove the bytecode folder; this needs no C(job_name). Default: V(false).
      pycache_dir:
        type: raw
        description: >-
          The node-local folder for Python's bytecode. Default: C(/var/tmp/muster-pycache-UID).
  heal:
    short_description: Start a lost or failed job again, with spares for dead nodes
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      heal_max:
        type: raw
        description: >-
          How often one launch may be healed. The heals that a job makes by itself do not count. Default: V(3).
      heal_allow:
        type: raw
        description: >-
          Hosts that were put out for a fault of their own, and that may now come back.
      job_secret_env:
        type: raw
        description: >-
          The job's secrets, again.
      job_env_file:
        type: raw
        description: >-
          Files with the job's secrets.
      job_force:
        type: raw
        description: >-
          Replace the master without a majority of the members, and go ahead despite GPUs in use. Default: V(false).
      job_queue:
        type: raw
        description: >-
          Wait for GPUs that another job has taken meanwhile. Default: V(false).
      job_wait:
        type: raw
        description: >-
          Follow the healed job to its end. Default: V(false).
  rerun:
    short_description: Launch again the code, command and settings of an earlier launch
    description:
      - >-
        Acts on a job of any engine, and sets the fact C(job_result).
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      job_name:
        type: raw
        description: >-
          The job's name.
      job_state_dir:
        type: raw
        description: >-
          The same folder as at the launch.
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
      rerun_launch:
        type: raw
        description: >-
          The number of the launch. The first of a name is V(1). Default: the last.
      rerun_name:
        type: raw
        description: >-
          A name for the new job, which then leaves the old one as it is. Default: the same name.
      rerun_fresh:
        type: raw
        description: >-
          Move what earlier launches of that name wrote aside, so that the job does not resume from it. Default:
          V(true).
      job_secret_env:
        type: raw
        description: >-
          The launch's secrets, again.
      job_env_file:
        type: raw
        description: >-
          Files with the launch's secrets.
      job_replace:
        type: raw
        description: >-
          Stop a job of that name that runs. Default: V(false).
      job_queue:
        type: raw
        description: >-
          Wait for GPUs, also if the launch did not. Default: V(false).
      job_force:
        type: raw
        description: >-
          Go ahead despite GPUs in use, or a job of another owner. Default: V(false).
      job_wait:
        type: raw
        description: >-
          Follow the job to its end. Default: V(false).
