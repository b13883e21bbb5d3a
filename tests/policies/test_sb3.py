"""Archives written by Stable-Baselines3 itself."""

import io
import json
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import fewpix
from tests.policies import nets
from tests.policies.architectures import enliven


class Screen(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)


def make(kind, policy="CnnPolicy", **options):
    sizes = {"buffer_size": 2} if kind in (DQN, QRDQN) else {"n_steps": 64}
    model = kind(policy, Screen(), policy_kwargs=options, seed=0, device="cpu", **sizes)
    with torch.no_grad():  # an untrained policy is nearly uniform, which any reader would match
        for name, weight in model.policy.named_parameters():
            if "target" not in name and "features_extractor" not in name:
                weight.normal_(0, 4 / np.sqrt(weight.shape[-1]) / (255 if "normalize_images" in options else 1))
        if kind is QRDQN:  # or the mean of many random quantiles is flat again
            model.quantile_net.quantile_net[-1].weight *= 4 * np.sqrt(model.n_quantiles)
    return model


def theirs(model, frames):
    with torch.no_grad():
        inputs = torch.tensor(frames)
        if isinstance(model, QRDQN):
            return model.quantile_net(inputs).mean(dim=1).softmax(dim=1).numpy()
        if isinstance(model, DQN):
            return model.q_net(inputs).softmax(dim=1).numpy()
        return model.policy.get_distribution(inputs).distribution.probs.numpy()


def saved(model, tmp_path):
    model.save(tmp_path / "my model.zip")
    return tmp_path / "my model.zip"


def matches(path, expected, frames):
    policy = fewpix.load_policy(path)
    assert np.ptp(expected) > 0.05
    assert policy(frames) == pytest.approx(expected, abs=1e-5)
    assert policy.oracle_kind(1) == "incremental"
    assert policy.bind(frames[0]).clean == pytest.approx(expected[0], abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (PPO, {}),
        (A2C, {}),
        (DQN, {}),
        (QRDQN, {}),
        (PPO, {"net_arch": {"pi": [24, 24], "vf": [8]}, "share_features_extractor": False}),
        (A2C, {"net_arch": [24], "activation_fn": torch.nn.ELU}),
        (DQN, {"net_arch": [24, 12]}),
        (QRDQN, {"net_arch": [24], "n_quantiles": 7, "activation_fn": torch.nn.LeakyReLU}),
        (PPO, {"normalize_images": False}),
        (A2C, {"normalize_images": False, "activation_fn": torch.nn.ReLU}),
    ],
)
def test_probabilities_match(kind, options, frames, tmp_path):
    model = make(kind, **options)
    matches(saved(model, tmp_path), theirs(model, frames), frames)


def test_old_key_names_and_fields_that_no_longer_unpickle(frames, tmp_path):
    model = make(PPO, net_arch=[16])
    with zipfile.ZipFile(saved(model, tmp_path)) as new, zipfile.ZipFile(tmp_path / "old.zip", "w") as old:
        data, weights = json.loads(new.read("data")), io.BytesIO()
        for field in data.values():
            if isinstance(field, dict) and ":serialized:" in field:
                field[":serialized:"] = "not even base64"
        data["observation_space"]["shape"] = data["observation_space"].pop("_shape")
        state = model.policy.state_dict()
        torch.save(
            {k.replace("policy_net", "shared_net"): v for k, v in state.items() if k[:3] not in ("pi_", "vf_")}, weights
        )
        old.writestr("data", json.dumps(data))
        old.writestr("policy.pth", weights.getvalue())
    matches(tmp_path / "old.zip", theirs(model, frames), frames)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((PPO, "MlpPolicy"), {"net_arch": [2], "ortho_init": False}, "MlpPolicy"),
        ((PPO,), {"net_arch": [8], "activation_fn": torch.nn.Sigmoid}, "use Sigmoid"),
    ],
)
def test_what_cannot_be_read_is_refused(arguments, options, message, tmp_path):
    with pytest.raises(fewpix.FewpixError, match=message):
        fewpix.load_policy(saved(make(*arguments, **options), tmp_path))


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space, ending="relu"):
        super().__init__(space, 16)
        first, *rest = nets.convolutions()
        last = [nn.ReLU()] if ending == "relu" else []
        self.net = nn.Sequential(first, nn.BatchNorm2d(5), *rest, nn.Linear(nets.FEATURES, 16), *last)

    def forward(self, frames):
        return self.net(frames)


def small(kind=PPO, policy="CnnPolicy", extractor=Extractor, **options):
    model = make(kind, policy, features_extractor_class=extractor, **{"net_arch": [8]} | options)
    enliven(model.policy)
    return model


def assert_same(policy, model):
    nets.assert_scores(policy, torch.tensor(theirs(model, nets.FRAMES)).log())


