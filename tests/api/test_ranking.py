import json

import pytest

from tests.known_models import PARISIAN, PARISIAN_LOGITS, sigmoid
from tests.servers import wait_for

pytest_plugins = ["tests.known_service"]

ITEMS = [
    {"id": "soup", "category": "food", "features": {"brand": "acme"}},
    {"id": 7, "category": "film", "features": {"brand": 7}},
    {"id": "pie", "category": "food"},
]


def test_items_come_back_likeliest_first_with_crosses_to_the_user(known):
    reply = known.call("shop", "rank", {"id": "r", "features": PARISIAN, "items": ITEMS})
    food, film = PARISIAN_LOGITS.values()
    assert (reply["id"], reply["version"]) == ("r", 1)
    assert [tuple(item.values()) for item in reply["items"]] == [
        (7, "film", pytest.approx(sigmoid(film + 2))),
        ("pie", "food", pytest.approx(sigmoid(food))),
        ("soup", "food", pytest.approx(sigmoid(food + 0.9 - 1.5))),
    ]


def test_a_thousand_ties_keep_their_order_and_one_category_need_not_be_named(known):
    items = [{"id": at} for at in range(1000)]
    whole, cut, none = known.call(
        "blank", "rank", [{"items": items}, {"items": items, "top_k": 2}, {"items": []}]
    )
    assert [item["id"] for item in whole["items"]] == list(range(1000))
    assert (cut["items"], none["items"]) == (whole["items"][:2], [])


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ({"items": [*ITEMS, {"id": "7", "category": "food"}]}, ["items", 3, "id"]),
        ({"items": [{"id": 1, "category": "fod"}]}, ["items", 0, "category"]),
        ({"items": [{"id": 1}]}, ["items", 0, "category"]),
        ({"items": [ITEMS[0] | {"features": {"age": "old"}}]}, ["items", 0, "features", "age"]),
        ({"items": [ITEMS[0], ITEMS[1] | {"features": 7}]}, ["items", 1, "features"]),
        ({"features": [], "items": ITEMS}, ["features"]),
        ([{"items": []}, {"features": {"age": "old"}, "items": ITEMS}], [1, "features", "age"]),
        ({"items": [{"id": at} for at in range(1001)]}, ["items"]),
        ({"features": {"seen": ["x" * 4000] * 10}, "items": [{"id": 1}] * 1000}, []),
    ],
)
def test_a_refusal_names_the_field(known, body, place):
    reply = known.http.post("/v1/models/shop/rank", json=body)
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", *place])


def test_the_limit_on_shared_features_ignores_how_their_json_is_spelled(known):
    items = [{"id": at, "category": "food"} for at in range(1000)]
    body = json.dumps({"features": {"seen": ["电影院"] * 2000}, "items": items}, indent=8)
    assert len(known.http.post("/v1/models/shop/rank", content=body).json()["items"]) == 1000


def probabilities(known, model, brand):
    return known.call(model, "predict", {"features": {"brand": brand}})["probabilities"]


def learning_after(known, model, examples):
    wait_for(lambda: known.status(model)["learning"]["examples"] >= examples)
    return known.status(model)["learning"]


def test_returned_items_are_learned_for_their_own_category_and_a_click_finds_its_item(known):
    items = [
        {"id": brand, "category": "film", "features": {"brand": brand}}
        for brand in ("liked", "passed", "cut")
    ]
    items[1]["id"] = 2**64  # More than MessagePack holds.
    before = probabilities(known, "clicks", "cut")
    refused = [{"id": "never", "items": items}, {"items": [{"id": 1}]}]
    assert known.http.post("/v1/models/clicks/rank", json=refused).status_code == 422
    known.call("clicks", "explain", {"id": "nor this", "features": {}})
    known.call(
        "clicks", "rank", {"id": 5, "features": {"city": "Lyon"}, "items": items, "top_k": 2}
    )
    known.call("clicks", "feedback", [{"id": "5", "item": "liked"}] * 2)

    learning = learning_after(known, "clicks", 2)
    assert [learning[count] for count in ("examples", "duplicate", "rejected")] == [2, 1, 0]
    liked, passed, cut = (
        probabilities(known, "clicks", item["features"]["brand"]) for item in items
    )
    assert liked["film"] > cut["film"] > passed["film"]
    assert liked["food"] == passed["food"] == before["food"]
    lyon = known.call("clicks", "explain", {"features": {"city": "Lyon"}})["contributions"]
    assert lyon["film"]["city"] != 0


def test_a_model_of_reported_impressions_learns_only_the_items_reported(known):
    items = [{"id": name, "category": "food", "features": {"brand": name}} for name in "abc"]
    known.call("reported", "rank", {"id": "r", "items": items})
    reports = [{"item": "a", "shown": True, "clicked": ["food"]}, {"item": "b", "shown": True}]
    known.call("reported", "feedback", [{"id": "r"} | report for report in reports])
    assert learning_after(known, "reported", 2)["examples"] == 2
    a, b, c = (probabilities(known, "reported", name)["food"] for name in "abc")
    assert a > c > b


@pytest.mark.parametrize(
    ("event", "field"),
    [
        ({"item": "a"}, "id"),
        ({"id": "r", "clicked": True}, "clicked"),
        ({"id": "r", "item": "a", "features": {}, "labels": {"food": 1}}, "features"),
    ],
)
def test_a_click_that_names_no_impression_is_refused(known, event, field):
    reply = known.http.post("/v1/models/clicks/feedback", json=event)
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", field])
