"""From probabilities to decisions."""

import math
from array import array
from collections.abc import Mapping, MutableSequence, Sequence
from itertools import compress, repeat
from typing import Annotated

from msgspec import Meta, Struct, field

from penchant import limits
from penchant.model.compiled import Floats, entry_point, kernel
from penchant.model.hashing import key_of

Probability = Annotated[float, Meta(ge=0, le=1)]
TopK = Annotated[int, Meta(ge=1)]
DEFAULT_THRESHOLD = 0.5

# The standard library's arrays, as numpy takes longer to make one than the kernel takes to rank.
_DEFAULT_BARS = array("d", [DEFAULT_THRESHOLD]) * limits.CATEGORIES
_NO_BARS = array("d", [-math.inf]) * limits.CATEGORIES
_PLACE = array("q", [0])


class Policy(Struct, frozen=True):
    thresholds: dict[str, Probability] = field(default_factory=dict)
    top_k: TopK | None = None
    explore: Probability = 0.0
    learn: bool = True

    def decide(
        self,
        categories: tuple[str, ...],
        probabilities: Floats,
        thresholds: Mapping[str, float] | None,
        top_k: int | None,
        impression: str | None,
    ) -> tuple[bytearray, dict[str, float], str | None]:
        """A 0 or 1 for each category; the selected, each with its chance; and the one explored.

        A chance is the propensity: the share of all ids for which that category is selected.
        """
        top_k = top_k or self.top_k
        bars = _NO_BARS if top_k else _DEFAULT_BARS
        if given := {**self.thresholds, **thresholds} if thresholds else self.thresholds:
            bars = array("d", [*map(given.get, categories, repeat(bars[0]))])
        decisions, selected, tied = _likeliest(categories, probabilities, bars, top_k, impression)

        chances = dict.fromkeys(selected, 1.0)
        explore = self.explore if len(selected) < len(categories) else 0.0
        if impression is None or not (explore or tied):
            return decisions, chances, None
        by_exploring = explore and explore / (len(categories) - len(selected))
        last_chance = 1.0
        if is_full := len(selected) == top_k:
            # Each of the tied is as likely as the others to get a place, and to get the last one,
            # which exploration takes away.
            tied = tied or selected[-1:]
            placed = [name for name in tied if name in chances]
            share = len(placed) / len(tied)
            last_chance = share - explore / len(tied) + (1 - share) * by_exploring
            for name in placed:
                chances[name] = last_chance
        if key_of(impression, 1) / 2**64 >= explore:
            return decisions, chances, None
        others = [name for name in categories if name not in chances]
        explored = others[key_of(impression, 2) % len(others)]
        if is_full:
            del chances[selected[-1]]
        chances[explored] = last_chance if explored in tied else by_exploring
        return decisions, chances, explored


def _likeliest(
    names: tuple[str, ...],
    probabilities: Floats,
    bars: Sequence[float],
    most: int | None,
    seed: str | None,
) -> tuple[bytearray, list[str], Sequence[str]]:
    """Which pass their bars, and the likeliest of those. With a seed, ties fall at random.

    Where any did, it also returns all that were level with the last of the likeliest.
    """
    most = most if most and most < len(names) else len(names)
    passed, places = bytearray(len(names)), _PLACE * (most + 2)
    count, is_tied = _rank_directly(probabilities, bars, passed, places)
    if is_tied and seed is not None:
        salt, pairs = key_of(seed), zip(probabilities.tolist(), names, strict=True)
        ranked = sorted((-p, key_of(name, salt), name) for p, name in compress(pairs, passed))
        last = ranked[count - 1][0]
        tied = [name for level, _, name in ranked if level == last]
        return passed, [name for _, _, name in ranked[:count]], tied
    return passed, [names[at] for at in places[:count]], ()


@kernel
def _rank(
    probabilities: Floats, bars: Sequence[float], passed: bytearray, places: MutableSequence[int]
) -> tuple[int, bool]:
    """Fill `passed`, and all but two of `places` with the likeliest of those, by insertion.

    Returns how many it placed, and whether any ties with the next, placed or not.
    """
    count, is_tied = 0, False
    for category, p in enumerate(probabilities):
        passed[category] = p > bars[category]
        if passed[category]:
            at, count = count, min(count + 1, len(places) - 1)
            while at and probabilities[places[at - 1]] < p:
                places[at], at = places[at - 1], at - 1
            places[at] = category
    for at in range(1, count):
        is_tied |= probabilities[places[at]] == probabilities[places[at - 1]]
    return min(count, len(places) - 2), is_tied


_rank_directly = entry_point(_rank)
