"""Prints the processor time per query of the Optuna presets, on a synthetic frame whose answers cost almost nothing."""

import time

from fewpix import PixelSpace
from fewpix.components.component import Component
from fewpix.problem import Optimizer
from fewpix.search import search
from fewpix.testing import _SPOTS, _Planted

BUDGET = 400


def main() -> None:
    for name, searches in (("optuna", 1), ("optuna-cma", 1), ("optuna-wscma", 2)):
        for pixels in (1, 4):
            optimizer = Component[Optimizer].of("optimizer", name).make()
            for seed in range(searches):
                planted = _Planted(PixelSpace(pixels=pixels), _SPOTS, 25, needed=9)
                began = time.process_time()
                search(planted, planted.problem(BUDGET, seed), optimizer)
            print(f"{name}, {pixels} pixels: {1000 * (time.process_time() - began) / BUDGET:.1f} ms")


if __name__ == "__main__":
    main()
