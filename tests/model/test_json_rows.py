"""The kernel must pack what Python's own JSON reader reads, or else nothing."""

import json
import math
import random
from decimal import Context, Decimal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.json_rows import pack_plain
from penchant.model.rows import merge, pack

words = st.text(st.characters(codec="utf-8"), max_size=40)
scalars = st.one_of(
    words,
    st.none(),
    st.booleans(),
    st.integers(-(10**17), 10**17),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-(10**6), 10**6, places=4).map(float),
)
features = st.dictionaries(words, scalars | st.lists(scalars, max_size=4), max_size=6)
ROOMY = b'{"roomy": "%b"}' % (b"x" * 100)  # A short text has room for only a few names.


def unpacked(row):
    return repr(msgspec.msgpack.decode(row))  # Or 1 would equal 1.0, and True.


@given(st.lists(features, max_size=4), st.booleans(), st.sampled_from([None, 1]))
def test_plain_objects_are_packed_as_they_were_written(objects, escaped, indent):
    texts = [json.dumps(one, ensure_ascii=escaped, indent=indent).encode() for one in objects]
    assert list(map(unpacked, pack_plain([ROOMY, *texts])[1:])) == list(map(repr, objects))


def test_long_decimals_round_as_python_rounds_them():
    draw, texts = random.Random(0), ["4503599627370497.5"]
    for _ in range(20_000):
        low = draw.lognormvariate(0, 8)
        tie = Decimal(low) + Decimal(math.ulp(low)) / 2
        text = f"{Context(draw.randint(15, 20)).plus(tie):f}"
        texts.append(text if "." in text else f"{text}.0")
    (row,) = pack_plain([b'{"a": [%b]}' % ",".join(texts).encode()])
    assert msgspec.msgpack.decode(row) == {"a": list(map(float, texts))}


@pytest.mark.parametrize(
    "text",
    [b'{"a": 1, "a": 2}', rb'{"a": 1, "\u0061": 2}', rb'{"a": "\ud83d"}', rb'{"a": "\x"}',
     b'{"a": 1e999}', b'{"a": 01}', b'{"a": 12345678901234567890}', b'{"a": [[1]]}',
     b'{"a": 1,}', b'{"a": [1,]}', b'{"a": 1.}', b"[]", b"7", b"null"],
)  # fmt: skip
def test_anything_unusual_is_left_and_spares_its_neighbours(text):
    before, unusual, after = pack_plain([ROOMY, text, b'{"b": 2}'])
    assert (bool(before), unusual, unpacked(after)) == (True, b"", "{'b': 2}")


def test_an_item_that_repeats_a_shared_name_is_left():
    texts = [ROOMY, b'{"a": 1}', b'{"a": 2, "roomy": null}', b'{"a": 3}']
    assert list(map(bool, pack_plain(texts))) == [True, True, True, True]
    assert list(map(bool, pack_plain(texts, first_is_shared=True))) == [True, True, False, True]


@pytest.mark.parametrize("names", [0, 15, 16])
def test_rows_merge_however_they_were_packed(names):
    own = {f"f{at}": at for at in range(names)}
    assert unpacked(merge(*pack_plain([b'{"a": 1}']), pack(own))) == repr({"a": 1} | own)