def test_an_extractor_with_batch_normalisation(tmp_path):
    model = small()
    with pytest.raises(fewpix.FewpixError, match=r"Its own code decides.*--assume activation="):
        fewpix.load_policy(saved(model, tmp_path))
    assert_same(fewpix.load_policy(saved(model, tmp_path), activation="relu"), model)


def test_an_extractor_that_ends_without_an_activation_is_not_given_one(tmp_path):
    model = small(features_extractor_kwargs={"ending": "none"})
    with pytest.raises(fewpix.FewpixError, match=r"activation=\?,\?,\?,\?,tanh"):
        fewpix.load_policy(saved(model, tmp_path))
    assert_same(fewpix.load_policy(saved(model, tmp_path), activation="relu,relu,relu,identity,tanh"), model)


def test_an_extractor_from_the_training_script_needs_its_activation(tmp_path):
    class Local(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 16)
            self.net = nn.Sequential(*nets.convolutions(nn.ELU), nn.Linear(nets.FEATURES, 16), nn.ELU())

        def forward(self, frames):
            return self.net(frames)

    model = small(extractor=Local)
    assert_same(fewpix.load_policy(saved(model, tmp_path), activation="elu"), model)
    with pytest.raises(fewpix.FewpixError, match="--assume activation="):
        fewpix.load_policy(saved(model, tmp_path))


@pytest.mark.parametrize("kind", [PPO, DQN, QRDQN])
@pytest.mark.usefixtures("untrained")
def test_a_policys_tensors_alone_and_the_live_model(kind, tmp_path):
    model = small(kind, **({"n_quantiles": 3} if kind is QRDQN else {}))
    compiled = {f"_orig_mod.{name}": tensor for name, tensor in model.policy.state_dict().items()}
    compiled = compiled if kind is QRDQN else model.policy.state_dict()
    options = {"quantiles": 3, "activation": "relu"} if kind is QRDQN else {}
    assert_same(nets.load(compiled, tmp_path, **options), model)
    for live in (model, model.policy):
        policy = fewpix.load_policy(live)
        assert policy.oracle_kind(1) == "incremental"
        assert_same(policy, model)


def test_recurrent_ppo(tmp_path):
    model = small(RecurrentPPO, "CnnLstmPolicy", lstm_hidden_size=6, n_lstm_layers=2)
    for policy in (fewpix.load_policy(saved(model, tmp_path), activation="relu"), fewpix.load_policy(model)):
        assert (policy.recurrent, policy.oracle_kind(1)) == (True, "incremental")
        ours, state = None, (torch.zeros(2, 1, 6), torch.zeros(2, 1, 6))
        for frame in nets.FRAMES:
            with torch.no_grad():
                given, state = model.policy.get_distribution(torch.tensor(frame[None]), state, torch.zeros(1))
            assert policy.bind(frame, state=ours).clean == pytest.approx(given.distribution.probs[0].numpy(), abs=1e-5)
            ours = policy.next_state(frame, ours)


def test_trained_weights_padded_into_sb3_score_as_the_original(checkpoints, tmp_path):
    original, model = fewpix.load_policy(checkpoints / "breakout-ppo.pth", game="Breakout"), make(PPO)
    extractor = model.policy.features_extractor
    layers = [node.attributes for node in original.graph.nodes if "weight" in node.attributes]
    modules = [*extractor.cnn[0:5:2], extractor.linear[0], model.policy.action_net]
    with torch.no_grad():
        for layer, module in zip(layers, modules, strict=True):
            for values, parameter in ((layer["weight"], module.weight), (layer["bias"], module.bias)):
                parameter.zero_()[tuple(map(slice, values.shape))] = torch.tensor(values)
    padded = fewpix.load_policy(saved(model, tmp_path), game="Breakout")
    scores = [fewpix.inspect_policy(policy, episodes=1, max_steps=1500).scores for policy in (original, padded)]
    assert scores[0] == scores[1]
    assert scores[0][0] > 100


def test_the_hub_cache(frames, tmp_path, monkeypatch):
    name, revision = "ppo-BreakoutNoFrameskip-v4", "a" * 40
    repository = tmp_path / f"models--sb3--{name}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(revision)
    (repository / "snapshots" / revision).mkdir(parents=True)
    model = make(PPO)
    model.save(repository / "snapshots" / revision / f"{name}.zip")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    matches(f"hf:sb3/{name}", theirs(model, frames), frames)
    assert fewpix.load_policy(f"hf:sb3/{name}").game == "Breakout"
    with pytest.raises(fewpix.FewpixError, match=r"not in the Hugging Face cache.*offline"):
        fewpix.load_policy("hf:sb3/dqn-PongNoFrameskip-v4")
