"""The learner's measures of recent predictions. They pass to scorers beside the commits."""

from datetime import timedelta

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from penchant.model.compiled import Floats
from penchant.model.learning import UNLABELLED
from penchant.model.model import Scorer
from penchant.model.quality import Quality
from penchant.online.comparison import Comparison
from penchant.online.examples import Batch, select_columns
from penchant.online.fold import Fold
from penchant.online.guard import outages
from penchant.online.history import History
from penchant.online.recent_rows import RecentRows
from penchant.online.refusals import RefusalWatch
from penchant.online.signs.clicks import ClickMemory, ClickWatch
from penchant.online.signs.features import FeatureMemory, FeatureWatch
from penchant.online.signs.sign import Sign
from penchant.online.signs.unmatched import UnmatchedWatch
from penchant.online.signs.unshown import UnshownWatch
from penchant.online.waiting import Waiting

CHARTED = ("log_loss", "auc", "predicted", "observed")

_MEMORY = 50_000  # Labels of a category that its live figures mostly rest on.
# A point of the history should show a change quickly, so it rests on just enough clicks.
_CHART_CLICKS, _CHART_CLICKS_EACH = 200, 25
_BINS = 512
_CELLS_IN_FULL = 200_000  # Rows times categories, between two reports. The rest are sampled.
_SAMPLING_STRIDE = 16


class LineReport(Struct):
    categories: tuple[str, ...]
    sums: bytes
    histogram: bytes
    scored: bytes = b""  # Recent requests as the line scores them now, by category and bin.

    def quality(self) -> Quality:
        quality = Quality(len(self.categories), _BINS)
        quality.sums.flat[:] = np.frombuffer(self.sums)
        quality.histogram.flat[:] = np.frombuffer(self.histogram, np.float32)
        return quality

    def scored_counts(self) -> Floats:
        counts = np.zeros((len(self.categories), _BINS))
        counts.flat[:] = np.frombuffer(self.scored, np.float32)
        return counts


class Report(Struct):
    lines: dict[str, LineReport] = field(default_factory=dict)
    problem: str | None = None
    signs: list[Sign] = field(default_factory=list)
    waiting: Waiting = field(default_factory=Waiting)
    comparison: Comparison | None = None
    charted: tuple[str, ...] = ()  # The categories of `history`, which has each of CHARTED.
    history: History = field(default_factory=History)
    clicks: ClickMemory = field(default_factory=ClickMemory)
    features: FeatureMemory = field(default_factory=FeatureMemory)
    unmatched: UnmatchedWatch = field(default_factory=UnmatchedWatch)
    unshown: UnshownWatch = field(default_factory=UnshownWatch)


class _LineGauge:
    """Batches go into `fresh`, which is mixed into the longer memories once a report."""

    def __init__(self, categories: tuple[str, ...], last: LineReport | None) -> None:
        self.categories = categories
        self.fresh, self.recent, self._live = (Quality(len(categories), _BINS) for _ in range(3))
        self._requests = RecentRows(np.zeros((len(categories), _BINS)))
        if last and last.categories == categories:
            self._live, self.recent = last.quality(), last.quality()
            self._requests = RecentRows(last.scored_counts())

    def observe(self, line: str, batch: Batch, every: int) -> Floats:
        served = batch.served(line, self.categories)
        self.fresh.add(served[::every], batch.labels(self.categories)[::every])
        self._requests.observe(batch)
        return served

    def report(self, model: Scorer) -> LineReport:
        enough = max(_CHART_CLICKS / len(self.categories), _CHART_CLICKS_EACH)
        kept = enough / np.maximum(self.recent.histogram.sum(axis=2).min(axis=1), enough)
        self.recent.sums *= kept[:, None]
        self.recent.histogram *= kept[:, None, None]
        self.recent.fade(_MEMORY)
        for quality in (self._live, self.recent):
            quality.sums += self.fresh.sums
            quality.histogram += self.fresh.histogram
        self._live.fade(_MEMORY)
        self.fresh = Quality(len(self.categories), _BINS)
        histograms = self._live.histogram, self._requests.histogram(model)
        packed = [histogram.astype(np.float32).tobytes() for histogram in histograms]
        return LineReport(self.categories, self._live.sums.tobytes(), *packed)


