import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from penchant.model.model import Model
from penchant.model.spec import Feature, Spec
from penchant.registry import folders, releasing
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.records import Manifest, Wishes, now
from penchant.registry.store import Store

EXAMPLES = Path(__file__).parents[2] / "models"


@pytest.fixture
def shop(penchant):
    spec = EXAMPLES / "shop.toml"
    assert penchant("create", "shop", "--spec", spec, "--categories", "food,film").code == 0
    return penchant


def checkpoint(registry, line, revision, created):
    model = registry.load("shop@1", Model).model
    frozen = folders.freeze(Manifest(origin="test", spec=model.spec), model.snapshot())
    registry.checkpoints("shop").save(Checkpoint(line, revision, created), *frozen)


def settings(registry):
    release = registry.release("shop")
    return release.version, release.window, release.policy


def test_create_sets_a_window_and_exploration_and_import_neither(shop):
    shop("import", "fitted", EXAMPLES / "example-weights.json")
    created, imported = shop.registry.release("shop"), shop.registry.release("fitted")
    assert (created.window, created.policy.explore) == (600, 0.05)
    assert (imported.window, imported.policy.explore) == (0, 0)


def test_a_later_version_waits_then_inherits_and_brings_its_thresholds(shop):
    releasing.change_policy(shop.registry, "shop", {"thresholds": {"food": 0.9}, "top_k": 2})
    assert shop("import", "shop", EXAMPLES / "example-weights.json", "--json").json["version"] == 2
    assert shop.registry.release("shop").policy.thresholds == {"food": 0.9}

    shop("promote", "shop", 2)
    release = shop.registry.release("shop")
    assert (release.version, release.window, release.policy.top_k) == (2, 600, 2)
    assert release.policy.thresholds == {"food": 0.25, "film": 0.15}

    assert shop("rollback", "shop", "--json").json["version"] == 1
    assert shop.registry.release("shop").policy.thresholds == {"food": 0.9}


def test_rollback_walks_back_along_the_lines_that_served(shop):
    for _ in range(2):
        shop("import", "shop", EXAMPLES / "example-weights.json", "--promote")
    assert [shop("rollback", "shop", "--json").json["version"] for _ in range(2)] == [2, 1]
    assert "no earlier release" in shop("rollback", "shop").err
    lines = [release.arms[0].line for release in shop.registry.releases("shop")]
    assert (len(set(lines)), lines) == (3, lines[::-1])
    listed = shop("versions", "shop", "--json").json["versions"]
    assert [one["state"] for one in listed] == ["released", "", ""]


def test_rollback_to_a_time_undoes_the_settings_that_later_versions_brought(shop):
    moment = datetime.now(UTC).isoformat()
    shop("import", "shop", EXAMPLES / "example-weights.json", "--promote", "--window", "1h")
    releasing.change_policy(shop.registry, "shop", {"top_k": 3})
    assert shop("rollback", "shop", "--to", moment, "--json").json["version"] == 1
    release = shop.registry.release("shop")
    assert (release.window, release.policy.thresholds, release.policy.top_k) == (600, {}, 3)


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_rollback_to_a_time_can_itself_be_undone(shop, is_checkpointed):
    if is_checkpointed:
        checkpoint(shop.registry, shop.registry.release("shop").arms[0].line, 1, now())
    moment = now()
    shop("import", "shop", EXAMPLES / "example-weights.json", "--promote", "--window", "1h")
    before = settings(shop.registry)
    assert releasing.rollback_to(shop.registry, "shop", moment).policy.thresholds == {}
    shop("rollback", "shop")
    assert settings(shop.registry) == before


def test_rollback_undoes_the_settings_of_a_version_that_is_broken(shop):
    before = settings(shop.registry)
    shop("import", "shop", EXAMPLES / "example-weights.json", "--promote", "--window", "1h")
    (shop.folder / "shop/versions/000002/model.json").write_text("{")
    shop("rollback", "shop")
    assert settings(shop.registry) == before


def test_rollback_brings_back_the_threshold_of_a_category_that_was_dropped(shop):
    releasing.change_policy(shop.registry, "shop", {"thresholds": {"film": 0.1}})
    before = settings(shop.registry)
    releasing.publish(
        shop.registry, "shop", Model(Spec(("food",))), "test", release=True, force=True
    )
    shop("rollback", "shop")
    assert settings(shop.registry) == before


