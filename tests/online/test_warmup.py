"""Once a process is warm, no request or example waits for the compiler."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from penchant.model.explaining import explain
from penchant.model.model import Model
from penchant.model.policy import Policy
from penchant.model.ranking import Candidates
from penchant.model.rows import Rows
from penchant.online import warmup
from tests.model.changing import CHANGING_SPEC, changing_rows
from tests.online.folding import Folding

ROWS = [row for row in changing_rows(2500) if row["declared"] == 1] + [{"size": 2**64 - 1}]


def loaded_kernels():
    kernels = (one for one in gc.get_objects() if issubclass(type(one), Dispatcher))
    return {(one.py_func.__name__, str(types)) for one in kernels for types in one.signatures}


def scoring():
    scorer = Model(CHANGING_SPEC).twin()
    scorer.add_categories(["c"])
    chances = scorer.predict(Rows.of([*ROWS, {"declared": "1" * 30}]))
    Policy(explore=0.5).decide(scorer.categories, chances[0], {"a": 0.1}, 2, "id")
    list(scorer.encoder.misfits(Rows.of(ROWS)))
    explain(scorer, ROWS[0], "term")
    Candidates.of({"declared": "1" * 30}, ROWS[-1:]).predict(scorer)


def learning():
    model, rows = Model(CHANGING_SPEC), changing_rows(2500)
    model.learn(Rows.of(rows), np.ones((len(rows), 2)))
    Model(CHANGING_SPEC).apply(model.take_changes())
    shop = Folding()
    shop.model.predict = lambda _: np.full(3, 0.5)  # That is the scorer's work.
    shop.send({"id": "event", "features": ROWS[0], "labels": {"food": 1}})
    shop.show("clicked", "unclicked")
    shop.click("clicked", "food")
    shop.settle()


@pytest.mark.parametrize("work", ["scoring", "learning"])
def test_warming_up_loads_every_kernel_that_the_work_calls(work):
    """In a new process, since other tests have loaded kernels into this one."""
    assert subprocess.check_output([sys.executable, "-m", __name__, work], text=True) == "[]\n"


if __name__ == "__main__":
    getattr(warmup, f"warm_{sys.argv[1]}")()
    warm = loaded_kernels()
    globals()[sys.argv[1]]()
    print(sorted(name for name, _ in loaded_kernels() - warm))
