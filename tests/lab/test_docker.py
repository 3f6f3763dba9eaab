"""What is special to Docker. test_containers.py has what holds in every runtime."""

import json

from tools.lab.images import MOUNTS
from tools.lab.job import PROGRAMS
from tools.lab.waiting import until


def test_a_container_is_set_up_for_training_and_outlives_neither_its_keeper_nor_its_guardian(make_job, docker):
    job = make_job(2, job_launcher="direct", job_procs_per_node=2, **docker.settings)
    first, second = job.nodes
    first.run('docker run -d --name bystander --net host -v /usr:/usr --entrypoint sleep "$1" 999', docker.image)
    job.launch(["puppet.py", "*/* daemonise"], job_secret_env={"TOKEN": "open sesame"}).succeeds()

    (name,) = docker.containers(second)
    described = second.run('docker inspect "$1"', name)
    config = json.loads(described)[0]["HostConfig"]
    assert [config[key] for key in ("Init", "NetworkMode", "UTSMode", "IpcMode")] == [True, "host", "host", "host"]
    assert "seccomp=unconfined" in config["SecurityOpt"]
    assert config["Ulimits"] == [{"Name": "stack", "Soft": 67108864, "Hard": 67108864}]
    assert "sesame" not in described + second.run("ps -eww -o args")

    record = job.record(second)
    second.signal("KILL", record["guardian"]["pid"], record["keeper"]["pid"])
    first.signal("KILL", job.record(first)["keeper"]["pid"])
    until(lambda: docker.containers(first, second) == ["bystander"])
    until(lambda: [process.command for process in job.processes()] == [])


def test_the_images_own_folder_and_variables_hold_and_root_can_be_asked_for(make_job, docker):
    job = make_job(2, host_vars={"node2": {"job_runtime_args": "-u root --ipc private"}}, **docker.settings)
    script = 'echo "$PWD $FROM_IMAGE $(id -u)"; touch ~/cache "$MUSTER_OUTPUT/$RANK" "/done/done-$RANK"'
    play = job.launch(
        ["sh", "-ec", script],
        job_source=None,
        job_launcher="direct",
        job_mounts=[*MOUNTS, "@{MUSTER_OUTPUT}:/done"],
        job_done_file="/done/done-0",
        job_wait=True,
    ).succeeds()

    assert [job.log(node) for node in job.nodes] == ["[rank 0] /work yes 2001\n", "[rank 1] /work yes 0\n"]
    assert job.nodes[0].run('cd "$1"; stat -c %U 0 1', job.output_dir).split() == ["trainer", "root"]
    assert play.result["attempt"] == 1
    job.play("clean").succeeds()


def test_a_missing_image_is_pulled_or_loaded_and_images_that_differ_are_refused(make_job, docker):
    job = make_job(2, job_launcher="direct", **docker.settings)
    first, second = job.nodes
    first.write(f"/tmp/{job.name}.py", (PROGRAMS / "registry.py").read_text())
    first.run('setsid python3 "$1.py" "$2" >"$1.port" 2>/dev/null &', f"/tmp/{job.name}", docker.archive)
    registry = "127.0.0.1:" + until(lambda: first.read(f"/tmp/{job.name}.port")).strip()
    image, archive = f"{registry}/{job.name}", f"/tmp/{job.name}.tar"
    docker.build(second, image)
    second.run('docker save "$1" >"$2" && docker rmi "$1"', image, archive)
    archives = f"{{{{ '{archive}' if inventory_hostname == 'node2' else '' }}}}"

    job.launch("report.py", "--check", job_image=image, job_image_archive=archives).succeeds("would be fetched")
    assert not first.run('docker images -q "$1"', image)
    job.launch("report.py", job_image=image, job_image_archive=archives).fails("is not the same there as on node1")
    assert job.reports() == []
    second.run('docker tag "$1" "$2"', docker.image, image)
    job.launch("report.py", job_image=image, job_wait=True).succeeds()
    assert [report["in_image"] for report in job.reports()] == [True, True]
    job.launch("report.py", "--limit=node1", job_image=f"{registry}/missing").fails("is missing and cannot be pulled")


def test_no_engine_no_right_to_it_and_a_missing_mount_or_program_are_refused_before_anything_starts(make_job, docker):
    host_vars = {
        "node1": {"job_mounts": ["/shared/no such folder:/data"]},
        "node2": {"ansible_user": "roamer"},
        "node4": {"job_setup": "mkdir -p /tmp/empty; PATH=/tmp/empty"},
    }
    job = make_job(4, job_image=docker.image, job_venv="", host_vars=host_vars)
    job.launch("report.py", job_output_dir=None).fails(
        "node1: /shared/no such folder, to be mounted at /data, was not found",
        "node2: this user may not use the Docker engine",
        "node3: the Docker engine does not answer",
        "node4: docker was not found",
    )
    assert not job.nodes[0].exists("/shared/no such folder")

    setup = 'PATH="$MUSTER_SOURCE/stand_in:$PATH"'
    job = make_job(2, host_vars={"node2": {"job_setup": setup, "job_gpus": [1, 0]}}, **docker.settings)
    job.launch("/usr/bin/none").fails("node1: /usr/bin/none was not found", "Install or repair the NVIDIA Container")
    assert not docker.containers(*job.nodes)
    assert not job.processes()
