import functools
import gc
import os
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import fewpix
from fewpix.runs import manifest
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


@pytest.fixture(scope="session", autouse=True)
def without_overheads():
    """Skip what thousands of tiny runs would repeat: flushing to disk, reading versions, and collecting the imports."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(manifest, "version", functools.cache(manifest.version))
        yield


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
