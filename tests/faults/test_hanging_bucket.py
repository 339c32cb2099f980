"""S3 that takes requests and never answers."""

import signal

from tests.buckets import Minio
from tests.faults.proxy import Proxy
from tests.servers import Service, wait_for


def test_learning_goes_on_and_sigterm_ends_every_process(
    tmp_path, penchant, redis_server, running, monkeypatch
):
    """Requests time out only after ten minutes, so whatever waits for one fails this test."""
    minio = running(Minio(tmp_path / "minio"))
    minio.use(monkeypatch)
    proxy, location = running(Proxy(minio.port)), "s3://models/registry"
    assert penchant("create", "shop", "--categories=a", "--registry", location).code == 0
    env = {
        "PENCHANT_REGISTRY": location,
        "PENCHANT_REDIS_URL": redis_server.url,
        "PENCHANT_ARCHIVE": "s3://models/archive",
        "AWS_ENDPOINT_URL": proxy.url.replace("redis:", "http:"),
        "AWS_READ_TIMEOUT": "10m",
    }
    learner = running(Service(penchant.folder, "learn", env=env))
    scorer = running(Service(penchant.folder, "serve", "--no-learner", env=env)).wait_until()

    def learn(examples):
        scorer.call("shop", "feedback", {"features": {"city": "Paris"}, "labels": {"a": 1}})
        wait_for(lambda: scorer.status("shop")["learning"]["examples"] == examples)

    learn(1)
    with proxy.holding_replies():
        learn(2)
        wait_for(lambda: "does not answer" in str(scorer.status("shop")["problems"]))
        learn(3)
    wait_for(lambda: not scorer.status("shop")["problems"])

    with proxy.holding_replies():
        learn(4)
        assert scorer.status("shop")["learning"]["state"] == "learning"
        for process in (learner, scorer):
            process.child.send_signal(signal.SIGTERM)
        assert (learner.child.wait(60), scorer.child.wait(60)) == (0, 0)
    assert "Traceback" not in learner.said() + scorer.said()
