import pytest

from tests.browser import chromium, expect
from tests.servers import wait_for
from tests.watched_shop import Shoppers

# The page's timers run four times as fast, or tests would mostly wait for its next poll.
HURRY = """{
  const [now, every] = [performance.now.bind(performance), setInterval];
  performance.now = () => 4 * now();
  window.setInterval = (tick, ms) => every(tick, ms / 4);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, watched):
    """Opens a model's page. A script error, policy violation or outside request fails the test."""
    pages, faults = [], []

    def open_page(model, key=watched.admin_key, **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.add_init_script(HURRY)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "load resource" in line.text or faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(watched.url) or faults.append(sent.url))
        page.goto(f"{watched.url}/#model={model}")
        expect(page.get_by_label("Key", exact=True)).to_be_focused()
        page.keyboard.type(key)
        page.keyboard.press("Enter")
        return page

    yield open_page
    for page in pages:
        page.unroute_all(behavior="ignoreErrors")
        page.close()
    assert not faults


def teach_until_charted(watched):
    """Points leave the chart after five minutes, so a test that needs them calls this again."""
    shoppers = Shoppers()

    def charted():
        watched.teach("shown", *shoppers.visit(1500))
        return len(watched.http.get("/v1/models/shown/history").json()["quality"]["times"]) > 1

    wait_for(charted)


@pytest.fixture(scope="module")
def shop(watched):
    """The service, with the model `shown`, which has learned and which no test releases anew."""
    watched.create("shown")
    teach_until_charted(watched)
    return watched


class Releases:
    """A model with three versions, as another admin sees and changes it."""

    def __init__(self, service, name):
        self.service, self.name = service, name
        service.create(name)
        for _ in range(2):
            service.add_version(name)

    def change(self, method, route, **body):
        reply = self.service.http.request(method, f"/v1/models/{self.name}/{route}", json=body)
        assert reply.is_success, reply.text

    def reset(self):
        """Version 1 serves alone, with no thresholds."""
        if self.current.trial:
            self.change("DELETE", "canary")
        self.change("POST", "promote", version=1, force=True)
        self.change("PATCH", "policy", thresholds=None, top_k=None)
        self._first = self.current.number
        return self

    @property
    def current(self):
        return self.service.registry.release(self.name)

    @property
    def reasons(self):
        """Of the releases since `reset`."""
        return [one.reason for one in self.service.registry.releases(self.name)[self._first :]]


@pytest.fixture(scope="module")
def two_models(watched):
    return Releases(watched, "north"), Releases(watched, "south")


@pytest.fixture
def north(two_models):
    return two_models[0].reset()


@pytest.fixture
def south(two_models):
    return two_models[1].reset()
