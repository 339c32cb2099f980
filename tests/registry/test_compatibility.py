"""No way of releasing a version refuses today's requests, unless it is forced."""

import json

import numpy as np
import pytest

import penchant as library
from penchant.errors import BreaksCallers
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.registry import folders, records, releasing
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.records import Manifest

pytest_plugins = ["tests.clock"]

FIT = {"categories": {"food": {"intercept": -1}, "film": {"intercept": -1}}}
UNFIT = {
    "lacks the category 'film'": {"categories": {"food": {"intercept": -1}}},
    "takes 'size' as a number": {
        "categories": {"food": {"weights": {"size": 0.1}}, "film": {"intercept": -1}}
    },
    "is a softmax": FIT | {"softmax": True},
}


@pytest.fixture
def shop(penchant, tmp_path):
    """It has met `size` only online, as text."""
    penchant("create", "shop", "--categories", "food,film")
    model = penchant.registry.load("shop", Model).model
    model.learn(Rows.of([{"size": "XL"}]), np.array([[1, 0]], np.uint8))
    frozen = folders.freeze(Manifest(origin="test", spec=model.spec), model.snapshot())
    line = penchant.registry.release("shop").arms[0].line
    penchant.registry.checkpoints("shop").save(Checkpoint(line, 1, records.now()), *frozen)

    def file_of(weights):
        (tmp_path / "weights.json").write_text(json.dumps(weights))
        return tmp_path / "weights.json"

    penchant.file_of, penchant.release = file_of, lambda: penchant.registry.release("shop")
    return penchant


@pytest.mark.parametrize("reason", UNFIT)
@pytest.mark.parametrize("way", ["promote", "import"])
def test_a_promotion_is_refused_unless_forced(shop, reason, way):
    file = shop.file_of(UNFIT[reason])
    shop("import", "shop", file)
    command = ["promote", "shop", 2] if way == "promote" else ["import", "shop", file, "--promote"]
    refused = shop(*command)
    assert (refused.code, shop.release().number) == (1, 1)
    assert reason in refused.err
    assert "--force" in refused.err
    assert shop(*command, "--force").code == 0
    assert shop.release().version > 1


def test_so_are_create_and_a_save_from_python(shop):
    command = ["create", "shop", "--categories", "food", "--promote"]
    assert "version 2 was saved but not released" in shop(*command).err
    lacking = library.load("shop@2")
    with pytest.raises(BreaksCallers, match="lacks the category 'film'"):
        lacking.save("shop", promote=True)
    assert shop.release().number == 1
    assert lacking.save("shop", promote=True, force=True) == shop.release().version
    assert shop("create", "shop", "--categories", "toys", "--promote", "--force").code == 0


@pytest.mark.parametrize("reason", list(UNFIT)[:2])
def test_a_shadow_says_what_it_cannot_take_and_serves_only_if_forced(shop, reason):
    shop("import", "shop", shop.file_of(UNFIT[reason]))
    assert reason in shop("canary", "shop", 2, "--shadow").out
    assert reason in shop("canary", "shop", 2, "--share", "0.2").err
    assert reason in shop("promote", "shop", 2).err
    assert shop("canary", "shop", 2, "--share", "0.2", "--force").code == 0
    assert shop("canary", "shop", 2, "--share", "0.1").code == 0
    assert reason in shop("promote", "shop", 2).err


def test_an_added_category_is_served_through_every_change(shop):
    shop("alter", "shop", "--add-category", "toys")
    moment = records.now().isoformat()
    shop("import", "shop", shop.file_of(FIT))
    for command in (
        "canary shop 2 --share 0.1",
        "promote shop 2",
        "rollback shop",
        f"import shop {shop.file_of(FIT)} --promote",
        "promote shop 1 --fresh",
        f"rollback shop --to {moment}",
    ):
        assert shop(*command.split()).code == 0
        assert library.load("shop").categories == ("food", "film", "toys"), command
    shop("import", "shop", shop.file_of(FIT), "--promote", "--force")
    assert library.load("shop").categories == ("food", "film")


@pytest.mark.parametrize("to_a_time", [False, True])
@pytest.mark.parametrize(("minutes", "is_refused"), [(5, False), (90, True)])
def test_a_rollback_is_checked_once_callers_have_had_time_to_adapt(
    shop, pass_time, to_a_time, minutes, is_refused
):
    command = ["rollback", "shop", *(["--to", records.now().isoformat()] if to_a_time else [])]
    shop("create", "shop", "--categories", "food,film,toys", "--promote")
    pass_time(minutes=minutes)
    assert bool(shop(*command, "--dry-run", "--json").json["breaks"]) == is_refused
    assert ("lacks the category 'toys'" in shop(*command).err) == is_refused
    if is_refused:
        assert shop.registry.versions("shop") == [1, 2]
        shop(*command, "--force")
    assert library.load("shop").categories == ("food", "film")


def test_a_released_version_that_cannot_be_read_stops_no_other(shop):
    for manifest in shop.folder.rglob("model.json"):
        manifest.write_text("{")
    releasing.publish(shop.registry, "shop", Model(Spec(("food",))), "test", release=True)
    assert shop.release().version == 2
