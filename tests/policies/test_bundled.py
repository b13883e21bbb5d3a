from importlib.resources import files

import pytest

import fewpix

SCORES = {
    "breakout": 15,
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
    assert len((files("fewpix_policies.bundled") / f"{name}.safetensors").read_bytes()) < 2_000_000
    found = fewpix.inspect_policy(fewpix.load_policy(f"bundled:{name}"), episodes=1, max_steps=600)
    assert found.scores[0] >= score
    assert not found.no_better_than_random
    assert found.info.assumed == {}


def test_wrong_preprocessing_is_noticed():
    broken = fewpix.load_policy("bundled:pong", transpose=True)
    assert fewpix.inspect_policy(broken, episodes=1, max_steps=600).no_better_than_random
