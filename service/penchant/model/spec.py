"""What a model is, apart from what it has learned: categories, features and the update rule."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from penchant import limits
from penchant.errors import Invalid, suggestion
from penchant.model.forest import LEAVES, Forest

Kind = Literal["number", "token", "ignored"]
Finite = Annotated[float, Meta(ge=-limits.LARGEST_NUMBER, le=limits.LARGEST_NUMBER)]
Size = Annotated[float, Meta(ge=0, le=limits.LARGEST_NUMBER)]
Strength = Annotated[float, Meta(ge=0, le=1000)]


class Feature(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A feature's kind and, for a number, how it becomes terms."""

    kind: Kind
    raw: bool = False  # The value itself, not its z-score.
    clip: bool = True  # Keep the z-score within ±5.
    bins: bool | tuple[Finite, ...] = True  # Half-octaves, none, or a token between these edges.
    centre: Finite = 0.0
    scale: Size | None = None  # Given, it fixes centre and scale; else its values set them.
    strict: bool = True  # Refuse what is no number, rather than take it as a token.


class Update(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How an example changes the weights. The penalties apply to each example's own weights."""

    rule: Literal["self-tuning", "textbook"] = "self-tuning"
    rate: Annotated[float, Meta(gt=0, le=1000)] = 0.05  # The textbook rule's step size.
    l1: Strength = 0.0
    l2: Strength = 0.0


class Spec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    categories: tuple[str, ...]
    softmax: bool = False
    features: dict[str, Feature] = field(default_factory=dict)
    crosses: tuple[tuple[str, ...], ...] = ()
    update: Update = Update()
    max_weights: Annotated[int, Meta(ge=100, le=2**31)] = 20_000_000  # Over all categories.
    forest: Forest | None = None

    @property
    def derived(self) -> list[str]:
        """The features that the encoder works out from the others."""
        return [*map(cross_name, self.crosses), *([LEAVES] if self.forest else [])]

    def check(self) -> None:
        _check_names("category", self.categories)
        if not 1 + self.softmax <= len(self.categories) <= limits.CATEGORIES:
            raise Invalid(
                f"a {'softmax ' * self.softmax}model needs {1 + self.softmax} to "
                f"{limits.CATEGORIES} categories, not {len(self.categories)}"
            )
        if "" in self.categories:
            raise Invalid("a category's name cannot be empty")
        for cross in self.crosses:
            if len(set(cross)) != len(cross) or len(cross) not in (2, 3):
                raise Invalid(f"a cross needs two or three different features, not {list(cross)}")
        members = {name for cross in self.crosses for name in cross}
        _check_names("feature", [*(members | self.features.keys()), *self.derived])
        if len(self.features) > limits.FEATURES_PER_MODEL:
            raise Invalid(f"a model has at most {limits.FEATURES_PER_MODEL:,} features")
        for name, feature in self.features.items():
            edges = feature.bins if isinstance(feature.bins, tuple) else ()
            if any(low >= high for low, high in itertools.pairwise(edges)):
                raise Invalid(f"the bin edges of {name!r} must rise")
            if name in members and (feature.kind == "ignored" or not feature.bins):
                raise Invalid(f"{name!r} is in a cross, so it must be a token or have bins")
        if self.forest:
            self.forest.check({name: feature.kind for name, feature in self.features.items()})


def cross_name(members: Iterable[str]) -> str:
    return "*".join(members)


def check_categories(names: Iterable[str], known: Collection[str], field: str) -> None:
    for name in names:
        if name not in known:
            raise Invalid(f"there is no category {name[:60]!r}{suggestion(name, known)}", field)


def _check_names(what: str, names: Iterable[str]) -> None:
    for name, uses in Counter(names).items():
        if uses > 1:
            raise Invalid(f"{what} {name!r} is named twice")
        if len(name.encode()) > limits.NAME_BYTES:
            raise Invalid(f"the name of {what} {name[:40]!r}… is over {limits.NAME_BYTES} bytes")
