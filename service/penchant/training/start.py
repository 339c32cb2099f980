"""Where a fit starts: what flags, a spec file and the released version say about a file."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from penchant.errors import Invalid, Unreadable, suggestion
from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry.registry import Registry
from penchant.registry.releasing import categories_of
from penchant.tables.examples import Choices, Examples
from penchant.tables.source import Source, find_name, listing
from penchant.training import inheritance
from penchant.training.evaluation.served import served_columns
from penchant.training.met_online import met_online


class Start:
    """`declared` is from a spec file, and then stands in for the released version's settings."""

    def __init__(
        self,
        models: Registry,
        name: str,
        source: Source,
        asked: Choices,
        declared: Spec | None,
        crosses: Sequence[Sequence[str]],
    ) -> None:
        self.notes: list[str] = []
        self.release = release = models.newest_release(name)
        self._crosses, self.thresholds = crosses, release.policy.thresholds if release else {}
        self._released = categories_of(models, name, release) if release else ()
        self._inherits = release is not None and declared is None
        self._spec = declared or Spec(())
        outcomes, choices, remembered = self._spec.categories, asked, Choices()
        live = None
        ids: list[str] = []
        if release:
            remembered = inheritance.remembered_by(models.manifest(name, release.version))
            if self._inherits:
                choices = inheritance.with_labels(asked, remembered, source)
                outcomes = self._released
                live = models.load(f"{name}@{release.version}", Model).model
                kinds = live.encoder.features()
                with contextlib.suppress(Unreadable):  # A new version is the cure for that.
                    live = models.load_line(name, release.arms[0], Model).model
                met, ids = met_online(live, kinds, source)
                released = replace(live.spec, categories=outcomes, features=kinds | met)
                self._spec = inheritance.inherited_spec(released, source, choices)
            own = declared.features if declared else {}
            features = [feature for feature in own if own[feature].kind != "ignored"]
            choices, self.notes = inheritance.with_weight_and_time(
                choices, remembered, source, features
            )
        self.examples = Examples(
            source,
            choices,
            self._spec.features,
            () if asked.labels else self._spec.categories,
            softmax=self._spec.softmax,
            keep=served_columns(source) if release else (),
            outcomes=outcomes,
            model=live,
        )
        if ids := [one for one in ids if one in self._spec.features]:
            self.notes.append(
                f"The live model learned the integers in {listing(ids)} as ids, so they were read "
                "as tokens; --numbers changes that."
            )
        if weight := self.examples.choices.weight:  # Files that lack it, as an archive's do, get 1.
            source.weight = source.column(weight, "--weight")
        if time := self.examples.choices.time:
            source.time = source.column(time, "--time")
        # To remember. A fit to `label_*` columns, as in the archive, must not forget `y=no`.
        self.choices = self.examples.choices
        if self._inherits and not choices.labels and choices.classes is None:
            valued = [label for label in remembered.labels if "=" in label]
            self.choices = self.choices._replace(labels=valued)

    def spec(self) -> Spec:
        """Once every column's kind is known."""
        spec = self._spec
        if self._inherits:
            spec, notes = inheritance.narrowed(spec, self.examples)
            self.notes += notes
        if lost := [name for name in self._released if name not in self.examples.categories]:
            self.notes.append(f"Of the released categories, this version lacks {listing(lost)}.")
        return spec_for(self.examples, spec, self._crosses, self.examples.choices.left_out)


def spec_for(
    examples: Examples, declared: Spec, crosses: Sequence[Sequence[str]], left_out: Sequence[str]
) -> Spec:
    """What was declared, with the categories and kinds of a file that has been read.

    Columns that are `left_out` stay ignored, or `replay` and online learning would take them up.
    """
    ignored = {examples.source.column(name, "--drop"): Feature("ignored") for name in left_out}
    features = declared.features | ignored | examples.features

    def member(name: str) -> str:
        if (found := find_name(name, list(examples.features))) is None:
            hint = suggestion(name, examples.features)
            raise Invalid(f"a cross names {name!r}, which is not a feature in the file{hint}")
        return found

    named = (tuple(map(member, cross)) for cross in (*declared.crosses, *crosses))
    spec = replace(
        declared,
        categories=examples.categories,
        softmax=examples.softmax,
        features=features,
        crosses=tuple(dict.fromkeys(named)),
    )
    spec.check()
    return spec
