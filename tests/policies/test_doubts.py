"""A doubtful guess is refused, and the option that the refusal names gives the right policy."""

import copy
import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import fewpix
from fewpix import FewpixError
from fewpix.runs.formats import settled_options
from tests import toys
from tests.policies.architectures import enliven
from tests.policies.nets import FEATURES, RAW, assert_scores, chain, convolutions, dense, load, named

SCALED = RAW / 255


def test_a_module_that_was_trained_on_unscaled_frames(breakout, frames):
    module = breakout.dense.module
    assert fewpix.load_policy(module, outputs="logits", game="Breakout").info.assumed["scale"] == 1 / 255
    unscaled = copy.deepcopy(module)
    unscaled.steps["0"].weight /= 255
    for game in ("Breakout", None):
        with pytest.raises(FewpixError, match=r"hardly depend on real frames.*scale=1 "):
            fewpix.load_policy(unscaled, outputs="logits", game=game)
    for network, scale in ((unscaled, 1), (module, "1/255")):
        policy = fewpix.load_policy(network, outputs="logits", scale=scale)
        assert policy(frames) == pytest.approx(breakout(frames), abs=1e-4)


class Times(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def test_a_divisor_that_tells_no_range():
    with pytest.raises(FewpixError, match=r"by 0.001.*--assume scale="):
        fewpix.load_policy(nn.Sequential(Times(1e-3), chain()), outputs="logits")


def with_dropout():
    first, activation, *rest = convolutions()
    return nn.Sequential(first, activation, nn.Dropout2d(), *rest, *dense())


def unusual_kernels():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(4, 3, 36, 8), nn.ELU(), nn.Flatten(), nn.Linear(FEATURES, 4))


class NamedElu(nn.Module):
    def __init__(self):
        super().__init__()
        self.c1, self.c2, self.c3 = convolutions()[:-1:2]
        self.elu, self.head = nn.ELU(), nn.Linear(FEATURES, 4)

    def forward(self, x):
        return self.head(self.elu(self.c3(self.elu(self.c2(self.elu(self.c1(x)))))).flatten(1))


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.fc, self.head = nn.Sequential(*convolutions()), nn.Linear(FEATURES, 9), nn.Linear(9, 4)

    def forward(self, x):
        return self.head(self.fc(self.body(x)))


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize(
    ("make", "known", "advice", "settling"),
    [
        (lambda: nn.Sequential(Times(0.5), *chain()), {}, "--assume scale=", {"scale": 0.5 / 255}),
        (lambda: nn.Sequential(*chain(), nn.LogSoftmax(1)), {}, "--outputs logits", {"outputs": "logits"}),
        (with_dropout, {}, "--assume unnamed=dropout", {"unnamed": "dropout"}),
        (unusual_kernels, {"strides": 8}, "not a standard.*--assume activation=", {"activation": "elu"}),
        (NamedElu, {}, "'elu' suggests.*--assume activation=", {"activation": "elu"}),
        (Bare, {}, "after 'fc'.*--assume activation=", {"activation": "relu,relu,relu,identity"}),
    ],
)
def test_a_state_dict_that_leaves_a_doubt(make, known, advice, settling, tmp_path):
    network = enliven(make())
    with pytest.raises(FewpixError, match=advice):
        load(network.state_dict(), tmp_path, **known)
    assert_scores(load(network.state_dict(), tmp_path, **known, **settling), network(SCALED))


@pytest.mark.usefixtures("untrained")
def test_what_is_assumed_of_a_standard_network_is_recorded(tmp_path):
    hidden, activation, last = dense()
    network = enliven(nn.Sequential(*convolutions(), hidden, activation, nn.Dropout(), last))
    policy = load(network.state_dict(), tmp_path)
    assert_scores(policy, network(SCALED))
    expected = {"strides": (4, 2, 1), "activation": "relu", "unnamed": "dropout", "scale": 1 / 255}
    assert expected.items() <= policy.info.assumed.items()


@pytest.mark.parametrize("name", ["fc2", "value", "critic"])
def test_a_hidden_layer_is_never_taken_for_the_actions(name, tmp_path):
    network = named(body=convolutions(), fc1=nn.Linear(FEATURES, 48), **{name: nn.Linear(48, 1)})
    with pytest.raises(FewpixError, match=f"single unit '{name}'"):
        load(network.state_dict(), tmp_path)


@pytest.mark.usefixtures("untrained")
def test_sa_dqns_names_on_a_stack_of_frames(tmp_path):
    state = named(cnn=convolutions(), advantage=dense(), value=dense(1)).state_dict()
    for options in ({}, {"crop": None}):
        with pytest.raises(FewpixError, match=r"crop=10.*transpose=false"):
            load(state, tmp_path, game="Pong", **options)
    assert load(state, tmp_path, game="Pong", crop=10).preprocessing.transpose
    assert not load(state, tmp_path, game="Pong", crop=None, transpose=False).preprocessing.transpose
    assert load(chain().state_dict(), tmp_path, game="Pong").preprocessing.crop is None


def corner(frames):
    return frames[:, 0, 0, :4] / 255


def test_three_channels_are_not_silently_grey():
    options = {"outputs": "logits", "input_shape": (3, 84, 84)}
    with pytest.raises(FewpixError, match="--assume colour=true or colour=false"):
        fewpix.play_frames(fewpix.load_policy(fewpix.load_policy(corner, **options), game="Breakout"), 1)
    frames = fewpix.play_frames(fewpix.load_policy(corner, game="Breakout", colour=True, **options), 1)
    assert frames[0, :, 24, 40].tolist() == [200, 72, 72]  # a red brick


@pytest.mark.usefixtures("untrained")
def test_an_id_in_a_path_turns_on_sticky_actions_but_not_for_a_stored_run(tmp_path):
    folder = tmp_path / "ALE-Breakout-v5"
    folder.mkdir()
    policy = load(chain().state_dict(), folder, game="Breakout")
    assert policy.preprocessing.sticky == policy.info.assumed["sticky"] == 0.25
    stored = replace(load(chain().state_dict(), tmp_path, game="Breakout").info, ref=policy.info.ref)
    (options,) = settled_options(SimpleNamespace(policies=[stored], settings={"environment": None}))
    assert fewpix.load_policy(stored.ref, **options).preprocessing == stored.preprocessing
    assert stored.preprocessing.sticky == 0


def test_a_function_that_is_random_only_now_and_then_or_only_in_play():
    calls = itertools.count(1)

    def rarely(frames):
        return corner(frames) + [next(calls) % 20 == 0, 0, 0, 0]  # noqa: RUF005

    def in_the_dark(frames):
        return corner(frames) + (frames.mean(axis=(1, 2, 3)) < 100)[:, None] * np.arange(4) * next(calls)

    for function in (rarely, in_the_dark):
        with pytest.raises(FewpixError, match="vary between calls"):
            fewpix.load_policy(function, outputs="logits", game="Breakout")


class Blurred(fewpix.Policy):
    def __init__(self, inner, noise):
        super().__init__(inner.info)
        self.inner, self.noise, self.rng = inner, noise, np.random.default_rng(0)

    def forward(self, frames):
        blurred = self.inner.forward(frames) + self.noise * self.rng.random(self.info.actions)
        return blurred / blurred.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_users_class_that_answers_differently_is_marked(noise):
    assert fewpix.load_policy(Blurred(toys.load(), noise)).answers_vary == bool(noise)


def test_a_users_wrapper_is_not_replaced_by_what_it_wraps(breakout):
    assert isinstance(fewpix.load_policy(Blurred(breakout, 0), game="Breakout", name="mine"), Blurred)
