"""Decision trees as flat arrays: a frozen step of the encoder, which emits a leaf for each tree."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Integers, Tensors

LEAVES = "(trees)"  # The feature whose tokens are the numbers of leaves.
LEAF = -1  # In `reads`.
ABSENT_CODE, PRESENT_CODE = range(2)
MOST_TREES = 2000

_ARRAYS = {
    "reads": np.int32,
    "thresholds": np.float64,
    "children": np.int32,
    "code_counts": np.int32,
    "codes": np.int32,
}


class Input(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a split can ask about: a number, or which of these tokens a row has.

    Its code is 0 where the row has none, and else 1 for a number or the first token's place from 1.
    """

    feature: str
    tokens: tuple[str, ...] = ()


class Forest(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The nodes of all trees, the roots first.

    A row goes left if its number is at most the threshold, or if its code is among the node's.
    """

    trees: int
    inputs: tuple[Input, ...]
    reads: tuple[int, ...] = ()  # Each node's input, or LEAF.
    thresholds: tuple[float, ...] = ()
    children: tuple[int, ...] = ()  # The left one; the right one is next. A leaf has 0.
    code_counts: tuple[int, ...] = ()  # How many of `codes` are each node's.
    codes: tuple[int, ...] = ()

    def tensors(self) -> Tensors:
        return {
            f"forest.{name}": np.array(getattr(self, name), kind) for name, kind in _ARRAYS.items()
        }

    def without_nodes(self) -> Forest:
        return Forest(self.trees, self.inputs)

    def with_nodes(self, tensors: Tensors) -> Forest:
        found = {name: tensors.get(f"forest.{name}", np.empty(0)) for name in _ARRAYS}
        return replace(self, **{name: tuple(array.tolist()) for name, array in found.items()})

    def code_widths(self) -> Integers:
        """How many codes each node can meet."""
        widths = [max(len(one.tokens), 1) + 1 for one in self.inputs]
        return np.array([*widths, 1], np.int64)[list(self.reads)]

    def check(self, kinds: Mapping[str, str]) -> None:
        """The kernel trusts every index, so nothing reaches it that has not passed here."""
        if not 1 <= self.trees <= MOST_TREES or len(self.inputs) > limits.TERMS_PER_ROW:
            raise Invalid(
                f"a forest has 1 to {MOST_TREES:,} trees, and up to {limits.TERMS_PER_ROW:,} inputs"
            )
        for one in self.inputs:
            if kinds.get(one.feature) != (kind := "token" if one.tokens else "number"):
                raise Invalid(f"the forest reads {one.feature!r}, which is not declared a {kind}")
        terms = [(one.feature, token) for one in self.inputs for token in one.tokens or [None]]
        if len(set(terms)) < len(terms):
            raise Invalid("the forest's inputs name a number or a token twice")
        if not self._is_well_formed():
            raise Invalid("the forest's nodes do not form trees over its inputs")

    def _is_well_formed(self) -> bool:
        size, counts = len(self.reads), self.code_counts
        if not (
            size == len(self.thresholds) == len(self.children) == len(counts) >= self.trees
            and all(LEAF <= read < len(self.inputs) for read in self.reads)
            and all(abs(threshold) <= limits.LARGEST_NUMBER for threshold in self.thresholds)
            and min(counts + self.codes) >= 0
            and sum(counts) == len(self.codes)
        ):
            return False
        splits = [(at, left) for at, left in enumerate(self.children) if self.reads[at] != LEAF]
        widths = np.repeat(self.code_widths(), counts).tolist()
        return (
            all(at < left for at, left in splits)
            and sorted(left for _, left in splits) == list(range(self.trees, size, 2))
            and size == self.trees + 2 * len(splits)
            and all(code < width for code, width in zip(self.codes, widths, strict=True))
        )
