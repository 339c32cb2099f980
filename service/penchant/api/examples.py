"""Request bodies that fit a served model, for /docs."""

from typing import Any

from penchant.model.spec import Feature
from penchant.online.follower import Serving

_FOR_A_NEW_MODEL = {"city": "Paris", "age": 31, "member": True, "seen": ["food", "film"]}
_FEATURES_SHOWN = 8


def example_features(serving: Serving) -> dict[str, Any]:
    replica = serving.mirrors[0].front
    with replica.lock:
        known = replica.model.encoder.features()
    used = [(name, feature) for name, feature in known.items() if feature.kind != "ignored"]
    features = {name: _value_for(name, feature) for name, feature in used[:_FEATURES_SHOWN]}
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


def _value_for(name: str, feature: Feature) -> Any:
    return round(feature.centre, 2) if feature.kind == "number" else _FOR_A_NEW_MODEL.get(name, "a")


def _tensor(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"name": name, "shape": [1, len(value)], "datatype": "BYTES", "data": value}
    datatype = {str: "BYTES", bool: "BOOL"}.get(type(value), "FP64")
    return {"name": name, "shape": [1], "datatype": datatype, "data": [value]}
