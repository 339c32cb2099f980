"""Routine commands, each checked against the operator's own record of what has been released."""

from datetime import UTC, datetime

import numpy as np
import pytest

from penchant.errors import Outdated
from penchant.model.model import Model
from penchant.model.rows import Rows, pack
from penchant.model.spec import Spec
from penchant.registry import releasing, trials
from penchant.registry.records import Wishes
from tests.simulation.traffic import CATEGORIES, VISITORS, probabilities
from tests.simulation.world import NAME

_TRAINING_CLICKS = 1500


class Operator:
    def __init__(self, world, random, rates, window):
        self._world, self._registry, self._random, self._rates = (
            world,
            world.registry,
            random,
            rates,
        )
        self._window, self._added, self._since = window, 0, world.clock.now
        self._earlier = []  # The lines that promotions retired.
        self._trained = None
        empty, wishes = Model(Spec(CATEGORIES)), Wishes(window=window / 1000)
        releasing.publish(self._registry, NAME, empty, "created", wishes)

    def commands(self):
        return [
            *[self.promote, self.roll_back] * 2,
            self.promote_again,
            self.roll_back_to_a_moment,
            self.start_trial,
            self.end_trial,
            self.act_on_a_stale_page,
            self.change_window,
            self.add_category,
            self.restart_learner,
        ]

    def promote(self):
        self._retiring(releasing.promote, self._new_version())

    def promote_again(self):
        if not self._release.trial:
            self._keeping_the_line(releasing.promote, self._release.version)

    def roll_back(self):
        if self._release.trial and self._release.trial.share:
            self._keeping_the_line(releasing.rollback)
        elif self._earlier:
            releasing.rollback(self._registry, NAME)
            self._assert_serves(self._earlier.pop())
            self._since = self._world.clock.now

    def roll_back_to_a_moment(self):
        """To one in the last minute, in which checkpoints lie seconds apart."""
        now, line = self._world.clock.now, self._release.arms[0].line
        commits = self._world.committed.get(line, [])
        earliest = max(now - 50_000, self._since + 4 * self._window)
        if earliest < now and commits and commits[0][0] < earliest:
            moment = int(self._random.integers(earliest, now))
            self._retiring(releasing.rollback_to, datetime.fromtimestamp(moment / 1000, UTC))
            served = probabilities(self._world.served().model)
            assert any(np.allclose(served, own, 1e-9) for at, own in commits if at <= moment)

    def start_trial(self):
        share = self._random.choice([0, 0.3])
        self._keeping_the_line(trials.start_trial, self._new_version(), float(share))

    def end_trial(self):
        if (trial := self._release.trial) and self._random.random() < 0.5:
            self._retiring(releasing.promote, trial.version)
            self._assert_serves(trial.line)
        elif trial:
            self._keeping_the_line(trials.stop_trial)

    def act_on_a_stale_page(self):
        seen = self._release.number
        self._keeping_the_line(releasing.change_policy, {"top_k": seen})
        with pytest.raises(Outdated):
            releasing.promote(self._registry, NAME, 1, fresh=True, expected=seen)
        assert self._release.number == seen + 1

    def change_window(self):
        """Never below the first, which is how long the shoppers' clicks may take."""
        window = self._window * self._random.choice([1, 1.5, 2]) / 1000
        self._keeping_the_line(releasing.alter, [], float(window))

    def add_category(self):
        self._added += 1
        self._keeping_the_line(releasing.alter, [f"new{self._added}"], None)

    def restart_learner(self):
        if self._world.learner:
            self._world.stop_learner(gracefully=self._random.random() < 0.3)

    @property
    def _release(self):
        return self._registry.release(NAME)

    def _new_version(self):
        if not self._trained:
            count = int(_TRAINING_CLICKS / self._rates.mean() / len(CATEGORIES))
            visitors = self._random.integers(len(VISITORS), size=count)
            labels = self._random.random((count, len(CATEGORIES))) < self._rates[visitors]
            self._trained, packed = Model(Spec(CATEGORIES)), list(map(pack, VISITORS))
            rows = Rows.join([packed[visitor] for visitor in visitors.tolist()])
            self._trained.learn(rows, labels.astype(np.uint8))
        return self._registry.add_version(NAME, self._trained, "trained")

    def _retiring(self, command, *arguments):
        self._earlier.append(self._release.arms[0].line)
        command(self._registry, NAME, *arguments)
        self._since = self._world.clock.now
        self._world.follow()

    def _keeping_the_line(self, command, *arguments):
        line = self._release.arms[0].line
        command(self._registry, NAME, *arguments)
        self._assert_serves(line)

    def _assert_serves(self, line):
        """With all that it has ever learned."""
        self._world.follow()
        served = self._world.served()
        assert served.line == line
        if commits := self._world.committed.get(line):
            np.testing.assert_allclose(probabilities(served.model), commits[-1][1], 1e-9)