class Gauges:
    """Goes on from the last report, so that a change of leader does not blank the figures."""

    def __init__(self, last: Report) -> None:
        self._last = last
        self._lines: dict[str, _LineGauge] = {}
        self._clicks = ClickWatch(last.clicks, last.clicks.line, last.charted)
        self._features = FeatureWatch(last.features)
        self._comparison = last.comparison
        self._refusals = RefusalWatch()
        self._shown: set[str] = set()
        self._cells = 0
        self._settled: int | None = None  # Impressions, when the last report was made.

    def observe(self, fold: Fold, batch: Batch) -> None:
        if not (batch.size or batch.skipped):
            return
        self._follow_release(fold)
        stride = 1 if self._cells < _CELLS_IN_FULL else _SAMPLING_STRIDE
        self._cells += batch.size * len(batch.categories)
        served = [self._lines[line.line].observe(line.line, batch, stride) for line in fold.lines]
        if batch.size:
            for line, predictions in batch.predictions.items():
                self._refusals.observe(line, batch.size, int(np.isnan(predictions[:, 0]).sum()))
            labels = batch.labels(fold.lines[0].model.categories)
            self._clicks.observe(served[0], labels, batch.oldest(), stride)
            self._features.observe(batch)
        if fold.release.window:
            self._note_shown(batch)
        if self._comparison:
            self._comparison.observe(fold, batch)

    def report(
        self, fold: Fold, problem: str | None, waiting: Waiting | None = None, lead: int = 0
    ) -> Report:
        """`lead` is how far the log's clock is ahead of the wall's, which dates must not show."""
        self._follow_release(fold)
        released, now, last = fold.lines[0], fold.progress.feedback[0], self._last
        gauge, categories = self._lines[released.line], released.model.categories
        clicks, labels = gauge.fresh.histogram[:, 1].sum(1), gauge.fresh.histogram.sum((1, 2))
        shown = [category in self._shown or not fold.release.window for category in categories]
        signs = [
            *outages.signs(fold.progress.guard, now),
            *last.unmatched.review(
                released.line, fold.counts[released.line], fold.join.rules.window, now
            ),
            *self._clicks.review(labels, clicks, now),
            *self._features.review(released.model.encoder, now),
            *last.unshown.review(categories, shown, self._impressions_since_last(fold), now),
        ]
        self._shown, self._cells = set(), 0
        lines = {one.line: self._lines[one.line].report(one.model) for one in fold.lines}
        if last.charted != categories:
            last.history.rearrange(
                lambda values: select_columns(
                    values.reshape(len(CHARTED), -1), last.charted, categories, np.nan
                )
            )
        if labels.any():
            measures = gauge.recent.measures()
            figures = [[getattr(one, name) for one in measures] for name in CHARTED]
            last.history.add(
                (now - lead) / 1000, np.array(figures, np.float64), float(labels.sum())
            )
        self._last = Report(
            lines=lines,
            problem=problem or self._refusals.problem(fold),
            signs=[
                replace(sign, since=sign.since - timedelta(seconds=lead // 1000)) for sign in signs
            ],
            waiting=waiting or Waiting(),
            comparison=self._comparison,
            charted=categories,
            history=last.history,
            clicks=self._clicks.memory,
            features=self._features.memory,
            unmatched=last.unmatched,
            unshown=last.unshown,
        )
        return self._last

    def _follow_release(self, fold: Fold) -> None:
        live = [(line.line, line.model.categories) for line in fold.lines]
        if live == [(line, gauge.categories) for line, gauge in self._lines.items()]:
            return
        before, self._lines = self._lines, {}
        for line, categories in live:
            goes_on = line in before and before[line].categories == categories
            self._lines[line] = (
                before[line] if goes_on else _LineGauge(categories, self._last.lines.get(line))
            )
        if live[0][0] != self._clicks.memory.line:
            self._settled = None
        self._clicks = ClickWatch(self._clicks.memory, *live[0])
        if len(live) == 1:
            self._comparison = None
        elif not self._comparison or self._comparison.lines != tuple(self._lines):
            self._comparison = Comparison((live[0][0], live[1][0]))

    def _note_shown(self, batch: Batch) -> None:
        if self._shown.issuperset(batch.categories):
            return
        packed = b"".join({example.labels for example in batch.skipped})
        skipped = np.frombuffer(packed, np.uint8).reshape(-1, len(batch.categories))
        for labels in (batch.labels(batch.categories), skipped):
            seen = (labels != UNLABELLED).any(axis=0)
            self._shown.update(batch.categories[at] for at in seen.nonzero()[0].tolist())

    def _impressions_since_last(self, fold: Fold) -> int:
        counts, before = fold.counts[fold.lines[0].line], self._settled
        self._settled = counts["impression.learned"] + counts["impression.skipped"]
        return 0 if before is None else max(self._settled - before, 0)
