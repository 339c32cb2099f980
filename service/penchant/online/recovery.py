"""Rebuilding the fold from the registry and the log, and going on where the log has lost some."""

import time

from penchant.log.interface import START, Log, Survey
from penchant.log.pages import Pages
from penchant.model.model import Model
from penchant.online.commits import Head, LineState, Progress, commit_id
from penchant.online.fold import Fold
from penchant.online.join import Memory
from penchant.online.replica import catch_up, head_of, load_replica
from penchant.online.wire import unseal
from penchant.registry.records import Release
from penchant.registry.registry import Registry


class Witness:
    """The furthest head that a learner has seen, by which it knows a log that came back older."""

    def __init__(self) -> None:
        self.furthest = Head(Progress(), {})
        self._behind_since: float | None = None

    def see(self, head: Head) -> None:
        if head.progress.rank >= self.furthest.progress.rank:
            self.furthest, self._behind_since = head, None
        elif self._behind_since is None:
            self._behind_since = time.monotonic()

    def went_back_within(self, seconds: float) -> bool:
        return self._behind_since is not None and time.monotonic() - self._behind_since < seconds


def restore(registry: Registry, name: str, release: Release, log: Log, survey: Survey) -> Fold:
    """The fold at the survey's head, or else as far as checkpoints and updates reach."""
    lines, progress = [], head_of(survey).progress
    for arm in release.arms:
        line, place = load_replica(registry, name, arm, Model)
        catch_up(line, place, log, survey)
        lines.append(line)
        progress = max(progress, place.progress, key=lambda found: found.rank)
    fold = Fold(release, lines, progress)
    for _, entry in Pages(log, "journal").scan(START):
        fold.join.restore(unseal(entry, Memory))
    return fold


def is_intact(head: Head, restored: Fold, remembered: Fold | None, furthest: Head) -> bool:
    """Whether the log holds every commit that is known to have been made."""
    known = [restored.progress, furthest.progress, *([remembered.progress] if remembered else [])]
    return all(progress.rank <= head.progress.rank for progress in known) and all(
        line.agrees_with(head) for line in restored.lines
    )


def branch(survey: Survey, restored: Fold, remembered: Fold | None, furthest: Head) -> Fold:
    """A new history from the best state at hand. Nobody can follow it until it is checkpointed."""
    fold = restored
    if remembered and _can_stand_in(remembered, restored):
        fold = remembered
        _supersede_journal(remembered, restored)
    fold.progress.resets = max(restored.progress.resets, furthest.progress.resets) + 1
    fold.progress.start_afresh(survey)
    for line in fold.lines:
        line.model.take_changes()  # The checkpoint will hold them.
        revisions = [
            head.lines.get(line.line, line.state).revision for head in (head_of(survey), furthest)
        ]
        revision = max(line.state.revision, *revisions) + 1  # One revision, one set of weights.
        line.state = LineState(commit_id(), revision, dict(+fold.counts[line.line]))
    return fold


def _can_stand_in(remembered: Fold, restored: Fold) -> bool:
    same_lines = [line.line for line in remembered.lines] == [line.line for line in restored.lines]
    return same_lines and remembered.progress.rank >= restored.progress.rank


def _supersede_journal(remembered: Fold, restored: Fold) -> None:
    """An older journal lacks clicks that wait, and holds some that were joined since."""
    clicks = remembered.join.clicks
    joined = {
        id_: old for id_, old in restored.join.clicks.by_id.items() if id_ not in clicks.by_id
    }
    clicks.restore(joined)
    for id_ in joined:
        clicks.claim(id_)
    clicks.mark_all_changed()
    remembered.join.holding.mark_all_new()
