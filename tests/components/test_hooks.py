"""Optional attributes are read in one way, and a slip in one is an error that names the right one."""

import functools
from pathlib import Path

import numpy as np
import pytest

import fewpix
from fewpix import hooks
from fewpix.components.component import Component
from fewpix.objectives import Margin
from fewpix.testing import check_initializer, check_objective, check_optimizer
from tests import toys


def having(role, **attributes):
    """A class of this role with further attributes."""
    base = {"optimizer": toys.Sampler, "objective": Margin}.get(role, object)
    callable_too = {"__call__": lambda self, *arguments: []} if base is object else {}
    return type("Mine", (base,), callable_too | attributes)


def method(self, *arguments):
    return None


@pytest.mark.parametrize(
    ("role", "typed", "value", "right"),
    [
        ("objective", "spend_budget", True, "spends_budget"),
        ("objective", "spendsBudget", True, "spends_budget"),
        ("objective", "show_failures", True, "shows_failures"),
        ("objective", "rank_by", "amplitude", "ranked_by"),
        ("objective", "refrence", (0, 0), "reference"),
        ("objective", "names_actions", method, "name_actions"),
        ("initializer", "needs_probs", True, "needs_probabilities"),
        ("optimizer", "revison", 2, "revision"),
        ("optimizer", "REVISION", 2, "revision"),
        ("optimizer", "clsoe", method, "close"),
        ("optimizer", "need_rehearsal", True, "needs_rehearsal"),
        ("trigger", "callibrate", method, "calibrate"),
        ("trigger", "name_actions", True, "names_actions"),
        ("trigger", "names_actions", method, "name_actions"),
        ("defence", "raech", 1, "reach"),
    ],
)
def test_a_slip_names_the_right_hook(role, typed, value, right):
    with pytest.raises(fewpix.FewpixError, match=f"'{typed}'.*Did you mean '{right}'"):
        Component.of(role, having(role, **{typed: value})).make()


@pytest.mark.parametrize(
    ("role", "name", "value"),
    [
        ("objective", "spends_budget", "no"),
        ("objective", "ranked_by", "area"),
        ("optimizer", "close", 3),
        ("optimizer", "revision", "2"),
        ("defence", "reach", 1.5),
        ("trigger", "calibrate", True),
    ],
)
def test_a_wrong_type_is_refused(role, name, value):
    with pytest.raises(fewpix.FewpixError, match=f"'{name}' must be"):
        Component.of(role, having(role, **{name: value})).make()


@pytest.mark.parametrize("role", hooks.ROLES)
def test_other_attributes_are_left_alone(role):
    words = {"budget": 9, "name": "mine", "levels": 4, "reference_frame": [0], "reference": "a policy", "names": {}}
    words |= {"precision": 3, "preference": [0.5], "reached": 0, "spent_budget": 0, "action_names": ["UP"]}
    words |= {"closed": False, "calibrated": True, "thresholds": [0.1], "threshold": (0, 1), "_revison": 2}
    words |= dict.fromkeys(("clone", "choose", "recalibrate", "calibration"), method)
    assert Component.of(role, having(role, **words)).resolved["revision"] == 1


def test_a_function_has_hooks_through_any_wrapper():
    def objective(clean, perturbed, *, changes, weight):
        return Margin()(clean, perturbed)

    policy, frame = toys.load(), np.zeros(toys.SHAPE, np.uint8)
    objective.spends_budget = True
    result = fewpix.attack_frame(policy, frame, objective=functools.partial(objective, weight=1), budget=300, pixels=4)
    assert result.success
    assert result.queries == 300
    objective.show_failures = True
    with pytest.raises(fewpix.FewpixError, match="shows_failures"):
        fewpix.attack_frame(policy, frame, objective=functools.partial(objective, weight=1))


def test_every_route_refuses_a_slip(tmp_path):
    checks = {"optimizer": check_optimizer, "objective": check_objective, "initializer": check_initializer}
    for role, check in checks.items():
        with pytest.raises(fewpix.FewpixError, match="'revision'"):
            check(having(role, revison=2))
    for option in ("optimizers", "initializers", "objective", "trigger", "defence"):
        with pytest.raises(fewpix.FewpixError, match="'revision'"):
            toys.comparison(**{option: having(option.removesuffix("s"), revison=2)}).run(tmp_path, workers=1)


def test_the_reference_lists_every_hook():
    page = (Path(__file__).parents[2] / "docs/reference/components.md").read_text()
    assert [hook.name for hook in hooks.HOOKS if f"`{hook.name}" not in page] == []
