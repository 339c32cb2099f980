"""What a scorer records of the requests that it answered."""

from itertools import accumulate, pairwise
from operator import attrgetter

from msgspec import Struct

from penchant.model.rows import merge
from penchant.online.split import Split


class Items(Struct, array_like=True, gc=False):
    """The items of a ranking, whose shared features are stored only once."""

    ids: list[str]
    columns: list[int]  # Each one's category, by its place in the block's.
    lengths: list[int]  # Of the packed rows in `features`: the shared one, then the items' own.


class Impression(Struct, array_like=True, gc=False):
    id: str
    features: bytes  # A packed row.
    probabilities: bytes  # As served: a float64 for each of the block's categories.
    shown: dict[str, float] | None  # Each shown category's chance of being shown; None for all.
    split: Split | None = None  # Set while a trial runs.
    items: Items | None = None  # Set where it stands for one impression of each of them.


class Block(Struct, gc=False):
    """One entry of the impressions stream."""

    line: str
    categories: tuple[str, ...]
    impressions: list[Impression]
    window: int = 0  # That they were served with, in milliseconds. Format 1 did not record it.


class BlockWindow(Struct):
    """A block, read without its impressions."""

    window: int = 0


def one_by_one(block: Block) -> list[Impression]:
    """Its impressions, with each ranking as those of its items."""
    if not any(map(attrgetter("items"), block.impressions)):
        return block.impressions
    impressions, width = [], 8 * len(block.categories)
    for one in block.impressions:
        if one.items is None:
            impressions.append(one)
            continue
        shared, *own = (
            one.features[start:end]
            for start, end in pairwise(accumulate(one.items.lengths, initial=0))
        )
        for at, features in enumerate(merge(shared, row) for row in own):
            id_, category = (
                item_id(one.id, one.items.ids[at]),
                block.categories[one.items.columns[at]],
            )
            served = one.probabilities[at * width : (at + 1) * width]
            impressions.append(Impression(id_, features, served, {category: 1.0}, one.split))
    return impressions


def item_id(request: str | int | None, item: str | int) -> str:
    return f"{request}\x1f{item}"
