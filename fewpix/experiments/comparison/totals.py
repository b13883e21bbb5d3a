"""A comparison's searches, summed by episode."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints

NO_FLIP = 256  # the amplitude that a failure counts as


class Totals:
    """For each policy and contestant, the sums over each episode's searches. All statistics are made from these.

    Its columns are `cost`, `success`, `area` and `searches`. A run that is ranked `by` another measure than ERT has
    that too, and `judged`, the searches that it covers.
    """

    def __init__(self, table: pd.DataFrame, by: str) -> None:
        summed = table[["cost", "success", "area"]].assign(searches=1)
        if by != "ert":
            values = (
                table.hypervolume if by == "hypervolume" else (255 * table.linf).round(6).where(table.success, NO_FLIP)
            )
            summed = summed.assign(**{by: values, "judged": values.notna()})
        sums = summed.groupby([table.policy, table.contestant, table.episode]).sum()
        self._names, self._sums = list(sums), sums.to_numpy(np.float64)
        self._episodes, self._places = (
            sums.index.get_level_values(2).to_numpy(np.int64),
            sums.groupby(level=[0, 1]).indices,
        )

    def episodes(self, policy: str, contestant: int) -> Ints:
        """Those in which it searched any frame."""
        return self._episodes[self._places.get((policy, contestant), [])]

    def shared(self, policy: str, contestants: Sequence[int]) -> Ints:
        """The episodes that all of them have."""
        episodes, counts = np.unique(
            np.concatenate([self.episodes(policy, c) for c in contestants]), return_counts=True
        )
        return episodes[counts == len(contestants)]

    def columns(self, policy: str, contestant: int, names: Sequence[str], episodes: Ints | None = None) -> Floats:
        """`[names, episodes]`, by default of all its episodes."""
        sums = self._sums[self._places.get((policy, contestant), [])]
        if episodes is not None:
            sums = sums[np.isin(self.episodes(policy, contestant), episodes)]
        return sums[:, [self._names.index(name) for name in names]].T
