import configparser
import os
import re
import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.toys import ROOT


def test_it_works_where_numba_has_nowhere_to_keep_its_cache():
    """As in a read-only install with no writable home: the only place that numba may try is IPython's."""
    script = "import fewpix; print(fewpix.PixelSpace().check([[[1, 2, 3]]]).sum())"
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"6"


def test_the_pinned_versions_meet_the_requirements():
    """Otherwise `make` could not install anything."""
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    listed = [config["options"]["install_requires"], *config["options.extras_require"].values()]
    pins = dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    versions = {canonicalize_name(name): version for name, version in pins.items()}
    for requirement in map(Requirement, "\n".join(listed).split()):
        if requirement.name != "setuptools":
            assert versions[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def planned_commands(*arguments):
    """What `make` would run in a new clone. It is kept from the variables of a `make test` that runs this test."""
    command = ["make", "--dry-run", "--always-make", *arguments]
    return subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, text=True).splitlines()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_states_the_size_and_then_fills_one_environment():
    commands = planned_commands("run", "test", "docs")
    assert "3 GB" in commands[0]
    assert [command for command in commands if "-m venv" in command] == ["python3 -m venv .venv"]
    assert not any("--quiet" in command or "--index-url" in command for command in commands)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_installs_the_cpu_build_first_if_asked():
    torch, package = [command for command in planned_commands("run", "TORCH=cpu") if "pip install" in command]
    assert torch.endswith("--index-url https://download.pytorch.org/whl/cpu torch")
    assert package.endswith("--editable .")
