"""What is special to Apptainer. test_containers.py has what holds in every runtime."""

from tools.lab.job import PROGRAMS


def test_a_sandbox_runs_under_singularity_with_nv_where_there_are_gpus(make_job, apptainer):
    setup = [
        f'mkdir -p "/tmp/$MUSTER_JOB" && ln -sf {apptainer.bin}/apptainer "/tmp/$MUSTER_JOB/singularity"',
        'PATH="/tmp/$MUSTER_JOB:$MUSTER_SOURCE/stand_in:$PATH"',
    ]
    settings = {**apptainer.settings, "job_image": apptainer.sandbox, "job_setup": setup}
    job = make_job(1, job_launcher="direct", **settings)

    # Turned off again, since Apptainer cannot add the driver's programs to a /usr that the image only borrows.
    job.launch("report.py", "--check", job_runtime_args="--nv=false").succeeds("/singularity exec", " --nv ")
    job.launch("report.py", job_wait=True, job_gpus="none", job_procs_per_node=2).succeeds()
    assert [(report["in_image"], report["env"]["RANK"]) for report in job.reports()] == [(True, "0"), (True, "1")]
    assert job.reports()[0]["env"]["PYTHONNOUSERSITE"] == "1"


def test_a_missing_apptainer_or_image_is_refused(make_job, apptainer):
    job = make_job(
        3,
        job_image="@{IMAGE}",
        job_runtime="apptainer",
        host_vars={
            "node1": {"job_setup": [f"export IMAGE={apptainer.sif}"]},
            "node2": {"job_setup": [*apptainer.settings["job_setup"], "export IMAGE=/shared/none.sif"]},
            "node3": {"job_setup": [*apptainer.settings["job_setup"], "export IMAGE=/etc/passwd"]},
        },
    )
    job.launch("report.py").fails(
        "node1: neither apptainer nor singularity was found",
        "node2: the image /shared/none.sif was not found",
        "node3: apptainer cannot run /etc/passwd",
    )


def test_a_working_directory_that_only_the_host_has_is_mounted_and_the_drivers_libraries_stay(make_job, apptainer):
    job = make_job(1, job_launcher="direct", job_wait=True, **apptainer.settings)
    workdir = f"/shared/{job.name}-project"
    job.nodes[0].write(f"{workdir}/report.py", (PROGRAMS / "report.py").read_text())
    job.launch("report.py", job_source=None, job_workdir=workdir, job_env={"LD_LIBRARY_PATH": "/mine"}).succeeds()
    (report,) = job.reports()
    assert (report["in_image"], report["cwd"]) == (True, workdir)
    assert report["env"]["LD_LIBRARY_PATH"] == "/mine:/.singularity.d/libs"
