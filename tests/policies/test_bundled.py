from importlib.resources import files

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fewpix
from fewpix_policies.training.impala import Impala

SCORES = {
    "breakout": 15,
    "breakout-impala": 15,
    "pong": 5,
    "pong-robust": 5,
    "bankheist": 100,
    "bankheist-robust": 100,
    "beamrider": 300,
    "freeway": 7,
    "freeway-robust": 7,
    "roadrunner": 3000,
    "roadrunner-robust": 3000,
}


@pytest.mark.parametrize(("name", "score"), SCORES.items())
def test_bundled_policies_are_small_and_play_well(name, score):
    assert len((files("fewpix_policies.bundled") / f"{name}.safetensors").read_bytes()) < 2_200_000
    found = fewpix.inspect_policy(fewpix.load_policy(f"bundled:{name}"), episodes=1, max_steps=600)
    assert found.scores[0] >= score
    assert not found.no_better_than_random
    assert found.info.assumed == {}


def test_the_impala_agents_queries_are_torchs():
    policy, plain = fewpix.load_policy("bundled:breakout-impala"), Impala()
    plain.load_state_dict(load_file(str(files("fewpix_policies.bundled") / "breakout-impala.safetensors")))
    frame, space = fewpix.play_frames(policy, 60)[-1], fewpix.PixelSpace(pixels=4)
    candidates = space.sample(np.random.default_rng(0), 20)
    with torch.no_grad():
        expected = plain(torch.tensor(space.apply(frame, candidates)) / 255).softmax(dim=1).numpy()
    assert np.ptp(expected, axis=0).max() > 0.01
    assert (policy.oracle_kind(4), policy.bottleneck) == ("incremental", None)
    assert policy.bind(frame)(candidates) == pytest.approx(expected, abs=1e-4)


def test_wrong_preprocessing_is_noticed():
    broken = fewpix.load_policy("bundled:pong", transpose=True)
    assert fewpix.inspect_policy(broken, episodes=1, max_steps=600).no_better_than_random
