---
# MLPerf Training's single-stage detector on Open Images: five scored trials on each host, in the benchmark's own image.
#
#   ansible-playbook playbooks/trials.yml -i inventories/cluster --limit node1 -e @examples/jobs/mlperf-ssd.yml
#
# To wait for the score and fetch the logs, add: -e job_wait=true -e logs_dest=results
job_name: ssd
job_image: mlperf-nvidia:single_stage_detector-pytorch
job_command: ./run_and_time.sh  # in the image's own working directory
# NVIDIA's run_and_time.sh is one rank. MLCommons' reference script calls torchrun itself, and needs this line:
# job_launcher: node
job_output_dir: ~/ssd/results
trials_benchmark: ssd
trials_count: 5
trials_config: ~/ssd/config_DGXA100_001x08x032.sh
trials_data_dir: /raid/datasets/openimages/open-images-v6
trials_backbone_dir: ~/ssd/torch-home

# These override the config's defaults.
job_env:
  NUMEPOCHS: 6
