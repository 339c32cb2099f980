"""The fast reader must agree with the general one on whatever it accepts."""

import json
import tracemalloc
from itertools import islice

import msgspec
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.model.learning import UNLABELLED
from penchant.online.feedback import decode_feedback
from penchant.online.plain_events import ID_SEED, PlainEvents
from tests.model.test_json_rows import features, words

CATEGORIES = ("food", "电影")
FEATURES = r'{"n": -1.5e3, "l": [1, "\u00e9\n", null], "t": true}'
PLAIN = f'{{"id": "a", "features": {FEATURES}, "labels": {{"food": 1}}}}'

labels = st.sampled_from([0, 1, 0.0, 1.0, False, True])
events = st.fixed_dictionaries(
    {
        "features": features,
        "labels": st.dictionaries(st.sampled_from(CATEGORIES), labels, min_size=1),
    },
    optional={"id": words.filter(bool) | st.integers(-(10**17), 10**17) | st.none()},
)


def fast(*entries, softmax=False):
    found = PlainEvents(CATEGORIES, softmax).read([((7, 0), entry) for entry in entries])
    lazy, every = found.batch.examples, list(found.batch.examples)
    named = [one.id for one in every if one.id]
    assert found.id_keys.tolist() == [
        xxhash.xxh64_intdigest(id_.encode(), ID_SEED) for id_ in named
    ]
    assert lazy[1::2] == every[1::2]
    assert [lazy[at] for at in range(-len(every), len(every))] == every * 2
    examples = iter(every)
    return [
        [
            (one.id, repr(msgspec.msgpack.decode(one.features)), list(one.labels))
            for one in islice(examples, count)
        ]
        for count in found.counts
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
    "rest",
    [b'"labels": {"food": 2}', b'"labels": {"food": 0.5}', b'"labels": {"food": "1"}',
     b'"labels": {"fod": 1}', b'"labels": {}', b'"id": "a"', b'"labels": {"food": 1}, "id": ""',
     b'"labels": {"food": 1}, "id": 1.5', b'"labels": {"food": 1}, "id": "\xff"',
     b'"labels": {"food": 1}, "stamp": 1'],
)  # fmt: skip
def test_anything_unusual_is_left_to_the_decoder(rest):
    assert fast(b'{"features": {}, %b}' % rest) == [[]]


def test_one_example_costs_nothing_for_the_others():
    """The learner asks for the first of every page, and for each row that it refuses."""
    page = [((7, 0), PLAIN.encode())] * 20_000
    examples = PlainEvents(CATEGORIES, False).read(page).batch.examples
    tracemalloc.start()
    example, (_, peak) = examples[5], tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (example.id, example.labels) == ("a", bytes([1, UNLABELLED]))
    assert peak < len(page)


def test_softmax_needs_one_positive_and_the_rest_are_negatives():
    one, none = (b'{"features": {}, "labels": {"food": %d}}' % label for label in (1, 0))
    assert fast(one, none, softmax=True) == [[(None, "{}", [1, 0])], []]
