"""One running service, with keys, for the tests of releases and of the dashboard."""

import pytest

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.records import Wishes
from penchant.registry.registry import Registry
from penchant.registry.releasing import publish
from tests.servers import Service, wait_for
from tests.watched_shop import CATEGORIES, as_events


class WatchedService(Service):
    api_key, admin_key = "key-of-a-caller", "key-of-an-admin"

    def __init__(self, folder):
        self.registry = Registry(folder)
        self.add_version("first")
        keys = {"PENCHANT_API_KEYS": self.api_key, "PENCHANT_ADMIN_KEYS": self.admin_key}
        super().__init__(folder, "serve", env=keys)
        self.http.headers["Authorization"] = f"Bearer {self.admin_key}"

    def add_version(self, name, categories=CATEGORIES, origin="test", **wishes):
        publish(self.registry, name, Model(Spec(categories)), origin, Wishes(**wishes))

    def create(self, name, categories=CATEGORIES, **wishes):
        self.add_version(name, categories, **wishes)
        wait_for(lambda: self.status(name).get("learning", {}).get("state") == "learning")

    def teach(self, name, features, clicks):
        """Returns once the labels are in the weights and in the report."""
        before = self.status(name)
        self.call(name, "feedback", as_events(features, clicks, before["categories"]))
        wanted = before["learning"]["examples"] + len(features)

        def reported():
            status = self.status(name)
            labels = min((one["examples"] for one in status["quality"].values()), default=0)
            return status["learning"]["examples"] == wanted == round(labels)

        wait_for(reported)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    service = WatchedService(tmp_path_factory.mktemp("watched") / "registry")
    try:
        yield service.wait_until()
    finally:
        service.kill()
