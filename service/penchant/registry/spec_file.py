"""The TOML file in which users declare a model. models/shop.toml is an example."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from penchant.durations import parse_window
from penchant.errors import Invalid, suggestion
from penchant.model.spec import Feature, Spec
from penchant.registry.records import Wishes

_SETTINGS = ("window", "shown")


def read_spec_file(
    path: Path, categories: Sequence[str] = (), softmax: bool = False
) -> tuple[Spec, Wishes]:
    """`categories` and `softmax`, where given, win over the file's own."""
    try:
        declared = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for key in declared:
            if key not in (known := Spec.__struct_fields__ + _SETTINGS):
                raise Invalid(f"there is no setting {key!r}{suggestion(key, known)}")
        settings = {key: declared.pop(key) for key in _SETTINGS if key in declared}
        if "window" in settings:
            settings["window"] = parse_window(str(settings["window"]))
        features = msgspec.convert(declared.get("features", {}), dict[str, Any])
        declared["features"] = {name: _feature(name, value) for name, value in features.items()}
        declared["categories"] = categories or declared.get("categories", ())
        declared["softmax"] = softmax or declared.get("softmax", False)
        for name, feature in declared["features"].items():
            if feature.centre and feature.scale is None:
                raise Invalid(f"feature {name!r} has a centre, so it needs a scale")
            if not feature.strict:
                raise Invalid(f"feature {name!r} is declared, so it is strict; or leave it out")
        return msgspec.convert(declared, Spec), msgspec.convert(settings, Wishes)
    except (Invalid, ValueError) as error:
        raise Invalid(f"{path}: {error}") from None


def _feature(name: str, declared: Any) -> Feature:
    if isinstance(declared, str):
        declared = {"kind": declared}
    elif declared and isinstance(declared, dict):  # Every other setting is a number's.
        declared = {"kind": "number"} | declared
    try:
        return msgspec.convert(declared, Feature)
    except msgspec.ValidationError as error:
        raise Invalid(
            f'feature {name!r} must be "token", "number", "ignored" or a table of a number\'s '
            f"settings: {error}"
        ) from None
