import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from penchant import pacing


@pytest.fixture
def rests(monkeypatch):
    """The threads that slept. Requests seem to come for ever once one has."""
    slept = []
    monkeypatch.setattr(pacing, "_last_request", -float("inf"))
    monkeypatch.setattr(pacing, "_QUIET_AFTER", 3600)
    monkeypatch.setattr(pacing.time, "sleep", lambda _: slept.append(threading.get_ident()))
    return slept


def three_slices():
    return threading.get_ident(), list(pacing.slices(5, pacing.SLICE_BYTES / 2))


def test_only_background_work_rests_and_only_while_requests_come(rests):
    with ThreadPoolExecutor(1) as background:
        own, found = background.submit(three_slices).result()
        assert (found, rests.count(own)) == ([slice(0, 2), slice(2, 4), slice(4, 5)], 0)
        pacing.note_request()
        assert rests.count(three_slices()[0]) == 0
        assert background.submit(three_slices).result() == (own, found)
        assert rests.count(own) == 2


def test_zeros_taken_in_slices_are_an_array_like_any_other(rests):
    pacing.note_request()
    with ThreadPoolExecutor(1) as background:
        array = background.submit(pacing.zeros, (100_000, 3), float).result()
    assert rests
    assert (array.shape, array.dtype, array.flags.carray) == ((100_000, 3), np.float64, True)
    assert not array.any()
