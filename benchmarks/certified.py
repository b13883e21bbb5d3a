"""The share of each agent's frames in the full suite that no single pixel flips, whatever its position and value."""

import pandas as pd
from tqdm import tqdm

from fewpix import Oracle, PixelSpace
from fewpix.attackers.scan import scan
from fewpix.experiments.comparison.suites import Suite
from fewpix.objectives import Discrepancy

from .common import show
from .tune_recall import Agent


def _resists(oracle: Oracle, *, exact: bool) -> bool:
    return not scan(oracle, PixelSpace(shape=oracle.frame.shape), Discrepancy(), exact=exact).flippable


def main() -> None:
    suite, counts = Suite.named("full"), {}
    for name in tqdm(suite.agents, unit="agent"):
        frames = [oracle for episode in Agent(suite, name, "default").test for oracle in episode]
        hard = [oracle for oracle in frames if _resists(oracle, exact=False)]
        certified = sum(_resists(oracle, exact=True) for oracle in hard)
        counts[name] = {"frames": len(frames), "resist black and white": len(hard), "certified": certified}
    show("Frames that one pixel cannot flip", pd.DataFrame(counts).T)


if __name__ == "__main__":
    main()
