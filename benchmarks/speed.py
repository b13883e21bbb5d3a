"""The tables of docs/results/performance.md, one thread each: `make benchmark`. Name parts to run only those."""

import importlib
import os
import sys

PARTS = ("queries", "whole_attacks", "steps")

if __name__ == "__main__":
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    for part in sys.argv[1:] or PARTS:
        importlib.import_module(f"benchmarks.{part}").main()