def test_rollback_keeps_what_users_changed_since(shop):
    releasing.publish(
        shop.registry, "shop", Model(Spec(("food",))), "test", release=True, force=True
    )
    shop("alter", "shop", "--window", "30m")
    releasing.change_policy(shop.registry, "shop", {"thresholds": {"food": 0.1}, "explore": 0})
    changed = settings(shop.registry)[1:]
    shop("rollback", "shop")
    assert settings(shop.registry) == (1, *changed)


def test_a_restored_checkpoint_remembers_how_its_version_was_trained(shop):
    model, details = shop.registry.load("shop", Model).model, {"label_flags": {"labels": "sold"}}
    wishes = Wishes(thresholds={"food": 0.2})
    releasing.publish(shop.registry, "shop", model, "train", wishes, details, release=True)
    checkpoint(shop.registry, shop.registry.release("shop").arms[0].line, 1, now())
    assert releasing.rollback_to(shop.registry, "shop", now()).version == 3
    restored = shop.registry.manifest("shop", 3)
    assert (restored.details, restored.wishes) == (details, wishes)


def test_copies_made_by_hand_are_no_versions_or_checkpoints(shop):
    checkpoint(shop.registry, "line", 1, now())
    for manifest in list(shop.folder.rglob("model.json")):
        shutil.copytree(manifest.parent, f"{manifest.parent} copy")
        shutil.copy(manifest, manifest.with_name("._model.json"))
    listed = shop("versions", "shop", "--json").json
    assert (len(listed["versions"]), len(listed["checkpoints"])) == (1, 1)


def test_a_model_that_has_lost_its_versions_says_so(shop):
    shutil.rmtree(shop.folder / "shop" / "versions")
    assert "has no version 1" in shop("promote", "shop", 1).err


def test_a_version_that_comes_back_undoes_no_alteration(shop):
    shop("alter", "shop", "--add-category", "toys", "--window", "30m")
    releasing.change_policy(shop.registry, "shop", {"explore": 0, "thresholds": {"toys": 0.1}})
    before = shop.registry.release("shop")
    after = releasing.promote(shop.registry, "shop", 1, fresh=True)
    assert (after.window, after.policy, after.added_categories) == (1800, before.policy, ("toys",))
    assert after.arms != before.arms


def test_a_table_of_a_numbers_settings_needs_no_kind(penchant, tmp_path):
    (tmp_path / "spec.toml").write_text("[features.x]\nraw = true\n[features.y]\nkind = 'token'")
    penchant("create", "a", "--categories", "x", "--spec", tmp_path / "spec.toml")
    declared = penchant.registry.manifest("a", 1).spec.features
    assert declared == {"x": Feature("number", raw=True), "y": Feature("token")}


def test_alter_keeps_the_line(shop):
    before = shop.registry.release("shop")
    altered = shop("alter", "shop", "--add-category", "toys", "--window", "1h", "--json").json
    assert (altered["categories"][-1], altered["window"]) == ("toys", 3600)
    assert shop.registry.release("shop").arms == before.arms
    assert shop.registry.load("shop", Model).model.categories[-1] == "toys"


