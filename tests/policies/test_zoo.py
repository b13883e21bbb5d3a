"""The zoo, against a server of our own."""

import hashlib
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pooch
import pytest

import fewpix
from fewpix import FewpixError
from fewpix.arrays import softmax
from fewpix.components.registry import registered
from fewpix_policies.zoo import agents

CONTENT = (files("fewpix_policies.bundled") / "pong.safetensors").read_bytes()
BLOB = hashlib.sha1(f"blob {len(CONTENT)}\0".encode() + CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.first_statuses.pop() if self.server.first_statuses else self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(params=[hashlib.sha256(CONTENT).hexdigest(), None], ids=["sha256", "git's id"])
def server(request, tmp_path, monkeypatch):
    """Serves a bundled file as `zoo:pong-ppo`."""
    monkeypatch.setitem(agents(), "pong-ppo", replace(agents()["pong-ppo"], sha256=request.param, git_blob_sha1=BLOB))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.body = [], 200, CONTENT
        server.first_statuses = []
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        monkeypatch.setenv("FEWPIX_ZOO_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FEWPIX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("FEWPIX_CHECKPOINTS", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_an_agent_is_downloaded_once_and_again_if_the_cache_is_damaged(server, tmp_path, capsys):
    for _ in range(2):
        policy = fewpix.load_policy("zoo:pong-ppo")
    agent = agents()["pong-ppo"]
    assert server.asked == [f"/{agent.repository}/{agent.commit}/log/PongNoFrameskip-v4/ppo/policy.pth"]
    assert (policy.info.name, policy.info.ref, policy.game) == ("pong-ppo", "zoo:pong-ppo", "Pong")
    shown = capsys.readouterr()
    assert "100%" in shown.err
    assert shown.out == ""
    (cached,) = (tmp_path / "cache").iterdir()
    cached.write_bytes(CONTENT[:-1] + b"?")
    assert fewpix.load_policy("zoo:pong-ppo").info.sha256 == policy.info.sha256
    assert len(server.asked) == 2


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [(200, CONTENT[:999], "Incomplete|hash differs"), (200, CONTENT[:-1] + b"?", "hash differs"), (404, b"", "404")],
    ids=["cut off", "altered", "missing"],
)
def test_a_bad_download_is_refused_and_not_kept(server, status, body, message, tmp_path):
    server.status, server.body = status, body
    with pytest.raises(FewpixError, match=f"Downloading .* failed .*({message}).*FEWPIX_CHECKPOINTS"):
        fewpix.load_policy("zoo:pong-ppo")
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_download_is_retried_and_gives_no_advice_about_pooch(server, monkeypatch):
    said = []
    monkeypatch.setattr(pooch.get_logger(), "handle", lambda record: said.append(record.getMessage()))
    server.first_statuses = [503, 503]
    assert fewpix.load_policy("zoo:pong-ppo").info.sha256 == hashlib.sha256(CONTENT).hexdigest()
    assert len(server.asked) == 3
    assert said
    assert "known_hash" not in " ".join(said)


def test_the_users_folder_comes_first_and_is_checked_too(server, tmp_path):
    (tmp_path / "pong-ppo.pth").write_bytes(CONTENT)
    assert fewpix.load_policy("zoo:Pong-PPO", sticky=0.5).preprocessing.sticky == 0.5
    with pytest.raises(FewpixError, match="It plays Pong"):
        fewpix.load_policy("zoo:pong-ppo", game="Qbert")
    (tmp_path / "pong-ppo.pth").write_bytes(CONTENT[:-1] + b"?")
    with pytest.raises(FewpixError, match="hash differs"):
        fewpix.load_policy("zoo:pong-ppo")
    assert server.asked == []


def test_a_wrong_name_suggests_the_nearest():
    with pytest.raises(FewpixError, match="Did you mean 'breakout-ppo'"):
        fewpix.load_policy("zoo:brekout-ppo")


def test_the_catalogue_is_complete_and_light():
    listed = registered("catalogues")["zoo"].load()()
    assert (len(listed), sum(agent["loaded"] for agent in listed)) == (79, 21)
    assert {"name": "zoo:sadqn-pong-convex", "game": "Pong", "licence": "none stated", "loaded": False} in listed
    script = "import sys, fewpix_policies.zoo as zoo; zoo.catalogue(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_the_agents_at_hand_load_from_their_original_files(checkpoints):
    reference, compared = np.load(checkpoints / "reference.npz"), 0
    for agent in agents().values():
        if agent.loaded:
            assert (checkpoints / agent.file).is_file()  # or it would be downloaded
            policy = fewpix.load_policy(f"zoo:{agent.name}")
            assert (policy.game, policy.info.sha256) == (agent.game, agent.sha256)
            assert policy.preprocessing.sticky == (0.25 if agent.name == "pong-ddqn" else 0)
            if f"{agent.name}/frames" in reference:
                expected = softmax(reference[f"{agent.name}/logits"])
                assert policy(reference[f"{agent.name}/frames"]) == pytest.approx(expected, abs=1e-5)
                compared += 1
    assert compared == 17
