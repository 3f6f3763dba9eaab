import pytest

from tools import checkout


@pytest.mark.slow
@pytest.mark.parametrize("source", [checkout.archive, checkout.repository], ids=["archive", "git"])
def test_the_installed_collection_trains_the_example_with_default_settings(make_job, tmp_path, source):
    home = tmp_path / "home"
    checkout.install(source(tmp_path / "source"), home)
    job = make_job(2)
    job.controller.environment["HOME"] = str(home)
    job.controller.workdir = home

    play = job.play("muster.train.fsdp", job_wait=True, job_args="--steps 10", job_output_dir=job.output_dir)

    play.succeeds("training on 2 ranks", "final loss")
    assert "WARNING" not in play.output
    assert play.result["state"] == "succeeded"
