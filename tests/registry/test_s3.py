import contextlib
import http.client
import http.server
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from penchant.errors import Conflict, Invalid, RegistryUnavailable
from penchant.model.model import Model, Scorer
from penchant.model.spec import Spec
from penchant.registry import releasing
from penchant.registry.registry import Registry
from penchant.registry.store import Store
from tests.buckets import Minio
from tests.servers import Service, free_port, wait_for


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.kill()


@pytest.fixture
def location(minio, monkeypatch, tmp_path):
    minio.use(monkeypatch)
    return f"s3://models/team/{tmp_path.name}"


@pytest.fixture
def meddle(minio, location, monkeypatch):
    """Puts a proxy before MinIO. `answer(method, path, forward)` gives each reply's status."""
    with contextlib.ExitStack() as stack:

        def start(answer):
            class Proxy(http.server.BaseHTTPRequestHandler):
                def relay(self):
                    sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    reply = {"headers": [("ETag", '"0"'), ("Content-Length", "0")], "body": b""}

                    def forward():
                        upstream = http.client.HTTPConnection("127.0.0.1", minio.port)
                        with contextlib.closing(upstream):
                            upstream.request(self.command, self.path, sent, self.headers)
                            real = upstream.getresponse()
                            reply.update(headers=real.getheaders(), body=real.read())
                        return real.status

                    self.send_response_only(answer(self.command, self.path, forward))
                    for header in [*reply["headers"], ("Connection", "close")]:
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply["body"])

                do_GET = do_PUT = relay  # noqa: N815

            server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Proxy))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")

        yield start


def race(writers, write):
    line = threading.Barrier(writers)

    def run(number):
        line.wait()
        return write(number)

    with ThreadPoolExecutor(writers) as pool:
        return list(pool.map(run, range(writers)))


def test_files_are_created_once_listed_and_deleted(location):
    store, large = Store(location + "/"), random.Random(0).randbytes(12 * 2**20)
    assert (store.read("shop/a"), store.folders(""), store.files("shop")) == (None, [], {})
    store.create("shop/a", b"first")
    with pytest.raises(Conflict):
        store.create("shop/a", b"second")
    store.write("shop/versions/large", large)
    store.write("shop2/b", b"")
    assert (store.read("shop/a"), store.read("shop/versions/large")) == (b"first", large)
    assert store.folders("") == ["shop", "shop2"]
    store.delete("shop/a")
    store.delete("shop/a")
    assert list(store.files("shop")) == ["versions/large"]


def test_racing_writers_each_get_a_whole_version_of_their_own(location):
    models = [Model(Spec((f"c{number}",))) for number in range(8)]
    for number, model in enumerate(models):
        model.weights[0] = number
    versions = race(8, lambda n: Registry(location).add_version("shop", models[n], "race"))
    assert sorted(versions) == [*range(1, 9)]
    for number, version in enumerate(versions):
        model = Registry(location).load(f"shop@{version}", Scorer).model
        assert (model.categories, model.weights[0, 0]) == ((f"c{number}",), number)
    assert len(Store(location).files("shop/versions")) == 16


def test_racing_releases_lose_no_change(location):
    wanted = {f"c{number}": (number + 1) / 10 for number in range(8)}
    releasing.publish(Registry(location), "shop", Model(Spec(tuple(wanted))), "race")

    def set_threshold(number):
        changes = {"thresholds": {f"c{number}": wanted[f"c{number}"]}}
        return releasing.change_policy(Registry(location), "shop", changes).number

    assert sorted(race(8, set_threshold)) == [*range(2, 10)]
    assert Registry(location).release("shop").policy.thresholds == wanted


def test_a_rollback_whose_reply_is_lost_happens_once(location, meddle):
    for _ in range(3):
        releasing.publish(Registry(location), "shop", Model(Spec(("a",))), "test", release=True)
    statuses = [503]

    def lose_the_first_reply(method, path, forward):
        status = forward()
        return statuses.pop() if statuses and method == "PUT" and "releases" in path else status

    meddle(lose_the_first_reply)
    assert releasing.rollback(Registry(location), "shop").version == 2
    assert (statuses, Registry(location).release("shop").number) == ([], 4)


def test_a_refusal_on_behalf_of_a_write_that_then_fails_is_tried_again(location, meddle):
    statuses = [409]
    meddle(lambda _, path, forward: statuses.pop() if statuses and "shop" in path else forward())
    Store(location).create("shop/a", b"mine")
    assert (statuses, Store(location).read("shop/a")) == ([], b"mine")


def test_a_server_that_ignores_the_condition_is_refused(location, meddle):
    meddle(lambda *_: 200)
    with pytest.raises(Invalid, match="ignores If-None-Match"):
        Store(location).create("shop/a", b"")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "s3cr3t-but-wrong", "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", "s3cr3t-nobody", "InvalidAccessKeyId"),
        ("AWS_SESSION_TOKEN", "s3cr3t-token", "InvalidToken"),
        ("AWS_ALLOW_HTTP", "false", "AWS_ALLOW_HTTP=true"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{}", "Connection refused"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(location, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value.format(free_port()))
    messages = set()
    for call in (Store(location).folders, Store(location).read):
        with pytest.raises(RegistryUnavailable, match=cause) as caught:
            call("shop")
        messages.add(str(caught.value))
    [message] = messages  # A failure that lasts is logged once only if its words stay the same.
    assert "s3cr3t" not in message


def test_a_missing_bucket_and_keys_in_the_url_are_named(location, penchant):
    assert "NoSuchBucket" in penchant("versions", "shop", "--registry", "s3://missing/a").err
    refused = penchant("versions", "shop", "--registry", "s3://me:s3cr3t@models/a").err
    assert "AWS_SECRET_ACCESS_KEY" in refused
    assert "s3cr3t" not in refused


def test_serving_and_learning_from_a_bucket(location, minio, penchant, redis_server, running):
    env = {"PENCHANT_REGISTRY": location, "PENCHANT_REDIS_URL": redis_server.url}
    assert penchant("create", "shop", "--categories=a,b", "--registry", location).code == 0
    learner = running(Service(penchant.folder, "learn", env=env))
    scorer = running(Service(penchant.folder, "serve", "--no-learner", env=env)).wait_until()
    request = {"features": {"city": "Paris"}}

    def learn(examples):
        scorer.call("shop", "feedback", [request | {"labels": {"a": 1, "b": 0}}] * 20)
        wait_for(lambda: scorer.status("shop")["learning"]["examples"] == examples)
        return scorer.call("shop", "predict", request)["probabilities"]

    assert learn(20)["a"] > 0.8
    minio.kill()
    wait_for(lambda: "cannot use the registry" in scorer.http.get("/v1/models/shop").text)
    learned = learn(40)
    minio.start()

    assert learner.stop() == 0  # It leaves a checkpoint, which is all that a new scorer gets.
    redis_server.client.flushall()
    fresh = running(Service(penchant.folder, "serve", "--no-learner", env=env)).wait_until()
    assert fresh.call("shop", "predict", request)["probabilities"] == learned

    assert penchant("promote", "shop", 1, "--fresh", "--registry", location).code == 0
    wait_for(lambda: scorer.call("shop", "predict", request)["probabilities"]["a"] == 0.5)
    assert not penchant.folder.exists()
    assert "s3cr3t" not in scorer.said() + learner.said()
