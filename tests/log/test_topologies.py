import contextlib
import signal
import time
from pathlib import Path

import pytest

from penchant.errors import Conflict, Invalid, LogUnavailable
from penchant.log.interface import END, START
from penchant.log.redis import RedisBackend
from tests.certificates import Certificate
from tests.log.topologies import LOGIN, PASSWORD, Cluster, Node, Sentinels
from tests.servers import RedisServer, Service, free_port, wait_for

FEEDBACK = "penchant:{shop}:feedback"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def node(tmp_path, certificate, running):
    return running(Node(tmp_path, certificate))


@pytest.fixture
def sentinels(tmp_path, certificate, running):
    return Sentinels(tmp_path, certificate, running)


def stored(log):
    return [data for _, data in log.read("feedback", START, END, 10**6)]


def appended(log, *entries):
    with contextlib.suppress(LogUnavailable):
        log.append("feedback", entries)
        return True
    return False


def use_every_call(log):
    log.append("feedback", [b"one"])
    log.append("feedback", [b"two", b"three"])
    assert stored(log) == [b"one", b"two", b"three"]
    assert log.lease("leader", 60)
    position = log.commit("leader", None, b"head", [("journal", b"ids"), ("updates", b"rows")])
    with pytest.raises(Conflict):
        log.commit("leader", None, b"other", [("updates", b"late")])
    log.post_report(b"report")
    log.trim("feedback", END)
    survey = log.survey()
    assert (survey.head, survey.extents["updates"].last) == (b"head", position)
    assert (survey.extents["feedback"].added, stored(log), log.report()) == (3, [], b"report")


def refusal(url):
    with pytest.raises((LogUnavailable, Invalid)) as caught:
        RedisBackend(url).check()
    assert "s3cr3t" not in str(caught.value)
    return str(caught.value)


def test_a_server_with_a_password_and_mutual_tls(node, certificate):
    url = f"rediss://{LOGIN}{node.host}"
    use_every_call(RedisBackend(f"{url}?{certificate.query}").log("shop"))

    assert "certificate verify failed" in refusal(url)
    assert "cannot use Redis" in refusal(f"{url}?ssl_ca_certs={certificate.file}")
    assert "mismatch" in refusal(f"rediss://{LOGIN}localhost:{node.port}?{certificate.query}")
    assert "password" in refusal(f"rediss://:s3cr3t@{node.host}?{certificate.query}")
    assert "uthentication" in refusal(f"rediss://{node.host}?{certificate.query}")
    assert "cannot use Redis" in refusal(f"redis://{LOGIN}{node.host}")
    assert "not enabled" in refusal(f"rediss+cluster://{LOGIN}{node.host}?{certificate.query}")


def add_documented_user(client, *more):
    manual = (Path(__file__).parents[2] / "docs/storage.md").read_text()
    [command] = [line for line in manual.splitlines() if line.startswith("ACL SETUSER")]
    client.execute_command(*command.replace("PASSWORD", "s3cr3t").split(), *more)


def test_the_documented_user_may_do_all_it_needs(redis_server):
    add_documented_user(redis_server.client)
    backend = RedisBackend(f"redis://penchant:s3cr3t@127.0.0.1:{redis_server.port}")
    backend.check()
    use_every_call(backend.log("shop"))


def test_a_producer_may_add_fields_of_its_own(redis_server):
    redis_server.client.xadd(FEEDBACK, {"source": "web", "data": "{}"})
    redis_server.client.xadd(FEEDBACK, {"click": "{}"})
    found = stored(RedisBackend(redis_server.url).log("shop"))
    assert found == [b"{}", b"no field named data: {b'click': b'{}'}"]


def test_a_unix_socket(tmp_path_factory, running):
    folder = tmp_path_factory.mktemp("unix")
    running(RedisServer(folder, "--unixsocket", folder / "socket"))
    use_every_call(RedisBackend(f"unix://{folder}/socket").log("shop"))


def test_a_server_that_repeats_the_login_does_not_give_it_away(tmp_path, running):
    server = running(RedisServer(tmp_path, "--rename-command", "AUTH", ""))
    assert "unknown command" in refusal(f"redis://:s3cr3t@127.0.0.1:{server.port}")


