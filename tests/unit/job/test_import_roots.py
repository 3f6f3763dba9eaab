"""Which copy of a package the ranks import, asked of a real Python in a venv."""

import subprocess
import venv

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.check import alone
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.plan import plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._node.shell import prepare_site
from tests.unit.controller.shipping import ship, survey, write

PROJECT = {"pyproject.toml": '[tool.x]\nname = "no"\n[project]\nversion = "1"\nname = "My-Model"\n'}
WHEEL = {"my_model-1.dist-info/RECORD": "net/__init__.py,,\n"}


class Node:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        (self.site,) = folder.glob("venv/lib/python*/site-packages")

    def install_editable(self, root, files):
        write(self.folder / "clone", files)
        write(self.site, {"clone.pth": f"{self.folder}/clone/{root}\n"})

    def launch(self, files, **given):
        write(self.folder / "laptop", files)
        source = ship(survey(self.folder / "laptop"), JobFolder(str(self.folder / "job"), ""))
        settings = Settings("job", "fsdp", **{"command": ("t.py",), "venv": str(self.folder / "venv"), **given})
        self.plan = plan_node(settings, alone("node"), prepare_site(settings, "node", str(source)), 1)

    def imports(self, name):
        argv = [self.folder / "venv/bin/python", "-Bc", f"import {name}; print({name}.WHOSE)"]
        return subprocess.check_output(argv, env=self.plan.environ, cwd="/", text=True).strip()


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def code(whose):
    return f"WHOSE = {whose!r}"


@pytest.mark.parametrize(
    ("project", "root", "file"),
    [
        ("pyproject.toml", "src", "src/net/__init__.py"),
        ("README", "src", "src/net/__init__.py"),
        ("setup.py", "", "net/__init__.py"),
        ("setup.cfg", "src", "src/net.py"),
        ("libs/core/pyproject.toml", "libs/core/src", "libs/core/src/net/__init__.py"),
    ],
)
def test_the_shipped_package_wins_over_an_editable_install_of_an_old_clone(node, project, root, file):
    node.install_editable(root, {file: code("clone")})
    node.launch({project: "", file: code("shipped")})
    assert node.imports("net") == "shipped"


def test_it_wins_over_an_older_wheel_of_the_same_project(node):
    write(node.site, {**WHEEL, "net/__init__.py": code("wheel")})
    node.launch({**PROJECT, "src/net/__init__.py": code("shipped")})
    assert node.imports("net") == "shipped"


def test_it_wins_over_what_another_job_installs_later(node):
    node.launch({**PROJECT, "src/net/__init__.py": code("shipped")})
    node.install_editable("src", {"src/net/__init__.py": code("another job")})
    assert node.imports("net") == "shipped"


def test_the_python_of_a_command_with_a_whole_path_is_the_one_asked(node):
    node.install_editable("src", {"src/net/__init__.py": code("clone")})
    node.launch({"src/net/__init__.py": code("shipped")}, venv="", command=(f"{node.folder}/venv/bin/python", "t.py"))
    assert node.imports("net") == "shipped"


@pytest.mark.parametrize("way", ["env", "setup"])
def test_the_users_own_python_path_stays(node, way):
    write(node.folder, {"extra/helper.py": code("user")})
    given = {"env": {"PYTHONPATH": f"{node.folder}/extra"}, "setup": (f"export PYTHONPATH={node.folder}/extra",)}
    node.launch({**PROJECT, "src/net/__init__.py": code("shipped")}, **{way: given[way]})
    assert [node.imports("net"), node.imports("helper")] == ["shipped", "user"]


def test_a_file_that_is_named_like_a_library_does_not_hide_it(node):
    write(node.site, {"datasets/__init__.py": code("library")})
    node.launch({**PROJECT, "src/datasets.py": code("shipped"), "src/net/__init__.py": ""})
    assert node.imports("datasets") == "library"


def test_a_build_of_the_shipped_code_is_used_and_one_of_other_code_is_refused(node):
    write(node.site, {**WHEEL, "net/__init__.py": "from .built import WHOSE", "net/built.py": code("build")})
    write(node.site, {"net/_kernels.so": ""})
    node.launch({**PROJECT, "src/net/__init__.py": "from .built import WHOSE"})
    assert node.imports("net") == "build"
    with pytest.raises(Refusal, match=r"would import net from .*site-packages/net and not from job_source"):
        node.launch({"src/net/__init__.py": "edited"})


@pytest.mark.parametrize("shipped", ["tools/__init__.py", "tools/convert.py"])
def test_a_folder_of_the_same_name_in_another_project_is_no_old_copy(node, shipped):
    other = {"setup.py": 'setup(name="library")', "tools/__init__.py": code("library"), "tools/fast.so": ""}
    node.install_editable("", other)
    node.launch({**PROJECT, shipped: ""})
    assert node.imports("tools") == "library"
