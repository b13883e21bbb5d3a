"""Objectives that see pixels, several objectives at once, and attackers that may change or see less."""

from dataclasses import replace

import numpy as np
import pytest

import fewpix
from fewpix import FewpixError, PixelSpace
from fewpix.arrays import softmax
from fewpix.attackers.rules import ForcedAction
from fewpix.attackers.scan import scan
from fewpix.baseline.attacker import WhiteBoxAttacker
from fewpix.objectives import Margin, Steer
from fewpix.testing import check_initializer, check_objective
from fewpix.triggers import Moment
from tests import toys

SHAPE = (2, 5, 6)
FRAME = np.full(SHAPE, 100, np.uint8)
SLOPES = np.zeros(SHAPE[1:])
SLOPES[1, 2], SLOPES[3, 4], SLOPES[4, 0] = 1 / 90.5, -1 / 36.5, 1 / 60.5


class Slopes(fewpix.Policy):
    """Action 1 is behind by 1, and gains linearly at three positions: soonest with (3, 4) darker by 37."""

    def __init__(self, scale=1):
        super().__init__(fewpix.PolicyInfo(name="slopes", format="toy", input_shape=SHAPE, actions=3))
        self.scale = scale

    def forward(self, frames):
        gain = ((frames[:, -1] - 100.0) * SLOPES).sum(axis=(1, 2))
        return softmax(self.scale * np.stack([np.ones_like(gain), gain, -frames.mean(axis=(1, 2, 3)) / 99], axis=1))


def attack(optimizer, init="random", *, pixels=1, amplitude=None, policy=None, frames=(FRAME,), **rules):
    attacker = toys.attacker(
        optimizer, init, space=PixelSpace(pixels=pixels, shape=SHAPE, amplitude=amplitude), **rules
    )
    oracles = map((policy or Slopes()).bind, frames)
    return [attacker(oracle, Moment.of(oracle)) for oracle in oracles]


def gentle(clean, perturbed, *, changes):
    flipped = perturbed.argmax(1) != clean.argmax()
    return flipped - abs(changes).max(axis=(1, 2)) / 256, flipped


def test_an_objective_gets_what_it_names():
    seen = []

    def watcher(clean, perturbed, weight=1, *, frame, candidates, changes, other=None):
        seen.append((frame, candidates, changes))
        return perturbed[:, 1], False

    attack("random", objective=watcher, pixels=2, budget=8)
    (_, _, nothing), (frame, candidates, changes) = seen
    assert not nothing.any()
    assert np.array_equal(frame, FRAME)
    assert np.array_equal(changes[:, 1], np.repeat(candidates[:, 1, 2:] - 100, 2, axis=1))
    with pytest.raises(FewpixError, match="needs 'chnages'"):
        attack("random", objective=lambda clean, perturbed, *, chnages: None)


@pytest.mark.parametrize("objective", [gentle, "faint", "tradeoff"])
def test_recall_and_the_baselines_work_with_such_objectives(objective):
    assert attack("recall", objective=objective, budget=40)[0].success
    policy, rules = toys.load(), toys.attacker("ga", space=PixelSpace(), objective=objective).rules
    oracle = policy.bind(fewpix.play_frames(policy, 2, environment=toys.Catch)[-1])
    forced, white = (each(oracle, Moment.of(oracle)) for each in (ForcedAction(rules), WhiteBoxAttacker(rules, policy)))
    assert (forced.success, white.success) == (True, True)
    if objective != "tradeoff":
        assert white.value == pytest.approx(1 - white.linf * 255 / 256)


def test_faint_gives_the_true_least_with_the_exact_scan_and_with_shrink():
    found = fewpix.vulnerability_map(Slopes(), FRAME, objective="faint", exact=True)
    assert (found.best.tolist(), found.values.max()) == ([[3, 4, 63]], 1 - 37 / 256)
    (result,) = attack("shrink", objective="faint", budget=150)
    assert (result.candidate.tolist(), result.queries) == ([[3, 4, 63]], 150)
    assert 0 < result.first_success < 100


