"""Every Prometheus metric, read off the service when it is scraped. docs/metrics.md lists them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from penchant.api.service import Service
from penchant.api.traffic import LATENCY_BOUNDS, SECONDS, Tally
from penchant.online.follower import Follower, Serving
from penchant.online.signs.sign import Sign, SignKind
from penchant.online.status import (
    OUTCOMES,
    State,
    Trial,
    learning_state,
    live_quality,
    problems,
    trial_status,
)

_HELP = {
    "requests_total": "Requests answered.",
    "errors_total": "Requests answered with a status of 400 or more.",
    "predictions_total": "Rows scored.",
    "decide_rows_total": "Rows decided.",
    "decisions_total": "Times that a category was selected.",
    "unknown_features_total": "Feature names that scoring ignored, as they were never learned.",
    "impressions_total": "Impressions that this replica stored in the log, or dropped.",
    "feedback_total": "What the learner did with each impression, click and labelled event.",
    "feedback_lost_total": "Entries of feedback or impressions deleted from the log unread.",
    "log_resets_total": "Times that the log came back older or empty.",
    "learner_lag_seconds": "The age of the oldest feedback that is not learned yet.",
    "waiting_impressions": "Impressions that are stored, but neither learned nor skipped yet.",
    "held_impressions": "Those of them that are held back, as their clicks may be missing.",
    "learning_state": "1 for the present state of learning.",
    "learner_leader": "1 where this learner holds the lease.",
    "model_version": "The released version.",
    "model_revision": "The learner's commits since that version, as this replica has them.",
    "table_rows": "Rows in the weight table; each has a weight for every category.",
    "table_max_rows": "Rows beyond which the least used are evicted.",
    "log_bytes": "The size of each stream of the log.",
    "log_max_bytes": "The size at which a stream takes no more.",
    "problems": "How many problems the status lists.",
    "warnings": "How many warnings the status lists.",
    "log_loss": "The log loss of recent predictions.",
    "auc": "The AUC of recent predictions.",
    "predicted_rate": "The mean of recent predicted probabilities.",
    "observed_rate": "The share of those that came true.",
    "recent_examples": "How many labels those four figures rest on.",
    "feed_signs": "How many categories or features show each sign of a broken feed.",
    "feed_sign_subject": "1 for each of the first ten categories or features that show a sign.",
    "trial_share": "The share of the traffic that a trial serves; 0 for a shadow.",
    "trial_change": "A trial's relative change from the released arm, and its 95% interval.",
    "trial_verdict": "1 where a trial is better, -1 where it is worse, and 0 while undecided.",
}
_SUBJECTS_NAMED = 10
_VERDICTS = {"better": 1, "undecided": 0, "worse": -1}
_COUNTED = {
    "rows": ("predictions_total", "model"),
    "decisions": ("decide_rows_total", "model"),
    "selected": ("decisions_total", "model", "category"),
    "unknown_names": ("unknown_features_total", "model"),
    "impressions": ("impressions_total", "model", "outcome"),
}


class Samples:
    """A collector of whatever was added to it."""

    def __init__(self) -> None:
        self.families: dict[str, Metric] = {}

    def add(self, name: str, value: float | None, **labels: str) -> None:
        if name not in self.families:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            self.families[name] = kind(f"penchant_{name}", _HELP[name], labels=[])
        if value is not None:
            self.families[name].add_sample(f"penchant_{name}", labels, value)

    def add_outcomes(self, model: str, counts: Mapping[str, int]) -> None:
        for name in OUTCOMES:
            kind, _, outcome = name.partition(".")
            self.add("feedback_total", counts.get(name, 0), model=model, kind=kind, outcome=outcome)

    def collect(self) -> Iterator[Metric]:
        return iter(self.families.values())


def scorer_samples(service: Service) -> Samples:
    samples, tally = Samples(), service.tally()
    for follower, serving in service.all_served():
        for what in ("rows", "decisions", "unknown_names"):
            tally.setdefault((what, follower.name), 0)
        for category in serving.mirrors[0].front.model.categories:
            tally.setdefault(("selected", follower.name, category), 0)
        _add_model(samples, follower, serving)
    for name, follower in service.crew.workers.items():
        samples.add("problems", len(problems(follower)), model=name)
    for (what, *labels), count in tally.items():
        if what in _COUNTED:
            name, *label_names = _COUNTED[what]
            samples.add(name, count, **dict(zip(label_names, labels, strict=True)))
    _add_requests(samples, tally)
    return samples


def _add_requests(samples: Samples, tally: Tally) -> None:
    by_status: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    by_route: defaultdict[tuple[str, str], defaultdict[str, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    for (what, *labels), count in tally.items():
        if what == "requests":
            model, route, status, bucket = labels
            by_status[model, route, status] += 0 if bucket == SECONDS else count
            by_route[model, route][bucket] += count
    samples.add("errors_total", None)
    for (model, route, status), count in by_status.items():
        for name in ("requests_total", "errors_total")[: 1 + (int(status) >= 400)]:
            samples.add(name, count, model=model, route=route, status=status)
    latency = HistogramMetricFamily(
        "penchant_request_duration_seconds", "Time spent on a request.", labels=["model", "route"]
    )
    bounds = [*map(str, map(float, LATENCY_BOUNDS)), "+Inf"]
    for labels_of_route, buckets in by_route.items():
        counts = accumulate(buckets[str(bucket)] for bucket in range(len(bounds)))
        latency.add_metric(
            labels_of_route, list(zip(bounds, counts, strict=True)), buckets[SECONDS]
        )
    samples.families["request_duration_seconds"] = latency


def _add_model(samples: Samples, follower: Follower, serving: Serving) -> None:
    model, view, replica = follower.name, follower.view, serving.mirrors[0].front
    spec, state = replica.model.spec, learning_state(follower, serving)
    for name, value in {
        "model_version": replica.version,
        "model_revision": replica.state.revision,
        "table_rows": len(replica.model.table),
        "table_max_rows": spec.max_weights // len(spec.categories),
        "learner_lag_seconds": view.lag,
        "waiting_impressions": view.report.waiting.impressions,
        "held_impressions": view.report.waiting.held,
        "log_max_bytes": follower.settings.max_backlog_bytes,
        "warnings": len(follower.warnings),
    }.items():
        samples.add(name, value, model=model)
    for possible in get_args(State):
        samples.add("learning_state", possible == state, model=model, state=possible)
    for stream, extent in view.survey.extents.items() if view.survey else ():
        samples.add("log_bytes", extent.size, model=model, stream=stream)
    # A scorer that cannot know the learner's totals reports none. Prometheus would take a step from
    # 0 to an old total for news. An empty log knows them only if nothing was ever learned.
    if view.survey and (view.survey.head or not replica.state.revision):
        samples.add("feedback_lost_total", view.head.progress.lost_entries, model=model)
        samples.add("log_resets_total", view.head.progress.resets, model=model)
        samples.add_outcomes(model, view.head.lines.get(replica.line, replica.state).counts)
    _add_signs(samples, model, view.report.signs)
    if trial := trial_status(follower, serving):
        _add_trial(samples, model, trial)
    for category, measures in live_quality(follower, replica.line).items():
        for name, measure in {
            "log_loss": measures.log_loss,
            "auc": measures.auc,
            "predicted_rate": measures.predicted,
            "observed_rate": measures.observed,
            "recent_examples": measures.examples,
        }.items():
            samples.add(name, measure, model=model, category=category)


def _add_signs(samples: Samples, model: str, signs: list[Sign]) -> None:
    for kind in get_args(SignKind):
        subjects = [sign.subject for sign in signs if sign.kind == kind]
        samples.add("feed_signs", len(subjects), model=model, sign=kind)
        for subject in subjects[:_SUBJECTS_NAMED]:
            samples.add("feed_sign_subject", 1, model=model, sign=kind, subject=subject)


def _add_trial(samples: Samples, model: str, trial: Trial) -> None:
    samples.add("trial_share", trial.share, model=model)
    for measure, lift in (("log_loss", trial.log_loss), ("click_rate", trial.click_rate)):
        samples.add("trial_verdict", _VERDICTS[lift.verdict], model=model, measure=measure)
        for bound, value in (("estimate", lift.change), ("low", lift.low), ("high", lift.high)):
            samples.add("trial_change", value, model=model, measure=measure, bound=bound)
