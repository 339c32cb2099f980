"""The live model is a fold over the log: the same version and entries give the same weights."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from penchant.log.interface import Entry
from penchant.model.learning import UNLABELLED
from penchant.model.model import Model
from penchant.online.commits import Progress
from penchant.online.examples import Batch
from penchant.online.join import Join
from penchant.online.replica import Replica
from penchant.online.rules import Rules
from penchant.registry.records import Release


class Fold:
    """Every arm of the release learns from every example. No clock and no I/O."""

    def __init__(self, release: Release, lines: list[Replica[Model]], progress: Progress) -> None:
        self.progress = progress
        self.join = Join(Rules((), False, 0, False), progress.guard)
        self.refusals: dict[str, str] = {}  # By line, why it last refused an example.
        self.enact(release, lines)

    def enact(self, release: Release, lines: list[Replica[Model]]) -> None:
        """Change over between two commits. Waiting clicks and the cursors carry on."""
        self.release, self.lines = release, lines
        for line in lines:
            line.model.add_categories(release.added_categories)
        categories = dict.fromkeys(name for line in lines for name in line.model.categories)
        window, reported = round(release.window * 1000), release.shown == "reported"
        self.join.obey(Rules(tuple(categories), lines[0].model.spec.softmax, window, reported))
        self.counts = {line.line: Counter(line.state.counts) for line in lines}

    def advance(
        self,
        feedback: Sequence[Entry],
        impressions: Sequence[Entry],
        waiting_since: int | None = None,
    ) -> Batch:
        """Learn from these entries, which `Join.advance` describes."""
        batch = self.join.advance(feedback, impressions, waiting_since)
        for line in self.lines:
            self._learn(line, batch)
        self.join.outcomes.counts.clear()
        if feedback:
            self.progress.feedback = feedback[-1][0]
        if impressions:
            self.progress.impressions = impressions[-1][0]
        return batch

    def _learn(self, line: Replica[Model], batch: Batch) -> None:
        model, counts = line.model, self.counts[line.line]
        counts += self.join.outcomes.counts
        batch.predictions[line.line], refused = model.learn(
            batch.rows, batch.labels(model.categories)
        )
        settled = batch.impressions
        counts.update({"event.learned": batch.size - settled, "impression.learned": settled})
        for row, reason in refused.items():
            example, self.refusals[line.line] = batch.examples[row], str(reason)
            kind = "event" if example.block is None else "impression"
            counts.update({f"{kind}.learned": -1, f"{kind}.rejected": 1})
            counts.update({"click.learned": -example.clicks, "click.rejected": example.clicks})
            if line is self.lines[0]:
                named = zip(batch.categories, example.labels, strict=True)
                labels = {category: label for category, label in named if label != UNLABELLED}
                sent = {"id": example.id, "features": batch.rows.features(row), "labels": labels}
                self.join.outcomes.keep_rejected(example.stamp, reason, msgspec.json.encode(sent))