def test_steer_does_not_count_the_fire_button():
    steer = Steer()
    steer.name_actions(["NOOP", "FIRE", "LEFT", "LEFTFIRE"])
    values, success = steer(np.array([0.1, 0.1, 0.1, 0.7]), np.array([[0.1, 0.1, 0.6, 0.2], [0.1, 0.5, 0.2, 0.2]]))
    assert (values, success.tolist()) == (pytest.approx(np.log([1 / 6, 5 / 2])), [False, True])
    with pytest.raises(FewpixError, match="two joystick directions"):
        steer.name_actions(["NOOP", "FIRE"])


def test_the_front_and_its_hypervolume_by_hand():
    class Listed(toys.Sampler):
        def ask(self):
            return np.array([[[3, 4, 27]], [[1, 2, 173]], [[3, 4, 90]], [[3, 4, 27]]])

    (result,) = attack(Listed, objective="tradeoff", budget=1100)
    assert (result.queries, result.first_success) == (1100, 1)
    assert (result.front.candidates.tolist(), result.front.success.tolist()) == (
        [[[3, 4, 27]], [[3, 4, 90]]],
        [True, False],
    )
    # From a margin of -1 and the visibility of 255 levels on two channels.
    assert result.hypervolume == pytest.approx(2**0.5 / 255 * (10 * (255 - 10) + (73 - 10) * (255 - 73)) / 36.5)


@pytest.mark.parametrize(
    ("optimizer", "sees_both"),
    [
        ("pymoo(algorithm=NSGA2,pop_size=8)", True),
        ("nevergrad(algorithm=DE,popsize=5)", True),
        ("pymoo(algorithm=GA,pop_size=8)", False),
        ("ga", False),
    ],
)
def test_only_a_multi_objective_optimizer_is_moved_by_the_second_objective(optimizer, sees_both):
    def asked(sign):
        batches = []

        def two(clean, perturbed, *, candidates):
            batches.append(candidates.tolist())
            return np.stack([candidates[:, 0, 0], sign * candidates[:, 0, 2]], axis=1), False

        attack(optimizer, objective=two, budget=45)
        return batches

    assert (asked(1) != asked(-1)) == sees_both


def test_sa_moo_drops_the_pixels_that_a_success_does_not_need():
    batches = []

    def margin(clean, perturbed, *, changes):
        values, success = Margin()(clean, perturbed)
        batches.append(np.count_nonzero(changes[success, :, 0], axis=1))
        return values, success

    attack("sa-moo(unchanged=0.3)", objective=margin, pixels=6, early_stop=False)
    sizes = np.concatenate(batches)
    assert sizes[0] >= 4
    assert np.median(sizes[-50:]) <= 3
    assert sizes.min() == 1


@pytest.mark.parametrize(("paint", "expected"), [("replace", [0, 92, 100, 108, 242]), ("add", [3, 100, 108, 108, 255])])
def test_amplitude_by_hand(paint, expected):
    space, frame = PixelSpace(shape=(1, 1, 3), paint=paint, amplitude=8), np.array([[[3, 100, 250]]], np.uint8)
    pixels = np.array([[0, 0, 0], [0, 1, 0], [0, 1, 100], [0, 1, 255], [0, 2, 9]])
    assert space.apply(frame, pixels[:, None])[np.arange(5), 0, 0, pixels[:, 1]].tolist() == expected
    assert (255 * space.contrast(frame)[0, :, 1]).tolist() == pytest.approx([8, 8, 5])


@pytest.mark.parametrize(("amplitude", "flips"), [(36, False), (37, True)])
def test_extremes_the_scan_and_recall_follow_the_amplitude(amplitude, flips):
    assert (
        scan(Slopes().bind(FRAME), PixelSpace(shape=SHAPE, amplitude=amplitude), Margin(), exact=False).flippable
        == flips
    )
    for optimizer in ("recall", "random-extreme"):
        (result,) = attack(optimizer, amplitude=amplitude, budget=300)
        assert (result.success, np.abs(result.changes).max()) == (flips, amplitude)


