"""The keys of the file, and the names of its weights."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from penchant.model.columns import TAIL
from penchant.model.forest import Forest
from penchant.model.model import Term
from penchant.model.policy import Probability
from penchant.model.spec import Feature, Finite, Size, Update
from penchant.model.spelling import token_text

FORMAT = 2  # It added `learning`, and a feature's `strict`.
IMPORTED_STEP = 1e-3  # Small, or the first clicks would erase what the weights know.

_TERM = re.compile(r"((?:\\[\\=]|[^=])*+)(=?)(.*)", re.DOTALL)


class Category(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    intercept: Finite = 0.0
    threshold: Probability | None = None
    weights: dict[str, Finite] = field(default_factory=dict)
    intercept_step: Size = IMPORTED_STEP
    steps: dict[str, Size] = field(default_factory=dict)


class Encoding(Struct, omit_defaults=True, forbid_unknown_fields=True):
    features: dict[str, Feature] = field(default_factory=dict)
    crosses: tuple[tuple[str, ...], ...] = ()
    forest: Forest | None = None
    missing_as_centre: tuple[str, ...] = ()  # Raw numbers whose scaling is in their weights.


Count = Annotated[int, Meta(ge=0, le=2**53)]
Logarithm = Annotated[float, Meta(ge=-100, le=100)]
Tail = Annotated[list[Finite], Meta(min_length=TAIL, max_length=TAIL)]


class Tuning(Struct, forbid_unknown_fields=True):
    """What a category has tuned, in the order of the rows of `Model.tuning`."""

    log_drift: Logarithm
    mean_curvature: Probability
    momentum: Finite
    log_prior: Logarithm


class FeatureState(Struct, forbid_unknown_fields=True):
    """What the learner keeps on a feature, in the order of the feature table's columns."""

    count: Size
    centre: Finite
    scale: Size
    origin: Literal["declared", "lenient", "inferred"]
    recent_text: Size
    votes: Size
    number_share: Probability
    credit: Size
    stride: Size
    off_since: Size
    sampled: Size
    latest: Finite
    lowest: Tail
    highest_negated: Tail


class Learning(Struct, forbid_unknown_fields=True):
    """With this, an imported model goes on exactly as the exported one does."""

    examples: Count
    mean_terms: Size
    tuning: dict[str, Tuning]  # By category.
    features: dict[str, FeatureState]
    uses: dict[str, Count]  # By term, in the table's order.
    last_uses: dict[str, Count]  # The number of the example.


class File(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    format: int | None = None
    softmax: bool = False
    categories: dict[str, Any]
    encoder: Encoding | None = None
    update: Update = Update()
    max_weights: float | None = None  # Some languages write 5000 as 5000.0.
    learning: Learning | None = None


def term_name(term: Term) -> str:
    """`age` or `city=Paris`. An `=` or `\\` in a feature's own name is escaped."""
    name, token = term
    name = name.replace("\\", "\\\\").replace("=", "\\=")
    return name if token is None else f"{name}={token}"


def parse_term(text: str) -> Term:
    name, equals, token = text.partition("=")
    if "\\" in name:
        parts = _TERM.fullmatch(text)
        assert parts  # The pattern matches all text.
        name, equals, token = re.sub(r"\\([\\=])", r"\1", parts[1]), parts[2], parts[3]
    return name, token_text(token) if equals else None
