"""Machine code on disk is reused, and never outlives its source."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.caching import IndexDataCacheFile

from fewpix import compiling

KERNEL = """
from fewpix.compiling import compiled
from .constants import STEP

@compiled()
def run(x):
    return x + STEP
"""


def test_a_change_in_another_file_renews_the_kernel(tmp_path):
    package = tmp_path / "package"
    (package / "constants").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "kernel.py").write_text(KERNEL)

    def result_and_cache_hits(step):
        (package / "constants" / "__init__.py").write_text(f"STEP = {step}")
        script = "from package.kernel import run; print(run(0), len(run.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()

    assert [result_and_cache_hits(step) for step in (1, 1, 100)] == [["1", "0"], ["1", "1"], ["100", "0"]]


def test_only_a_run_that_compiles_says_so(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "constants.py").write_text("STEP = 1")
    (package / "kernel.py").write_text(KERNEL)
    script = "import logging; logging.basicConfig(level=logging.INFO)\nfrom package.kernel import run; run(0); run(0.5)"
    runs = [subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True) for _ in "12"]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A function that imports a kernel anew, with this constant in another file."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "toy_kernel.py").write_text(KERNEL.replace(".constants", "toy_constants"))

    def forget():
        compiling._source_digest.cache_clear()
        for name in "toy_kernel", "toy_constants":
            sys.modules.pop(name, None)

    def kernel(step):
        forget()
        (tmp_path / "toy_constants.py").write_text(f"STEP = {step}")
        return importlib.import_module("toy_kernel").run

    yield kernel
    forget()


@pytest.mark.parametrize(("suffix", "kept"), [("nbi", 0), ("nbi", 40), ("nbc", 0), ("nbc", 900)])
def test_a_cut_off_file_is_compiled_again_and_replaced(suffix, kept, fresh):
    first = fresh(1)
    assert first(0) == 1
    for file in Path(first.stats.cache_path).glob(f"*.{suffix}"):
        file.write_bytes(file.read_bytes()[:kept])
    assert [(run(0), len(run.stats.cache_hits)) for run in map(fresh, (1, 1))] == [(1, 0), (1, 1)]


def test_a_full_disk_neither_fails_nor_brings_back_earlier_code(fresh, monkeypatch):
    def full(*_):
        raise OSError(122, "Disk quota exceeded")

    assert fresh(1)(0) == 1
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", full)
    assert [fresh(100)(0), fresh(100)(0)] == [100, 100]
