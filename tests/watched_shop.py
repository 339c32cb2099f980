"""A simulated shop in front of a real fold and its gauges, on a clock of its own."""

import itertools

import msgspec
import numpy as np
import polars as pl

from penchant.model.model import Model
from penchant.model.policy import Policy
from penchant.model.rows import Rows, pack
from penchant.model.spec import Spec
from penchant.online.commits import LineState, Progress
from penchant.online.feedback import TICK
from penchant.online.fold import Fold
from penchant.online.follower import Serving
from penchant.online.impressions import Block, Impression
from penchant.online.replica import Replica
from penchant.online.report import Gauges, Report
from penchant.online.split import split_of
from penchant.online.wire import seal, unseal
from penchant.registry.records import Arm, Release

CATEGORIES = ("food", "film", "toys")
WINDOW = 0.5
REAL_STREAMS = {  # The label, its positive value, the columns left out, and whether all are tokens.
    "avazu": ("click", "1", ["id"], True),
    "talkingdata": ("is_attributed", "1", ["click_time", "attributed_time"], True),
    "amazon_access": ("ACTION", "1", [], True),
    "bank": ("y", "yes", ["duration"], False),
    "electricity": ("class", "UP", ["date"], False),
}


class Shoppers:
    """Their tastes follow their city and age. `rate` is about the usual chance of a click."""

    def __init__(self, seed=0, rate=0.1):
        self.random = np.random.default_rng(seed)
        self._tastes = np.random.default_rng(99).normal(0, 0.9, (12, len(CATEGORIES)))
        self._tastes += np.log(rate / (1 - rate)) - self._tastes.mean(axis=0)

    def visit(self, count):
        """Each visitor's features, and whether they would click each category."""
        city, age = self.random.integers(12, size=count), self.random.integers(18, 80, count)
        price = self.random.lognormal(3, 1, count).round(2)
        logits = self._tastes[city] + (age[:, None] - 50) / 40
        clicks = self.random.random(logits.shape) < 1 / (1 + np.exp(-logits))
        columns = zip(city.tolist(), age.tolist(), price.tolist(), strict=True)
        return [{"city": f"c{c}", "age": a, "price": p} for c, a, p in columns], clicks


def real_stream(folder, name):
    label, positive, dropped, tokens = REAL_STREAMS[name]
    table = pl.read_csv(
        folder / f"{name}.csv.gz",
        separator=";" if name == "bank" else ",",
        infer_schema_length=0 if tokens else None,
    )
    if "click_time" in table:
        table = table.sort("click_time", maintain_order=True)
    clicks = (table[label].cast(pl.String) == positive).to_numpy()[:, None]
    return table.drop(label, *dropped).to_dicts(), clicks


def as_events(features, clicks, categories=CATEGORIES):
    labels = np.asarray(clicks, int).tolist()
    return [
        {"features": row, "labels": dict(zip(categories, own, strict=True))}
        for row, own in zip(features, labels, strict=True)
    ]


def line(name, model=None, categories=CATEGORIES):
    return Replica(Arm(name, 1), model or Model(Spec(categories)), LineState(name))


class WatchedShop:
    """Each call of `teach` or `serve` is one batch and one report, a second after the last."""

    def __init__(self, categories=CATEGORIES, policy=None, model=None):
        released = line("released", model, categories)
        release = Release(arms=(Arm("released", 1),), window=WINDOW, policy=policy or Policy())
        self.fold = Fold(release, [released], Progress())
        self.now = 1_800_000_000_000
        self.gauges, self.report = Gauges(Report()), Report()
        self.raised = set()  # Every sign that any report had.
        self._ids = itertools.count()

    @property
    def signs(self):
        return {(sign.kind, sign.subject) for sign in self.report.signs}

    def release(self, lines, share=0.0, thresholds=None, **changes):
        arms = [Arm(lines[0].line, 1, 1 - share)]
        arms += [Arm(one.line, 2, share, thresholds or {}) for one in lines[1:]]
        release = msgspec.structs.replace(self.fold.release, arms=tuple(arms), **changes)
        for one in self.fold.lines:
            one.state = LineState(one.line, counts=dict(self.fold.counts[one.line]))
        self.fold.enact(release, lines)

    def change_leader(self):
        self.gauges = Gauges(unseal(seal(self.report), Report))

    def teach(self, features, clicks, categories=None):
        events = as_events(features, clicks, categories or self.fold.lines[0].model.categories)
        self._advance([msgspec.json.encode(events)], [])

    def send(self, clicks):
        self._advance([msgspec.json.encode(clicks)], [])

    def serve(self, features, clicks, keys=None, decide=False):
        release, blocks, feedback = self.fold.release, [], []
        ids = [str(next(self._ids)) for _ in features]
        keys, serving = keys or ids, Serving(release, tuple(self.fold.lines))
        arms = [serving.arm_for(key) for key in keys]
        for arm in self.fold.lines:
            rows = [row for row, chosen in enumerate(arms) if chosen is arm]
            packed, categories = [pack(features[row]) for row in rows], arm.model.categories
            impressions, policy = [], release.policy_of(arm.line)
            for row, own, served in zip(rows, packed, arm.model.predict(Rows.join(packed))):  # noqa: B905
                shown = (
                    policy.decide(categories, served, None, None, ids[row])[1] if decide else None
                )
                split = split_of(release, keys[row])
                impressions.append(Impression(ids[row], own, served.tobytes(), shown, split))
                liked = itertools.compress(CATEGORIES, clicks[row])
                seen = categories if shown is None else shown
                if clicked := [one for one in liked if one in seen]:
                    feedback.append({"id": ids[row], "clicked": clicked})
            blocks.append(seal(Block(arm.line, categories, impressions)))
        self._advance([msgspec.json.encode(feedback)], blocks)

    def _advance(self, feedback, blocks):
        entries = [((self.now + 1, place), data) for place, data in enumerate(feedback)]
        impressions = [((self.now, place), data) for place, data in enumerate(blocks)]
        self.now += 1000
        batch = self.fold.advance([*entries, ((self.now - 1, 0), TICK)], impressions)
        self.gauges.observe(self.fold, batch)
        self.report = self.gauges.report(self.fold, None)
        self.raised |= self.signs
