"""Where a fit starts: what flags, a spec file and the released version say about a file."""

from collections.abc import Sequence

from msgspec.structs import replace

from penchant.model.model import Scorer
from penchant.model.spec import Spec
from penchant.registry.registry import Registry
from penchant.registry.releasing import categories_of
from penchant.tables.examples import Choices, Examples
from penchant.tables.source import Source, listing
from penchant.training import inheritance
from penchant.training.run import spec_for


class Start:
    """`declared` is from a spec file, and then stands in for the released version's settings."""

    def __init__(
        self, models: Registry, name: str, source: Source, asked: Choices, declared: Spec | None
    ) -> None:
        self.notes: list[str] = []
        release = models.newest_release(name)
        self._released = categories_of(models, name, release) if release else ()
        self._inherits = release is not None and declared is None
        self._spec = declared or Spec(())
        outcomes, choices, remembered = self._spec.categories, asked, Choices()
        if release:
            remembered = inheritance.remembered_by(models.manifest(name, release.version))
            if self._inherits:
                choices = inheritance.with_labels(asked, remembered, source)
                outcomes = self._released
                live = models.load(f"{name}@{release.version}", Scorer).model
                released = replace(live.spec, categories=outcomes, features=live.encoder.features())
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
            outcomes=outcomes,
        )
        # To remember. A fit to `label_*` columns, as in the archive, must not forget `y=no`.
        self.choices = self.examples.choices
        if self._inherits and not choices.labels and choices.classes is None:
            valued = [label for label in remembered.labels if "=" in label]
            self.choices = self.choices._replace(labels=valued)

    def spec(self, crosses: Sequence[Sequence[str]]) -> Spec:
        """Once every column's kind is known."""
        spec = self._spec
        if self._inherits:
            spec, notes = inheritance.narrowed(spec, self.examples)
            self.notes += notes
        if lost := [name for name in self._released if name not in self.examples.categories]:
            self.notes.append(f"Of the released categories, this version lacks {listing(lost)}.")
        return spec_for(self.examples, spec, crosses, self.examples.choices.left_out)
