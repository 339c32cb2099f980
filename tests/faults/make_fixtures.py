"""Write the stored formats of today as fixtures: python -m tests.faults.make_fixtures.

Run it once for each new format number. The folders of earlier formats must stay as they are.
"""

import json
import shutil
import sqlite3
import tempfile
from pathlib import Path

from msgspec.structs import replace

from penchant.log.interface import END
from penchant.log.sqlite import FILE_NAME
from penchant.model.model import Scorer
from penchant.online.feedback import TICK
from penchant.online.learner import Learner
from penchant.registry.records import FORMAT
from tests.faults.shop import PROBE, Shop, probe, step_until
from tests.servers import RedisServer, wait_for

FIXTURES = Path(__file__).parent / "formats"
_WINDOW = 3


def _interrupt_learning(shop):
    """Leave a checkpoint, updates after it, held and waiting impressions, and unread feedback."""
    shop.create(window=_WINDOW, rows=100)
    learner = Learner(shop.name, shop.registry, shop.log, shop.settings)
    learner.checkpointer.due = lambda _: False
    repeated = shop.send_events(40)[0]
    step_until(shop.is_drained, learner)
    shop.checkpoint(learner)
    shop.show("held")
    shop.send({"id": "unknown", "clicked": ["food"]})
    step_until(lambda: shop.head().progress.guard.settled, learner)
    shop.learn(learner, 20)
    shop.show(*(f"i{n}" for n in range(12)))
    shop.send(*({"id": f"i{n}", "clicked": ["food"]} for n in range(3)), {"not": "feedback"})
    step_until(lambda: shop.counts().get("entry.rejected"), learner)
    shop.send({"id": "i7", "clicked": ["toys"]}, repeated)
    shop.send_events(5)
    shop.expire_lease(learner)
    learner.checkpointer.close()
    join = shop.stored().join
    assert (len(join.clicks.by_id), join.holding.impressions) == (4, 1)


def _expectations(shop):
    """From one undisturbed fold, which opens none of the checkpoint, updates and journal."""
    end, _ = shop.log.survey().extents["feedback"].last
    wait_for(lambda: shop.log.survey().now > end + 1000 * _WINDOW)
    shop.log.append("feedback", [TICK])
    fold = shop.undisturbed(replace(shop.head().progress, feedback=END, impressions=END))
    return {
        "features": PROBE,
        "version": probe(shop.registry.load("shop@1", Scorer).model),
        "checkpoint": probe(shop.registry.load("shop", Scorer).model),
        "committed": probe(shop.undisturbed(shop.head().progress).lines[0].model),
        "finished": probe(fold.lines[0].model),
        "counts": +fold.counts[fold.lines[0].line],
    }


def _keep(shop, target):
    shutil.copytree(shop.folder, target / "registry", ignore=shutil.ignore_patterns("log.*"))
    (target / "expected.json").write_text(json.dumps(_expectations(shop), indent=2) + "\n")


def main():
    folder = FIXTURES / str(FORMAT)
    shutil.rmtree(folder, ignore_errors=True)
    for log in ("sqlite", "redis"):
        (folder / log).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as work:
        shop = Shop(Path(work, "sqlite"))
        _interrupt_learning(shop)
        database = sqlite3.connect(shop.folder / FILE_NAME)
        database.execute("PRAGMA page_size = 1024")  # The copy need not be mostly padding.
        database.execute("VACUUM INTO ?", [str(folder / "sqlite" / FILE_NAME)])
        _keep(shop, folder / "sqlite")

        redis = RedisServer(Path(work, "server"))
        try:
            shop = Shop(Path(work, "redis"), redis.url)
            _interrupt_learning(shop)
            redis.client.save()
            shutil.copy(Path(work, "server", "dump.rdb"), folder / "redis")
            _keep(shop, folder / "redis")
        finally:
            redis.kill()


if __name__ == "__main__":
    main()