def test_a_replica_is_not_taken_for_the_primary(redis_server, tmp_path, running):
    replica = running(RedisServer(tmp_path, "--replicaof", "127.0.0.1", redis_server.port))
    assert "is a replica" in refusal(replica.url)


@pytest.mark.parametrize("command", ["serve", "learn"])
def test_an_evicting_redis_is_refused_at_start(redis_server, tmp_path, running, command):
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    service = running(Service(tmp_path / "registry", command, "--redis-url", redis_server.url))
    assert service.child.wait(60) == 1
    assert "maxmemory-policy is allkeys-lru, and must be noeviction" in service.said()


def test_the_status_tells_what_is_wrong_with_redis_and_no_secret(
    node, certificate, penchant, running
):
    penchant("create", "shop", "--categories", "food")
    env = {
        "PENCHANT_REDIS_URL": f"rediss://{LOGIN}{node.host}?{certificate.query}",
        "PENCHANT_LOG_LEVEL": "debug",
    }
    scorer = running(Service(penchant.folder, "serve", "--no-learner", env=env)).wait_until()
    shown = []

    def says(words):
        shown.append(scorer.http.get("/v1/models/shop").text)
        return words in shown[-1]

    def feedback():
        shown.append((reply := scorer.http.post("/v1/models/shop/feedback", json=click)).text)
        return reply.status_code

    click = {"id": "1", "clicked": ["food"]}
    wait_for(lambda: says("Redis does not persist"))
    assert "Redis does not persist" in scorer.said()

    node.client.config_set("requirepass", "another")
    node.client.client_kill_filter(_type="normal")
    wait_for(lambda: says("invalid username-password pair"))
    assert feedback() == 503

    node.client.config_set("maxmemory-policy", "allkeys-lru")
    node.client.config_set("requirepass", PASSWORD)
    wait_for(lambda: says("must be noeviction"))
    assert feedback() == 503

    node.client.config_set("appendonly", "yes")
    node.client.config_set("maxmemory-policy", "noeviction")
    wait_for(lambda: feedback() == 202)
    wait_for(lambda: not says("Redis does not persist"))
    assert "s3cr3t" not in "".join([*shown, scorer.said(), scorer.http.get("/metrics").text])


def test_a_planned_failover_loses_nothing_that_was_acknowledged(sentinels, certificate):
    url = sentinels.url
    assert "primary for 'klicks'" in refusal(url.replace("/clicks/", "/klicks/"))
    assert "password" in refusal(url.replace("-of-the-sentinels", ""))
    assert "is a Sentinel" in refusal(
        f"rediss://:s3cr3t-of-the-sentinels@{sentinels.sentinel.host}?{certificate.query}"
    )
    use_every_call(RedisBackend(url).log("other"))

    log, acknowledged = RedisBackend(url).log("shop"), []
    unguarded = RedisBackend(f"{url}&wait_for_replicas=no").log("unguarded")
    assert appended(log, b"first")
    assert appended(unguarded, b"first")
    sentinels.sentinel.client.execute_command("SENTINEL", "FAILOVER", "clicks")

    def write_until_promoted():
        entry = b"%d" % len(acknowledged)
        promoted = sentinels.replica.client.role()[0] == b"master"
        written = appended(log, entry)
        acknowledged.extend([entry] * written)
        return promoted and written

    wait_for(write_until_promoted)
    assert appended(unguarded, b"taken by the old primary")
    afresh = RedisBackend(url)
    assert set(acknowledged) <= set(stored(afresh.log("shop")))
    assert stored(afresh.log("unguarded")) == [b"first"]


def test_a_lost_replica_holds_writes_back_only_for_a_while(node, tmp_path, certificate, running):
    replica = running(Node(tmp_path, certificate, f"replicaof 127.0.0.1 {node.port}"))
    node.wait_for_replica()
    log = RedisBackend(f"rediss://{LOGIN}{node.host}?{certificate.query}").log("shop")
    assert appended(log, b"copied")
    replica.kill()
    with pytest.raises(LogUnavailable, match="a replica has not confirmed"):
        log.append("feedback", [b"unconfirmed"])
    wait_for(lambda: appended(log, b"alone"))


