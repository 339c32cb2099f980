"""A sample of recent requests, to see how the model as it is now would score them."""

import contextlib
from collections import deque

import numpy as np

from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.model import Scorer
from penchant.model.quality import Quality
from penchant.model.rows import Rows
from penchant.online.examples import Batch

_ROWS_PER_BATCH = 128
# The sample is scored once a report, so its size is bounded in each way that takes time.
_MOST_ROWS, _MOST_BYTES, _MOST_PROBABILITIES = 2000, 2**20, 100_000


class RecentRows:
    """It keeps features, as the probabilities that were served go out of date with learning."""

    def __init__(self, counts: Floats) -> None:
        """`counts` is what `histogram` last returned, and stands until rows come."""
        self._counts = counts
        self._rows: deque[bytes] = deque()
        self._most = min(_MOST_ROWS, _MOST_PROBABILITIES // len(counts))
        self._bytes = 0
        self._changed = False

    def observe(self, batch: Batch) -> None:
        """Skipped impressions count too: a threshold may be why they showed nothing."""
        stride = (batch.size + len(batch.skipped)) // _ROWS_PER_BATCH + 1
        for examples in (batch.examples, batch.skipped):
            rows = [example.features for example in examples[stride // 2 :: stride]]
            self._rows += rows
            self._bytes += sum(map(len, rows))
        while len(self._rows) > self._most or self._bytes > _MOST_BYTES:
            self._bytes -= len(self._rows.popleft())
        self._changed = True

    def histogram(self, model: Scorer) -> Floats:
        """How many of the rows `model` puts in each bin of the logit, for each category."""
        if self._changed and self._rows:
            probabilities = self._scored_by(model)
            quality = Quality(*self._counts.shape)
            quality.add(probabilities, np.zeros(probabilities.shape, np.uint8))
            self._counts, self._changed = quality.histogram[:, 0], False
        return self._counts

    def _scored_by(self, model: Scorer) -> Floats:
        """NaN for a row that the model refuses, which another arm may have taken."""
        try:
            return model.predict(Rows.join(list(self._rows)))
        except Invalid:
            probabilities = np.full((len(self._rows), len(model.categories)), np.nan)
            for at, row in enumerate(self._rows):
                with contextlib.suppress(Invalid):
                    probabilities[at] = model.predict_one(row)
            return probabilities
