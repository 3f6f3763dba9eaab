import csv
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.image import Lookup, Mount
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._runtimes import image_lookup
from ansible_collections.muster.train.plugins.module_utils._runtimes.container import mount_option
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

PATHS = st.text(st.characters(exclude_characters=":")).filter(str.isprintable).map("/{}".format)


def read(engine="torchrun", **variables):
    return read_settings(Variables({"job_command": "train.py", **variables}), "job", engine)[0]


@given(PATHS, PATHS, st.booleans())
def test_a_mount_reaches_the_runtime_whole(source, target, read_only):
    option = mount_option(Mount.parse(f"{source}:{target}" + ":ro" * read_only))
    (fields,) = csv.reader([option.removeprefix("--mount=")])
    assert fields == ["type=bind", f"source={source}", f"destination={target}", *["readonly"] * read_only]


@pytest.mark.parametrize(
    "written", ["/a b:/c:ro, /d", "/a b:/c:ro\n/d\n", '["/a b:/c:ro", "/d"]', ["/a b:/c:ro", "/d"]]
)
def test_mounts_may_be_a_list_or_text(written):
    mounts = read(job_image="i", job_mounts=written).mounts
    assert list(map(Mount.parse, mounts)) == [Mount("/a b", "/c", read_only=True), Mount("/d", "/d")]


@pytest.mark.parametrize(
    ("image", "runtime"),
    [
        ("nvcr.io/a/b:1", "docker"),
        ("a.sif", "apptainer"),
        ("~/box", "apptainer"),
        ("docker://a", "apptainer"),
        ("", ""),
    ],
)
def test_the_image_implies_the_runtime(image, runtime):
    assert read(job_image=image).runtime == runtime


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"job_mounts": "/a:/b"}, "job_mounts needs job_image"),
        ({"job_image": "i", "job_mounts": "/a:b"}, "absolute dst"),
        ({"job_image": "i", "job_mounts": "/a:/b:z"}, "src:dst:ro"),
        ({"job_image": "--privileged"}, "name, path or URI"),
        ({"job_image": "a.sif", "job_runtime": "docker"}, "Docker cannot run"),
        ({"job_image": "a.sif", "job_image_archive": "a.tar"}, "is for Docker"),
        ({"job_image": "i", "job_runtime_args": "--name=mine"}, "Leave it out"),
        ({"engine": "trials"}, "trials needs job_image"),
        ({"engine": "trials", "job_image": "i", "job_max_restarts": 1}, "would hide its failed trials"),
        ({"engine": "trials", "job_image": "i", "trials_data_dir": "/a:b"}, "without a colon"),
    ],
)
def test_settings_that_cannot_work_are_refused(variables, said):
    with pytest.raises(Refusal, match=said):
        read(**variables)


def test_a_lookup_finds_programs_as_a_shell_would_and_their_interpreters(tmp_path):
    venv = tmp_path / "my venv"
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/tool").write_text("#!/bin/sh\n")
    (venv / "bin/tool").chmod(0o755)
    (tmp_path / "a *.py").touch()
    argv = image_lookup.command(str(tmp_path), str(venv), "", ["tool", "a *.py", "./my venv/bin/tool"])

    found = image_lookup.parse(b"a banner\n" + subprocess.check_output(argv))

    assert (found.has_workdir, found.has_venv, found.is_conda, found.has_python) == (True, True, False, True)
    assert found.lookups["tool"] == Lookup(f"{venv}/bin/tool", is_file=False, first_line="#!/bin/sh")
    assert found.lookups["./my venv/bin/tool"].program == f"{venv}/bin/tool"
    assert found.lookups["a *.py"] == Lookup(is_file=True)
    assert found.lookups["/bin/sh"].program == "/bin/sh"


@given(st.binary())
def test_no_output_breaks_the_lookups_parser(output):
    assert image_lookup.parse(output) is None
    assert (image_lookup.parse(b"\0muster-lookup\0" + output) is None) == (output.count(b"\0") < 5)
