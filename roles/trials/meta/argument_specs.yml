---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Run a series of benchmark trials in a container on each host, and score it
    description:
      - >-
        Checks the play's hosts, starts a detached series on each, and sets the fact C(job_result).
      - >-
        It takes the C(job_) variables of the C(muster.train.torchrun) role, less C(job_max_restarts) and
        C(job_done_file). Those whose meaning differs are listed here.
    options:
      job_image:
        type: raw
        description: >-
          The image in which the trials run. It must be given.
      job_launcher:
        type: raw
        description: >-
          V(torchrun), standalone; or V(node), the command as it is, for a script that starts its own processes.
          Default: V(torchrun).
      job_output_dir:
        type: raw
        description: >-
          The results folder. It gets each trial's log, and is also mounted at C(/results). Default:
          C(~/muster-output/NAME).
      job_procs_per_node:
        type: raw
        description: >-
          Processes in each trial. Default: the config's C(DGXNGPU), else one for each GPU.
      trials_count:
        type: raw
        description: >-
          How many trials each host runs. Default: V(5).
      trials_config:
        type: raw
        description: >-
          The path on the nodes of an MLPerf C(config_*.sh). Bash evaluates it with C(job_env) set, and what it exports
          reaches the trials. Default: none.
      trials_benchmark:
        type: raw
        description: >-
          The benchmark's name, with which the logs' names start. Default: V(ssd).
      trials_clear_caches:
        type: raw
        description: >-
          Drop the host's page cache before each trial with C(sudo -n), and log MLPerf's event for it. Default: V(true).
      trials_data_dir:
        type: raw
        description: >-
          A folder on the nodes, mounted at C(/datasets/open-images-v6). Default: none.
      trials_backbone_dir:
        type: raw
        description: >-
          A folder on the nodes with torch's downloaded models. It is mounted at C(/root/.cache/torch) and where
          C(TORCH_HOME) points. Default: none.
      logs_dest:
        type: raw
        description: >-
          With C(job_wait), a folder on the controller to which the logs are fetched, laid out for C(mlperf-logging).
          Default: they stay on the nodes.
