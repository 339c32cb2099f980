"""A model's state as one scorer sees it, in words and numbers."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from penchant.model.quality import Measures
from penchant.online.comparison import Comparison
from penchant.online.follower import Follower, Serving
from penchant.online.guard.state import ALL, Guard
from penchant.online.lift import Lift
from penchant.registry.records import Release

State = Literal[
    "learning", "paused", "no_clicks_yet", "clicks_stopped", "no_learner", "log_unavailable"
]
OUTCOMES = (
    *(f"impression.{outcome}" for outcome in ("learned", "duplicate", "skipped", "rejected")),
    *(
        f"click.{outcome}"
        for outcome in ("learned", "duplicate", "skipped", "rejected", "unmatched")
    ),
    *(f"event.{outcome}" for outcome in ("learned", "duplicate", "rejected")),
    "entry.rejected",
)
_EXPLANATIONS: dict[State, str] = {
    "learning": "The learner is taking feedback as it comes.",
    "paused": "The policy has `learn` off. Feedback waits in the log.",
    "no_clicks_yet": "No click has come yet, so impressions are not learned as misses.",
    "clicks_stopped": "Clicks stopped coming, or match no impression. The impressions that they "
    "would have labelled are skipped, not learned as misses.",
    "no_learner": "No learner is running. Feedback waits in the log.",
    "log_unavailable": "The log cannot be used. Scoring goes on with the weights at hand.",
}


class Learning(Struct):
    state: State
    explanation: str
    lag_seconds: float
    examples: int
    duplicate: int
    unmatched: int
    rejected: int
    skipped: int
    lost: int  # Entries of feedback or impressions that were deleted before they were read.
    log_resets: int
    waiting_impressions: Annotated[int, Meta(description="An estimate where there are many.")]
    held_impressions: Annotated[int, Meta(description="Those that wait for the guard's verdict.")]
    waiting_clicks: int
    settles_in_seconds: Annotated[float | None, Meta(description="Of the first that waits.")]
    outcomes: dict[str, int]


class Trial(Struct):
    """A canary or shadow, against the released arm, since the trial began."""

    version: int
    revision: int
    share: Annotated[float, Meta(description="0 for a shadow.")]
    thresholds: Annotated[dict[str, float], Meta(description="Its own, over the policy's.")]
    labels: Annotated[int, Meta(description="Both arms' loss is measured on all of these.")]
    log_loss: Lift
    impressions: Annotated[tuple[int, int], Meta(description="Of the released arm, and its own.")]
    click_rate: Lift


def trial_status(follower: Follower, serving: Serving) -> Trial | None:
    if (arm := serving.release.trial) is None:
        return None
    lines, comparison = (serving.release.arms[0].line, arm.line), follower.view.report.comparison
    if comparison is None or comparison.lines != lines:
        comparison = Comparison(lines)
    return Trial(
        version=arm.version,
        revision=serving.mirrors[1].front.state.revision,
        share=arm.share,
        thresholds=arm.thresholds,
        labels=comparison.labels(),
        log_loss=comparison.log_loss(),
        impressions=comparison.impressions(),
        click_rate=comparison.click_rate(),
    )


def learning_status(follower: Follower, serving: Serving, counts: Mapping[str, int]) -> Learning:
    def total(outcome: str) -> int:
        return sum(count for name, count in counts.items() if name.endswith(outcome))

    state, progress = learning_state(follower, serving), follower.view.head.progress
    waiting, survey = follower.view.report.waiting, follower.view.survey
    settles_in = max(waiting.due - survey.now, 0) / 1000 if waiting.due and survey else None
    return Learning(
        state=state,
        explanation=_explanation(state, serving.release, progress.guard),
        lag_seconds=follower.view.lag,
        examples=total("impression.learned") + total("event.learned"),
        duplicate=total("duplicate"),
        unmatched=total("unmatched"),
        rejected=total("rejected"),
        skipped=total("skipped"),
        lost=progress.lost_entries,
        log_resets=progress.resets,
        waiting_impressions=waiting.impressions,
        held_impressions=waiting.held,
        waiting_clicks=waiting.clicks,
        settles_in_seconds=settles_in,
        outcomes={name: counts.get(name, 0) for name in OUTCOMES},
    )


def learning_state(follower: Follower, serving: Serving) -> State:
    survey, guard = follower.view.survey, follower.view.head.progress.guard
    if follower.log_trouble.reason:
        return "log_unavailable"
    if not serving.release.policy.learn:
        return "paused"
    if not (survey and survey.leased):
        return "no_learner"
    return feed_state(serving.release, guard)


def feed_state(release: Release, guard: Guard) -> State:
    if release.window and guard.awaits_clicks:
        return "clicks_stopped" if guard.remembered else "no_clicks_yet"
    return "clicks_stopped" if release.window and ALL in guard.silent else "learning"


def _explanation(state: State, release: Release, guard: Guard) -> str:
    if state == "no_clicks_yet" and guard.last_click:
        return (
            "Hardly any click has matched an impression, so none is learned as a miss. "
            "A click needs the `id` of its request."
        )
    if state == "learning" and not release.window:
        return "The learner takes labelled events. The model has no window, so it refuses clicks."
    if state == "learning" and (silent := guard.silent):
        named = ", ".join(map(repr, silent[:3])) + " and others" * (len(silent) > 3)
        return f"Clicks on {named} stopped coming, so only the other categories are learned."
    return _EXPLANATIONS[state]


def problems(follower: Follower) -> list[str]:
    reasons = [
        follower.releases.trouble.reason,
        follower.log_trouble.reason,
        follower.reload_trouble.reason,
        follower.view.report.problem,
        follower.outbox.refusals.get("feedback"),
        follower.outbox.refusals.get("impressions"),
        follower.outbox.full,
    ]
    return list(dict.fromkeys(reason for reason in reasons if reason))


def live_quality(follower: Follower, line: str) -> dict[str, Measures]:
    report = follower.view.report.lines.get(line)
    return dict(zip(report.categories, report.quality().measures(), strict=True)) if report else {}
