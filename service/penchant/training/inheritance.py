"""What later commands take over from how a version was trained."""

import contextlib
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.spec import Feature, Spec
from penchant.registry.records import Manifest
from penchant.tables.examples import TIME, Choices, Examples
from penchant.tables.labels import PREFIX, LabelColumns, is_label
from penchant.tables.source import Source, fold


def as_details(choices: Choices) -> dict[str, Any]:
    """For a manifest: the flags that its spec cannot stand for."""
    return {
        "label_flags": {"labels": ",".join(choices.labels) or None, "classes": choices.classes},
        "row_flags": {
            "weight": choices.weight,
            "time": choices.time,
            "drop": [name for name in choices.drop if fold(name) == TIME],
        },
    }


def remembered_by(manifest: Manifest) -> Choices:
    labels, rows = (manifest.details.get(key, {}) for key in ("label_flags", "row_flags"))
    return Choices(
        [name.strip() for name in (labels.get("labels") or "").split(",") if name.strip()],
        labels.get("classes"),
        drop=rows.get("drop", ()),
        weight=rows.get("weight"),
        time=rows.get("time"),
    )


def with_labels(
    asked: Choices, remembered: Choices, source: Source, categories: Sequence[str] = ()
) -> Choices:
    """The labels of before, unless the flags or the file have their own.

    A new fit takes every `label_*` column, and a model with `categories` only those of its own.
    """
    if asked.labels or asked.classes is not None:
        return asked
    own = [] if categories else list(filter(is_label, source.columns))
    if remembered.classes is not None and source.find(remembered.classes) and not own:
        return asked._replace(classes=remembered.classes)
    valued = _with_positive_values(remembered.labels, source)
    if not remembered.labels or (own and not valued):
        return asked
    found = {label: _category_of(label, source) for label in own or categories or remembered.labels}
    return asked._replace(labels=[valued.get(name, label) for label, name in found.items() if name])


def with_weight_and_time(
    asked: Choices, remembered: Choices, source: Source, features: Collection[str] = ()
) -> tuple[Choices, list[str]]:
    """The columns of before, unless a flag or the declared `features` give them another use.

    The notes say which were taken over, and which the file lacks.
    """
    labels = [label.partition("=")[0].strip() for label in asked.labels]
    named = (*labels, asked.classes or "", *asked.tokens, *asked.numbers, *asked.drop, *features)
    taken, notes = {*map(fold, named)}, []

    def inherited(role: str, column: str | None) -> str | None:
        if column is None or fold(column) in taken:
            return None
        if not source.find(column):
            notes.append(f"The file lacks {column!r}, which gave each row's {role} before.")
            return None
        notes.append(f"Column {column!r} gives each row's {role}, as before; --drop it to stop.")
        return column

    weight = asked.weight or inherited("weight", remembered.weight)
    time = asked.time or inherited("time", remembered.time)
    unread = [name for name in remembered.drop if source.find(name) and fold(name) not in taken]
    drop = asked.drop if time else [*asked.drop, *unread]
    return asked._replace(weight=weight, time=time, drop=drop), notes


def inherited_spec(released: Spec, source: Source, choices: Choices) -> Spec:
    """The released settings, less what a fit freezes and what the flags or the file overrule."""
    categories: Sequence[str] = ()
    softmax = released.softmax
    if choices.classes is None:
        if choices.labels or any(map(is_label, source.columns)):
            found = LabelColumns(source, choices.labels, (), False).categories
            softmax &= len(found) > 1 and {*map(fold, found)} <= {*map(fold, released.categories)}
        else:
            categories = released.categories
    flagged = {fold(name) for name in (*choices.tokens, *choices.numbers)}
    features = {
        name: Feature(feature.kind, strict=feature.strict)
        for name, feature in released.features.items()
        if fold(name) not in flagged
    }
    return replace(
        released, categories=tuple(categories), softmax=softmax, features=features, forest=None
    )


def narrowed(inherited: Spec, examples: Examples) -> tuple[Spec, list[str]]:
    """Without the features that are now labels, weights or times, and the crosses that lack one.

    The notes name those crosses.
    """
    read = {fold(column) for column in examples.source.columns}
    features = {
        name: feature
        for name, feature in inherited.features.items()
        if name in examples.features or feature.kind == "ignored" or fold(name) not in read
    }
    crosses = tuple(cross for cross in inherited.crosses if {*cross} <= examples.features.keys())
    notes = [
        f"The cross of {' and '.join(map(repr, cross))} was left out, for lack of a member."
        for cross in inherited.crosses
        if cross not in crosses
    ]
    return replace(inherited, features=features, crosses=crosses), notes


def _with_positive_values(labels: Sequence[str], source: Source) -> dict[str, str]:
    """Those such as `y=no` whose very column is read, by category. In an event 1 is positive."""
    named = {label: label.partition("=")[0].strip() for label in labels if "=" in label}
    return {
        category: label
        for label, column in named.items()
        if (category := _category_of(label, source))
        and not (source.event_features or source.find(PREFIX + column))
    }


def _category_of(label: str, source: Source) -> str | None:
    """None if the file has no column for it."""
    with contextlib.suppress(Invalid):
        return fold(LabelColumns(source, [label], (), False).categories[0])
    return None
