"""XXH64 as a kernel. A feature's key is the hash of its name, and seeds the keys of its tokens."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
import xxhash

from penchant.model.compiled import Bytes, Keys, step
from penchant.model.words import read_half, read_word

_P1 = np.uint64(0x9E3779B185EBCA87)
_P2 = np.uint64(0xC2B2AE3D27D4EB4F)
_P3 = np.uint64(0x165667B19E3779F9)
_P4 = np.uint64(0x85EBCA77C2B2AE63)
_P5 = np.uint64(0x27D4EB2F165667C5)
NO_SEED = np.uint64(0)


def key_of(text: str, seed: int = 0) -> int:
    """The same hash outside a kernel."""
    return xxhash.xxh64_intdigest(text.encode(), seed)


def keys_of(texts: Sequence[str], seed: int = 0) -> Keys:
    hashes = map(xxhash.xxh64_intdigest, map(str.encode, texts), repeat(seed))
    return np.fromiter(hashes, np.uint64, len(texts))


@step
def _rotate(word: np.uint64, bits: int) -> np.uint64:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@step
def _round(lane: np.uint64, word: np.uint64) -> np.uint64:
    return _rotate(lane + word * _P2, 31) * _P1


@step
def xxh64(data: Bytes, at: int, end: int, seed: np.uint64) -> np.uint64:
    """The hash of `data[at:end]`."""
    length = np.uint64(end - at)
    state = seed + _P5
    if end - at >= 32:
        a, b, c, d = seed + _P1 + _P2, seed + _P2, seed, seed - _P1
        while end - at >= 32:
            a, b = _round(a, read_word(data, at)), _round(b, read_word(data, at + 8))
            c, d = _round(c, read_word(data, at + 16)), _round(d, read_word(data, at + 24))
            at += 32
        state = _rotate(a, 1) + _rotate(b, 7) + _rotate(c, 12) + _rotate(d, 18)
        for lane in (a, b, c, d):
            state = (state ^ _round(NO_SEED, lane)) * _P1 + _P4
    state += length
    while end - at >= 8:
        state = _rotate(state ^ _round(NO_SEED, read_word(data, at)), 27) * _P1 + _P4
        at += 8
    if end - at >= 4:
        state = _rotate(state ^ (read_half(data, at) * _P1), 23) * _P2 + _P3
        at += 4
    while at < end:
        state = _rotate(state ^ (np.uint64(data[np.uint64(at)]) * _P5), 11) * _P1
        at += 1
    state = (state ^ (state >> np.uint64(33))) * _P2
    state = (state ^ (state >> np.uint64(29))) * _P3
    return state ^ (state >> np.uint64(32))
