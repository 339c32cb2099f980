"""A canary among regulars: users differ widely in how often they come, and how often they click."""

import numpy as np

from penchant.online.comparison import Comparison
from penchant.online.examples import Batch, Example
from penchant.online.follower import Serving
from penchant.online.impressions import Block, Impression
from penchant.online.split import split_of
from tests.watched_shop import WatchedShop, line


class SimulatedTrial:
    """The real split and comparison. Both arms' predictions are equally noisy, user by user."""

    def __init__(self, seed, users, lift=0.0):
        self._random, self._lift = np.random.default_rng(seed), lift
        self._chances = self._random.beta(2, 18, users)
        activity = self._random.lognormal(0, 1, users)
        self._activity = activity / activity.sum()
        self._predictions = self._chances * self._random.uniform(0.5, 1.5, (2, users))
        self._shop = WatchedShop(("food",))
        self._lines = [self._shop.fold.lines[0], line(f"trial-{seed}", categories=("food",))]
        self._share, self.comparison = None, Comparison(tuple(one.line for one in self._lines))

    def run(self, impressions, share=0.5, mood=1.0):
        """`mood` scales everybody's chance of clicking."""
        if share != self._share:
            self._split(share)
        users = self._random.choice(len(self._chances), impressions, p=self._activity)
        chances = self._chances[users] * mood * (1 + self._lift * self._on_trial[users])
        clicked = self._random.random(impressions) < chances
        batch = Batch.of([self._examples[at] for at in (2 * users + clicked).tolist()], ("food",))
        for one, predictions in zip(self._lines, self._predictions, strict=True):
            batch.predictions[one.line] = predictions[users, None]
        self.comparison.observe(self._shop.fold, batch)
        return self.comparison

    def _split(self, share):
        self._shop.release(self._lines, share)
        release, users = self._shop.fold.release, range(len(self._chances))
        serving = Serving(release, tuple(Block(one.line, ("food",), []) for one in self._lines))
        blocks = [serving.arm_for(user) for user in users]
        self._share = share
        self._on_trial = np.array([block is serving.mirrors[1] for block in blocks])
        self._examples = []
        for user, block in enumerate(blocks):
            impression = Impression("", b"", b"", None, split_of(release, user))
            self._examples += [Example(0, b"", y, "", block, impression) for y in (b"\0", b"\1")]
