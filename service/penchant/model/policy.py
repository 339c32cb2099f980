"""From probabilities to decisions."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Annotated

from msgspec import Meta, Struct, field

from penchant.model.hashing import key_of

Probability = Annotated[float, Meta(ge=0, le=1)]
TopK = Annotated[int, Meta(ge=1)]
DEFAULT_THRESHOLD = 0.5


class Policy(Struct, frozen=True):
    thresholds: dict[str, Probability] = field(default_factory=dict)
    top_k: TopK | None = None
    explore: Probability = 0.0
    learn: bool = True

    def decide(
        self,
        probabilities: Mapping[str, float],
        thresholds: Mapping[str, float] | None,
        top_k: int | None,
        impression: str | None,
    ) -> tuple[dict[str, bool], dict[str, float], str | None]:
        """The decisions; the selected, each with its chance of that; and the one that explores."""
        top_k = top_k or self.top_k
        bars = {**self.thresholds, **thresholds} if thresholds else self.thresholds
        if top_k and not bars:
            decisions = dict.fromkeys(probabilities, True)
            selected = _likeliest(probabilities, probabilities, top_k, impression)
        else:
            bar = bars.get
            decisions = {
                name: p > bar(name, DEFAULT_THRESHOLD) for name, p in probabilities.items()
            }
            passed = compress(decisions, decisions.values())
            selected = _likeliest(passed, probabilities, top_k, impression)

        chances = dict.fromkeys(selected, 1.0)
        if not self.explore or impression is None or len(selected) == len(probabilities):
            return decisions, chances, None
        last_place = selected[-1] if len(selected) == top_k else None
        if key_of(impression, 1) / 2**64 >= self.explore:
            if last_place is not None:
                chances[last_place] -= self.explore
            return decisions, chances, None
        others = [name for name in probabilities if name not in chances]
        explored = others[key_of(impression, 2) % len(others)]
        if last_place is not None:
            del chances[last_place]
        chances[explored] = self.explore / len(others)
        return decisions, chances, explored


def _likeliest(
    names: Iterable[str], probabilities: Mapping[str, float], most: int | None, seed: str | None
) -> list[str]:
    """With a seed, ties fall at random."""
    probability = probabilities.__getitem__
    ranked = sorted(names, key=probability, reverse=True)
    contenders = ranked[: most + 1] if most else ranked
    if seed is not None and len(set(map(probability, contenders))) < len(contenders):
        ranked.sort(key=lambda name: (-probability(name), key_of(name, key_of(seed))))
    return ranked[:most]
