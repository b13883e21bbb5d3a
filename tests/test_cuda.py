"""`--device cuda`. The tests that need a GPU are skipped without one."""

import copy
import os
import pickle
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import fewpix
from fewpix import FewpixError, PixelSpace
from fewpix.devices import full_precision
from fewpix.filters.defences import Defended, Median
from fewpix.runs import workers
from tests import toys
from tests.policies.architectures import enliven
from tests.policies.nets import RAW, assert_scores, chain, load
from tests.policies.test_recurrent import MEMORIES, SHAPE, Agent, assert_follows
from tests.release import toys as exact

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a CUDA GPU, and torch finds none")
SMALL = {"policies": "bundled:breakout", "episodes": 2, "max_steps": 60}
EXPERIMENTS = {
    "comparison": partial(fewpix.Comparison, optimizers="ga", baselines="cw", frames=3, budget=20, probes=0),
    "spectrum": partial(fewpix.Spectrum, states=8, rounds=2),
}


def pooled():
    """A module that only the dense oracle can run."""
    torch.manual_seed(0)
    trunk = [nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Flatten()]
    return enliven(nn.Sequential(*trunk, nn.Linear(64 * 8 * 8, 4)))


def torch_settings():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    return cudnn.deterministic, cudnn.benchmark, *(part.fp32_precision for part in (cudnn.conv, cudnn.rnn, matmul))


@pytest.fixture
def hasty(monkeypatch):
    """The settings of a training script that wants speed."""
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


def test_a_device_without_float64_is_refused(breakout, monkeypatch):
    def zeros_on_mps(size, device, dtype=torch.float32):
        if dtype == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return torch.empty(size)

    monkeypatch.setattr(torch, "zeros", zeros_on_mps)
    with pytest.raises(FewpixError, match=r"cannot use the device 'mps'.*float64"):
        breakout.on("mps")


def test_torch_gets_its_settings_back(hasty):
    before = torch_settings()
    with pytest.raises(KeyError), full_precision("cuda:1"):
        assert torch_settings() == (True, False, "ieee", "ieee", "ieee")
        raise KeyError
    with full_precision("cpu"):
        assert torch_settings() == before


def test_autocast_is_off_within_full_precision(request):
    request.addfinalizer(partial(torch.set_autocast_enabled, "cuda", False))
    torch.set_autocast_enabled("cuda", True)
    with full_precision("cuda"):
        assert not torch.is_autocast_enabled("cuda")
    assert torch.is_autocast_enabled("cuda")


FLAGS = """
import itertools, torch
from fewpix.devices import full_precision
cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul

def old_flag(read):
    try:
        return read()
    except RuntimeError:
        return "contradicted"

def flags():
    old = [lambda: cudnn.allow_tf32, lambda: matmul.allow_tf32, torch.get_float32_matmul_precision]
    new = [cudnn.conv, cudnn.rnn, matmul, cudnn, torch.backends, torch.backends.mkldnn.matmul]
    return [*map(old_flag, old), *(part.fp32_precision for part in new)]

for statement in itertools.chain(*itertools.permutations([
    "torch.backends.fp32_precision = 'ieee'",
    "cudnn.allow_tf32 = False; torch.backends.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium'); cudnn.allow_tf32 = True",
    "cudnn.conv.fp32_precision = 'ieee'; matmul.fp32_precision = 'none'",
])):
    exec(statement)
    before = flags()
    with full_precision("cuda"):
        with cudnn.flags(enabled=False):
            pass
        assert flags()[:6] == [False, False, "highest", "ieee", "ieee", "ieee"], statement
    assert flags() == before, statement
"""


def test_torchs_old_and_new_flags_work_inside_and_are_left_as_found():
    subprocess.run([sys.executable, "-c", FLAGS], check=True)  # no setter brings back torch's first state


class Movable(exact.Counter):
    """While the class says that this machine has a GPU it must answer there, and otherwise it cannot move."""

    has_gpu, device = False, "cpu"

    def forward(self, frames):
        assert (self.device == "cuda") == Movable.has_gpu
        return super().forward(frames)

    def on(self, device):
        if device != "cpu" and not Movable.has_gpu:
            raise FewpixError("This machine has no GPU.")
        moved = copy.copy(self)
        moved.device = device
        return moved


