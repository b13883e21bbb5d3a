"""Whatever the network and however it was saved, fewpix matches torch or refuses."""

import numpy as np
import pytest

from tests.policies import architectures


@pytest.mark.parametrize("way", architectures.WAYS)
def test_a_random_network_is_read_rightly_or_not_at_all(way, tmp_path):
    first = 100 * list(architectures.WAYS).index(way)
    made = [architectures.make(np.random.default_rng(seed)) for seed in range(first, first + 10)]
    verdicts = [architectures.verdict(network, way, tmp_path / "agent") for network in made]
    errors = [verdict[0] for verdict in verdicts if verdict != "refused"]
    assert max(errors) < 1e-4
    assert len(errors) >= (10 if way.startswith(("live", "ONNX")) else 3)  # refusing everything is no way to pass
