import pytest

from penchant.online.guard.detector import Detector
from tests.simulation.simulation import simulate


@pytest.mark.parametrize("seed", range(16))
def test_a_shop_stays_right_through_faults_and_commands(tmp_path, seed):
    assert simulate(seed, tmp_path / "registry") < 1.5


def test_the_simulation_fails_without_the_guard(tmp_path, monkeypatch):
    monkeypatch.setattr(Detector, "affects", lambda *_: False)
    with pytest.raises(AssertionError, match="from the truth"):
        simulate(2, tmp_path / "registry")