def test_only_the_workers_of_a_cluster_need_the_device(monkeypatch, tmp_path):
    def on_cluster(jobs):
        for job in jobs:
            sent = pickle.dumps(job.load())
            with monkeypatch.context() as worker:
                worker.setattr(Movable, "has_gpu", True)
                outcome = workers.perform(job.description, pickle.loads(sent))
            yield job, outcome

    monkeypatch.setattr(workers, "_dask", lambda address: nullcontext(on_cluster))
    own = {"policies": Movable(), "surrogates": Movable(), "environment": exact.Drift}
    settings = fewpix.Attack(**own, defence="median", device="cuda", episodes=1, max_steps=3, budget=5)
    with pytest.raises(FewpixError, match="no GPU"):
        settings.run(tmp_path, **toys.QUICK)
    assert settings.run(tmp_path, scheduler="mock", report=False).rows[0]["episodes"] == 1
    assert fewpix.extend(tmp_path, **own, episodes=2, scheduler="mock", report=False).rows[0]["episodes"] == 2


@pytest.mark.parametrize(("asked", "device", "count"), [(None, "cpu", 16), (None, "cuda", 4), (9, "cuda", 9)])
def test_a_gpu_gets_fewer_workers_by_default(asked, device, count, monkeypatch):
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 16)
    monkeypatch.setattr(workers, "_processes", nullcontext)
    with workers.open_workers(asked, None, device) as opened:
        assert opened == count


def test_workers_have_room_to_grow():
    def unit():
        return SimpleNamespace(to_bytes=lambda: sys.modules["loky.process_executor"]._MAX_MEMORY_LEAK_SIZE)

    with workers.open_workers(2, None) as runner:
        assert [limit for _, limit in runner([workers.Job("", "", lambda: unit)])] == [4e9]


class Placed(nn.Module):
    """A module written for one device, with a tensor that is neither a parameter nor a buffer."""

    def __init__(self, device, branches):
        super().__init__()
        self.network, self.device, self.branches = chain(), torch.device(device), branches
        self.mean = torch.full((4, 1, 1), 0.1)

    def forward(self, frames):
        frames = frames.cuda() if self.device.type == "cuda" else frames
        if self.branches and frames.max() > 1:
            frames = frames / 255
        return self.network(frames.to(self.device) - self.mean) + torch.zeros(4, device=self.device)


@pytest.mark.parametrize(("branches", "oracle"), [(False, "incremental"), (True, "dense")])
def test_a_module_that_names_a_gpu_is_read_on_the_processor(branches, oracle):
    policy = fewpix.load_policy(Placed("cuda", branches), outputs="logits", scale=1 / 255)
    assert policy.oracle_kind(1) == oracle
    assert_scores(pickle.loads(pickle.dumps(policy)), Placed("cpu", branches)(RAW / 255))


@gpu
@pytest.mark.parametrize("branches", [False, True])
def test_a_module_that_lives_on_the_gpu_answers_on_either_device(branches):
    module, scores = Placed("cuda", branches).cuda(), Placed("cpu", branches)(RAW / 255)
    module.mean = module.mean.cuda()
    policy = fewpix.load_policy(module, outputs="logits", scale=1 / 255)
    assert_scores(policy, scores, RAW.byte().cuda())
    assert_scores(policy.on("cuda"), scores)
    assert all(tensor.is_cuda for tensor in (module.mean, *module.parameters()))


@gpu
def test_a_callers_autocast_changes_no_answer(breakout, frames):
    with torch.autocast("cuda"):
        found = breakout.on("cuda")(frames)
    assert found == pytest.approx(breakout(frames), abs=1e-5)


@gpu
@pytest.mark.parametrize("ref", ["bundled:breakout", "bundled:breakout-impala"])
def test_a_scan_finds_what_the_processor_finds(ref, frames):
    policy = fewpix.load_policy(ref)
    expected, found = (fewpix.vulnerability_map(policy.on(device), frames[4]) for device in ("cpu", "cuda"))
    assert expected.flippable
    assert np.array_equal(found.success, expected.success)
    assert found.values == pytest.approx(expected.values, abs=1e-4)