def test_racing_writers_each_get_a_number(shop):
    def publish(writer):
        model = Model(Spec((f"c{writer}",)))
        return releasing.publish(
            shop.registry, "shop", model, "race", release=True, force=True
        ).version

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(publish, range(16)))
    assert sorted(versions) == list(range(2, 18))
    assert sorted(release.version for release in shop.registry.releases("shop")) == list(
        range(1, 18)
    )
    for writer, version in enumerate(versions):
        assert shop.registry.load(f"shop@{version}", Model).model.categories == (f"c{writer}",)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("create shop --categories a", "exists"),
        ("create ../up --categories a", "cannot name a model"),
        ("create new", "--categories"),
        ("create new --categories a,a", "'a' is named twice"),
        ("create new --categories a --softmax", "needs 2"),
        ("create new --categories a --window 10", "not a duration"),
        ("create new --categories a --spec missing.toml", "missing.toml: No such file"),
        ("alter shop --add-category food", "already has"),
        ("alter shpo --window 1m", "did you mean 'shop'"),
        ("promote shop 7", "no version 7"),
        ("export shop@x out.json", "version number"),
        ("export shop out.onnx", "no other format"),
        ("export shop out.json.gz", "no other format"),
        ("rollback shop --to yesterday", "not a time"),
        ("rollback shop --to 2001-01-01", "no release yet"),
        ("rollback shop --to 2999-01-01", "yet to come"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(shop, command, message):
    outcome = shop(*command.split())
    assert outcome.code == 1
    assert message in outcome.err
    assert (shop.registry.names(), shop.registry.release("shop").number) == (["shop"], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("windw = '1m'", "did you mean 'window'"),
        ("[features]\nage = 'float'", "feature 'age'"),
        ("[features]\nage = {kind = 'number', bins = [2, 1]}", "must rise"),
        ("[features.age]\nrwa = true", "unknown field `rwa`"),
        ("[features.age]", "feature 'age'"),
        ("crosses = [['a']]", "two or three"),
        ("[features]\nage = {kind = 'number', centre = 3}", "needs a scale"),
        ("[update]\nrate = -1", "update.rate"),
        ("categories = [", "spec.toml"),
    ],
)
def test_a_bad_spec_is_explained(penchant, tmp_path, content, message):
    (tmp_path / "spec.toml").write_text(content)
    assert (
        message
        in penchant("create", "a", "--categories", "x", "--spec", tmp_path / "spec.toml").err
    )


@pytest.mark.parametrize(
    "command",
    [
        "promote shop 1",
        "rollback shop",
        "rollback shop --to 0s",
        "canary shop 1 --shadow",
        "alter shop --window 1m",
        "create shop --categories food,film --promote",
        f"import shop {EXAMPLES / 'example-weights.json'} --promote",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_command_changes_only_the_release_that_it_names(shop, command):
    shop("import", "shop", EXAMPLES / "example-weights.json", "--promote")
    assert "at release 2 (promote version 2" in shop(*command.split(), "--if-release", 1).err
    assert shop.registry.release("shop").number == 2
    assert shop(*command.split(), "--if-release", 2).code == 0
    assert shop.registry.release("shop").number == 3


@pytest.mark.parametrize("command", ["promote shop 1", "rollback shop", "canary shop 1 --share 1%"])
def test_a_command_does_not_act_on_a_release_that_came_while_it_ran(shop, monkeypatch, command):
    shop("import", "shop", EXAMPLES / "example-weights.json", "--promote")
    create = Store.create

    def after_a_rival(store, path, content):
        monkeypatch.setattr(Store, "create", create)
        releasing.change_policy(shop.registry, "shop", {"top_k": 1})
        create(store, path, content)

    monkeypatch.setattr(Store, "create", after_a_rival)
    assert "at release 3 (policy" in shop(*command.split()).err
    assert shop.registry.release("shop").number == 3


def test_a_dry_run_says_what_a_rollback_returns_to_and_ends(shop):
    checkpoint(shop.registry, shop.registry.release("shop").arms[0].line, 7, now())
    for flags in (["--promote"], []):
        shop("import", "shop", EXAMPLES / "example-weights.json", *flags)
    shop("canary", "shop", 3, "--shadow")
    said = shop("rollback", "shop", "--dry-run").out
    for fact in ("version 1 serves", "(revision 7)", "version 2 has learned", "shadow, version 3"):
        assert fact in said
    shop("canary", "shop", 3, "--share", "0.1")
    preview = shop("rollback", "shop", "--dry-run", "--json").json
    assert (preview["release"], preview["version"], preview["ends"]) == (4, 2, None)
    assert preview["trial"] == {"version": 3, "share": 0.1}


def test_a_release_keeps_the_format_that_older_processes_follow(shop):
    release = json.loads((shop.folder / "shop/releases/000001.json").read_text())
    old = Path(__file__).parents[1] / "faults/formats/1/redis/registry/shop/releases/000001.json"
    stored = json.loads(old.read_text())
    assert release["format"] == stored["format"]
    assert (release.keys(), release["policy"].keys()) == (stored.keys(), stored["policy"].keys())
    assert shop.registry.manifest("shop", 1).format == 2
