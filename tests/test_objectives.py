import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fewpix
from fewpix.arrays import softmax
from fewpix.components.component import Component
from fewpix.objectives import L1, L2, Damage, Discrepancy, LeastLikely, LInfinity, Margin, Target, evaluate, on_frame

CLEAN = np.array([0.6, 0.3, 0.1])
PERTURBED = np.array([[0.5, 0.4, 0.1], [0.2, 0.7, 0.1], [0.2, 0.3, 0.5]])


@pytest.mark.parametrize(
    ("objective", "values", "success"),
    [
        (Discrepancy(), [-0.1, 0.5, 0.3], [False, True, True]),
        (Margin(), np.log([4 / 5, 7 / 2, 5 / 2]), [False, True, True]),
        (Target(1), np.log([4 / 5, 7 / 2, 3 / 5]), [False, True, False]),
        (LeastLikely(), np.log([1 / 5, 1 / 7, 5 / 3]), [False, False, True]),
        (L1(), [0.2, 0.8, 0.8], [False] * 3),
        (L2(), np.sqrt([0.02, 0.32, 0.32]), [False] * 3),
        (LInfinity(), [0.1, 0.4, 0.4], [False] * 3),
        (Damage(sharpness=1), PERTURBED @ [0, np.log(2) / np.log(6), 1], [False, False, True]),
    ],
)
def test_hand_calculations(objective, values, success):
    got = evaluate(objective, CLEAN, PERTURBED)
    assert got[0] == pytest.approx(values)
    assert got[1].tolist() == success


@given(st.integers(0, 999), st.integers(2, 18), st.sampled_from([1e-3, 1, 1000]))
def test_theorem_1_a_positive_discrepancy_is_a_flip(seed, actions, sharpness):
    probabilities = softmax(np.random.default_rng(seed).normal(0, sharpness, (9, actions)))
    for objective in (Discrepancy(), Margin()):
        success = evaluate(objective, probabilities[0], probabilities)[1]
        assert np.array_equal(success, probabilities.argmax(axis=1) != probabilities[0].argmax())


@pytest.mark.parametrize("name", [name for name in fewpix.available()["objectives"] if name != "target"])
@pytest.mark.parametrize("clean", [[1.0, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3])
def test_ties_and_saturation_are_finite_and_no_success(name, clean):
    objective = on_frame(Component.of("objective", name).make(), fewpix.PixelSpace(), np.zeros((4, 84, 84), np.uint8))
    values, success = evaluate(objective, np.array(clean), np.array([clean, [0.5, 0.5, 0]]))
    assert np.isfinite(values).all()
    assert not success.any()


def test_damage_prefers_worse_actions_even_when_the_softmax_is_nearly_flat():
    clean = softmax(np.array([0.02, 0.01, 0.0]))
    values, _ = Damage()(clean, softmax(0.02 * np.eye(3)))
    assert values[0] < 0.1 < values[1] < 0.9 < values[2]


def test_a_target_is_named_or_numbered():
    target = Target("left")
    target.name_actions(["NOOP", "LEFT"])
    assert target.action == 1
    with pytest.raises(fewpix.FewpixError, match="Did you mean 'LEFT'"):
        Target("lefft").name_actions(["NOOP", "LEFT"])
    with pytest.raises(fewpix.FewpixError, match="from 0 to 1"):
        Target(2).name_actions(["NOOP", "LEFT"])


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (lambda c, p: p[:, 0], r"\(values, success\)"),
        (lambda c, p: (p[:, 0] * np.nan, False), "NaN"),
        (lambda c, p: (p[:, :, None], False), "as many values"),
        (lambda c, p: (np.tile(p, 3), False), "number of objectives"),
        (lambda c, p: (p[:, 0], p[:, 0]), "booleans"),
    ],
)
def test_a_bad_objective_is_named(objective, message):
    with pytest.raises(fewpix.FewpixError, match=message):
        evaluate(objective, CLEAN, PERTURBED)