@gpu
@pytest.mark.parametrize("kind", ["network", "dense", "live", "defended"])
def test_answers_are_the_processors(kind, breakout, frames, hasty):
    policy = fewpix.load_policy(pooled().cuda(), outputs="logits", scale=1 / 255) if kind == "live" else breakout
    policy = policy if kind == "network" else getattr(policy, "dense", policy)
    moved = pickle.loads(pickle.dumps(policy.on("cuda")))
    if kind == "defended":
        policy, moved = (Defended(own, Median(), 0) for own in (policy, moved))
    assert moved(frames) == pytest.approx(policy(frames), abs=1e-5)
    for pixels in (3, 4000):
        candidates = PixelSpace(pixels=pixels).sample(np.random.default_rng(0), 20)
        assert moved.bind(frames[0])(candidates) == pytest.approx(policy.bind(frames[0])(candidates), abs=1e-5)


@gpu
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("between", [None, nn.Upsample(5)])
def test_a_recurrent_policy_follows_its_module_in_a_worker(memory, between):
    agent = enliven(Agent(memory, between))
    policy = fewpix.load_policy(agent, outputs="logits", scale=1 / 255, input_shape=SHAPE).on("cuda")
    assert_follows(pickle.loads(pickle.dumps(getattr(policy, "dense", policy))), agent)


@gpu
def test_a_tensor_that_stays_on_the_processor_is_explained():
    module, offset = pooled(), torch.ones(4)
    module.register_forward_hook(lambda _, inputs, scores: scores + offset)
    with pytest.raises(FewpixError, match=r"does not run on cuda.*buffers"):
        fewpix.load_policy(module, outputs="logits", scale=1 / 255).on("cuda")


@gpu
def test_a_worker_is_not_restarted_for_starting_cuda(breakout, frames):
    def unit(policy=None):
        if policy:
            policy(frames)
            time.sleep(1.1)  # loky looks at a worker's size once a second
        return SimpleNamespace(to_bytes=os.getpid)

    jobs = [workers.Job("", "", partial(partial, unit, policy)) for policy in (None, breakout.on("cuda"), None)]
    with workers.open_workers(2, None) as runner:
        assert len({pid for job in jobs for _, pid in runner([job])}) == 1


@gpu
def test_a_caller_may_use_torchs_newer_precision_settings(breakout, frames, request):
    conv = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = "ieee"
    assert breakout.on("cuda")(frames) == pytest.approx(breakout(frames), abs=1e-5)


@gpu
def test_carlini_wagner_has_full_precision_in_its_backward_passes(breakout, frames, hasty):
    policy, seen = breakout.dense.on("cuda"), []
    policy.module.register_full_backward_hook(lambda *_: seen.append(torch_settings()))
    fewpix.carlini_wagner(policy, frames, rounds=1, steps=2)
    assert set(seen[1:]) == {(True, False, "ieee", "ieee", "ieee")}  # the first only asks if there is a gradient


@gpu
@pytest.mark.parametrize("target", [None, 1])
def test_carlini_wagner_repeats_itself_and_agrees_with_the_processor(target, breakout, frames):
    first, second = (fewpix.carlini_wagner(breakout.on("cuda"), frames, target=target) for _ in range(2))
    expected = fewpix.carlini_wagner(breakout, frames, target=target)
    assert np.array_equal(first.delta, second.delta)
    assert np.array_equal(first.success, expected.success)
    assert first.l2 == pytest.approx(expected.l2, rel=0.05)


@gpu
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_rows_do_not_depend_on_the_workers(name, tmp_path):
    experiment = EXPERIMENTS[name](device="cuda", **SMALL)
    one, two = (experiment.run(tmp_path / str(count), workers=count, report=False).summary for count in (1, 2))
    timings = one.filter(like="seconds").columns
    assert one.drop(columns=timings).equals(two.drop(columns=timings))


@gpu
def test_a_checkpoint_saved_on_the_gpu_is_read(tmp_path):
    network = chain()
    scores = network(RAW / 255)
    assert_scores(load(network.cuda().state_dict(), tmp_path, scale=1 / 255), scores)


@gpu
def test_training_leaves_the_gpu_alone():
    script = (
        "import fewpix, torch; from fewpix_policies.distill import distill;"
        "from fewpix.games.atari import Atari; from fewpix_policies.training.dqn import Recipe, Trainer;"
        "Trainer(Atari(game='Pong'), Recipe(games=1, memory=100)).advance();"
        "distill(fewpix.load_policy('bundled:pong'), frames=16, robust=False, seed=0);"
        "assert not torch.cuda.is_initialized()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
