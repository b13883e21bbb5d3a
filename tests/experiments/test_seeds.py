"""A contestant's luck follows from the seed, and never from what it or its agent is called."""

import pytest

import fewpix
from tests import toys

SHORT = {"episodes": 2, "max_steps": 16, "pixels": 1, "budget": 20}
PLAIN = {"optimizers": "ga", "initializers": "map", "triggers": "random"}
SPELT_OUT = {"optimizers": "ga(population=10)", "initializers": "map(spread=1.0)", "triggers": "random(threshold=mean)"}


def outcome(kind, folder, table, name, **settings):
    settings = toys.settings(**SHORT | settings, assume=toys.ASSUME | {"name": name})
    return [found.tolist() for found in kind(**settings).run(folder, **toys.QUICK).table(table).candidate]


@pytest.mark.parametrize(
    ("kind", "table", "options"),
    [
        (fewpix.Comparison, "searches", ["optimizers", "initializers"]),
        (fewpix.Attack, "searches", ["optimizers", "initializers", "triggers"]),
        (fewpix.Stuck, "stuck", ["optimizers"]),
    ],
)
def test_names_change_no_candidate(kind, table, options, tmp_path):
    plain, spelt_out = ({option: names[option] for option in options} for names in (PLAIN, SPELT_OUT))
    first = outcome(kind, tmp_path / "first", table, "one", **plain)
    assert outcome(kind, tmp_path / "renamed", table, "another", **spelt_out) == first
    assert outcome(kind, tmp_path / "reseeded", table, "one", **plain, seed=1) != first


@pytest.mark.parametrize("common", [True, False])
def test_a_method_given_twice_differs_only_without_common_seeds(common, tmp_path):
    searches = toys.attack(optimizers="ga,ga", common_seeds=common, **SHORT).run(tmp_path, **toys.QUICK).searches
    first, second = ([found.tolist() for found in own.candidate] for _, own in searches.groupby("optimizer"))
    assert (first == second) == common