def test_after_a_sentinel_failover_all_replicas_agree_again(
    sentinels, penchant, running, record_property
):
    penchant("create", "shop", "--categories", "food")
    env = {"PENCHANT_REDIS_URL": sentinels.url}
    scorers = [
        running(Service(penchant.folder, "serve", *options, env=env))
        for options in ([], ["--no-learner"])
    ]
    sent = []

    def send():
        """One more event, with the retries that a caller owes a 503."""
        scorer, number = scorers[len(sent) % 2], len(sent)
        event = {"id": str(number), "features": {"n": f"u{number % 5}"}, "labels": {"food": 1}}

        def taken():
            scorer.call("shop", "predict", {"features": {}})
            return scorer.http.post("/v1/models/shop/feedback", json=event).status_code == 202

        sent.append(wait_for(taken))

    def agreed():
        replies = [scorer.call("shop", "predict", {"features": {"n": "u1"}}) for scorer in scorers]
        counts = {scorer.status("shop")["learning"]["examples"] for scorer in scorers}
        return counts == {len(sent)} and replies[0] == replies[1]

    for scorer in scorers:
        scorer.wait_until()
    send()
    wait_for(agreed)
    for _ in range(50):
        send()
    sentinels.primary.stop(signal.SIGKILL)
    killed = time.monotonic()
    for _ in range(50):
        send()
    wait_for(agreed)
    record_property("seconds_to_agree", round(time.monotonic() - killed, 1))
    assert "s3cr3t" not in "".join(scorer.said() for scorer in scorers)


def test_a_cluster_through_a_failover_and_a_moved_slot(tmp_path, certificate, running):
    cluster = Cluster(tmp_path, certificate, running, FEEDBACK)
    assert "redis+cluster://" in refusal(cluster.url.replace("+cluster", ""))
    assert "password" in refusal(cluster.url.replace(LOGIN, ":s3cr3t@"))
    for node in cluster.nodes:
        add_documented_user(node.client, "+cluster|slots")
    backend = RedisBackend(cluster.url.replace(LOGIN, "penchant:s3cr3t@"))
    assert "does not persist" in backend.check()[0]
    for name in ("shop", *"abcdefgh"):
        use_every_call(backend.log(name))
    assert all(node.client.dbsize() for node in cluster.nodes)

    cluster.others[1].client.config_set("maxmemory-policy", "allkeys-lru")
    assert "must be noeviction" in refusal(cluster.url)
    cluster.others[1].client.config_set("maxmemory-policy", "noeviction")

    log = backend.log("shop")
    log.append("feedback", [b"before"])
    cluster.primary.kill()  # The only host in the URL.
    wait_for(lambda: appended(log, b"after"))
    assert stored(log) == [b"before", b"after"]
    backend.check()

    source, target = cluster.replica.client, cluster.others[0].client
    source_id, target_id = source.cluster("myid"), target.cluster("myid")
    wait_for(lambda: b"slave" not in target.execute_command("CLUSTER", "NODES"))  # It has heard.
    target.execute_command("CLUSTER", "SETSLOT", cluster.slot, "IMPORTING", source_id)
    source.execute_command("CLUSTER", "SETSLOT", cluster.slot, "MIGRATING", target_id)
    source.migrate("127.0.0.1", cluster.others[0].port, source.keys(), 0, 5000, auth=PASSWORD)
    log.append("feedback", [b"moving"])
    assert stored(log)[-1] == b"moving"
    target.execute_command("CLUSTER", "SETSLOT", cluster.slot, "NODE", target_id)
    log.append("feedback", [b"moved"])
    assert stored(log) == [b"before", b"after", b"moving", b"moved"]
    assert log.commit("leader", b"head", b"next", [("updates", b"rows")]) > START


def test_a_cluster_whose_nodes_all_move_is_found_again_by_its_url(tmp_path, running):
    node = running(RedisServer(tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()))
    node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    log = RedisBackend(f"redis+cluster://127.0.0.1:{node.port}").log("shop")
    for address in ("127.0.0.2", "127.0.0.3"):
        node.client.config_set("bind", f"127.0.0.1 {address}", "cluster-announce-ip", address)
        node.client.client_kill_filter(_type="normal")
        wait_for(lambda address=address: appended(log, address.encode()))
    assert stored(log) == [b"127.0.0.2", b"127.0.0.3"]
