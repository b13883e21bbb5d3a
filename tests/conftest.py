import os
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import fewpix
from tests import toys

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_configure(config):
    """No test sees the user's cache of clean games."""
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ["FEWPIX_CACHE"] = cache.name


def public_folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set: this test needs the public files listed in CONTRIBUTING.md")
    return Path(os.environ[variable]).absolute()


@pytest.fixture(scope="module")
def checkpoints():
    return public_folder("FEWPIX_CHECKPOINTS")


@pytest.fixture(scope="module")
def formats():
    return public_folder("FEWPIX_FORMATS")


@pytest.fixture(scope="module")
def breakout():
    return fewpix.load_policy("bundled:breakout")


@pytest.fixture(scope="module")
def frames(breakout):
    return fewpix.play_frames(breakout, 120)[20::10]


@pytest.fixture
def catcher():
    return toys.load()
