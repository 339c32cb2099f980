"""The fast reader must agree with the general one on whatever it accepts."""

import json
import math
import random
from decimal import Context, Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.model.learning import UNLABELLED
from penchant.online.feedback import decode_feedback
from penchant.online.plain_events import PlainEvents

CATEGORIES = ("food", "电影")
FEATURES = r'{"n": -1.5e3, "l": [1, "\u00e9\n", null], "t": true}'
PLAIN = f'{{"id": "a", "features": {FEATURES}, "labels": {{"food": 1}}}}'

words = st.text(st.characters(codec="utf-8"), max_size=40)
scalars = st.one_of(
    words,
    st.none(),
    st.booleans(),
    st.integers(-(10**17), 10**17),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-(10**6), 10**6, places=4).map(float),
)
labels = st.sampled_from([0, 1, 0.0, 1.0, False, True])
events = st.fixed_dictionaries(
    {
        "features": st.dictionaries(words, scalars | st.lists(scalars, max_size=4), max_size=6),
        "labels": st.dictionaries(st.sampled_from(CATEGORIES), labels, min_size=1),
    },
    optional={"id": words.filter(bool) | st.integers(-(10**17), 10**17) | st.none()},
)


def fast(*entries, softmax=False):
    found = PlainEvents(CATEGORIES, softmax).read([((7, 0), entry) for entry in entries])
    return [
        [(one.id, repr(msgspec.msgpack.decode(one.features)), list(one.labels)) for one in examples]
        for examples in found
    ]


def general(entry):
    decoded = decode_feedback(entry)
    decoded = decoded if isinstance(decoded, list) else [decoded]
    for event in decoded:
        event.check(set(CATEGORIES), softmax=False, has_window=True)
    return [
        (
            None if one.id is None else str(one.id),
            repr(one.features),
            [one.labels.get(name, UNLABELLED) for name in CATEGORIES],
        )
        for one in decoded
    ]


@given(
    st.lists(events | st.lists(events, min_size=1, max_size=3), max_size=4),
    st.sampled_from([None, 1]),
    st.booleans(),
)
def test_plain_events_are_read_as_the_decoder_reads_them(bodies, indent, escaped):
    entries = [json.dumps(body, ensure_ascii=escaped, indent=indent).encode() for body in bodies]
    assert fast(*entries) == [general(entry) for entry in entries]


@settings(max_examples=1500)
@given(
    st.sampled_from([PLAIN, f"[{PLAIN},{PLAIN}]"]),
    st.lists(
        st.tuples(
            st.integers(0, 200), st.integers(0, 3), st.text('{}[],:"\\ 01.-e\0ndu', max_size=2)
        ),
        min_size=1,
        max_size=2,
    ),
)
def test_a_damaged_entry_is_read_rightly_or_left_and_spares_its_neighbours(text, edits):
    for at, removed, added in edits:
        at %= len(text)
        text = text[:at] + added + text[at + removed :]
    before, damaged, after = fast(PLAIN.encode(), text.encode(), PLAIN.encode())
    assert before == after == general(PLAIN.encode())
    assert damaged == [] or damaged == general(text.encode())


@pytest.mark.parametrize(
    "features",
    [b'{"a": 1, "a": 2}', b'{"a": 1, "\\u0061": 2}', b'{"a": "\\ud83d"}', b'{"a": "\\x"}',
     b'{"a": 1e999}', b'{"a": 01}', b'{"a": "\xff"}',
     b'{"a": 12345678901234567890}', b'{"a": [[1]]}', b'{"a": 1,}', b'{"a": [1,]}', b'{"a": 1.}'],
)  # fmt: skip
def test_anything_unusual_is_left_to_the_decoder(features):
    assert fast(b'{"features": %b, "labels": {"food": 1}}' % features) == [[]]


def test_softmax_needs_one_positive_and_the_rest_are_negatives():
    one, none = (b'{"features": {}, "labels": {"food": %d}}' % label for label in (1, 0))
    assert fast(one, none, softmax=True) == [[(None, "{}", [1, 0])], []]


def test_long_decimals_round_as_python_rounds_them():
    draw = random.Random(0)
    texts = []
    for _ in range(20_000):
        near = Decimal(low := draw.lognormvariate(0, 8)) + Decimal(math.ulp(low)) / 2  # A tie.
        texts.append(f"{Context(draw.randint(15, 20)).plus(near):f}")
    texts = [text if "." in text else f"{text}.0" for text in texts] + ["4503599627370497.5"]
    entry = b'{"features": {"a": [%b]}, "labels": {"food": 1}}' % ",".join(texts).encode()
    assert fast(entry) == [[(None, repr({"a": list(map(float, texts))}), [1, UNLABELLED])]]
