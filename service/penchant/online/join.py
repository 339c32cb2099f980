"""From the log's entries to examples, in the one order that the log gives, and each only once.

It reads no clock and does no I/O, and its result does not depend on where batches end.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, islice, repeat
from typing import NamedTuple

from msgspec import Struct, field

from penchant.errors import Invalid, NewerFormat, Unreadable
from penchant.log.interface import Entry
from penchant.model.compiled import Flags
from penchant.model.hashing import keys_of
from penchant.model.learning import UNLABELLED
from penchant.model.rows import pack
from penchant.online.clicks import Click, WaitingClicks
from penchant.online.dedup import SeenIds
from penchant.online.examples import Batch, Example, SettledBlock
from penchant.online.feedback import Feedback, decode_feedback, salvage_items
from penchant.online.guard.holding import Holding
from penchant.online.guard.state import Guard
from penchant.online.impressions import Block, one_by_one
from penchant.online.outcomes import Outcomes
from penchant.online.plain_events import ID_SEED, Found, PlainEvents
from penchant.online.rules import Rules
from penchant.online.settling import Settler
from penchant.online.wire import unseal

_IMPRESSION_ID_SEED = 1  # Not that of events, so each kind has ids of its own.


class Memory(Struct):
    """What the join came to remember during one commit: an entry of the journal."""

    seen: bytes
    clicks: dict[str, list[Click]]
    held: list[SettledBlock] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.seen or self.clicks or self.held)


class _Due(NamedTuple):
    due: int  # Blocks settle in order, so one with a shorter window waits for those before it.
    stamp: int
    block: Block


class Join:
    def __init__(self, rules: Rules, guard: Guard) -> None:
        self.guard = guard
        self.holding = Holding(guard)
        self.clicks = WaitingClicks()
        self.seen = SeenIds(rules.horizon)
        self.outcomes = Outcomes()
        self.obey(rules)

    def obey(self, rules: Rules) -> None:
        self.rules = rules
        self.seen.horizon = rules.horizon
        self._known = frozenset(rules.categories)
        self._plain = PlainEvents(rules.categories, rules.softmax)
        self._settler = Settler(rules, self.clicks, self.outcomes)
        self.holding.obey(rules.categories)

    def take_memory(self) -> Memory:
        return Memory(self.seen.take_news(), self.clicks.take_changes(), self.holding.take_news())

    def restore(self, memory: Memory) -> None:
        self.seen.restore(memory.seen)
        self.clicks.restore(memory.clicks)
        self.holding.restore(memory.held)

    def needed_since(self, now: int) -> int:
        """The journal's entries from before this stamp hold nothing that is still remembered."""
        waiting = filter(None, (self.clicks.oldest(), self.holding.oldest))
        return max(min([now - self.rules.horizon, *waiting]) - 1000, 0)

    def advance(
        self,
        feedback: Sequence[Entry],
        impressions: Sequence[Entry],
        waiting_since: int | None = None,
    ) -> Batch:
        """Take feedback in order, settling before each entry the impressions whose window closed.

        `impressions` must hold all that are due by the last of `feedback`, and may go on up to
        the entry after it. `waiting_since` is the stamp of the next impression, if one waits.
        """
        plain, categories = self._plain.read(feedback), self.rules.categories
        if plain.counts.all() and not impressions and not self.holding.deadline:
            repeated = self.seen.repeated(plain.id_keys, plain.id_stamps)
            batch = plain.batch
            if repeated.any():
                batch = Batch.of(self._without(repeated, list(batch.examples)), categories)
        else:
            examples, skipped = self._interleave(feedback, plain, impressions)
            named = _named_events(examples)
            keys = keys_of([one.id or "" for one in named], ID_SEED)
            repeated = self.seen.repeated(keys, [one.stamp for one in named])
            batch = Batch.of(self._without(repeated, examples), categories, skipped)
        counts = self.outcomes.counts
        if feedback:
            now = feedback[-1][0][0]
            counts["click.unmatched"] += self.clicks.expire(self.unmatchable(now, waiting_since))
            self.seen.forget(now)
        counts["impression.skipped"] += len(batch.skipped)
        return batch

    def unmatchable(self, now: int, waiting_since: int | None) -> int:
        """No impression that is still to settle can claim a click of this stamp or before."""
        window = self.rules.window
        return min(now - 2 * window, (waiting_since or now) - window - 1)

    def _interleave(
        self, feedback: Sequence[Entry], plain: Found, impressions: Sequence[Entry]
    ) -> tuple[list[Example], list[Example]]:
        """The examples, and the impressions that were skipped."""
        settler, holding = self._settler, self.holding
        settler.examples, settler.skipped = [], []
        examples = settler.examples
        blocks, events = self._first_sightings(impressions), iter(plain.batch.examples)
        upcoming, deadline = next(blocks, None), holding.deadline
        for ((stamp, _), data), count in zip(feedback, plain.counts.tolist(), strict=True):
            while upcoming and upcoming.due <= stamp:
                self._settle(upcoming)
                upcoming, deadline = next(blocks, None), holding.deadline
            if deadline and deadline <= stamp:
                holding.expire(stamp, settler.release)
                deadline = None
            if count:
                examples += islice(events, count)
            else:
                self._take(stamp, data, examples)
        while upcoming:
            self._settle(upcoming)
            upcoming = next(blocks, None)
        return examples, settler.skipped

    def _settle(self, one: _Due) -> None:
        self.holding.expire(one.due - 1, self._settler.release)
        self.guard.clock = one.due
        settled = self._settler.label(one.stamp, one.block)
        if settled.labels:
            self.holding.add(settled, self._settler.release)

    def _first_sightings(self, entries: Sequence[Entry]) -> Iterator[_Due]:
        blocks, due = [], self.guard.clock
        ids: list[str] = []
        stamps: list[int] = []
        for (stamp, _), data in entries:
            try:
                block = unseal(data, Block)
                block.impressions = one_by_one(block)
            except NewerFormat:  # An upgraded learner will read it, so it must not be passed over.
                raise
            except Unreadable as damage:
                self.outcomes.reject("entry", stamp, damage, b"")
            else:
                due = max(due, stamp + self.rules.window_of(block.window))
                blocks.append(_Due(due, stamp, block))
                ids += [impression.id for impression in block.impressions]
                stamps += [due] * len(block.impressions)
        if (repeated := self.seen.repeated(keys_of(ids, _IMPRESSION_ID_SEED), stamps)).any():
            self.outcomes.counts["impression.duplicate"] += int(repeated.sum())
            flags = iter(repeated.tolist())
            for _, _, block in blocks:
                block.impressions = [one for one in block.impressions if not next(flags)]
        return iter(blocks)

    def _without(self, repeated: Flags, examples: list[Example]) -> list[Example]:
        """There is a flag for each event that has an id."""
        if not repeated.any():
            return examples
        repeats = set(map(id, compress(_named_events(examples), repeated.tolist())))
        self.outcomes.counts["event.duplicate"] += len(repeats)
        return [one for one in examples if id(one) not in repeats]

    def _take(self, stamp: int, data: bytes, examples: list[Example]) -> None:
        try:
            decoded = decode_feedback(data)
        except Invalid as error:
            if not (items := salvage_items(data)):
                self.outcomes.reject("entry", stamp, error, data)
            for item in items:
                self._take(stamp, item, examples)
            return
        categories, softmax, window, _ = self.rules
        unnamed = repeat(0 if softmax else UNLABELLED)
        for event in decoded if isinstance(decoded, list) else (decoded,):
            try:
                event.check(self._known, softmax, window > 0)
                if event.features is None or event.labels is None:
                    self._wait(stamp, event)
                    continue
                labels = bytes(map(int, map(event.labels.get, categories, unnamed, strict=False)))
                id_ = None if event.id is None else str(event.id)
                examples.append(Example(stamp, pack(event.features), labels, id_))
            except Invalid as error:
                kind = "click" if event.labels is None else "event"
                self.outcomes.reject(kind, stamp, error, event.as_json())

    def _wait(self, stamp: int, event: Feedback) -> None:
        id_, click = event.as_click(stamp)
        if click.clicked:
            self.guard.note_click(stamp, click.clicked)
        if not self.clicks.add(id_, click, self.rules.window):
            self.outcomes.counts["click.duplicate"] += 1


def _named_events(examples: list[Example]) -> list[Example]:
    return [one for one in examples if one.block is None and one.id]