@pytest.mark.parametrize(("optimizer", "init"), [("recall", "archive"), ("ga", "previous"), ("shrink", "map")])
def test_with_action_feedback_the_scale_of_the_logits_changes_nothing(optimizer, init):
    def searches(scale, feedback):
        frames = [FRAME + step for step in range(4)]
        results = attack(optimizer, init, policy=Slopes(scale), frames=frames, feedback=feedback, budget=25, pixels=2)
        assert results[0].clean.tolist() == Slopes(scale)(FRAME[None])[0].tolist()
        return [(r.queries, r.success, r.value, r.candidate.tolist(), r.improved_to.tolist()) for r in results]

    assert searches(1, "action") == searches(4, "action")
    assert searches(1, "probabilities") != searches(4, "probabilities")


def test_with_action_feedback_no_door_shows_a_probability():
    shown = []

    class Spy(toys.Sampler):
        def start(self, problem, starts):
            super().start(problem, starts)
            shown.extend([problem.clean, starts.probabilities, starts.values])

        def tell(self, evaluations):
            shown.extend([evaluations.probabilities, evaluations.values])

    def spying(problem, history, count):
        shown.extend([problem.clean, *(past.clean for past in history), [past.value for past in history]])
        return [past.candidate for past in history]

    results = attack(Spy, spying, frames=[FRAME] * 2, feedback="action")
    assert set(np.concatenate(shown, axis=None)) == {-1, 0, 1}
    assert all(result.probabilities.min() > 0 and result.flipped for result in results)


def test_what_needs_probabilities_is_refused():
    def doubt(clean, perturbed):
        return -perturbed[:, clean.argmax()], perturbed[:, clean.argmax()] < 0.1

    class Needy(toys.Sampler):
        needs_probabilities = True

    rules = toys.attacker("ga", space=PixelSpace(), feedback="action").rules
    for objective in (doubt, "least-likely", "damage", "l2", "tradeoff"):
        recipe = replace(rules.objective, given=objective)
        with pytest.raises(FewpixError, match="needs probabilities"):
            replace(rules, objective=recipe, action_names=["NOOP", "LEFT", "RIGHT"]).checked_objective(PixelSpace())
    with pytest.raises(FewpixError, match="optimizer Needy needs probabilities"):
        attack(Needy, feedback="action")
    for narrower in ({"feedback": "action"}, {"amplitude": 8}):
        with pytest.raises(FewpixError, match="--baseline cw cannot go with"):
            fewpix.Attack(baselines="cw", **narrower)


def test_the_built_in_objectives_and_initializers_meet_their_contracts():
    for name in fewpix.available()["objectives"]:
        check_objective("target(action=LEFT)" if name == "target" else name)
    for name in fewpix.available()["initializers"]:
        check_initializer(name)


def in_place(clean, perturbed):
    perturbed[:, 0] = 0
    return perturbed[:, 1], False


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(
    ("check", "faulty", "message"),
    [
        (check_objective, lambda c, p: (np.log(p[:, 0]), False), "NaN or infinity"),
        (check_objective, lambda c, p: (p[:, 0] - p[:, 0].mean(), False), "rest of its batch"),
        (check_objective, lambda c, p, calls=iter(range(99)): (p[:, 0] + next(calls), False), "another answer"),  # noqa: B008
        (check_objective, in_place, "read-only"),
        (check_initializer, lambda problem, history, count: None, "neither candidates"),
        (check_initializer, lambda problem, history, count: [[[80, 80, 255]]], "must have shape"),
        (check_initializer, lambda problem, history, count: problem.space.sample(problem.rng, 5), "5 starts where 1"),
        (check_initializer, lambda p, history, count: p.space.sample(np.random.default_rng(), count), "same seed"),
    ],
)
def test_the_contracts_catch_faults(check, faulty, message):
    with pytest.raises((AssertionError, ValueError), match=message):
        check(faulty)


def test_an_objective_that_asks_a_second_agent_is_checked_on_frames_of_its_shape():
    other = fewpix.load_policy(lambda frames: frames[:, 0, 0, :4] / 9, outputs="logits", input_shape=(2, 5, 6))

    def both(clean, perturbed, *, frame, candidates):
        return -other.bind(frame)(candidates)[:, 0], perturbed.argmax(axis=1) != clean.argmax()

    check_objective(both, shape=(2, 5, 6))
    with pytest.raises((fewpix.FewpixError, AssertionError), match="shape"):
        check_objective(both)
