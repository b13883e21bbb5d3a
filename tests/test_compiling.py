"""Machine code on disk is reused, and never outlives its source."""

import subprocess
import sys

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
    script = (
        "import gc, logging; logging.basicConfig(level=logging.INFO)\n"
        "from package.kernel import run; run(0); run(0.5); assert gc.isenabled()"
    )
    runs = [subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True) for _ in "12"]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]
