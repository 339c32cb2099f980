"""The registry's clock, for tests that move it."""

from datetime import timedelta

import pytest

from penchant.registry import records


@pytest.fixture
def pass_time(monkeypatch):
    """Puts the registry's clock forward, in this process. It takes a `timedelta`'s arguments."""
    real, ahead = records.now, []
    monkeypatch.setattr(records, "now", lambda: real() + sum(ahead, timedelta()))
    return lambda **span: ahead.append(timedelta(**span))
