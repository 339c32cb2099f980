"""What the fuzzers feed. Each target takes bytes, and fails on a crash or a non-finite weight.

Hypothesis drives them in the tests. For a longer, coverage-guided run, install atheris:

    python -m tests.faults.fuzz_targets feedback -max_total_time=60
"""

import inspect
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from penchant.errors import Invalid, RegistryUnavailable, Unreadable
from penchant.model.model import Model, Scorer
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.online.commits import LineState, Progress
from penchant.online.fold import Fold
from penchant.online.replica import Replica
from penchant.online.report import Gauges, Report
from penchant.online.wire import seal
from penchant.registry import folders, records
from penchant.registry.portable import read_portable, to_portable
from penchant.registry.records import Arm, Manifest, Release
from penchant.registry.spec_file import read_spec_file
from penchant.registry.store import Store

_EVENT = b'{"id": 1, "features": {"a": "x", "b": 2.5, "c": ["y", 3]}, "labels": {"food": 1}}'
_ROWS = Rows.of([{"a": "x", "b": b, "c": ["y", 3]} for b in (2.5, -1e100, 0, 1e-300, 1e100) * 8])


def _assert_finite(model):
    assert np.isfinite(model.table.data).all()
    assert np.isfinite(model.encoder.table.data).all()


def _exercise(model):
    """A model that was accepted must learn, and then give probabilities."""
    labels = np.zeros((_ROWS.size, len(model.categories)), np.uint8)
    labels[np.arange(_ROWS.size), np.arange(_ROWS.size) % labels.shape[1]] = 1
    predictions, refused = model.learn(_ROWS, labels)
    answered = np.delete(predictions, list(refused), axis=0)
    assert ((answered >= 0) & (answered <= 1)).all()
    _assert_finite(model)


def feedback(data, folder=None):
    """Entries are separated by a line break. Whatever they hold, the next event is learned."""
    arm = Arm("line", 1)
    line = Replica(arm, Model(Spec(("food", "film"), max_weights=200)), LineState("line"))
    fold, gauges = Fold(Release(arms=(arm,), window=1), [line], Progress()), Gauges(Report())
    entries = [((10**12 + 700 * at, 0), entry) for at, entry in enumerate(data.split(b"\n"))]
    gauges.observe(fold, fold.advance(entries, []))
    learned = fold.counts["line"]["event.learned"]
    last = b'{"features": {}, "labels": {"food": 1}}'
    gauges.observe(fold, fold.advance([((2 * 10**12, 0), last)], []))
    assert fold.counts["line"]["event.learned"] == learned + 1
    for record in (
        fold.join.take_memory(),
        gauges.report(fold, None),
        *fold.join.outcomes.rejections,
    ):
        seal(record)
    _assert_finite(line.model)
    json.loads(b"".join(to_portable(line.model, {})))


def weights_file(data, folder):
    (path := folder / "weights.json").write_bytes(data)
    try:
        model, _ = read_portable(path)
    except Invalid:
        return
    _exercise(model)


def spec_file(data, folder):
    (path := folder / "spec.toml").write_bytes(data)
    try:
        model = Model(read_spec_file(path)[0])
    except Invalid:
        return
    _exercise(model)


def _version():
    model = Model(Spec(("food", "film"), crosses=(("a", "c"),)))
    _exercise(model)
    return folders.freeze(Manifest(origin="fuzz", spec=model.spec), model.snapshot())


MANIFEST, TENSORS = _version()


def _open_version(manifest, tensors, folder):
    (folder / "v").mkdir(exist_ok=True)
    (folder / "v" / folders.MANIFEST).write_bytes(manifest)
    (folder / "v" / MANIFEST.tensors).write_bytes(tensors)
    try:
        scorer, model = (folders.read(Store(folder), "v", kind)[0] for kind in (Scorer, Model))
    except Unreadable, RegistryUnavailable:  # The second, for a name that no file can have.
        return False
    _exercise(model)
    try:
        assert np.isfinite(scorer.predict(_ROWS)).all()
    except Invalid:
        assert model.spec != MANIFEST.spec
    return True


def manifest(data, folder):
    """`model.json`, beside good tensors. No checksum covers it."""
    _open_version(data, TENSORS, folder)


def tensors(data, folder):
    assert _open_version(records.encode(MANIFEST), data, folder) == (data == TENSORS)


SEEDS = {
    feedback: b"\n".join(
        [_EVENT, b'[{"id": "r", "clicked": ["film"], "shown": ["food"]}, {"id": 2, "item": 7}]']
    ),
    weights_file: json.dumps(
        {
            "format": 1,
            "softmax": False,
            "categories": {
                "food": {"intercept": -2, "threshold": 0.3, "weights": {"b": 0.1, "a=x": 0.4}},
                "film": {"intercept_step": 1, "weights": {"a*c=x": 1}, "steps": {"b": 0.5}},
            },
            "encoder": {
                "features": {"b": {"kind": "number", "centre": 1, "scale": 2, "bins": [0, 1]}},
                "crosses": [["a", "c"]],
            },
            "update": {"rule": "self-tuning", "rate": 0.1, "l1": 0, "l2": 0.1},
        }
    ).encode(),
    spec_file: b"""categories = ["food", "film"]
window = "10m"
shown = "served"
max_weights = 100
crosses = [["a", "b"]]
update = { rule = "textbook", rate = 0.5, l1 = 0.1 }
[features]
a = "token"
b = { kind = "number", raw = true, clip = false, centre = 1.5, scale = 2.0, bins = [1, 2] }
""",
    manifest: records.encode(MANIFEST),
    tensors: TENSORS,
}


def _own_functions():
    """Penchant's plain Python. Kernels cannot be instrumented, and libraries would take minutes."""
    modules = [module for name, module in sys.modules.items() if name.startswith("penchant.")]
    members = [member for module in modules for member in vars(module).values()]
    members += [one for kind in members if inspect.isclass(kind) for one in vars(kind).values()]
    return {
        one for one in members if inspect.isfunction(one) and one.__module__.startswith("penchant.")
    }


if __name__ == "__main__":
    import atheris

    target = next(one for one in SEEDS if one.__name__ == sys.argv[1])
    for function in _own_functions():
        atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "seed").write_bytes(SEEDS[target])
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], lambda data: target(data, Path(work)))
        atheris.Fuzz()
