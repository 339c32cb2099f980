"""Each kind of model, fitted on one table and asked about another."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Flags, Floats
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.tables.batch import Batch
from penchant.training.comparing.decomposition import Members, members_of
from penchant.training.dataset import Dataset
from penchant.training.ensembles.ensemble import USUAL_TREES, Ensemble
from penchant.training.ensembles.growing import Grown, Sample, boost, boost_again, random_forest
from penchant.training.ensembles.inputs import choose_inputs, input_matrix
from penchant.training.fit import fit_dataset
from penchant.training.fitting.geometry import unit_of
from penchant.training.fitting.recipe import Recipe
from penchant.training.parallel import in_parallel

BAGS = 10
VARIANTS = ("LR", "bagged LR", "GBDT", "forest", "GBDT+LR", "forest+LR")
# Those that `train` makes and the service serves, the simplest first, with their flags.
SERVED = {
    "LR": (Ensemble(), ""),
    "bagged LR": (Ensemble(bags=BAGS), f"--bags {BAGS}"),
    "GBDT+LR": (Ensemble(trees="gbdt"), "--trees gbdt"),
    "forest+LR": (Ensemble(trees="forest"), "--trees forest"),
}
_MOST_BOOSTED = 500  # For each category, where they stand alone.


class Outcome(NamedTuple):
    probabilities: Floats
    members: Members | None
    size: int  # Bytes.
    seconds: float  # Of one core, for all the test rows.


class Contest:
    """`judges` are the rows of `known` that choose penalties and tree sizes, as in `train`."""

    def __init__(self, spec: Spec, known: Dataset, judges: Flags, test: Batch) -> None:
        self._spec, self._known, self._judges, self._test = spec, known, judges, test
        self._inputs = choose_inputs(spec, known.table, known.weights)
        self._matrix, self._test_matrix = (
            input_matrix(spec, table, self._inputs) for table in (known.table, test)
        )

    def run(self, variant: str, weights: Floats, seed: int = 0) -> Outcome:
        if variant in SERVED:
            return self.served(SERVED[variant][0], Recipe(), weights)
        return self._trees_alone(variant == "GBDT", weights, seed)

    def served(self, ensemble: Ensemble, recipe: Recipe, weights: Floats) -> Outcome:
        fit = fit_dataset(self._spec, self._known._replace(weights=weights), recipe, ensemble)
        model, bags, rows = fit.model, fit.members, self._test.rows()
        probabilities = model.predict(rows)
        seconds = _timed(lambda: model.predict(rows))

        def member(own: Floats) -> Floats:
            model.weights[: own.shape[1]] = own.T
            return model.predict(rows)

        members = members_of(map(member, bags), self._test.labels) if len(bags) > 1 else None
        return Outcome(probabilities, members, _size(model), seconds)

    def _trees_alone(self, is_boosted: bool, weights: Floats, seed: int) -> Outcome:
        """LightGBM at its full strength: all the rows, and a model for each category."""

        def grow(category: int) -> Grown | float:
            labels, unit = (
                self._known.table.labels[:, category],
                unit_of(weights.sum(), len(weights)),
            )
            sample = Sample(self._inputs, self._matrix, labels, weights / unit)
            whole, earlier = sample.only(np.ones_like(self._judges)), sample.only(~self._judges)
            if not (self._inputs and earlier.has_both_labels):
                return float((whole.labels.sum() + 0.5) / (len(whole.labels) + 1))
            if is_boosted:
                return boost_again(boost(earlier, sample.only(self._judges), _MOST_BOOSTED), whole)
            return random_forest(whole, USUAL_TREES, seed)

        grown = list(in_parallel(grow, range(len(self._spec.categories))))

        def predict(tree: int | None = None) -> Floats:
            out = np.empty((self._test.size, len(grown)))
            for at, one in enumerate(grown):
                out[:, at] = one if isinstance(one, float) else one.predict(self._test_matrix, tree)
            if self._spec.softmax:
                out = np.maximum(out, 1e-9)
                out /= out.sum(axis=1, keepdims=True)
            return out

        boosters = [one.booster for one in grown if isinstance(one, Grown)]
        size = sum(len(booster.model_to_string()) for booster in boosters)
        if is_boosted:
            return Outcome(predict(), None, size, _timed(predict))
        members = members_of(map(predict, range(USUAL_TREES)), self._test.labels)
        return Outcome(members.mean, members, size, _timed(predict))


def _timed(work: Callable[[], object]) -> float:
    start = time.thread_time()
    work()
    return time.thread_time() - start


def _size(model: Model) -> int:
    forest = model.spec.forest
    arrays: Iterable[Floats] = (model.snapshot() | (forest.tensors() if forest else {})).values()
    return sum(array.nbytes for array in arrays)
