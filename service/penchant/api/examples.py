"""Request bodies that fit a served model, for /docs."""

from typing import Any

from penchant.model.hashing import key_of, keys_of
from penchant.model.model import Scorer
from penchant.model.spec import Feature
from penchant.model.spelling import token_text
from penchant.model.table import MISSING
from penchant.online.follower import Serving

_FOR_A_NEW_MODEL = {"city": "Paris", "age": 31, "member": True, "seen": ["food", "film"]}
_GUESSES = _FOR_A_NEW_MODEL | {"device": "phone"}  # Every token feature of the demo.
_FEATURES_SHOWN = 8


def example_features(serving: Serving) -> dict[str, Any]:
    replica = serving.mirrors[0].front
    with replica.lock:
        model = replica.model
        used = [
            (name, one) for name, one in model.encoder.features().items() if one.kind != "ignored"
        ]
        features = {name: _value_for(model, name, one) for name, one in used[:_FEATURES_SHOWN]}
    return features or _FOR_A_NEW_MODEL


def request_examples(serving: Serving) -> dict[str, dict[str, Any]]:
    """By the last part of a route's path, then by title."""
    features, category = example_features(serving), serving.mirrors[0].front.model.categories[0]
    request = {"id": "request-1", "features": features}
    feedback: dict[str, Any] = {"a labelled event": {"features": features, "labels": {category: 1}}}
    if serving.release.window:
        feedback = {"a click": {"id": "request-1", "clicked": [category]}, **feedback}
    items = [{"id": f"item-{at}", "category": category, "features": {}} for at in (1, 2)]
    return {
        "predict": {"one": request, "an array": [request, {**request, "id": "request-2"}]},
        "decide": {
            "the best two": {**request, "top_k": 2},
            "with a threshold": {**request, "thresholds": {category: 0.1}},
        },
        "explain": {
            "by feature": {"features": features},
            "by term": {"features": features, "by": "term"},
        },
        "rank": {"two items": {**request, "id": "request-3", "items": items}},
        "infer": {"one row": {"inputs": [_tensor(*feature) for feature in features.items()]}},
        "feedback": feedback,
        "policy": {"a threshold": {"thresholds": {category: 0.2}}},
    }


def _value_for(model: Scorer, name: str, feature: Feature) -> Any:
    """A scorer has only its tokens' hashes, so it can confirm a guess but cannot name one."""
    if feature.kind == "number":
        return round(feature.centre, 2)
    guess = _GUESSES.get(name, True)
    return guess if _has_weight(model, name, guess) else None


def _has_weight(model: Scorer, name: str, value: Any) -> bool:
    tokens = list(map(token_text, value if isinstance(value, list) else [value]))
    return MISSING not in model.table.rows(keys_of(tokens, key_of(name)))


def _tensor(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"name": name, "shape": [1, len(value)], "datatype": "BYTES", "data": value}
    datatype = {float: "FP64", int: "FP64", bool: "BOOL"}.get(type(value), "BYTES")
    return {"name": name, "shape": [1], "datatype": datatype, "data": [value]}
