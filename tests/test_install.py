import os
import subprocess
import sys


def test_it_works_where_numba_has_nowhere_to_keep_its_cache():
    """As in a read-only install with no writable home: the only place that numba may try is IPython's."""
    script = "import fewpix; print(fewpix.PixelSpace().check([[[1, 2, 3]]]).sum())"
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"6"
