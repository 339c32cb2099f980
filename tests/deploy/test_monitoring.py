import json
import random
import re
import subprocess
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from penchant.online.learner import Learner
from tests.faults.shop import Shop, step_until
from tests.servers import Service, program, wait_for

PROJECT = Path(__file__).parents[2]
MONITORING = PROJECT / "monitoring"
CASES = yaml.safe_load(Path(__file__).with_name("alert_cases.yaml").read_text())
GROUPS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]


def promtool(*arguments, given=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_fault_fires_its_alert_and_no_other(tmp_path):
    def as_test(name, case):
        series = CASES["healthy"] | case["series"]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in case["fires"]]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "name": name,
            "interval": "1m",
            "input_series": [{"series": key, "values": value} for key, value in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": firing}],
        }

    tests = [as_test(*case) for case in CASES["cases"].items()]
    suite = {"rule_files": [str(MONITORING / "alerts.yaml")], "tests": tests}
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "suite.json")
    assert {alert for case in CASES["cases"].values() for alert in case["fires"]} == set(ALERTS)


def test_prometheus_accepts_every_panel(tmp_path):
    rules = [
        {"record": f"panel{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(QUERIES)
    ]
    (tmp_path / "panels.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.json")


def test_the_runbook_has_a_section_for_each_alert():
    runbook = (PROJECT / "docs/runbook.md").read_text()
    assert re.findall(r"^### (\w+)$", runbook, re.MULTILINE) == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def unmatched(texts):
    """The selectors, in rules and panels, that select no sample."""
    families = [family for text in texts for family in text_string_to_metric_families(text)]
    samples = [sample for family in families for sample in family.samples]

    def selects(name, matchers, sample):
        wanted = re.findall(r'(\w+)=~?"([^"$]*)"', matchers)
        return sample.name == name and all(
            re.fullmatch(pattern, sample.labels.get(label, "")) for label, pattern in wanted
        )

    queries = " ".join(QUERIES + [rule["expr"] for rule in ALERTS.values()])
    selectors = set(re.findall(r"(penchant_\w+)(\{[^}]*\})?", queries))
    return [one for one in selectors if not any(selects(*one, sample) for sample in samples)]


def test_every_series_that_is_named_is_exported(penchant, redis_server, running):
    program("promtool")
    penchant("create", "shop", "--categories", "food", "--window", "1s")
    penchant("export", "shop", weights := penchant.folder.parent / "weights.json")
    penchant("import", "shop", weights)
    assert penchant("canary", "shop", 2, "--share", "50%").code == 0
    (penchant.folder / "broken/releases").mkdir(parents=True)
    (penchant.folder / "broken/releases/000001.json").write_text("damaged")
    env = {"PENCHANT_REDIS_URL": redis_server.url}
    learner = running(Service(penchant.folder, "learn", env=env))
    scorer = running(Service(penchant.folder, "serve", "--no-learner", env=env)).wait_until()
    learner.wait_until()
    for route in ("predict", "feedback"):
        reply = scorer.http.post(f"/v1/models/broken/{route}", json={"features": {}})
        assert reply.status_code == 503
    chance, texts = random.Random(0), []

    def traffic_shows_every_series():
        rows = [{"id": str(chance.random()), "features": {"city": "Paris"}} for _ in range(100)]
        scorer.call("shop", "decide", [row | {"thresholds": {"food": 0}} for row in rows])
        scorer.call(
            "shop", "feedback", [{"id": row["id"], "clicked": ["food"]} for row in rows[:30]]
        )
        texts[:] = [process.http.get("/metrics").text for process in (scorer, learner)]
        return not unmatched(texts)

    try:
        wait_for(traffic_shows_every_series)
    finally:
        assert unmatched(texts) == []
    for text in texts:
        promtool("check", "metrics", given=text)


def test_impressions_are_counted_while_they_wait(penchant, running):
    penchant("create", "shop", "--categories", "food", "--window", "1h")
    service = running(Service(penchant.folder, "serve")).wait_until()
    service.call("shop", "predict", [{"id": str(n), "features": {}} for n in range(20)])
    wanted = {
        'penchant_waiting_impressions{model="shop"} 20.0',
        'penchant_held_impressions{model="shop"} 0.0',
    }
    wait_for(lambda: wanted <= set(service.http.get("/metrics").text.splitlines()))


def test_a_scorer_reports_no_total_that_it_has_not_read(tmp_path, redis_server, running):
    shop = Shop(tmp_path / "registry", redis_server.url).create()
    learner = Learner(shop.name, shop.registry, shop.log, shop.settings)
    shop.learn(learner, 10)
    shop.checkpoint(learner)
    shop.send_events(8)
    (stream,) = redis_server.client.keys("*:feedback")
    redis_server.client.xtrim(stream, maxlen=3, approximate=False)
    step_until(lambda: shop.head().progress.lost_entries, learner)
    learner.checkpointer.close()
    redis_server.client.save()
    redis_server.stop()
    env = {"PENCHANT_REDIS_URL": redis_server.url}
    scorer = running(Service(shop.folder, "serve", "--no-learner", env=env)).wait_until()

    def totals():
        lines = scorer.http.get("/metrics").text.splitlines()
        wanted = r'penchant_(feedback_lost_total|log_resets_total|feedback_total.*event.*"learned")'
        return sorted(float(line.split()[-1]) for line in lines if re.match(wanted, line))

    assert totals() == []
    redis_server.start()
    assert wait_for(totals) == [0, 5, 13]
    redis_server.client.flushall()
    wait_for(lambda: totals() == [])
