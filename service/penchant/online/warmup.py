"""Compile the kernels, or load them from the cache, before a process takes on any work."""

import numpy as np

from penchant.model.explaining import explain
from penchant.model.json_rows import pack_plain
from penchant.model.model import MANY_ROWS, Model
from penchant.model.objects import ObjectWriter
from penchant.model.policy import Policy
from penchant.model.quality import Quality
from penchant.model.ranking import Candidates
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec
from penchant.online.dedup import SeenIds
from penchant.online.examples import SettledBlock
from penchant.online.guard.detector import Detector
from penchant.online.guard.state import ALL, Guard, Stretch
from penchant.online.impressions import Block, Impression
from penchant.online.plain_events import PlainEvents
from penchant.online.signs.clicks import ClickMemory, ClickWatch

_SPEC = Spec(("any",), features={"number": Feature("number")})
_ROW = {"number": "1", "token": "a"}
_ROWS = Rows.of([_ROW])


def warm_scoring() -> None:
    scorer = Model(_SPEC).twin()
    scorer.table.reserve(100, 0)
    probabilities, writer = scorer.predict(_ROWS)[0], ObjectWriter(_SPEC.categories)
    scorer.predict(Rows.of([_ROW] * MANY_ROWS))
    scorer.encoder.conform(_ROW)
    writer.write(probabilities)
    writer.write(Policy().decide(_SPEC.categories, probabilities, None, None, None)[0])
    PlainEvents(_SPEC.categories, False).read([])
    explain(scorer, {"number": 1})
    Candidates(pack_plain([b"{}", b"{}"])).predict(scorer)


def warm_learning() -> None:
    model, labels = Model(_SPEC), np.ones((1, 1), np.uint8)
    predictions, _ = model.learn(_ROWS, labels)
    model.encoder.conform(_ROW)
    model.table.reserve(100, 0)
    model.take_changes()
    Quality(1).add(predictions, labels)
    ClickWatch(ClickMemory(), "", _SPEC.categories).observe(predictions, labels, 0)
    PlainEvents(_SPEC.categories, False).read([])
    SeenIds(1).repeated(np.zeros(1, np.uint64), [0])
    block = Block("", _SPEC.categories, [Impression("", b"", predictions.tobytes(), None)])
    settled = SettledBlock(1, 1, block, _SPEC.categories, [b"\1"], [1], [0], [0])
    detector = Detector(Guard(), _SPEC.categories)
    detector.test(settled, evidence := detector.evidence(settled))
    detector.remember(settled, evidence)
    detector.affects(Stretch(ALL, True, 0.0, 1.0), 0, evidence)
