import json

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.objects import ObjectWriter

_random = np.random.default_rng(0)
_TWOS = 2.0 ** np.arange(-1074, 1024)
_SHORT = [float(f"{digits}e{power}") for power in range(-324, 309) for digits in range(1, 30)]
FLOATS = {
    "any bits": _random.integers(2**64, size=100_000, dtype=np.uint64).view(float),
    "probabilities": _random.random(50_000) ** 8,
    "halfway cases": _random.integers(2**56, size=50_000)
    / 2.0 ** _random.integers(12, size=50_000),
    "subnormal": np.arange(2000).view(float),
    "around powers of two": np.r_[_TWOS, np.nextafter(_TWOS, 0), np.nextafter(_TWOS, np.inf)],
    "around few digits": np.r_[_SHORT, np.nextafter(_SHORT, 0), np.nextafter(_SHORT, np.inf)],
    "special": np.array([0.0, -0.0, np.inf, -np.inf, np.nan]),
}


def written(names, values, places=None):
    return msgspec.json.encode(ObjectWriter(names).write(values, places))


@pytest.mark.parametrize("kind", FLOATS)
def test_floats_are_spelled_as_msgspec_spells_them(kind):
    names = [str(at) for at in range(len(FLOATS[kind]))]
    expected = msgspec.json.encode(dict(zip(names, FLOATS[kind].tolist(), strict=True)))
    assert written(names, FLOATS[kind]).split(b",") == expected.split(b",")


@pytest.mark.parametrize("longest", [-1.2345678901234567e-100, -1.2345678901234568e-05])
def test_there_is_room_for_the_longest_floats(longest):
    names = [str(at) for at in range(100)]
    assert json.loads(written(names, np.full(100, longest))) == dict.fromkeys(names, longest)


@given(st.dictionaries(st.text(), st.floats(allow_nan=False, allow_infinity=False)), st.data())
def test_any_names_read_back_in_the_order_asked(named, data):
    asked = data.draw(st.permutations(list(named)))[data.draw(st.integers(0, len(named))) :]
    places = ObjectWriter(list(named)).places_of(asked)
    text = written(list(named), np.array([named[name] for name in asked]), places)
    assert list(json.loads(text).items()) == [(name, named[name]) for name in asked]


def test_bytes_are_written_as_booleans():
    assert written("abc", bytearray([1, 0, 1])) == b'{"a":true,"b":false,"c":true}'
